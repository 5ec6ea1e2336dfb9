"""Following a plan's work through the results folder, which is all that its jobs share."""

from typing import TextIO

from clnb.experiment.records import brief
from clnb.plans.estimate import duration
from clnb.plans.results import Results
from clnb.plans.summary import Item


class Watch:
    """Updates each item that is left as its files appear."""

    def __init__(self, items: list[Item], results: Results, stream: TextIO | None) -> None:
        self.items = [item for item in items if item.state == "left"]
        self.results, self.stream, self.ended = results, stream, 0
        self.start = {item.name: results.logged(item.name) for item in self.items}
        self.seen = dict(self.start)
        if self.items:
            self.say(f"{len(self.items)} to run. Logs: {results.folder / '_logs'}")

    def say(self, text: str) -> None:
        """Tell the user."""
        if self.stream:
            print(text, file=self.stream, flush=True)

    def look(self) -> None:
        """Tell of the items that have ended since the last look. Only logs that grew are read."""
        for item in (item for item in self.items if item.state == "left"):
            if (size := self.results.logged(item.name)) > self.seen[item.name]:
                self.seen[item.name] = size
                self._update(item)

    def close(self, out_of_time: bool = False) -> None:
        """Settle every item, now that the jobs have ended."""
        for item in self.items:
            self._update(item, otherwise="" if out_of_time else "Its job ended before it did.")

    def _update(self, item: Item, otherwise: str = "") -> None:
        results, known = self.results, item.state != "left"
        record, done = results.record(item.name), item.is_done(results)
        last = self._last_line(item)
        reason = last.removeprefix("failed: ") if last.startswith("failed: ") else ""
        if done:
            item.state = "ran"
        elif reason or otherwise:
            item.state, item.log = "failed", results.log(item.name)
            item.reason = reason or otherwise
            if not reason:
                results.note(item.name, f"\nfailed: {otherwise}")
        if item.state != "left" and not known:
            self.ended += 1
            score = f"{brief(record)} in {duration(record['seconds'])}" if record else "done"
            outcome = score if item.state == "ran" else "failed"
            self.say(f"[{self.ended}/{len(self.items)}] {item}: {outcome}")

    def _last_line(self, item: Item) -> str:
        if not self.results.logged(item.name):
            return ""
        with self.results.log(item.name).open("rb") as log:
            log.seek(self.start[item.name])  # what earlier attempts wrote does not count
            return log.read().decode(errors="replace").rstrip().rpartition("\n")[2]
