"""From features to each class's probability, and to how novel they are.

The arithmetic is written once for NumPy, which starts quickly, and PyTorch, which fits and exports.
"""

from typing import Any, NamedTuple

import numpy as np

Array = Any
"""One of NumPy's or of PyTorch's. `xp` is that library."""
LIFT = 0.5  # of a usual point's length
CHUNK = 256  # rows that meet every neighbour at once


class Head(NamedTuple):
    """Three classifiers, whose logits are added in the proportions of `mix`.

    The discriminant needs the fewest samples, the regression draws the best flat borders, and the
    neighbours follow a class that has several looks.
    """

    middle: Array
    whiten: Array
    """`(features - middle) @ whiten` are points whose scatter within a class is about round."""
    centres: Array
    """Each class's mean point."""
    noise: Array
    """How much of the squared distance to a centre is due to its being a mean of few."""
    weight: Array
    bias: Array
    """Of the logistic regression on `features - middle`."""
    reach: Array
    """A usual point's length."""
    neighbours: Array
    """The `directions` of some of each class's points, `[classes, most, width + 1]`."""
    shares: Array
    """What each neighbour counts for in its class. Padding has 0."""
    rarity: Array
    """One over each class's samples: a start for small classes, which the others overlook."""
    parts: Array
    """Each class's columns in the arrays above: several if it was merged. Padding is past them."""
    mix: Array
    limit: Array
    """The farness above which a sample is of no class."""

    def directions(self, points: Array, xp: Any) -> Array:
        """Angles tell neighbours better than distances. One more axis keeps lengths apart."""
        lifted = xp.concatenate([points, LIFT * self.reach * xp.ones_like(points[:, :1])], 1)
        return lifted / xp.sqrt((lifted * lifted).sum(1))[:, None]

    def logits(self, features: Array, xp: Any) -> Array:
        """The terms of the mix, `[B, classes, 4]`. The first is minus a squared distance."""
        centred = features - self.middle
        points = centred @ self.whiten
        lengths = (points * points).sum(1)[:, None] + (self.centres * self.centres).sum(1)
        discriminant = 2 * points @ self.centres.T + self.noise - lengths
        every = self.neighbours.reshape(-1, self.neighbours.shape[2])
        # Shepard's inverse distance, to the eighth power, has no width to choose.
        near = 1 / (1.001 - self.directions(points, xp) @ every.T)
        for _ in range(3):
            near = near * near
        density = (near.reshape(-1, *self.shares.shape) * self.shares).sum(2)
        regression = centred @ self.weight + self.bias
        rarity = xp.ones_like(regression) * self.rarity
        return xp.stack([discriminant, regression, xp.log(density + 1e-9), rarity], 2)

    def judge(self, logits: Array, xp: Any) -> tuple[Array, Array]:
        """Each class's probability, and the novelty: above 1, a sample is of no class."""
        mixed = (logits * self.mix).sum(2)
        odds = xp.exp(mixed - xp.amax(mixed, 1)[:, None])
        odds = xp.concatenate([odds, xp.zeros_like(odds[:, :1])], 1)[:, self.parts].sum(2)
        return odds / odds.sum(1)[:, None], farness(logits, xp) / self.limit

    def answer(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`judge` for any number of rows, on NumPy."""
        chunks = (features[start : start + CHUNK] for start in range(0, len(features), CHUNK))
        judged = [self.judge(self.logits(chunk, np), np) for chunk in chunks]
        return np.concatenate([p for p, _ in judged]), np.concatenate([n for _, n in judged])

    def arrays(self) -> dict[str, np.ndarray]:
        """As a file holds them."""
        return self._asdict() | {"neighbours": self.neighbours.astype(np.float16)}

    @classmethod
    def of(cls, arrays: dict[str, np.ndarray]) -> "Head":
        """From a file's arrays."""
        head = cls(*(arrays[name] for name in cls._fields))
        return head._replace(neighbours=head.neighbours.astype(np.float32))


def farness(logits: Array, xp: Any) -> Array:
    """A stranger is about as far from its nearest class as from the others."""
    distances = -logits[:, :, 0]
    nearest = xp.amin(distances, 1)
    return nearest / distances.mean(1).clip(min=1e-6) if distances.shape[1] > 1 else nearest
