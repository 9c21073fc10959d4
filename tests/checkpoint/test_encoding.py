import collections
import json
import struct

import numpy as np
import pytest
import xxhash
import zstandard

from lfd.checkpoint import encoding
from lfd.errors import BadInput, Damaged

DTYPES = ["?", "u1", "i2", "f2", "f4", ">f4", "u4", "i8", "u8", "f8", "c8", "c16", "S3"]
PLAIN = [None, True, 0, -1, 2**128 - 1, -(10**5000), 0.1, -0.0, float("nan"), "", "é\ud800", b"", b"\0" * 600]


def assert_same(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, dict):
        assert_same(list(found.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, np.ndarray | np.generic):
        assert (found.dtype, found.shape, found.tobytes()) == (expected.dtype, expected.shape, expected.tobytes())
    elif isinstance(expected, float):
        assert struct.pack("d", found) == struct.pack("d", expected)
    else:
        assert found == expected


def random_tree(rng, depth=3):
    kind = rng.integers(6 if depth else 3)
    if kind == 0:
        return PLAIN[rng.integers(len(PLAIN))]
    if kind < 3:
        shape = rng.integers(0, 12, rng.integers(4))
        array = np.asarray(rng.integers(1, 99, shape)).astype(DTYPES[rng.integers(len(DTYPES))])
        return array.T if kind == 1 else array[()]
    children = [random_tree(rng, depth - 1) for _ in range(rng.integers(5))]
    return [children, tuple(children), dict(zip(["z", 7, "7", "a"], children, strict=False))][kind - 3]


def stored(header, payload=b"", version=1):
    """Bytes laid out as the format's page says."""
    text = json.dumps(header).encode()
    body = b"LFDT" + struct.pack("<II", version, len(text)) + text + payload
    return body + xxhash.xxh3_128_digest(body)


@pytest.mark.parametrize("block", [1024, 4 << 20])
def test_random_trees_come_back_with_types_and_bits_unchanged(block, monkeypatch):
    rng = np.random.default_rng(0)
    for _ in range(300):
        tree = random_tree(rng)
        digest = encoding.digest(tree)
        with monkeypatch.context() as patch:
            patch.setattr(encoding, "_BLOCK_BYTES", block)
            decoded = encoding.decode(encoding.encode(tree))
            assert_same(decoded, tree)
            assert encoding.digest(decoded) == digest


def test_a_generator_continues_and_arrays_are_writable():
    source, copy = np.random.default_rng(1), np.random.default_rng(2)
    copy.bit_generator.state, rows = encoding.decode(encoding.encode([source.bit_generator.state, np.arange(9)[::2]]))
    rows += 1
    assert copy.random() == source.random() and rows.tolist() == [1, 3, 5, 7, 9]


def test_the_documented_layout_is_read():
    values = np.arange(500, dtype="<u2")
    frame = zstandard.compress(bytes(value % 256 for value in range(500)) + bytes(value // 256 for value in range(500)))
    tree = ["dict", [["n", ["int", "-0x10"]], ["b", ["bytes", 2]], ["a", ["array", "<u2", [500]]]]]
    data = stored({"tree": tree, "streams": [2, 1000, 0, 0], "blocks": [2, len(frame)]}, b"hi" + frame)
    assert_same(encoding.decode(data), {"n": -16, "b": b"hi", "a": values})


def test_the_digest_is_the_documented_hash_whatever_the_key_order():
    expected = xxhash.xxh3_128_hexdigest(b'["dict",[["a",["array","<u2",[1]]],["b",["bytes",1]]]]' + b"x" + b"\5\0")
    assert encoding.digest({"b": b"x", "a": np.array([5], "<u2")}) == expected


def test_the_digest_tells_apart_what_merely_compares_equal():
    zeros = [np.zeros(2, "f4"), np.zeros(2, "i4"), np.zeros((2, 1), "f4"), np.zeros((), "f8"), np.float64(0)]
    trees = [0, 0.0, -0.0, False, None, "0", [0], (0,), {0: 0}, {"0": 0}, [b"a", b""], [b"", b"a"], *zeros]
    assert len({encoding.digest(tree) for tree in trees}) == len(trees)


def test_every_flipped_bit_and_truncation_is_detected():
    data = encoding.encode({"weights": np.ones(300, "f4"), "step": 3})
    number = int.from_bytes(data)
    flipped = [(number ^ 1 << bit).to_bytes(len(data)) for bit in range(8 * len(data))]
    for bad in [*flipped, *(data[:length] for length in range(len(data))), data + b"\0"]:
        with pytest.raises(Damaged):
            encoding.decode(bad)


@pytest.mark.parametrize(
    ("tree", "streams", "payload"),
    [
        (["array", "|O8", [1]], [0, 0, 0, 8], bytes(8)),
        (["array", "<f8", [10**12]], [0, 0, 0, 8], bytes(8)),
        (["array", "<f8", [-1]], [0, 0, 0, 8], bytes(8)),
        (["array", "<f3", [1]], [3, 0, 0, 0], bytes(3)),
        (["bytes", 1], [2, 0, 0, 0], bytes(2)),
        (["bytes", 10**13], [10**13, 0, 0, 0], bytes(2)),
        (["bytes", 100], [100, 0, 0, 0], zstandard.compress(bytes(10**6))),
        (["bytes", 100], [100, 0, 0, 0], b"no frame"),
        (["pickle", 1], [1, 0, 0, 0], b"."),
        (None, [1], b"."),
    ],
    ids=range(10),
)
def test_a_header_that_misdescribes_its_data_is_refused(tree, streams, payload):
    with pytest.raises(Damaged, match="header"):
        encoding.decode(stored({"tree": tree, "streams": streams, "blocks": [len(payload)]}, payload))


def test_a_newer_version_is_refused_by_name():
    with pytest.raises(BadInput, match="version 2"):
        encoding.decode(stored({}, version=2))


@pytest.mark.parametrize("value", [{1}, np.array([None]), {1.5: 0}, collections.OrderedDict(), object()], ids=type)
def test_what_would_not_come_back_unchanged_is_refused(value):
    with pytest.raises(TypeError):
        encoding.encode([value])


def test_a_tree_past_the_size_limit_is_refused():
    with pytest.raises(BadInput, match="4 GiB"):
        encoding.encode([np.zeros(1 << 20, "u1")] * 4097)


def test_real_frames_take_under_a_third(real_data):
    with np.load(next((real_data / "episodes/stickman_pixels").glob("*.npz"))) as episode:
        frames = episode["observation"].transpose(0, 2, 3, 1)
    assert len(encoding.encode(frames)) < frames.nbytes / 3


def test_a_halfcheetah_row_takes_under_85_bytes():
    env = pytest.importorskip("gymnasium").make("HalfCheetah-v5")
    env.reset(seed=0)
    actions = np.random.default_rng(0).uniform(-1, 1, (4096, 6)).astype("f4")
    observations, rewards, ends, *_ = zip(*map(env.unwrapped.step, actions), strict=True)
    rows = [np.array(observations, "f4"), actions, np.array(rewards, "f4"), np.array(ends)]
    assert len(encoding.encode(rows)) < 85 * len(actions)
