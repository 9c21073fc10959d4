import base64
import contextlib
import csv
import http.client
import io
import json
import os
import re
import shutil
import threading

import numpy as np
import pytest
from PIL import Image

import lfd
from lfd.datasets import write
from lfd.envs.make import make
from lfd.envs.settings import EnvSettings
from lfd.errors import BadInput
from lfd.preferences.clips import Clips
from lfd.preferences.labelling import Labelling
from lfd.preferences.server import Server
from tests import running
from tests.preferences import samples


def filmed():
    """Every pixel of a frame is 5 times its row in the dataset."""
    return samples.episodes(frames=np.broadcast_to(5 * np.arange(48)[:, None, None, None], (48, 16, 16, 3)))


@contextlib.contextmanager
def serving(path, episodes, wanted=3):
    clips = Clips(episodes, None, 32)
    with contextlib.closing(clips), Server(Labelling(str(path), episodes, wanted, 4, 0), clips, 0) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def ask(port, path, body=None, **headers):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        text = body if body is None or isinstance(body, str) else json.dumps(body)
        headers = {"Content-Type": "application/json"} | {name.replace("_", "-"): x for name, x in headers.items()}
        connection.request("GET" if body is None else "POST", path, text, headers)
        response = connection.getresponse()
        return response.status, json.load(response)


def saved(path):
    return [row["label"] for row in csv.DictReader(io.StringIO(path.read_text()))]


def pixels(address):
    return np.array(Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2]))), float)


def test_only_the_page_itself_can_label(tmp_path):
    with serving(tmp_path / "labels.csv", samples.episodes()) as server:
        port = server.server_port
        body = {"pair": ask(port, "/state")[1]["pair"], "label": "left"}
        assert server.socket.getsockname()[0] == "127.0.0.1"
        assert ask(port, "/label", body, Origin="http://other.example")[0] == 403
        assert ask(port, "/label", body, Origin=f"http://127.0.0.1:{port + 1}")[0] == 403
        assert ask(port, "/label", body, Origin="null")[0] == 403
        assert ask(port, "/label", body, Host="other.example", Origin="http://other.example")[0] == 403
        assert ask(port, "/state", Host=f"localhost.other.example:{port}")[0] == 403
        assert ask(port, "/label", body, Content_Type="text/plain")[0] == 415
        for bad in ("{", "[]", " " * 2000, body | {"label": "=1+1"}, body | {"label": []}):
            assert ask(port, "/label", bad)[0] == 400
        assert ask(port, "/label", body | {"pair": [0, 0]})[0] == 409
        assert ask(port, "/undo", {"rows": 0})[0] == 409
        assert ask(port, "/labels.csv")[0] == 404
        assert not list(tmp_path.iterdir())
        assert ask(port, "/label", body, Host="localhost:9000", Origin="http://localhost:9000")[0] == 200
        assert saved(tmp_path / "labels.csv") == ["left"]
        with pytest.raises(BadInput, match="another --port"):
            Server(server.labelling, server.clips, port)


def test_clips_show_the_segments_own_frames_or_observations():
    with contextlib.closing(Clips(filmed(), None, 32)) as clips:
        clip = clips.request(17, 3).result()
    assert (clip["episode"], clip["step"]) == (2, 2)
    assert [pixels(frame).mean() for frame in clip["frames"]] == pytest.approx([95, 100, 105], abs=1)
    with contextlib.closing(Clips(samples.episodes(), None, 32)) as clips:
        assert clips.request(17, 3).result()["series"][:2] == [[2, 2, 2], [2, 3, 4]]


def test_stored_simulator_states_are_rendered_with_a_floor_however_far_out():
    running.require_rendering()
    episodes = lfd.collect("random", env="HalfCheetah-v5", steps=3)
    physics = episodes.physics[[0, 0, 0, 0]]
    with contextlib.closing(make(EnvSettings(env="HalfCheetah-v5"))) as env:
        env.reset(0)
        expected = env.show_physics(physics[0], 64)
        for row, (x, pitch) in enumerate([(0, 1.5), (200, 0)], 1):
            env.reset(0)
            env.gymnasium.unwrapped.data.qpos[[0, 2]] = x, pitch
            physics[row] = env.physics()
    clips = Clips(episodes.replace(physics=physics), lambda: make(EnvSettings(env="HalfCheetah-v5")), 64)
    with contextlib.closing(clips):
        start, rearing, far = map(pixels, clips.request(0, 3).result()["frames"])
    assert np.abs(start - expected)[:36].mean() < 0.7 * np.abs(rearing - expected)[:36].mean()
    assert far[-8:].std() > 0.5 * expected[-8:].std()  # the chequered floor


def test_plots_stand_in_for_states_that_cannot_be_drawn(caplog):
    episodes = samples.episodes(physics=np.zeros((48, 2)))
    with contextlib.closing(Clips(episodes, None, 32)) as clips:
        assert "series" in clips.request(0, 2).result()
    assert "give --env" in caplog.text
    with pytest.raises(BadInput, match="not a MuJoCo"):
        Clips(episodes, lambda: make(EnvSettings(env="Pendulum-v1")), 32, insist=True)


def test_the_command_goes_on_after_a_kill(tmp_path):
    write.write(samples.episodes(), tmp_path / "data.hdf5", "d4rl")
    shown = []
    for label in ("left", "right"):
        flags = [f"--labels={tmp_path}/labels.csv", "--port=0", "--query_len=4"]
        with running.start("label", tmp_path / "data.hdf5", *flags) as process:
            try:
                port = int(re.search(r"127\.0\.0\.1:(\d+)", process.stdout.readline())[1])
                shown.append(ask(port, "/state")[1]["pair"])
                assert ask(port, "/label", {"pair": shown[-1], "label": label})[0] == 200
            finally:
                process.kill()
    assert saved(tmp_path / "labels.csv") == ["left", "right"]
    assert shown[0] != shown[1]
    write.write(samples.episodes(seed=1), tmp_path / "other.hdf5", "d4rl")
    assert "another dataset" in running.command("label", tmp_path / "other.hdf5", *flags, status=2)[1]


@contextlib.contextmanager
def chromium(folder):
    webdriver = pytest.importorskip("selenium.webdriver")
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromedriver on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    for flag in ["headless", "no-first-run", f"user-data-dir={folder}", *(f"disable-{name}" for name in quiet)]:
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
        yield browser


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as opened:
        yield opened


def wait(browser, expression):
    from selenium.webdriver.support.wait import WebDriverWait

    return WebDriverWait(browser, 60, 0.02).until(lambda _: browser.execute_script(f"return {expression}"))


def press(browser, *keys):
    from selenium.webdriver import Keys

    for key in keys:
        wait(browser, "$('pair').ariaBusy === 'false'")
        browser.find_element("tag name", "body").send_keys(getattr(Keys, key, key))
    wait(browser, "$('pair').ariaBusy === 'false'")


def text(browser, name):
    return browser.find_element("id", name).text


def test_labelling_from_the_keyboard(browser, tmp_path):
    path = tmp_path / "<i>labels.csv"
    with serving(path, filmed()) as server:
        browser.get(server.address)
        press(browser, "LEFT", "s")
        third = text(browser, "pair")
        press(browser, "DOWN")
        assert saved(path) == ["left", "skip", "equal"]
        assert (text(browser, "progress"), text(browser, "file")) == ("2 of 3", str(path))
        assert text(browser, "pair") != third
        press(browser, "u")
        assert (saved(path), text(browser, "pair")) == (["left", "skip"], third)
        browser.refresh()
        press(browser, "RIGHT", "3", "LEFT")
        assert saved(path) == ["left", "skip", "right", "equal"]
        assert "All done" in text(browser, "done")
        assert not browser.get_log("browser")


def test_each_side_plays_its_own_clip_in_step(browser, tmp_path):
    with serving(tmp_path / "labels.csv", filmed()) as server:
        browser.get(server.address)
        shade = "canvases.map(canvas => canvas.getContext('2d').getImageData(8, 8, 1, 1).data[0])"
        found = wait(browser, f"$('step').value === '3' && {shade}")
        rows = filmed().rows[server.labelling.state()["upcoming"][0]]
        assert found == pytest.approx(5 * (rows + 3), abs=1)


def test_plots_are_drawn_and_a_lost_server_is_reported(browser, tmp_path):
    with serving(tmp_path / "labels.csv", samples.episodes()) as server:
        browser.get(server.address)
        press(browser, "SPACE")
        assert "Play" in text(browser, "play")
        colours = "new Set(new Uint32Array(c.getContext('2d').getImageData(0, 0, c.width, c.height).data.buffer)).size"
        assert min(wait(browser, f"canvases.map(c => {colours})")) > 10
    browser.find_element("id", "left").click()
    wait(browser, "$('message').textContent.includes('not running')")
    assert not browser.find_element("id", "left").is_enabled()
    browser.get("about:blank")
