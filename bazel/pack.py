"""Writes a tar from a JSON mapping of names to files. The same files always give the same bytes."""

import gzip
import json
import sys
import tarfile
from pathlib import Path


def pack(contents: dict[str, str], out: str) -> None:
    with gzip.GzipFile(out, "wb", mtime=0) as compressed, tarfile.open(fileobj=compressed, mode="w") as archive:
        for name, path in sorted(contents.items()):
            entry, status = tarfile.TarInfo(name), Path(path).stat()
            entry.size, entry.mode = status.st_size, 0o755 if status.st_mode & 0o100 else 0o644
            with open(path, "rb") as file:
                archive.addfile(entry, file)


if __name__ == "__main__":
    pack(json.loads(Path(sys.argv[1]).read_text()), sys.argv[2])
