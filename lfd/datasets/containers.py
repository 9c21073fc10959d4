"""Opens HDF5 and NumPy files as tables, reading nothing but the headers until asked."""

import contextlib
import functools
import io
import math
import threading
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from lfd.datasets import memory, unpickle
from lfd.datasets.table import Column, Table, reading

_PARSER = threading.Lock()  # Python 3.11's literal_eval, which reads an array's header, fails in two threads at once


def kind(path: Path) -> str | None:
    """The container that a file starts like: "hdf5", "npz", "npy" or "pickle"."""
    with reading(str(path)), path.open("rb") as file:
        start = file.read(8)
    signatures = {b"\x89HDF": "hdf5", b"PK": "npz", b"\x93NUMPY": "npy"}
    signatures |= dict.fromkeys([b"\x80", b"(l", b"(d", b"]q", b"}q"], "pickle")
    return next((name for signature, name in signatures.items() if start.startswith(signature)), None)


class Hdf5Group(Mapping[str, Any]):
    """A group, through h5py's low-level calls: the high-level ones cost more than reading a short episode."""

    def __init__(self, identifier: Any) -> None:
        self._id = identifier

    def __iter__(self) -> Iterator[str]:
        names: list[bytes] = []
        self._id.links.iterate(names.append)
        return (name.decode() for name in names)

    def __len__(self) -> int:
        return len(self._id)

    def __getitem__(self, key: str) -> Any:
        from h5py import h5d, h5g, h5l, h5o, h5s

        if self._id.links.get_info(key.encode()).type != h5l.TYPE_HARD:
            raise ValueError("it is a link, and links are not followed")
        node = h5o.open(self._id, key.encode())
        if isinstance(node, h5g.GroupID):
            return Hdf5Group(node)
        creation = node.get_create_plist()
        layout = creation.get_layout()
        if layout == h5d.VIRTUAL or creation.get_external_count():
            raise ValueError("its data lies in another file, which is not opened")
        shape, dtype = node.shape, node.dtype

        def blocks(size: int) -> Iterator[np.ndarray]:
            if not shape or size >= shape[0]:
                whole = np.empty(shape, dtype)
                node.read(h5s.ALL, h5s.ALL, whole)
                yield np.atleast_1d(whole)
                return
            if layout == h5d.CHUNKED and (chunk := creation.get_chunk()[0]) <= 16 * size:
                size = max(chunk, size - size % chunk)  # so that no chunk is inflated twice
            space = node.get_space()
            for at in range(0, shape[0], size):
                block = np.empty((min(size, shape[0] - at), *shape[1:]), dtype)
                space.select_hyperslab((at,) + (0,) * (len(shape) - 1), block.shape)
                node.read(h5s.create_simple(block.shape), space, block)
                yield block

        return Column(shape, dtype, blocks)


@contextlib.contextmanager
def hdf5(path: Path) -> Iterator[tuple[Table, Mapping[str, Any]]]:
    """The root group of an HDF5 file, and its attributes."""
    import h5py

    with reading(str(path)):
        file = h5py.File(path, "r", locking=False)
    with file:
        # Each episode is read once, and left alone the cache of their headers grows to hundreds of megabytes.
        cache = file.id.get_mdc_config()
        cache.max_size = cache.initial_size
        file.id.set_mdc_config(cache)
        with reading(str(path)):
            table = Table(str(path), Hdf5Group(file["/"].id))
        yield table, file.attrs


def packing(array: np.ndarray) -> dict[str, Any]:
    """h5py's options for storing `array`. Only frames shrink enough to repay inflating them."""
    if array.ndim != 4:
        return {}
    return {"chunks": (min(len(array), 16), *array.shape[1:]), "compression": "gzip", "compression_opts": 1}


class _Archive(Mapping[str, Any]):
    """The arrays of an .npz file."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive

    def __iter__(self) -> Iterator[str]:
        return (name.removesuffix(".npy") for name in self._archive.namelist() if name.endswith(".npy"))

    def __len__(self) -> int:
        return len(list(iter(self)))

    def __getitem__(self, key: str) -> Any:
        member = self._archive.getinfo(f"{key}.npy")
        with self._archive.open(member) as file:
            shape, fortran, dtype = _header(file)
            if dtype.hasobject:
                return unpickle.read(file, f"'{key}' in {self._archive.filename}")
            start = file.tell()
            if start + math.prod(shape) * dtype.itemsize != member.file_size:
                raise ValueError(f"it declares the shape {shape}, but holds {member.file_size - start:,} bytes")
            if fortran or member.file_size <= memory.BLOCK_BYTES:
                memory.require(member.file_size, f"{self._archive.filename}: '{key}'")
                return np.frombuffer(file.read(member.file_size), dtype).reshape(shape, order="F" if fortran else "C")

        def blocks(size: int) -> Iterator[np.ndarray]:
            rows, rest = (shape or (1,))[0], shape[1:]
            with self._archive.open(member) as file:
                file.read(start)
                for at in range(0, rows, size):
                    block = (min(size, rows - at), *rest)
                    data = file.read(math.prod(block) * dtype.itemsize)
                    yield np.frombuffer(data, dtype).reshape(block)

        return Column(shape, dtype, blocks)


@contextlib.contextmanager
def npz(path: Path) -> Iterator[Table]:
    """The arrays of an .npz file."""
    with reading(str(path)):
        archive = zipfile.ZipFile(path)
    with archive:
        yield Table(str(path), _Archive(archive))


def npy(path: Path) -> Any:
    """The Python objects that `numpy.save` pickled into a file, or None if it holds a plain array."""
    with reading(str(path)), path.open("rb") as file:
        return unpickle.read(file, str(path)).tolist() if _header(file)[2].hasobject else None


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    major, _ = np.lib.format.read_magic(file)
    length = int.from_bytes(file.read(2 if major == 1 else 4), "little")
    return _parsed(file.read(min(length, 1 << 15)))


@functools.lru_cache(256)  # the files of a folder share their headers, and parsing one costs more than a short read
def _parsed(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype]:
    with _PARSER:
        return np.lib.format.read_array_header_1_0(io.BytesIO(len(header).to_bytes(2, "little") + header))
