"""Images, tasks and benchmarks."""

from clnb.data.augment import Augmentation
from clnb.data.batch import Batch, to_float
from clnb.data.benchmark import Benchmark, Options
from clnb.data.catalogue import BENCHMARKS, find_benchmark, load_benchmark
from clnb.data.inputs import as_images
from clnb.data.protocol import Protocol
from clnb.data.samples import Samples
from clnb.data.task import Label, Part, Task, TaskSpec

__all__ = [
    "BENCHMARKS",
    "Augmentation",
    "Batch",
    "Benchmark",
    "Label",
    "Options",
    "Part",
    "Protocol",
    "Samples",
    "Task",
    "TaskSpec",
    "as_images",
    "find_benchmark",
    "load_benchmark",
    "to_float",
]
