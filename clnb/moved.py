"""Paths that a release had, and where each one is now. They keep working, as the same objects."""

import importlib
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import CodeType, ModuleType
from typing import Any

# Old package, new package, and the modules that kept their names.
_REFILED = [
    ("learners", "learners.ctn", "ctn_ewc ctn_gem ctn_plus"),
    ("learners", "learners.ccll", "ccll_plus"),
    ("learners", "learners.baselines", "finetune independent offline"),
    ("learners", "learners.replay", "er er_distill er_plus derpp mer mir gem agem bcl kdr"),
    ("learners", "learners.replay", "icarl icarl_task bic"),
    ("learners", "learners.regularisation", "ewc si l2t lwf progress_compress hnet"),
    ("learners", "learners.isolation", "pgn den rcl apd rpsnet"),
    ("learners", "learners.parts", "fisher growing losses penalty per_task plus pretraining state"),
    ("learners", "learners.parts", "projection rehearsal reptile soft_labels task_inference"),
    ("learners", "learners.parts", "validation"),
    ("experiment", "plans", "estimate grid jobs kernel notebooks plan reproduce results slurm"),
    ("experiment", "plans", "summary sweep tune watch workers"),
    ("experiment", "book", "execute"),
    ("report", "book", "diagrams lessons pages papers rivals speed toys variants"),
    ("lifelong", "models", "stages"),
    ("speed", "book.timing", "avalanche_replay measure plain worker"),
]
_RENAMED = {
    "data.named": "data.catalogue",
    "learners.adam": "learners.parts.with_adam",
    "learners.capture": "learners.parts.tensor_step",
    "learners.dense": "fast.mlp_gradients",
    "learners.named": "learners.registry",
    "learners.watch": "learners.parts.loss_watch",
    "lifelong.backbones": "models.pretrained",
    "lifelong.extras": "extras",
    "lifelong.routing": "models.discriminant",
    "metrics.ccll": "book.growth",
    "models.named": "models.backbones",
    "report.extras": "extras",
    "speed": "book.timing",
} | {f"{old}.{m}": f"{new}.{m}" for old, new, modules in _REFILED for m in modules.split()}
MODULES = {f"clnb.{old}": f"clnb.{new}" for old, new in _RENAMED.items()}
NAMES = {
    "clnb.report.alpha_slider": "clnb.book.growth_slider",
    "clnb.report.widgets.alpha_slider": "clnb.book.growth_slider",
    "clnb.report.benchmark_page": "clnb.book.pages",
}


def attribute(module: str, name: str) -> Any:
    """For a module's `__getattr__`: a submodule, or what it once had under this name."""
    if (path := f"{module}.{name}") in NAMES:
        return getattr(importlib.import_module(NAMES[path]), name)
    if path in MODULES:
        return importlib.import_module(MODULES[path])
    if "__path__" in vars(sys.modules[module]) and name[0].isalpha() and find_spec(path):
        return importlib.import_module(path)
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


class Finder(MetaPathFinder, Loader):
    """Answers an import of an old path with the module at the new one."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MODULES else None

    def exec_module(self, module: ModuleType) -> None:
        old, new = module.__name__, MODULES[module.__name__]
        importlib.import_module(new)
        for name in [name for name in sys.modules if f"{name}.".startswith(f"{new}.")]:
            sys.modules[old + name.removeprefix(new)] = sys.modules[name]

    def get_code(self, name: str) -> CodeType:
        """For `python -m`."""
        program = f"import runpy; runpy.run_module({MODULES[name]!r}, run_name='__main__')"
        return compile(program, name, "exec")
