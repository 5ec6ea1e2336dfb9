"""A classifier of photos, texts or vectors that keeps learning, with no need of the old ones."""

from functools import partial
from typing import TYPE_CHECKING

from clnb.extras import lazily

# ruff: noqa: F401 (these imports are for editors and type checkers)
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
__all__ = sorted(" ".join(_HOMES.values()).split())
__getattr__ = partial(lazily, __name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
