"""CTN and its variants."""

from clnb.learners.ctn.ctn import CTN

__all__ = ["CTN"]
