"""Counts of the work that a run does, kept where the work happens: updates and replayed samples."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from torch.optim.optimizer import register_optimizer_step_post_hook

_COUNTS: ContextVar[Counter[str] | None] = ContextVar("counts", default=None)
register_optimizer_step_post_hook(lambda *_: add("updates"))


def add(name: str, amount: int = 1) -> None:
    """Count some work, if anyone is counting."""
    if (counts := _COUNTS.get()) is not None:
        counts[name] += amount


def so_far(name: str) -> int:
    """The present count."""
    return (_COUNTS.get() or Counter())[name]


@contextmanager
def counting() -> Iterator[Counter[str]]:
    """Count the block's work apart from any other."""
    token = _COUNTS.set(counts := Counter[str]())
    try:
        yield counts
    finally:
        _COUNTS.reset(token)
