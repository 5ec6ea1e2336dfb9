"""One run: its set-up, its loop, its scores, its record and its checkpoint."""

from typing import Any

from clnb import moved


def __getattr__(name: str) -> Any:
    return moved.attribute(__name__, name)
