"""The workspace that docs/bazel.md tells a user to write. `.ci/bazel` covers lfd's own."""

import os
import re
import shutil
import subprocess

import pytest

from tests.running import ROOT


@pytest.mark.full
def test_a_users_digest_test_passes_a_refactor_and_fails_a_change(tmp_path):
    if not (ROOT / "WORKSPACE").exists():
        pytest.skip("needs a checkout")
    if not (bazel := shutil.which("bazel") or (shutil.which("micromamba") and ROOT / "bazel/bazelw")):
        pytest.skip("needs bazel, or micromamba to install it")
    (tmp_path / "lfd").symlink_to(ROOT)
    (mine := tmp_path / "mine").mkdir()
    for name in (".bazelrc", ".bazelversion"):
        shutil.copy(ROOT / name, mine)
    for name, text in re.findall(r"```python\n# (\S+)\n(.*?)```", (ROOT / "docs/bazel.md").read_text(), re.DOTALL):
        (mine / name).write_text(text)
    variables = {name: value for name, value in os.environ.items() if name != "XDG_CACHE_HOME"}  # uv's cache is there

    def run(*words):
        return subprocess.run([bazel, *words], cwd=mine, env=variables, capture_output=True, text=True)

    def test_after(name, old, new):
        (mine / name).write_text((mine / name).read_text().replace(old, new))
        return run("test", "--repository_disable_download", "//:training_test")

    try:
        first = run("test", "--repository_disable_download", "//:training_test")
        assert first.returncode == 3, first.stderr  # built, and a test failed
        [digest] = re.findall(r"ended with digest (\w+)", first.stdout)
        (mine / "BUILD").write_text((mine / "BUILD").read_text().replace("unknown", digest))
        assert test_after("my_task.py", "g=10.0", "g=2 * 5.0").returncode == 0
        assert f"not the expected {digest}" in test_after("my_task.py", "g=2 * 5.0", "g=9.81").stdout
    finally:
        run("clean", "--expunge")
