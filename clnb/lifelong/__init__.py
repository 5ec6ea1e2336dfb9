"""A photo classifier that keeps learning: add, correct and check its classes, with no old photo."""

from clnb.lifelong.editing import ClassInfo, classes, move, remove_class, rename_class, undo
from clnb.lifelong.evaluation import Evaluation, evaluate
from clnb.lifelong.exporting import export
from clnb.lifelong.folder import remove, tasks
from clnb.lifelong.growing import Week
from clnb.lifelong.learning import learn
from clnb.lifelong.model import Answer, Model, predict
from clnb.lifelong.report import Report
from clnb.lifelong.settings import Settings
from clnb.lifelong.task import TaskInfo

__all__ = [
    "Answer",
    "ClassInfo",
    "Evaluation",
    "Model",
    "Report",
    "Settings",
    "TaskInfo",
    "Week",
    "classes",
    "evaluate",
    "export",
    "learn",
    "move",
    "predict",
    "remove",
    "remove_class",
    "rename_class",
    "tasks",
    "undo",
]
