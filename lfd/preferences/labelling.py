"""A person's progress through the pairs. The label file is the only state, so starting again continues."""

import collections
from typing import Any

from lfd.datasets.episodes import Episodes
from lfd.errors import BadInput
from lfd.preferences import queries, sheet
from lfd.preferences.settings import DEFAULT_LENGTH

_SPARE_DRAWS = 1000  # for the draws that repeat a pair


class Labelling:
    """Asks for `wanted` labels, not counting skips. The file is read anew each time, so edits to it are kept."""

    def __init__(self, path: str, episodes: Episodes, wanted: int, length: int | None, seed: int) -> None:
        self.path, self._episodes, self._wanted, self._seed = path, episodes, wanted, seed
        self._fingerprint = queries.fingerprint(episodes)
        entries = self._read()[1]
        if entries and length not in (None, entries[0].length):
            raise BadInput(f"query_len is {length}, but {path} has segments of {entries[0].length}.")
        self.length = entries[0].length if entries else length or DEFAULT_LENGTH
        self._upcoming(entries)  # raises if no episode is long enough

    def _read(self) -> tuple[sheet.Sheet, list[sheet.Entry]]:
        file = sheet.load(self.path, create=True)
        return file, file.entries(self._episodes, self._fingerprint)

    def _upcoming(self, entries: list[sheet.Entry]) -> list[list[int]]:
        """The next two pairs at most: the first drawn that are not in the file yet."""
        remaining = self._wanted - sum(entry.label != sheet.SKIP for entry in entries)
        seen, found = {frozenset(entry.starts) for entry in entries}, list[list[int]]()
        for pair in queries.draw(self._episodes, self.length, len(entries) + _SPARE_DRAWS, self._seed).tolist():
            if len(found) < 2 and remaining > 0 and pair[0] != pair[1] and frozenset(pair) not in seen:
                seen.add(frozenset(pair))
                found.append(pair)
        return found

    def state(self) -> dict[str, Any]:
        """`upcoming` starts with the pair to show, and is empty at the end. `rows` counts skips too."""
        entries = self._read()[1]
        counts = collections.Counter(entry.label for entry in entries)
        return {
            "file": self.path,
            "wanted": self._wanted,
            "length": self.length,
            "rows": len(entries),
            "counts": {label: counts[label] for label in (*sheet.PREFERENCES, sheet.SKIP)},
            "upcoming": self._upcoming(entries),
        }

    def label(self, pair: Any, label: Any) -> bool:
        """Puts a label on disk. False, with nothing written, unless `pair` is the one to show now."""
        if label not in (*sheet.PREFERENCES, sheet.SKIP):
            raise BadInput("A label is left, right, equal or skip.")
        file, entries = self._read()
        current = self._upcoming(entries)[:1]
        if current != [pair]:
            return False
        file.append(self._episodes, self._fingerprint, current[0], self.length, label)
        file.save()
        return True

    def undo(self, rows: Any) -> bool:
        """Removes the last label. False, with nothing written, unless the file has the `rows` that the page saw."""
        file, entries = self._read()
        if not entries or rows != len(entries):
            return False
        del file.rows[entries[-1].row]
        file.save()
        return True
