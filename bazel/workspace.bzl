"""What a WORKSPACE needs to build lfd: a Python toolchain holding requirements.txt. Bazel itself downloads nothing."""

_TOOLCHAIN = """
load("@bazel_tools//tools/python:toolchain.bzl", "py_runtime_pair")

exports_files(["packages.txt"])
py_runtime(name = "runtime", interpreter_path = "{python}", python_version = "PY3")
py_runtime_pair(name = "runtimes", py3_runtime = ":runtime")
toolchain(name = "toolchain", toolchain = ":runtimes", toolchain_type = "@bazel_tools//tools/python:toolchain_type")
"""

# Bazel's built-in packages load these. The native rules are enough here, so each only has to exist.
_STAND_INS = {
    "rules_cc": {
        "cc/BUILD": "",
        "cc/defs.bzl": "\n".join([
            "def {0}(**arguments): native.{0}(**arguments)".format(rule)
            for rule in ["cc_binary", "cc_library", "cc_test", "cc_toolchain", "cc_toolchain_suite"]
        ]),
    },
    "rules_python": {
        "python/BUILD": "",
        "python/defs.bzl": "\n".join([
            "def {0}(**arguments): native.{0}(**arguments)".format(rule)
            for rule in ["py_binary", "py_library", "py_test"]
        ]),
    },
    "bazel_skylib": {
        "BUILD": "",
        "bzl_library.bzl": "def bzl_library(name, **unused): native.filegroup(name = name)",
    },
}

def _run(ctx, *command):
    result = ctx.execute(command, timeout = 3600)
    if result.return_code:
        fail("{} failed:\n{}".format(" ".join([str(word) for word in command]), result.stderr))
    return result.stdout

def _venv(ctx):
    requirements = [ctx.path(label) for label in ctx.attr.requirements]
    base = ctx.getenv("LFD_PYTHON", "python3")
    old = "lfd needs Python 3.11 or later: give --repo_env=LFD_PYTHON=python3.11"
    _run(ctx, base, "-c", "import sys; assert sys.version_info >= (3, 11), '{}'".format(old))
    python = ctx.path("venv/bin/python")
    uv = ctx.which("uv")
    ctx.report_progress("Installing requirements.txt")
    _run(ctx, base, "-m", "venv", "venv", *(["--without-pip"] if uv else []))
    if not uv:
        _run(ctx, python, "-m", "pip", "install", "uv")
        uv = ctx.path("venv/bin/uv")
    _run(ctx, uv, "pip", "install", "--python", python, *["--requirements={}".format(path) for path in requirements])

    # A sandbox cannot write bytecode, so every test would compile these again. Compiling everything takes minutes.
    _run(ctx, python, "-c", "import gymnasium, h5py, pytest, tensorflow")
    ctx.file("packages.txt", _run(ctx, python, "--version") + _run(ctx, uv, "pip", "freeze", "--python", python))
    ctx.file("BUILD", _TOOLCHAIN.format(python = python))

_venv_repository = repository_rule(_venv, attrs = {"requirements": attr.label_list()})

def _files(ctx):
    for path, text in ctx.attr.files.items():
        ctx.file(path, text + "\n")

_files_repository = repository_rule(_files, attrs = {"files": attr.string_dict()})

def lfd_workspace(requirements = []):
    """Registers the toolchain.

    Args:
      requirements: labels of further requirements files, installed beside lfd's.
    """
    for name, files in _STAND_INS.items():
        if not native.existing_rule(name):
            _files_repository(name = name, files = files)
    _venv_repository(name = "lfd_python", requirements = [Label("//:requirements.txt")] + requirements)
    native.register_toolchains("@lfd_python//:toolchain")
