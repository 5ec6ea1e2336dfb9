"""Making the most of a plan's time, when there is a limit to it."""

import re
import time

import torch

from clnb.errors import InputError
from clnb.plans.grid import Run
from clnb.plans.summary import Item
from clnb.runtime import Runtime
from clnb.threads import usable_cores

UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
BYTES_A_RUN = 4e9  # of a card's memory: ResNet-18 on CIFAR with its data, and CUDA's own share
MOST_ON_A_CARD = 8
UNKNOWN_EPOCH = 3600  # seconds, for a run that no record can time


def seconds(limit: str | float) -> float:
    """A number of seconds, or a time such as `2h`, `90m` or `1h30m`."""
    part = r"(\d+(?:\.\d+)?) ?(s|min|m|h|d) ?"
    if isinstance(limit, str) and re.fullmatch(f"(?:{part})+", text := limit.strip().lower()):
        limit = sum(float(number) * UNITS[unit[0]] for number, unit in re.findall(part, text))
    if isinstance(limit, str) or not 0 < limit < float("inf"):
        raise InputError(f"Bad time {limit!r}: give one with its unit, such as 2h, 90m or 1h30m.")
    return limit


def remaining(limit: str | float, since: float) -> float:
    """What is left of a limit that began at `since` on `time.monotonic`, or else an instant."""
    return max(1e-9, seconds(limit) - (time.monotonic() - since))


def cost(item: Item) -> float:
    """An item's seconds, or a guess from its size, to put it in order by."""
    if item.estimate:
        return item.estimate.seconds
    settings = item.work.identity["settings"] if isinstance(item.work, Run) else {}
    return UNKNOWN_EPOCH * settings.get("epochs", 1) * settings.get("fraction", 1)


def first_seeds_first(items: list[Item]) -> list[Item]:
    """Each seed before the next, and within it the cheapest first."""
    return sorted(items, key=lambda item: (getattr(item.work, "seed", 0), cost(item)))


def side_by_side(device: str | None) -> int:
    """As many runs as the machine has room for. One small run leaves most of a card idle."""
    chosen = Runtime.choose(device).device
    if not chosen.startswith("cuda"):
        return torch.get_num_threads() if chosen == "cpu" else 1
    each = int(torch.cuda.get_device_properties(chosen).total_memory // BYTES_A_RUN)
    cards = torch.cuda.device_count() if chosen == "cuda" else 1
    return max(1, min(usable_cores(), cards * min(each, MOST_ON_A_CARD)))
