"""The settings of `learn`."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from clnb.settings import Count, Rate, Share, Size, Strength

Side = Annotated[Count, Field(le=1024)]
BASE_SETTINGS = ("size", "depth", "mean", "std")


@dataclass(frozen=True)
class Settings:
    """What `--set` changes. A folder's first photos fix `BASE_SETTINGS` for good."""

    holdout: Annotated[Share, Field(le=0.5)] = 0.2
    """The share of each class that scores the two candidates, before the better learns from all."""
    keep: Literal["better", "linear", "calibration"] = "better"
    """Which candidate to store. A tie goes to the linear head."""
    epochs: Annotated[Size, Field(le=100_000)] = 3
    """Passes of calibration. With 0, only the linear head is trained."""
    max_steps: Count = 120
    """Calibration stops after this many batches, so that large folders do not take longer."""
    batch_size: Count = 16
    """Photos in a step of calibration."""
    lr: Rate = 0.02
    """Calibration's rate, with Adam."""
    l2: Strength = 0.03
    """The penalty on the linear head's weights."""
    seed: Size = 0
    """Draws the held-out photos and the order of batches."""

    size: Side | None = None
    """Photos are scaled to a square of this side. The default is the backbone's."""
    depth: Count = 2
    """How many of the backbone's last blocks are calibrated."""
    mean: tuple[Share, Share, Share] | None = None
    """What is taken from each colour. The default is the backbone's."""
    std: tuple[Rate, Rate, Rate] | None = None
    """What each colour is then divided by. The default is the backbone's."""

    rank: Annotated[Size, Field(le=1024)] = 4
    """Of calibration's correction of each layer, as in `ccll_plus`. With 0 there is none."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Of the pass through the backbone. `auto` is 8 bits or bfloat16, where they are quicker."""
