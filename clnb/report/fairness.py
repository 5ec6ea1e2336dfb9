"""What each side of a comparison had, and where two sides are unequal."""

from collections.abc import Callable
from typing import NamedTuple

from tqdm import tqdm

from clnb.plans.comparison import NETWORK, Side, alike
from clnb.plans.grid import spell

Value = float | str | None


class Measure(NamedTuple):
    """Something that a side may have more of. `None` means that it could not be measured."""

    of: Callable[[Side], Value]
    shown: str = ""
    """A format for its number. The default has a metric prefix."""


def _network(side: Side) -> str:
    settings = side.records[0]["settings"]
    own = {n: settings[n] for n in NETWORK[1:] if settings.get(n) and settings[n] != "plain"}
    return f"{settings['backbone']} {spell(own)}".strip()


def _passes(side: Side) -> str:
    record = side.records[0]
    return f"{record['settings']['epochs']}{' and more' if record['revisits'] else ''}"


def _counted(name: str) -> Measure:
    return Measure(lambda side: side.amount(name))


def _watched(name: str, shown: str = "") -> Measure:
    """Samples that reach no layer, as in a network written in functions, cannot be watched."""
    return Measure(lambda side: getattr(side.audit, name) if side.audit.images else None, shown)


MEASURES = {
    "network": Measure(_network),
    "parameters": _counted("parameters"),
    "pretrained weights": Measure(lambda side: side.audit.pretrained),
    "stored bytes": _counted("stored_bytes"),
    "stored samples": _counted("stored_samples"),
    "replayed samples": _counted("replayed"),
    "updates": _counted("updates"),
    "FLOPs": _counted("train_flops"),
    "passes": Measure(_passes),
    "images for each new one": _watched("images", ".1f"),
    "altered images": _watched("altered", ".0%"),
    "test images in training": _watched("test_images"),
    "FLOPs an answer": Measure(lambda side: side.audit.answer_flops),
    "answers use other test images": Measure(lambda side: "yes" if side.audit.sees_batch else "no"),
}


def shown(name: str, side: Side) -> str:
    """One measure of one side, as text."""
    value = MEASURES[name].of(side)
    if value is None or isinstance(value, str):
        return value or "not measured"
    if MEASURES[name].shown:
        return format(value, MEASURES[name].shown)
    return tqdm.format_sizeof(value) if value >= 1000 else f"{value:.0f}"


def unequal(ours: Side, theirs: Side) -> dict[str, str]:
    """Each measure in which two sides differ: as a ratio, or as both values."""
    found = {}
    for name, measure in MEASURES.items():
        a, b = measure.of(ours), measure.of(theirs)
        if a is None or b is None or a == b:
            continue
        if isinstance(a, str) or isinstance(b, str):
            found[name] = f"{a} against {b}"
        elif not alike(a, b):
            both = f"{shown(name, ours)} against {shown(name, theirs)}"
            found[name] = f"{a / b:.2g}×" if a and b and 0.01 < a / b < 99 else both
    return found


def unmeasured(*sides: Side) -> list[str]:
    """The measures that some side lacks."""
    return [n for n, measure in MEASURES.items() if any(measure.of(s) is None for s in sides)]


def faults(side: Side) -> list[str]:
    """What makes a side's score doubtful, even if its rival does the same."""
    found = []
    if side.audit.test_images:
        found.append(f"{side.name} trains on test images, so its score means nothing.")
    if side.audit.sees_batch:
        found.append(f"An answer of {side.name} depends on the other test images in its batch.")
    return found
