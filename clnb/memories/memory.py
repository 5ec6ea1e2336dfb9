"""What every memory shares: storage, random reading, and saving."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from clnb import tally
from clnb.data import Augmentation, Batch, to_float
from clnb.data.batch import rows_on
from clnb.errors import InputError

SAMPLES_A_PASS = 256


class Memory(nn.Module):
    """Unaugmented samples with any named fields, in the first `size` rows of one tensor a field.

    Subclasses decide which samples stay (`add`). Call `grow` before each task.
    """

    def __init__(
        self, slots: int, rng: np.random.Generator, augmentation: Augmentation | None = None
    ) -> None:
        super().__init__()
        self.slots, self.rng, self.augmentation = slots, rng, augmentation or Augmentation()
        self.size = self.capacity = self.seen = 0
        self.starts: list[int] = []
        self.register_load_state_dict_pre_hook(Memory._make_room)

    def grow(self) -> None:
        """Add `slots` slots for a new task."""
        self.capacity += self.slots

    def add(self, batch: Batch) -> None:
        """Offer a batch to the memory."""
        raise NotImplementedError

    def __len__(self) -> int:
        return self.size

    def sample(self, count: int, among: int | None = None) -> Batch | None:
        """Up to `count` different samples from the first `among` rows, augmented afresh.

        With nothing to draw, the result is `None`.
        """
        among = self.size if among is None else among
        if not (count and among):
            return None
        return self.read(self.rng.choice(among, min(count, among), replace=False), augment=True)

    def read(self, rows: np.ndarray | None = None, augment: bool = False) -> Batch:
        """These rows, or all of them."""
        index = rows_on(self._fields["y"].device, np.arange(self.size) if rows is None else rows)
        fields = {name: store.index_select(0, index) for name, store in self._fields.items()}
        raw = fields["raw"]
        tally.add("replayed", len(raw))
        return Batch(self.augmentation(raw, self.rng) if augment else to_float(raw), **fields)

    def in_parts(self) -> Iterator[Batch]:
        """Every row in order, in batches that are small enough for one pass of a network."""
        for first in range(0, self.size, SAMPLES_A_PASS):
            yield self.read(np.arange(first, min(first + SAMPLES_A_PASS, self.size)))

    def write(self, rows: np.ndarray, batch: Batch) -> None:
        """Put a batch's samples in these rows."""
        self.annotate(rows, **{name: value for name, value in vars(batch).items() if name != "x"})

    def annotate(self, rows: np.ndarray, **fields: Tensor) -> None:
        """Set fields of these rows. Where a field widens, as logits do, zeros fill the gap."""
        stores = self._fields
        length = next((store.shape[0] for store in stores.values()), 0)
        if (needed := int(rows.max(initial=-1)) + 1) > length:
            stores.update({name: self._lengthened(store, needed) for name, store in stores.items()})
        index = None
        for name, value in fields.items():
            store = stores.get(name)
            if store is None or store.shape[1:] != value.shape[1:]:
                store = self._store(name, value, max(needed, length))
                value = _padded(value, (len(value), *store.shape[1:]))
            index = rows_on(store.device, rows) if index is None else index
            store.index_copy_(0, index, value.detach())

    def get_extra_state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("size", "capacity", "seen", "starts")}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        vars(self).update(state, starts=list(state["starts"]))

    @property
    def _fields(self) -> dict[str, Tensor]:
        return self._buffers  # type: ignore[return-value]

    def _store(self, name: str, value: Tensor, rows: int) -> Tensor:
        store = self._fields.get(name, value[:0].detach())
        shape = (rows, *map(max, store.shape[1:], value.shape[1:]))
        if store.shape != shape or name not in self._fields:
            self.register_buffer(name, store := _padded(store, shape))
        return store

    def _lengthened(self, store: Tensor, rows: int) -> Tensor:
        """A field is the start of a tensor that doubles, so slots cost bytes only once used."""
        room = store._base
        if room is None or len(room) < rows:
            room = _padded(store, (max(rows, min(2 * rows, self.capacity)), *store.shape[1:]))
        return room[:rows]

    def _check_grown(self) -> None:
        if self.slots and not self.capacity:
            raise InputError(
                f"This {type(self).__name__} has no room yet. Call its grow() for each task, in "
                "your method's own grow(self, spec)."
            )

    def _make_room(self, state: dict[str, Any], prefix: str, *_: Any) -> None:
        for key, value in state.items():
            if key.startswith(prefix) and isinstance(value, Tensor):
                self.register_buffer(key.removeprefix(prefix), torch.empty_like(value))


def _padded(value: Tensor, shape: tuple[int, ...]) -> Tensor:
    padded = value.new_zeros(shape)
    padded[tuple(map(slice, value.shape))] = value
    return padded
