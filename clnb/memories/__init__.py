"""Stores of past samples. A memory is a rule for writing plus a rule for reading."""

from clnb.memories.dual import DualMemory
from clnb.memories.fixed import Fixed
from clnb.memories.herding import Herding, herd
from clnb.memories.memory import Memory
from clnb.memories.reservoir import Reservoir
from clnb.memories.ring import Ring

__all__ = ["DualMemory", "Fixed", "Herding", "Memory", "Reservoir", "Ring", "herd"]
