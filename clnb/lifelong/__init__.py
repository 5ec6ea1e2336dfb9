"""A classifier of photos, texts or vectors that keeps learning, with no need of the old ones."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from clnb.lifelong.changes import Change, history, undo
    from clnb.lifelong.classifier import GrowingClassifier
    from clnb.lifelong.editing import forget, move, remove, remove_class, rename_class
    from clnb.lifelong.evaluation import Evaluation, evaluate
    from clnb.lifelong.exporting import export
    from clnb.lifelong.growing import Week
    from clnb.lifelong.headers import TaskInfo
    from clnb.lifelong.learning import learn
    from clnb.lifelong.listing import ClassInfo, Member, classes, members, tasks
    from clnb.lifelong.model import Answer, Model, predict
    from clnb.lifelong.report import Report
    from clnb.lifelong.settings import Settings

# Each name loads on first use, since a first answer must not wait for PyTorch or scikit-learn.
_HOMES = {
    "changes": "Change history undo",
    "classifier": "GrowingClassifier",
    "editing": "forget move remove remove_class rename_class",
    "evaluation": "Evaluation evaluate",
    "exporting": "export",
    "growing": "Week",
    "headers": "TaskInfo",
    "learning": "learn",
    "listing": "ClassInfo Member classes members tasks",
    "model": "Answer Model predict",
    "report": "Report",
    "settings": "Settings",
}
__all__ = [
    "Answer",
    "Change",
    "ClassInfo",
    "Evaluation",
    "GrowingClassifier",
    "Member",
    "Model",
    "Report",
    "Settings",
    "TaskInfo",
    "Week",
    "classes",
    "evaluate",
    "export",
    "forget",
    "history",
    "learn",
    "members",
    "move",
    "predict",
    "remove",
    "remove_class",
    "rename_class",
    "tasks",
    "undo",
]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names.split():
            return getattr(importlib.import_module(f"clnb.lifelong.{home}"), name)
    raise AttributeError(f"module 'clnb.lifelong' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
