"""Runs every Python example in these pages, in order, as a reader would in one folder and one interpreter."""

import importlib.util
import re
import sys

import pytest

from tests import manual

PAGES = [page for page in ("extending.md", "exports.md", "python.md") if (manual.DOCS / page).exists()]
EXTRAS = ("tf_agents", "orbax", "ai_edge_litert", "wandb", "ray")


def missing(block):
    imported = re.findall(r"^(?:from|import) (\w+)", block, re.MULTILINE)
    return [name for name in imported if name in EXTRAS and importlib.util.find_spec(name) is None]


@pytest.fixture(scope="module")
def readers():
    """For each page: its folder, its variables, and which blocks have run."""
    return {}


@pytest.mark.parametrize(("page", "index"), [(page, i) for page in PAGES for i in range(len(manual.blocks(page)))])
def test_the_example_runs(page, index, readers, tmp_path, monkeypatch):
    blocks = manual.blocks(page)
    if absent := missing(blocks[index]):
        pytest.skip(f"needs the package {absent[0]}")
    folder, variables, done = readers.setdefault(page, (tmp_path, {"__name__": "__main__"}, set()))
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", list(sys.path))
    if importlib.util.find_spec("tf_agents"):
        monkeypatch.setenv("TF_USE_LEGACY_KERAS", "1")
    for number, block in enumerate(blocks[: index + 1]):
        if (number in done and number != index) or missing(block):
            continue
        name = manual.file_name(block)
        if name:
            (folder / name).write_text(block)
        exec(compile(block, f"docs/{page}, block {number}", "exec"), {"__name__": "__main__"} if name else variables)
        done.add(number)
