"""Runs `lfd train` as a Bazel test, in the test's own empty folder."""

import os
import tempfile

from lfd.cli import main, train

if __name__ == "__main__":
    folder = tempfile.mkdtemp(dir=os.environ["TEST_TMPDIR"])
    scratch = [f"--save_dir={folder}/run", f"--cache_dir={folder}/cache"]
    main.run(lambda argv: train.COMMAND([*argv, *scratch]))
