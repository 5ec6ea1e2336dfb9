"""CCLL and its variant."""

from clnb.learners.ccll.ccll import CCLL

__all__ = ["CCLL"]
