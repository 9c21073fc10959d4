"""Bucket servers on loopback, behind a proxy that can add latency, outages and lost replies.

Import the fixtures you need, with the servers they stand on:

    from tests.servers import azure, azurite, bucket, gcs, moto, s3

`s3`, `gcs` and `azure` each give a new, empty Bucket and put its variables in the environment, which child processes
inherit. `bucket` is each of them in turn. Every client gets an endpoint and dummy keys, so none calls out.
"""

import base64
import contextlib
import dataclasses
import email.utils
import hmac
import http.client
import http.server
import importlib.util
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
import uuid

import pytest

AZURE_ACCOUNT = "account"
AZURE_KEY = base64.b64encode(b"a dummy key").decode()


class Loopback(http.server.ThreadingHTTPServer):
    """Replies with `self.answer(method, path, headers, body)`: (status, headers, body), or None to hang up."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.closed = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def server_bind(self):  # without the name lookup that HTTPServer makes
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)

    def close(self):
        self.closed.set()
        self.shutdown()
        self.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = self.server.answer(self.command, self.path, self.headers, body)
        if reply is None:
            self.close_connection = True
            return
        status, headers, body = reply
        self.send_response_only(status)
        for name, value in headers.items():
            if name.lower() not in ("content-length", "transfer-encoding", "connection"):
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_PUT = do_POST = do_DELETE = respond


class Proxy(Loopback):
    """Forwards to a loopback port. Change its attributes at any time."""

    def __init__(self, port):
        self.port = port
        self.latency = 0.0  # seconds added to each request
        self.down = False  # hang up on every request
        self.hang = False  # never answer
        self.refusal = None  # (status, body) to answer every request with
        self.lost_replies = 0  # hang up on this many more writes, after they have taken effect
        self.ignore_conditions = False  # behave as a store without conditional writes
        self.requests = []  # (method, path)
        self._creating = threading.Lock()
        super().__init__()

    def answer(self, method, path, headers, body):
        self.requests.append((method, path))
        self.closed.wait(None if self.hang else self.latency)
        if self.down or self.closed.is_set():
            return None
        if self.refusal:
            return self.refusal[0], {}, self.refusal[1]
        headers = {name.lower(): value for name, value in headers.items()}
        if headers.pop("x-goog-if-generation-match", None) == "0":
            headers["if-none-match"] = "*"
        if self.ignore_conditions:
            headers.pop("if-none-match", None)
        # moto tests the condition and then writes, where S3 does both at once.
        with self._creating if "if-none-match" in headers else contextlib.nullcontext():
            reply = _send(self.port, method, path, headers, body)
        if method == "PUT" and self.lost_replies > 0:
            self.lost_replies -= 1
            return None
        return reply


@dataclasses.dataclass
class Bucket:
    url: str  # such as s3://name; add /PATH for a run
    proxy: Proxy
    environment: dict


def _send(port, method, path, headers, body=b""):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request(method, path, body, headers)
        reply = connection.getresponse()
        return reply.status, dict(reply.getheaders()), reply.read()


@contextlib.contextmanager
def _serving(command, folder, **environment):
    """Runs `command + [port]` until the block ends, and gives the port once it listens."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with open(folder / "server.log", "wb") as log:
        process = subprocess.Popen(
            [*command, str(port)], cwd=folder, env=os.environ | environment, stdout=log, stderr=log
        )
    try:
        deadline = time.monotonic() + 120
        while True:
            with contextlib.suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                break
            assert process.poll() is None and time.monotonic() < deadline, (folder / "server.log").read_text()
            time.sleep(0.1)
        yield port
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def moto(tmp_path_factory):
    """The port of an S3 server."""
    if not (importlib.util.find_spec("moto") and importlib.util.find_spec("flask")):
        pytest.skip("needs an S3 server: pip install 'moto[server]'")
    # The S3 service alone: moto's own command imports every service to route a request.
    serve = (
        "import sys; from moto.server import create_backend_app; from werkzeug.serving import run_simple;"
        "run_simple('127.0.0.1', int(sys.argv[1]), create_backend_app('s3'), threaded=True)"
    )
    folder = tmp_path_factory.mktemp("moto")
    with _serving([sys.executable, "-c", serve], folder, AWS_EC2_METADATA_DISABLED="true") as port:
        yield port


@pytest.fixture(scope="session")
def azurite(tmp_path_factory):
    """The port of an Azure Blob server."""
    if not shutil.which("azurite-blob"):
        pytest.skip("needs azurite-blob on the PATH: npm install -g azurite")
    flags = "--disableTelemetry --inMemoryPersistence --skipApiVersionCheck --silent --blobHost 127.0.0.1 --blobPort"
    folder = tmp_path_factory.mktemp("azurite")
    with _serving(["azurite-blob", *flags.split()], folder, AZURITE_ACCOUNTS=f"{AZURE_ACCOUNT}:{AZURE_KEY}") as port:
        yield port


@contextlib.contextmanager
def _bucket(url, port, monkeypatch, variables):
    with contextlib.closing(Proxy(port)) as proxy:
        for name in list(os.environ):
            if name.upper().startswith(("AWS_", "AZURE_", "GOOGLE_", "STORAGE_EMULATOR")):
                monkeypatch.delenv(name)
        environment = variables(proxy.url) | {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        yield Bucket(url, proxy, environment)


def _moto_bucket(port):
    name = f"b{uuid.uuid4().hex}"
    assert _send(port, "PUT", f"/{name}", {})[0] == 200
    return name


@pytest.fixture
def s3(moto, monkeypatch):
    def variables(url):
        return {
            "AWS_ENDPOINT_URL": url,
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    with _bucket(f"s3://{_moto_bucket(moto)}", moto, monkeypatch, variables) as made:
        yield made


@pytest.fixture
def gcs(moto, monkeypatch):
    """The real GCS client against the S3 server, with the proxy translating its create-if-absent header.

    The client speaks the XML API, which is modelled on S3's. The GCS emulators lack its listing and conditional writes.
    """

    def variables(url):
        key = {"gcs_base_url": url, "disable_oauth": True, "client_email": "", "private_key": "", "private_key_id": ""}
        return {"GOOGLE_SERVICE_ACCOUNT_KEY": json.dumps(key), "STORAGE_EMULATOR_HOST": url}

    with _bucket(f"gs://{_moto_bucket(moto)}", moto, monkeypatch, variables) as made:
        yield made


@pytest.fixture
def azure(azurite, monkeypatch):
    name = f"b{uuid.uuid4().hex}"
    path = f"/{AZURE_ACCOUNT}/{name}"
    headers = {"x-ms-date": email.utils.formatdate(usegmt=True), "x-ms-version": "2021-08-06"}
    lines = ["PUT", *[""] * 11, *map(":".join, headers.items()), f"/{AZURE_ACCOUNT}{path}", "restype:container"]
    signature = base64.b64encode(hmac.digest(base64.b64decode(AZURE_KEY), "\n".join(lines).encode(), "sha256"))
    headers["Authorization"] = f"SharedKey {AZURE_ACCOUNT}:{signature.decode()}"
    assert _send(azurite, "PUT", f"{path}?restype=container", headers)[0] == 201

    def variables(url):
        return {
            "AZURE_STORAGE_ACCOUNT_NAME": AZURE_ACCOUNT,
            "AZURE_STORAGE_ACCOUNT_KEY": AZURE_KEY,
            "AZURE_STORAGE_ENDPOINT": f"{url}/{AZURE_ACCOUNT}",
        }

    with _bucket(f"az://{name}", azurite, monkeypatch, variables) as made:
        yield made


@pytest.fixture(params=["s3", "gcs", "azure"])
def bucket(request):
    return request.getfixturevalue(request.param)
