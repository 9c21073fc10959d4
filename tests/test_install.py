"""lfd as a user gets it: in a new venv, away from the checkout. These need the package registry."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.running import ROOT, TD3, flags

pytestmark = pytest.mark.full


def run(*command, status=0, **options):
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    variables.pop("XDG_CACHE_HOME", None)  # so that what the installers have cached is found
    result = subprocess.run(command, capture_output=True, text=True, env=variables, **options)
    assert result.returncode == status, result.stdout + result.stderr
    return result


@pytest.fixture
def uv():
    if not (ROOT / ".git").exists() or not shutil.which("git"):
        pytest.skip("needs git and a checkout")
    return pytest.importorskip("uv", reason="needs uv: pip install uv").find_uv_bin()


def install_and_verify(uv, folder, install):
    """`install(python)` puts lfd alone into a new venv; its libraries are then those that its metadata asks for."""
    python, command = folder / "venv/bin/python", folder / "venv/bin/lfd"
    run(uv, "venv", f"--python={sys.executable}", folder / "venv")
    install(python)
    asked = "import importlib.metadata as m; print(*(r for r in m.requires('lfd') if 'extra ==' not in r), sep='\\n')"
    libraries = run(python, "-c", asked, cwd=folder).stdout
    run(uv, "pip", "install", f"--python={python}", "-r", "-", "-c", ROOT / "requirements.txt", input=libraries)

    result = json.loads(run(command, "verify", *flags(TD3), "--kills=1", "--json", cwd=folder).stdout)
    assert result["identical"]
    (folder / "sweep.yaml").write_text(json.dumps({"root": "runs", "base": TD3}))
    assert 'pip install ".[ray]"' in run(command, "sweep", "sweep.yaml", "--address=auto", status=2, cwd=folder).stderr


def test_a_wheel_holds_the_whole_package_alone_and_verifies(uv, tmp_path):
    run("git", "clone", ROOT, tmp_path / "source")
    run(uv, "build", f"--python={sys.executable}", f"--out-dir={tmp_path}", tmp_path / "source")
    [wheel] = tmp_path.glob("*.whl")
    held = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert held == set(run("git", "ls-files", "lfd", cwd=tmp_path / "source").stdout.split()) - {"lfd/BUILD"}
    shutil.rmtree(tmp_path / "source")
    install_and_verify(uv, tmp_path, lambda python: run(uv, "pip", "install", f"--python={python}", "--no-deps", wheel))


def test_pip_install_from_git_verifies(uv, tmp_path):
    def install(python):
        run(python, "-m", "ensurepip")
        run(python, "-m", "pip", "install", "--no-deps", f"git+file://{ROOT}")

    install_and_verify(uv, tmp_path, install)
