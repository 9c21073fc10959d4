"""Progress for people: a bar on a terminal or in a notebook, plain lines in a log."""

import logging
import sys
import time

from tqdm import tqdm

from lfd.run.metrics import Row

SECONDS_BETWEEN_LINES = 10

logger = logging.getLogger("lfd")


class Progress:
    def __init__(self, step: int, total: int, shown: bool) -> None:
        live = shown and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        self._bar = tqdm(initial=step, total=total, unit="step", dynamic_ncols=True, smoothing=0.05) if live else None
        self._lines = shown and not live
        self._total, self._last_line = total, time.monotonic()
        self._first_row: tuple[int, float] | None = None
        self._returns: dict[str, str] = {}

    def at(self, step: int) -> None:
        if self._bar is not None:
            self._bar.update(step - self._bar.n)

    def row(self, row: Row) -> None:
        for column, label in (("episode/return", "return"), ("eval/return", "eval"), ("eval/accuracy", "accuracy")):
            if column in row:
                self._returns[label] = f"{row[column]:.4g}"
        step, now = row["step"], time.monotonic()
        self._first_row = self._first_row or (step, now)
        if self._bar is not None:
            self._bar.set_postfix(self._returns, refresh=False)
        elif self._lines and ("eval/return" in row or now - self._last_line >= SECONDS_BETWEEN_LINES):
            self._last_line = now
            parts = [f"step {step}/{self._total}", *(f"{label} {value}" for label, value in self._returns.items())]
            # From the first row on: the time before it went on starting up, and says nothing about the rest.
            steps, seconds = step - self._first_row[0], now - self._first_row[1]
            if steps and seconds:
                left = tqdm.format_interval((self._total - step) * seconds / steps)
                parts += [f"{steps / seconds:.0f} steps/s", f"{left} left"]
            logger.info("%s", ", ".join(parts))

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
