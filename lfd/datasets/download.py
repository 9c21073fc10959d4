"""Fetches published files. A download that is cut off goes on from where it stopped, and is unseen until whole."""

import contextlib
import fcntl
import logging
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import requests
import tenacity
import tqdm

from lfd.datasets import containers
from lfd.datasets.table import reading
from lfd.datasets.write import publish
from lfd.errors import BadInput, StorageError

_TIMEOUT = 30
_AS_STORED = {"Accept-Encoding": "identity"}  # byte ranges must count the file's own bytes
_BINARY = (".hdf5", ".npz", ".zip")

_retried = tenacity.retry(
    retry=tenacity.retry_if_exception_type(requests.RequestException),
    stop=tenacity.stop_after_attempt(5),
    wait=tenacity.wait_exponential(0.2),
    reraise=True,
)


def size(url: str) -> int | None:
    """The bytes that the server says `url` has, if it answers."""
    with contextlib.suppress(requests.RequestException, KeyError, ValueError):
        reply = requests.head(url, headers=_AS_STORED, allow_redirects=True, timeout=3)
        reply.raise_for_status()
        return int(reply.headers["Content-Length"])
    return None


def listing(url: str) -> list[str]:
    """The names of the files in a Hugging Face repository, from the address of its description."""
    with _blamed(url):
        reply = _retried(_get)(url, {})
    with reading(url):
        return [sibling["rfilename"] for sibling in reply.json()["siblings"]]


def file(url: str, target: Path) -> None:
    """Creates the file `target`."""
    with _blamed(url), _staging(target) as scratch:
        if scratch:
            publish(_fetch(url, scratch / target.name), target)


def folder(urls: Mapping[str, str], target: Path) -> None:
    """Creates the folder `target` from the address of each of its files."""
    with _blamed(next(iter(urls.values()))), _staging(target) as scratch:
        if scratch:
            (scratch / "whole").mkdir(exist_ok=True)
            for name, url in urls.items():
                if not (scratch / "whole" / name).exists():
                    publish(_fetch(url, scratch / name), scratch / "whole" / name)
            publish(scratch / "whole", target)


def episodes_of_zip(url: str, target: Path) -> None:
    """Creates the folder `target` from the .npz files in a zip archive."""
    with _blamed(url), _staging(target) as scratch:
        if scratch:
            fetched = _fetch(url, scratch / "episodes.zip")
            (scratch / "whole").mkdir(exist_ok=True)
            try:
                with zipfile.ZipFile(fetched) as archive:
                    for name in filter(lambda name: name.endswith(".npz"), archive.namelist()):
                        with archive.open(name) as packed, (scratch / "whole" / Path(name).name).open("wb") as unpacked:
                            shutil.copyfileobj(packed, unpacked)
            except zipfile.BadZipFile as error:
                shutil.rmtree(scratch)
                raise BadInput(f"{url} is damaged: {error}.") from None
            publish(scratch / "whole", target)


@contextlib.contextmanager
def _blamed(url: str) -> Iterator[None]:
    try:
        yield
    except requests.RequestException as error:
        address = getattr(error.request, "url", url)
        if isinstance(error, ValueError):
            raise BadInput(f"Cannot download {address}: --download_url must start with http:// or https://.") from None
        cause = f"status {error.response.status_code}" if error.response is not None else type(error).__name__
        raise StorageError(f"Cannot download {address} ({cause}). The same command goes on from here.") from None
    except OSError as error:
        raise StorageError(f"Cannot store the download of {url}: {error}.") from None


@contextlib.contextmanager
def _staging(target: Path) -> Iterator[Path | None]:
    """A folder that outlives a failure, used by one process at a time. None if another has made `target`."""
    scratch = target.with_name(f".{target.name}.partial")
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.with_name(f".{target.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        scratch.mkdir(exist_ok=True)
        yield None if target.exists() else scratch
        shutil.rmtree(scratch)


def _get(url: str, headers: Mapping[str, str], **options: Any) -> requests.Response:
    reply = requests.get(url, headers=_AS_STORED | dict(headers), timeout=_TIMEOUT, **options)
    if reply.status_code in (401, 403, 404, 410):
        raise BadInput(f"{url} is not available (status {reply.status_code}). Check the name, or give --download_url.")
    if reply.status_code != 416:
        reply.raise_for_status()
    return reply


@_retried
def _fetch(url: str, path: Path) -> Path:
    """Completes the file at `path`. The server's version tag is kept beside it, so two versions are never spliced."""
    tag = path.with_name(f"{path.name}.tag")
    held = path.stat().st_size if path.exists() and tag.exists() else 0
    wanted = {"Range": f"bytes={held}-", "If-Range": tag.read_text()} if held else {}
    with _get(url, {name: value for name, value in wanted.items() if value}, stream=True) as reply:
        if reply.status_code == 416:
            if reply.headers.get("Content-Range") != f"bytes */{held}":
                path.unlink(missing_ok=True)
                raise requests.HTTPError(response=reply)
        else:
            _receive(reply, path, tag, held if reply.status_code == 206 else 0)
    if path.suffix in _BINARY and containers.kind(path) is None:
        path.unlink()
        raise BadInput(f"{url} answered with something that is not a {path.suffix} file. Try --download_url.")
    return path


def _receive(reply: requests.Response, path: Path, tag: Path, held: int) -> None:
    total = held + int(reply.headers.get("Content-Length", 0))
    logging.getLogger("lfd").debug("Downloading %s from byte %d.", path.name, held)
    with (
        path.open("ab" if held else "wb") as out,
        tqdm.tqdm(
            desc=path.name, initial=held, total=total, unit="B", unit_scale=True, disable=None, leave=False
        ) as bar,
    ):
        tag.write_text(reply.headers.get("ETag") or reply.headers.get("Last-Modified") or "")
        for block in reply.iter_content(1 << 16):
            bar.update(out.write(block))
