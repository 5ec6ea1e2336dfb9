"""How well a learner did, and what it cost."""

from clnb.metrics.accuracy import acc, bwt, fm, fwt, la, mean_accuracy
from clnb.metrics.curves import anytime_accuracy, stability_gap, worst_case_accuracy
from clnb.metrics.flops import FlopCounter
from clnb.metrics.size import parameters, stored_bytes

__all__ = [
    "FlopCounter",
    "acc",
    "anytime_accuracy",
    "bwt",
    "fm",
    "fwt",
    "la",
    "mean_accuracy",
    "parameters",
    "stability_gap",
    "stored_bytes",
    "worst_case_accuracy",
]
