import logging
import types

from lfd.run import progress


def test_time_spent_starting_up_does_not_count_towards_the_time_left(monkeypatch, caplog):
    clock = iter([0, 30, 40])
    monkeypatch.setattr(progress, "time", types.SimpleNamespace(monotonic=lambda: next(clock)))
    monkeypatch.setattr(progress, "logger", logging.getLogger("progress"))
    monkeypatch.setattr("sys.stderr.isatty", lambda: False)
    shown = progress.Progress(4999, 12_000, shown=True)
    with caplog.at_level(logging.INFO, "progress"):
        shown.row({"step": 5000, "eval/return": -150.0})
        shown.row({"step": 6000})
    assert caplog.messages == ["step 5000/12000, eval -150", "step 6000/12000, eval -150, 100 steps/s, 01:00 left"]
