"""Trees as checksummed, compressed bytes, and the hash of a tree's content.

Arrays of one element width are laid end to end and cut into large blocks. A thread that lets go of the GIL may wait
5 ms to get it back from the training loop, so a few large calls finish far sooner than a few for every array.
"""

import json
import math
import re
import struct
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import xxhash
import zstandard

from lfd.errors import BadInput, Damaged
from lfd.tree import Tree

VERSION = 1
MAX_BYTES = 4 << 30  # of one tree's arrays: S3 takes 5 GiB in one request

_MAGIC = b"LFDT"
_PREFIX = struct.Struct("<4sII")  # magic, version, length of the JSON header
_CHECKSUM_BYTES = 16
_BLOCK_BYTES = 4 << 20
_WORTH_COMPRESSING = 512
_WIDTHS = (1, 2, 4, 8)
_DTYPE = re.compile(r"[<>|][biufcSU][1-9]\d{0,8}")

_Streams = dict[int, list[memoryview]]  # element width in bytes -> the content of each array of that width


def encode(tree: Tree) -> bytes:
    """Dicts, lists and tuples of arrays, NumPy scalars, int, float, bool, str, bytes and None, as bytes."""
    streams: _Streams = {width: [] for width in _WIDTHS}
    structure = _describe(tree, streams, canonical=False)
    sizes = [sum(map(len, pieces)) for pieces in streams.values()]
    if sum(sizes) > MAX_BYTES:
        raise BadInput(f"One stored part may hold {MAX_BYTES >> 30} GiB, and this one has {sum(sizes):,} bytes.")
    blocks = [_compress(block, width) for width, pieces in streams.items() for block in _blocks(pieces)]
    header = _json({"tree": structure, "streams": sizes, "blocks": [len(block) for block in blocks]})
    pieces = [_PREFIX.pack(_MAGIC, VERSION, len(header)) + header, *blocks]
    hasher = xxhash.xxh3_128()
    for piece in pieces:
        hasher.update(piece)
    return b"".join([*pieces, hasher.digest()])


def decode(data: bytes) -> Tree:
    """The tree that `encode` was given, with writable arrays. Raises Damaged for anything else."""
    body = memoryview(data)[:-_CHECKSUM_BYTES]
    if len(body) < _PREFIX.size or xxhash.xxh3_128_hexdigest(body) != checksum(data):
        raise Damaged("its checksum does not match")
    magic, version, length = _PREFIX.unpack_from(body)
    if magic != _MAGIC:
        raise Damaged("it is not an encoded tree")
    require_version(version)
    try:
        header = json.loads(bytes(body[_PREFIX.size : _PREFIX.size + length]))
        streams = _read_streams(body[_PREFIX.size + length :], header["streams"], header["blocks"])

        def take(width: int, size: int) -> np.ndarray:
            if not 0 <= size <= len(streams[width]):
                raise ValueError("an array is larger than the data")
            taken, streams[width] = streams[width][:size], streams[width][size:]
            return taken

        tree = _build(header["tree"], take)
        if any(map(len, streams.values())):
            raise ValueError("data is left over")
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError, struct.error, zstandard.ZstdError) as error:
        raise Damaged(f"its header does not describe its data ({error})") from None
    return tree


def digest(tree: Tree) -> str:
    """32 hex digits for the tree's types, shapes and values. The order of dict keys does not count."""
    streams: _Streams = {width: [] for width in _WIDTHS}
    hasher = xxhash.xxh3_128(_json(_describe(tree, streams, canonical=True)))
    for block in _blocks([piece for pieces in streams.values() for piece in pieces]):
        hasher.update(block)
    return hasher.hexdigest()


def checksum(data: bytes) -> str:
    """The checksum that encoded bytes end with. `decode` is what verifies it."""
    return data[-_CHECKSUM_BYTES:].hex()


def require_version(version: int) -> None:
    """Refuses a stored format that this release does not know."""
    if version != VERSION:
        raise BadInput(f"This was stored in format version {version}, and this lfd reads {VERSION}. Upgrade lfd.")


_json_text = json.JSONEncoder(separators=(",", ":")).encode


def _json(value: Any) -> bytes:
    return _json_text(value).encode()


def _width(dtype: np.dtype) -> int:
    return dtype.itemsize if dtype.itemsize in _WIDTHS else 1


def _describe(node: Tree, streams: _Streams, canonical: bool) -> Any:
    """The JSON form of a tree. The content of its arrays is appended to `streams`."""
    kind = type(node)
    if node is None or kind is bool or kind is str:
        return node
    if kind is int:
        return ["int", hex(node)]
    if kind is float:
        return ["float", struct.pack(">d", node).hex()]
    if kind is bytes:
        streams[1].append(memoryview(node))
        return ["bytes", len(node)]
    if kind is list or kind is tuple:
        return [kind.__name__, [_describe(child, streams, canonical) for child in node]]
    if kind is dict:
        if not all(type(key) in (str, int) for key in node):
            raise TypeError(f"Stored dicts have str or int keys, not {list(node)!r}.")
        keys = sorted(node, key=lambda key: (type(key) is str, key)) if canonical else node
        return ["dict", [[key, _describe(node[key], streams, canonical)] for key in keys]]
    if isinstance(node, np.ndarray | np.generic):
        array = np.asarray(node, order="C")
        if not _DTYPE.fullmatch(array.dtype.str):
            raise TypeError(f"An array of {array.dtype} cannot be stored.")
        streams[_width(array.dtype)].append(array.reshape(-1).view(np.uint8).data)
        return ["array" if isinstance(node, np.ndarray) else "scalar", array.dtype.str, array.shape]
    raise TypeError(f"A {kind.__name__} cannot be stored: use NumPy arrays and plain dicts, lists and tuples.")


def _build(node: Any, take: Callable[[int, int], np.ndarray]) -> Tree:
    """The inverse of `_describe`. `take(width, size)` gives the next bytes of a stream."""
    match node:
        case None | bool() | str():
            return node
        case ["dict", list(pairs)]:
            return {key: _build(child, take) for key, child in pairs}
        case ["int", str(text)]:
            return int(text, 16)
        case ["float", str(text)]:
            return struct.unpack(">d", bytes.fromhex(text))[0]
        case ["bytes", int(size)]:
            return take(1, size).tobytes()
        case ["list" | "tuple" as kind, list(children)]:
            built = [_build(child, take) for child in children]
            return built if kind == "list" else tuple(built)
        case ["array" | "scalar" as kind, str(name), list(shape)] if _DTYPE.fullmatch(name):
            if len(shape) > 64 or not all(type(length) is int and length >= 0 for length in shape):
                raise ValueError("a shape is not valid")
            dtype = np.dtype(name)
            array = take(_width(dtype), math.prod(shape) * dtype.itemsize).view(dtype).reshape(shape)
            return array if kind == "array" else array[()]
    raise ValueError("a node is of no known kind")


def _blocks(pieces: list[memoryview]) -> Iterator[bytes | memoryview]:
    """The pieces end to end, cut into blocks. Only a block that spans several pieces is a copy."""
    held: list[memoryview] = []
    room = _BLOCK_BYTES
    for piece in pieces:
        while len(piece) >= room:
            yield b"".join([*held, piece[:room]]) if held else piece[:room]
            piece, held, room = piece[room:], [], _BLOCK_BYTES
        if len(piece):
            held.append(piece)
            room -= len(piece)
    if held:
        yield b"".join(held) if len(held) > 1 else held[0]


def _compress(block: bytes | memoryview, width: int) -> bytes:
    """A zstd frame of the block's byte planes if that is shorter than the block, and otherwise the block."""
    if len(block) < _WORTH_COMPRESSING:
        return bytes(block)
    planes = np.ascontiguousarray(np.frombuffer(block, np.uint8).reshape(-1, width).T)
    frame = zstandard.ZstdCompressor(level=1).compress(planes.data)
    return frame if len(frame) < len(block) else bytes(block)


def _read_streams(payload: memoryview, sizes: list[int], lengths: list[int]) -> dict[int, np.ndarray]:
    if min(sizes) < 0 or sum(sizes) > MAX_BYTES or min(lengths, default=1) < 1 or sum(lengths) != len(payload):
        raise ValueError("sizes are out of bounds")
    if len(lengths) != sum(-(-size // _BLOCK_BYTES) for size in sizes):
        raise ValueError("the number of blocks is wrong")
    streams = {width: np.empty(size, np.uint8) for width, size in zip(_WIDTHS, sizes, strict=True)}
    remaining = iter(lengths)
    for width, stream in streams.items():
        for start in range(0, len(stream), _BLOCK_BYTES):
            length = next(remaining)
            _expand(payload[:length], width, stream[start : start + _BLOCK_BYTES])
            payload = payload[length:]
    return streams


def _expand(stored: memoryview, width: int, block: np.ndarray) -> None:
    if len(stored) == len(block):
        block[:] = np.frombuffer(stored, np.uint8)
        return
    if zstandard.frame_content_size(stored) != len(block):
        raise ValueError("a block has the wrong size")
    planes = np.frombuffer(zstandard.ZstdDecompressor().decompress(stored), np.uint8).reshape(width, -1)
    for index, plane in enumerate(planes):
        block[index::width] = plane
