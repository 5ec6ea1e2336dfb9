"""Backbones, task heads, CTN's controller and CCLL's calibration modules."""

from clnb.models.backbone import Backbone
from clnb.models.backbones import BACKBONES, Stem, make_backbone
from clnb.models.calibration import Calibrated, Calibration, calibrate
from clnb.models.controller import Controller
from clnb.models.frozen import Frozen, evaluating
from clnb.models.heads import Heads, Network
from clnb.models.norm import separate_statistics, untracked_statistics

__all__ = [
    "BACKBONES",
    "Backbone",
    "Calibrated",
    "Calibration",
    "Controller",
    "Frozen",
    "Heads",
    "Network",
    "Stem",
    "calibrate",
    "evaluating",
    "make_backbone",
    "separate_statistics",
    "untracked_statistics",
]
