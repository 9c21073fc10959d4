import http.server
import io
import json
import threading
import zipfile
import zlib

import pytest

from lfd.datasets import download
from lfd.datasets.write import write
from lfd.errors import BadInput, StorageError
from tests.datasets.samples import assert_same, loaded, random_episodes

HOPPER = "/gym_mujoco_v2/hopper_medium-v2.hdf5"


class Handler(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200)
        self.send_header("Content-Length", str(len(self.server.files[self.path])))
        self.end_headers()

    def do_GET(self):
        site = self.server
        if (data := site.files.get(self.path)) is None:
            return self.send_error(404)
        tag, start = f'"{zlib.crc32(data)}"', 0
        if site.ranges and self.headers["If-Range"] == tag:
            start = int(self.headers["Range"][6:-1])
        site.starts.append(start)
        self.send_response(206 if start else 200)
        self.send_header("ETag", tag)
        self.send_header("Content-Length", str(len(data) - start))
        self.end_headers()
        self.wfile.write(data[start : site.cut_at])

    def log_message(self, *_):
        pass


@pytest.fixture
def site(monkeypatch):
    """A publisher on the loopback interface, which can drop its connections at byte `cut_at`."""
    monkeypatch.setattr(download._fetch.retry, "sleep", lambda _: None)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.starts, server.cut_at, server.ranges = {}, [], None, True
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.fetch = lambda name: loaded(name, download=True, download_url=server.url)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def _publish_hopper(site, folder, seed):
    episodes = random_episodes(seed, lengths=(4000, 4000))
    write(episodes, folder / f"source{seed}", "d4rl")
    site.files[HOPPER] = (folder / f"source{seed}").read_bytes()
    return episodes


def test_a_missing_name_gives_its_address_and_size_and_fetches_nothing(site, tmp_path):
    site.files[HOPPER] = bytes(2_500_000)
    with pytest.raises(BadInput, match=rf"--download to fetch {site.url}{HOPPER} \(2.5 MB\)"):
        loaded("hopper-medium-v2", download_url=site.url)
    assert site.starts == [] and not (tmp_path / "d4rl").exists()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("hopper-medium-v2", r"--download to fetch http://rail.*hopper_medium-v2.hdf5 \(about 60.0 MB"),
        ("exorl/walker/proto", "exorl/walker/proto.zip"),
        ("D4RL/door/human-v2", "farama-minari/D4RL/resolve/main/door/human-v2/data/main_data.hdf5"),
        ("hoper-medium-v2", "Did you mean 'hopper-medium-v2'"),
        ("exorl/walker/best", "Unknown explorer 'best'"),
        ("vd4rl/walker_walk", "must have the form"),
        ("vd4rl/../expert", "Unknown task"),
    ],
)
def test_names_are_explained_with_no_network(name, message, monkeypatch):
    monkeypatch.setattr(download, "requests", None)
    with pytest.raises(BadInput, match=message):
        loaded(name)


@pytest.mark.parametrize("then", ["resumes", "has no ranges", "has a new version"])
def test_a_cut_download_is_unseen_and_the_same_command_completes_it(site, tmp_path, then):
    episodes, site.cut_at = _publish_hopper(site, tmp_path, 0), 200_000
    with pytest.raises(StorageError, match="same command"):
        site.fetch("hopper-medium-v2")
    assert not list((tmp_path / "d4rl").glob("[!.]*"))
    site.cut_at, site.ranges = None, then != "has no ranges"
    if then == "has a new version":
        episodes = _publish_hopper(site, tmp_path, 1)
    assert_same(site.fetch("hopper-medium-v2"), episodes)
    assert (site.starts[-1] > 100_000) == (then == "resumes")
    site.files.clear()
    assert_same(site.fetch("hopper-medium-v2"), episodes)


def test_an_error_page_is_never_cached(site, tmp_path):
    with pytest.raises(BadInput, match="status 404"):
        site.fetch("hopper-medium-v2")
    site.files[HOPPER] = b"<html>Sign in</html>"
    with pytest.raises(BadInput, match="not a .hdf5 file"):
        site.fetch("hopper-medium-v2")
    episodes = _publish_hopper(site, tmp_path, 0)
    assert_same(site.fetch("hopper-medium-v2"), episodes)


def test_an_exorl_archive_unpacks_only_inside_the_cache(site, tmp_path):
    write(random_episodes(physics=2), tmp_path / "source", "exorl")
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for path in (tmp_path / "source").glob("*.npz"):
            archive.writestr(f"../../buffer/{path.name}", path.read_bytes())
    site.files["/walker/proto.zip"] = packed.getvalue()
    assert_same(site.fetch("exorl/walker/proto"), random_episodes(physics=2))
    folders = {path.parent for path in tmp_path.rglob("*.npz")}
    assert folders == {tmp_path / "source", tmp_path / "exorl/walker/proto/buffer"}


def test_a_minari_id_downloads(site, tmp_path):
    write(random_episodes(), tmp_path / "source", "minari")
    for path in (tmp_path / "source/data").iterdir():
        site.files[f"/datasets/farama-minari/D4RL/resolve/main/door/human-v2/data/{path.name}"] = path.read_bytes()
    assert_same(site.fetch("D4RL/door/human-v2"), random_episodes())


def test_vd4rl_downloads_one_level_and_keeps_finished_files(site, tmp_path):
    episodes = random_episodes(size=0, frames=(8, 8, 3))
    write(episodes, tmp_path / "source", "exorl")
    files = {f"vd4rl/main/cheetah_run/expert/64px/{path.name}": path for path in (tmp_path / "source").glob("*.npz")}
    listed = [*files, "vd4rl/main/cheetah_run/medium_expert/64px/other.npz", "README.md"]
    site.files["/api/datasets/conglu/vd4rl"] = json.dumps({"siblings": [{"rfilename": n} for n in listed]}).encode()
    for name, path in files.items():
        with pytest.raises(BadInput, match="status 404"):
            site.fetch("vd4rl/cheetah_run/expert")
        site.files[f"/datasets/conglu/vd4rl/resolve/main/{name}"] = path.read_bytes()
    found = site.fetch("vd4rl/cheetah_run/expert")
    assert_same(found, episodes)
    assert (found.env.name, found.action_repeat) == ("cheetah_run", 2)
    assert len(site.starts) == 5 + 4  # a listing for each attempt, and each file once
