"""Runs pytest as a Bazel test."""

import os
import sys

import pytest

if __name__ == "__main__":
    os.environ["HOME"] = os.environ["TEST_TMPDIR"]
    options = ["-p", "no:cacheprovider", f"--junitxml={os.environ['XML_OUTPUT_FILE']}"]
    if only := os.environ.get("TESTBRIDGE_TEST_ONLY"):  # --test_filter
        options += ["-k", only]
    status = pytest.main([*options, *sys.argv[1:]])
    sys.exit(0 if status == pytest.ExitCode.NO_TESTS_COLLECTED else status)  # every test in it may be marked full
