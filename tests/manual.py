"""The Python examples in the docs."""

import re
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", (DOCS / page).read_text(), re.DOTALL | re.MULTILINE)


def file_name(block):
    """The name of the file that a block stands for, if its first line gives one."""
    match = re.match(r"# (\w+\.py)\n", block)
    return match and match[1]


def write_files(page, folder):
    for block in blocks(page):
        if name := file_name(block):
            (folder / name).write_text(block)
