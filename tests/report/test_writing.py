import base64
import csv
import html
import json
import re
import subprocess
import sys

import pytest
from PIL import Image

import lfd
from lfd.checkpoint.stores import open_store
from lfd.checkpoint.writer import Writer
from lfd.report.writing import report
from lfd.run import metrics, settings
from lfd.sweep import root
from tests.running import files


def stored(path, returns, restart_at=None, info=(), **given):
    """A run with an evaluation every 100 steps and 10 s. Before row `restart_at` it was down for 45 s."""
    given = {"algo": "td3", "env": "Pendulum-v1", "training_steps": 100 * len(returns)} | given
    header = settings.resolve(given).stored() | {"restarts": int(restart_at is not None), "code_changes": []}
    rows = []
    for index, value in enumerate(returns):
        after = restart_at is not None and index >= restart_at
        times = {"time/seconds": 10.0 * index, "time/unix": 1e9 + 10 * index + 45 * after, "time/restarts": int(after)}
        rows.append({"step": 100 * (index + 1), "eval/return": value, "train/q": 1.0, **times})
    info = {"settled": True, "stopped_early": False, "digest": "ab" * 16, **dict(info)}
    Writer.claim(open_store(path), lambda record: header).commit(100 * len(returns), metrics.parts(rows), info)
    return path


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for seed, final in enumerate([1.0, 20.0, 30.0, 1000.0]):
        stored(folder / f"td3-{seed}", [0.0, 5.0, final], 1 if seed == 0 else None, seed=seed)
    inexact = {"inexact": {"step": 200, "reason": "mujoco changed"}}
    stored(folder / "sac", [0.0, 7.0], info=inexact, algo="sac")
    stored(folder / "more" / "hopper", [3.0], algo="sac", env="Hopper-v5")
    open_store(folder / "sac").put("videos/0000000200.mp4", b"film")
    (folder / "notes.txt").write_text("stray")
    return folder


def scores(*locations, out, **options):
    return {(one["task"], one["algorithm"]): one for one in report(*locations, out=out, **options)["scores"]}


def test_the_csv_is_task_by_algorithm_with_seed_counts(runs, tmp_path):
    result = report(*runs.iterdir(), out=tmp_path / "t.CSV")
    assert (result["runs"], result["restarts"], result["seconds_lost"]) == (6, 1, 45)
    hopper, pendulum = csv.DictReader((tmp_path / "t.CSV").read_text().splitlines())
    assert [pendulum[f"td3 {part}"] for part in ("iqm", "seeds", "step")] == ["25.0", "4", "300"]
    assert [hopper[name] for name in ("task", "sac iqm", "sac low", "td3 iqm")] == ["Hopper-v5", "3.0", "", ""]


def test_latex_has_a_cell_for_each_task_and_algorithm(runs, tmp_path):
    report(runs, out=tmp_path / "t.tex")
    text = (tmp_path / "t.tex").read_text()
    assert r"Task & sac & td3 \\" in text and r"Hopper-v5 & $3.00$ {\scriptsize (1)} & -- \\" in text
    assert r"$25.0$ {\scriptsize $[1.0, 1000.0]$ (4)}" in text


def test_the_page_holds_everything_and_asks_for_nothing(runs, tmp_path):
    before = files(runs)
    report(runs, out=tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    for fact in ("45 s lost", "Restarted before step 200", "5 of 6 exact", "from step 200: mujoco changed"):
        assert fact in page
    assert "<th>seed</th>" in page and "<th>discount</th>" not in page
    assert page.count("<svg") == 2 and base64.b64encode(b"film").decode() in page
    assert all(link.startswith(("#", "data:")) for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert files(runs) == before


def test_a_restart_is_ringed_on_its_curve(tmp_path):
    for name, restart_at in (("calm", None), ("killed", 1)):
        report(stored(tmp_path / name, [0.0, 1.0, 2.0], restart_at), out=tmp_path / f"{name}.html")
    rings = [
        len(re.findall(r"<use [^>]*fill: #ffffff", (tmp_path / f"{n}.html").read_text())) for n in ("calm", "killed")
    ]
    assert rings == [0, 1]


def test_the_command_draws_a_png_without_tensorflow(runs, tmp_path):
    program = "import sys; sys.modules['tensorflow'] = None; from lfd.cli.main import main; main()"
    words = [sys.executable, "-c", program, "report", runs, f"--out={tmp_path}/c.png", "--json"]
    assert json.loads(subprocess.run(words, capture_output=True, check=True).stdout)["runs"] == 6
    colours = {colour for _, colour in Image.open(tmp_path / "c.png").convert("RGB").getcolors(1 << 20)}
    assert {(0x00, 0x72, 0xB2), (0xD5, 0x5E, 0x00)} <= colours


def test_only_settings_that_shape_training_split_a_group(tmp_path):
    stored(tmp_path / "a", [1.0], seed=0, reward_scale=1, log_interval=5)
    stored(tmp_path / "b", [2.0], seed=1, storage_patience=600.0)
    stored(tmp_path / "c", [9.0], seed=0, tau=0.1)
    found = scores(tmp_path, out=tmp_path / "t.csv")
    assert {label: one["iqm"] for (_, label), one in found.items()} == {"td3 tau=0.005": 1.5, "td3 tau=0.1": 9}


def test_repeated_short_and_empty_runs_are_accounted_for(tmp_path):
    stored(tmp_path / "a", [1.0, 2.0, 3.0])
    stored(tmp_path / "again", [1.0, 2.0])
    stored(tmp_path / "short", [3.0, 4.0], seed=1, training_steps=300)
    stored(tmp_path / "empty", [], seed=2, training_steps=300)
    result = report(tmp_path, tmp_path / "a", out=tmp_path / "r.html")
    assert [(one["iqm"], one["seeds"], one["step"]) for one in result["scores"]] == [(3, 2, 200)]
    for note in ("again is left out", "empty is left out", "at step 200, where short ends"):
        assert note in (tmp_path / "r.html").read_text()


def test_a_sweep_stands_for_its_members_that_have_begun(tmp_path):
    root.register(str(tmp_path), ["a", "waiting"])
    with pytest.raises(lfd.BadInput, match="has a checkpoint yet"):
        report(tmp_path, out=tmp_path / "t.csv")
    stored(tmp_path / "a", [1.0])
    stored(tmp_path / "no-member", [5.0], seed=1)
    assert [one["iqm"] for one in scores(tmp_path, out=tmp_path / "t.csv").values()] == [1]


def test_names_stay_text_in_every_format(tmp_path):
    name = r"=<b>a_b</b> & $\x$ 5%"
    run = stored(tmp_path / "<i>run", [1.0], env=name)
    for ending in ("html", "csv", "tex", "svg"):
        report(run, out=tmp_path / f"r.{ending}")
    page, table, latex, picture = ((tmp_path / f"r.{x}").read_text() for x in ("html", "csv", "tex", "svg"))
    assert html.escape(name) in page and "<i>run" not in page and html.escape(name) in picture
    assert f"\n'{name}," in table and r"a\_b" in latex and r"\& \$\textbackslash{}x\$ 5\%" in latex


@pytest.mark.parametrize(
    ("where", "out", "metric", "message"),
    [
        ("sac", "r.docx", None, "ends in .html"),
        ("sac", "sac/metrics.csv", None, "a run's own file"),
        ("sac", "r.csv", "eval/retrun", "Did you mean 'eval/return'"),
        ("absent", "r.csv", None, "no run"),
        ("notes.txt", "r.csv", None, "is a file"),
        ("sac", "notes.txt/r.csv", None, "Cannot write"),
    ],
)
def test_a_bad_request_writes_nothing(where, out, metric, message, runs):
    before = files(runs)
    with pytest.raises(lfd.BadInput, match=message):
        report(runs / where, out=runs / out, metric=metric)
    assert files(runs) == before


def test_a_real_run_is_scored_by_its_last_evaluation(data, tmp_path):
    (score,) = scores(data.td3, out=tmp_path / "r.html").values()
    assert (score["iqm"], score["step"]) == (lfd.Run(data.td3).status()["eval_return"], 200)
