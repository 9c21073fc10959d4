import functools
import json
import subprocess
import sys

import pytest

from lfd import imports
from lfd.errors import BadInput


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("mine", None)


def test_a_module_in_the_working_directory_is_found_and_hashed_by_content(tmp_path):
    (tmp_path / "mine.py").write_bytes(b"class A:\n    b = 3\n")
    found = imports.resolve("mine:A.b")
    assert (found.object, found.name) == (3, "mine:A.b")
    (tmp_path / "mine.py").write_bytes(b"class A:\r\n    b = 3\r\n")
    assert imports.resolve("mine:A.b").source_hash == found.source_hash
    (tmp_path / "mine.py").write_bytes(b"class A:\n    b = 4\n")
    assert imports.resolve("mine:A.b").source_hash != found.source_hash


def test_files_of_one_name_stay_apart_load_once_and_import_their_neighbours(tmp_path):
    for name, source in [("a b/env.py", "from mine import x"), ("a b/mine.py", "x = [1]"), ("c/env.py", "x = [2]")]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(source)
    assert [imports.resolve(f"{folder}/env.py:x").object for folder in ("a b", "c")] == [[1], [2]]
    assert imports.resolve("c/env.py:x").object is imports.resolve(f"{tmp_path}/c/env.py:x").object


@pytest.mark.parametrize(
    ("reference", "source", "message"),
    [
        ("mine", "", "Expected module:name"),
        ("absent.inner:f", "", "No module 'absent.inner'"),
        ("absent.py:f", "", "There is no file"),
        ("mine:mkae", "make = 1", "Did you mean 'make'"),
        ("mine:f", "import absent", "Importing mine failed: ModuleNotFoundError: No module named 'absent'"),
        ("mine.py:f", "def f(:", "SyntaxError.*line 1"),
    ],
)
def test_what_cannot_be_loaded_is_named(reference, source, message, tmp_path):
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(BadInput, match=message):
        imports.resolve(reference)


def identify(source):
    code = f"{source}\nfrom lfd import imports\nfound = imports.resolve(f)\nprint(found.name, found.source_hash)"
    return subprocess.check_output([sys.executable, "-c", code], text=True).split()


def test_a_notebook_lambda_is_known_by_what_it_does():
    source = "G = 9\nclass Env:\n def step(self): return G in {'a', 'b', 'c'}\nf = lambda: Env(size=2)"
    name, digest = identify(source)
    assert name == "__main__:<lambda>"
    assert identify("steps = 5\n\n" + source) == [name, digest]
    for old, new in [("size=2", "size=3"), ("G = 9", "G = 8"), (" in ", " not in ")]:
        assert identify(source.replace(old, new))[1] != digest


def test_bound_values_are_part_of_the_hash():
    def closure(size):
        return lambda: size

    def hashes(*functions):
        return [imports.resolve(function).source_hash for function in functions]

    for first, again, other in [
        hashes(*(closure(size) for size in (1, 1, 2))),
        hashes(*(functools.partial(json.dumps, indent=size) for size in (1, 1, 2))),
    ]:
        assert first == again != other
    assert imports.name_of(functools.partial(json.dumps)) == "json:dumps"


def test_a_missing_extra_gives_the_install_command():
    assert imports.require("json", "ray") is json
    with pytest.raises(BadInput, match=r"'absent'.*pip install \"\.\[ray\]\""):
        imports.require("absent.tune", "ray")
