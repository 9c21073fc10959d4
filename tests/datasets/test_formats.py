import io
import pickle
import zipfile

import h5py
import numpy as np
import pytest

from lfd.checkpoint.stores import open_store
from lfd.datasets.write import write
from lfd.errors import BadInput
from tests.datasets.samples import assert_same, loaded, random_episodes, save_hdf5, steps
from tests.servers import moto, s3  # noqa: F401


def _saved(path, kind):
    table = steps(30, [9], [19])
    if kind == "hdf5":
        return save_hdf5(path, table, compression="gzip")
    with path.open("wb") as file:
        if kind == "npz":
            np.savez_compressed(file, **table)
        elif kind == "npy":
            np.save(file, table)
        else:
            pickle.dump(table, file)
    return path


@pytest.mark.parametrize("kind", ["hdf5", "npz", "npy", "pickle"])
def test_a_file_is_known_by_its_content_and_refused_when_cut_short(tmp_path, kind):
    path = _saved(tmp_path / "data.txt", kind)
    assert_same(loaded(path), loaded(steps(30, [9], [19])))
    data = path.read_bytes()
    for size in (0, 3, 50, len(data) // 2, len(data) - 1):
        path.write_bytes(data[:size])
        with pytest.raises(BadInput, match="data.txt"):
            loaded(path)


@pytest.mark.parametrize("kind", ["npz", "npy", "pickle"])
def test_damage_anywhere_never_escapes_as_another_error(tmp_path, kind):
    path = _saved(tmp_path / "data", kind)
    data, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    for _ in range(200):
        damaged = bytearray(data)
        damaged[rng.integers(len(data))] ^= int(rng.integers(1, 256))
        path.write_bytes(damaged)
        try:
            loaded(path)
        except BadInput:
            refused += 1
    assert refused > 40


def test_fortran_ordered_arrays_keep_their_rows(tmp_path):
    table = steps(5, observations=np.asfortranarray(np.arange(10.0).reshape(5, 2)))
    np.savez(tmp_path / "a.npz", **table)
    np.testing.assert_array_equal(loaded(tmp_path / "a.npz").observations, table["observations"])


def test_an_npz_that_declares_more_than_it_holds_is_refused(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (10**12, 6)})
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("actions.npy", header.getvalue())
    with pytest.raises(BadInput, match="'actions' in .*a.npz: it declares the shape"):
        loaded(tmp_path / "a.npz")


@pytest.mark.parametrize("how", ["link", "external"])
def test_hdf5_never_reads_another_file(tmp_path, how):
    other, path = save_hdf5(tmp_path / "other.h5", steps(4)), save_hdf5(tmp_path / "a.h5", steps(4))
    with h5py.File(path, "a") as file:
        del file["rewards"]
        if how == "link":
            file["rewards"] = h5py.ExternalLink(str(other), "rewards")
        else:
            file.create_dataset("rewards", (4,), np.uint8, external=[(str(other), 0, 4)])
    with pytest.raises(BadInput, match="'rewards' in .*a.h5"):
        loaded(path)


def test_what_is_not_a_dataset_is_named_for_what_it_is(tmp_path):
    with pytest.raises(BadInput, match="holds no dataset"):
        loaded(tmp_path)
    with pytest.raises(BadInput, match="no such file"):
        loaded(tmp_path / "a.hdf5")
    (tmp_path / "a.hdf5").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(BadInput, match="Git LFS pointer"):
        loaded(tmp_path / "a.hdf5")
    with pytest.raises(BadInput, match="'actions' is missing; found weights"):
        loaded(save_hdf5(tmp_path / "a.hdf5", {"weights": np.zeros(3)}))
    save_hdf5(tmp_path / "b.hdf5", steps(4))
    with pytest.raises(BadInput, match=r"several datasets \(a.hdf5, b.hdf5\)"):
        loaded(tmp_path)


@pytest.mark.parametrize("format", ["d4rl", "minari", "exorl"])
def test_a_dataset_loads_from_a_bucket(tmp_path, s3, format):  # noqa: F811
    episodes = random_episodes(physics=2)
    write(episodes, tmp_path / "out" / "set", format)
    for path in filter(lambda path: path.is_file(), (tmp_path / "out").rglob("*")):
        open_store(s3.url).put(path.relative_to(tmp_path / "out").as_posix(), path.read_bytes())
    assert_same(loaded(f"{s3.url}/set"), episodes)


def test_errors_in_a_bucket_name_its_address(s3):  # noqa: F811
    with pytest.raises(BadInput, match=f"no dataset at {s3.url}/a.hdf5"):
        loaded(f"{s3.url}/a.hdf5")
    open_store(s3.url).put("a.hdf5", b"<html>")
    with pytest.raises(BadInput, match=f"^{s3.url}/a.hdf5 starts with"):
        loaded(f"{s3.url}/a.hdf5")
