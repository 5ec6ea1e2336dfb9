"""A sequence of tasks under one protocol."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Literal

import torch
from pydantic import Field

from clnb import seeds
from clnb.data import blur, custom
from clnb.data.inputs import Kind
from clnb.data.protocol import Protocol, Scenario
from clnb.data.regroup import CTN_SPLITS, Order, regrouped, task_sizes
from clnb.data.samples import Samples, fingerprint
from clnb.data.task import Label, Origin, Part, Task, TaskSpec
from clnb.errors import InputError
from clnb.settings import Count, Repeats, Share, Size, checked, declared

HELD_OUT = 0.2


@dataclass(frozen=True)
class Options:
    """The settings that shape a benchmark's stream."""

    tasks: Count = 1
    """How many of the benchmark's tasks to run. With `first_classes`, or on a folder, all the
    classes are divided into this many."""
    fraction: Annotated[Share, Field(gt=0)] = 1.0
    """The share of each class's training images to use. Test sets stay whole."""
    epochs: Repeats = 1
    """Passes over each task."""
    batch_size: Count = 10
    """New samples in a step."""
    scenario: Scenario = "task"
    """A test image comes with its `task`, or needs its `class` among all. In `domain`, each task's
    first class shares one output, its second another, and so on."""
    shared_head: bool = False
    """Whether one head serves all tasks. It always does under `class` and `domain`."""
    tuning: bool = False
    """Whether to score on tuning tasks or held-out training images, in place of the test set."""
    data_seed: Size | None = None
    """The seed that draws the classes' order or the images, if it is not the run's own."""
    scoring: Literal["all", "ends"] = "all"
    """`ends` scores a task only when it is learned and after the last: enough for ACC and LA."""
    boundaries: bool = True
    """With `false` the learner is told nothing of tasks. Its head grows when a label appears."""
    blur: Annotated[Share, Field(lt=1)] = 0.0
    """The share of each task's training samples that is spread over the other tasks."""
    eval_every: Count | None = None
    """Also score after every this many batches, for `result.curves`. Training does not change."""
    first_classes: Count | None = None
    """The classes of a large first task. The other `tasks` share the rest evenly."""
    class_order: Order | None = None
    """The labels `sorted`, shuffled by the `seed`, in `icarl`'s order, or as listed. `None` is the
    benchmark's own order. On the CTN paper's two splits, `ctn` gives the tasks of its authors."""

    @classmethod
    def resolve(cls, protocol: Protocol, **settings: Any) -> "Options":
        """The protocol's defaults under `settings`."""
        kinds = declared(cls)
        defaults = {name: value for name, value in protocol.defaults.items() if name in kinds}
        given = checked(kinds, settings)
        if given.get("tuning"):
            defaults["tasks"] = protocol.tuning_tasks or defaults["tasks"]
        if given.get("boundaries") is False:
            defaults["scenario"] = "class"
        options = cls(**defaults | given)
        if not options.boundaries and options.scenario != "class":
            raise InputError("boundaries=false tells the learner no task: use scenario=class.")
        if options.blur and options.scenario == "domain":
            raise InputError("blur needs classes that keep their outputs: use scenario=class.")
        if options.class_order == "ctn" and protocol.name not in CTN_SPLITS:
            raise InputError(f"class_order=ctn is an order of {' and '.join(CTN_SPLITS)} alone.")
        if options.tasks > defaults["tasks"] and not (options.first_classes or protocol.divides):
            kind = "tuning tasks" if options.tuning else "tasks"
            most = f"{protocol.name} has {defaults['tasks']} {kind}"
            raise InputError(f"Bad setting tasks={options.tasks}: {most}.")
        return options

    def apply(self, protocol: Protocol) -> Protocol:
        """The protocol that a learner meets under these options."""
        shared = self.shared_head or self.scenario != "task"
        protocol = replace(protocol, scenario=self.scenario, shared_head=shared)
        tasks = 1 if self.boundaries else self.tasks
        return replace(protocol, boundaries=self.boundaries, tasks=tasks)


class Benchmark:
    """Tasks in order. `for task in benchmark` gives the training streams, `test(j)` the test sets.

    Make one with `clnb.load_benchmark` or `Benchmark.from_dataset`.
    """

    def __init__(
        self,
        protocol: Protocol,
        parts: Sequence[Part],
        *,
        seed: int = 0,
        device: str | torch.device = "cpu",
        data_fingerprint: str | None = None,
        drawn_with: int | None = None,
        shipped: bool = False,
        **settings: Any,
    ) -> None:
        protocol = replace(protocol, defaults={"tasks": len(parts)} | protocol.defaults)
        self.drawn_with, self.shipped = drawn_with, shipped
        self.options = replace(
            Options.resolve(protocol, **settings), data_seed=self.data_seed(seed)
        )
        self.protocol = self.options.apply(protocol)
        self.seed, self.device = seed, device
        self.parts, self._fingerprint = parts, data_fingerprint
        self._parts = self._as_options_say(parts)
        self.specs = _specs(self.labels[: self.options.tasks], self.protocol)

    @staticmethod
    def from_dataset(
        train: Any,
        test: Any,
        tasks: int | Sequence[Sequence[Label]] = 5,
        *,
        name: str = "custom",
        kind: Kind = "auto",
        **defaults: Any,
    ) -> "Benchmark":
        """Split two data sets of `(sample, label)` pairs into tasks.

        `tasks` is a number of even groups of the sorted labels, or the groups themselves. They
        are the same for every seed, unless a run asks for `class_order="seed"`.
        The default is one pass, a head a task and a backbone that suits the image size;
        `epochs`, `batch_size`, `shared_head`, `backbone` or `lr` change it, for every method.
        `kind="values"` keeps samples exactly as they are, and `"images"` reads them as pixels.
        """
        return Benchmark(*custom.from_dataset(train, test, tasks, name, kind, defaults))

    @staticmethod
    def from_tasks(
        tasks: Sequence[tuple[Any, Any]],
        *,
        name: str = "custom",
        kind: Kind = "auto",
        **defaults: Any,
    ) -> "Benchmark":
        """A task for each `(train, test)` pair of data sets. Tasks may share labels.

        With `shared_head=True`, equal labels share an output. The rest is as in `from_dataset`.
        """
        return Benchmark(*custom.from_tasks(tasks, name, kind, defaults))

    @property
    def name(self) -> str:
        """The name that records carry."""
        return self.protocol.name

    @cached_property
    def fingerprint(self) -> str:
        """A short hash of the data behind the benchmark."""
        digests = (s.digest() for part in self.parts for s in (part.train, part.test))
        return self._fingerprint or fingerprint(*digests)

    @property
    def labels(self) -> list[list[Label]]:
        """The classes of each task that the data has, whether or not `tasks` stops short of it."""
        labels = [part.labels for part in self._parts]
        return blur.with_visitors(labels, self.options.tasks) if self.options.blur else labels

    @property
    def sizes(self) -> list[int]:
        """Each task's training samples, before `fraction`, `tuning` or `blur` change them."""
        return [len(self._parts[index].train) for index in range(len(self))]

    @cached_property
    def test_sizes(self) -> list[int]:
        """Each task's test samples."""
        return [len(self._split(index)[1]) for index in range(len(self))]

    @property
    def origin(self) -> Origin:
        """What each task says of where it came from."""
        apart = self.options.tuning and self.protocol.tuning_tasks
        data = f"{self.fingerprint}/tuning" if apart else self.fingerprint
        return Origin(self.protocol, data, self.labels)

    def data_seed(self, seed: int) -> int | None:
        """The `data_seed` that gives these classes and images to a run with `seed`."""
        return None if self.drawn_with == seed else self.drawn_with

    def configure(
        self, *, seed: int | None = None, device: str | torch.device | None = None, **settings: Any
    ) -> "Benchmark":
        """The same classes and data under another seed, device or settings."""
        if self.protocol.tuning_tasks and settings.get("tuning", self.options.tuning) != (
            self.options.tuning
        ):
            raise InputError(f"{self.name} has tasks of its own for tuning: give it by name.")
        orders = [self.options.class_order, settings.get("class_order", self.options.class_order)]
        if orders.count("ctn") == 1:
            raise InputError(f"class_order=ctn has other classes: give {self.name} by name.")
        return Benchmark(
            self.protocol,
            self.parts,
            seed=self.seed if seed is None else seed,
            device=device or self.device,
            data_fingerprint=self.fingerprint,
            drawn_with=self.drawn_with,
            shipped=self.shipped,
            **asdict(self.options) | settings,
        )

    def __len__(self) -> int:
        return len(self.specs)

    def __iter__(self) -> Iterator[Task]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Task:
        spec, options = self.specs[index], self.options
        data = self._blurred(spec) if options.blur else self._split(spec.index)[0]
        if options.fraction < 1:
            data = data.divide(options.fraction, seeds.generator(self.seed, "part", spec.index))[0]
        data = data.relabel(torch.tensor(spec.outputs)[data.labels]).to(self.device)
        stream = options.epochs, options.batch_size, self.protocol.augmentation, self.seed
        return Task(spec, data, *stream, origin=self.origin)

    def test(self, index: int) -> Samples:
        """A task's test images, labelled by their place in the task's `labels`."""
        return self._split(self.specs[index].index)[1].to(self.device)

    def __repr__(self) -> str:
        return f"Benchmark({self.name!r}, {len(self)} tasks, images {list(self.protocol.shape)})"

    def _as_options_say(self, parts: Sequence[Part]) -> Sequence[Part]:
        options, sizes = self.options, [len(part.labels) for part in parts]
        order = None if options.class_order == "ctn" else options.class_order  # `parts` have it
        if options.first_classes or self.protocol.divides:
            sizes = task_sizes(sum(sizes), options.tasks, options.first_classes)
        elif order is None:
            return parts
        seed = self.seed if self.drawn_with is None else self.drawn_with
        return regrouped(parts, order, sizes, seed)

    def _blurred(self, spec: TaskSpec) -> Samples:
        homes = [(self._parts[task].labels, self._split(task)[0]) for task in range(len(self))]
        return blur.arrivals(homes, spec, self.options.blur, self.seed)

    def _split(self, index: int) -> tuple[Samples, Samples]:
        part = self._parts[index]
        if self.options.tuning and not self.protocol.tuning_tasks:
            held, rest = part.train.divide(HELD_OUT, seeds.generator(self.seed, "tuning", index))
            if len(rest.labels.unique()) < len(held.labels.unique()):
                raise InputError(
                    f"tuning=true holds out an image of each class, and a class of task {index} "
                    "has only one. Add images, or choose settings on other data."
                )
            return rest, held
        return part.train, part.test


def _specs(tasks: Sequence[list[Label]], protocol: Protocol) -> list[TaskSpec]:
    specs = []
    outputs: dict[Label, int] = {}
    for index, labels in enumerate(tasks):
        outputs = outputs if protocol.output_a_label else {}
        places = [outputs.setdefault(label, len(outputs)) for label in labels]
        specs.append(TaskSpec(index, list(labels), places))
    return specs
