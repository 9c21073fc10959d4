"""Watches a cloud's metadata service for the warning that this machine is about to be taken away."""

import contextlib
import dataclasses
import json
import logging
import threading
import urllib.parse
from collections.abc import Callable, Iterator
from typing import Literal

from lfd.errors import BadInput
from lfd.fields import setting
from lfd.preemption.stop import Stop

logger = logging.getLogger("lfd")

# All in seconds.
_TIMEOUT = 5.0
_GCE_WAIT = 30
_GCE_PAUSE = 0.2
_AWS_POLL = 5.0
_AWS_TOKEN_LIFE = 21600
_AZURE_POLL = 1.0
_AZURE_FIRST_TIMEOUT = 130.0  # the first request switches the service on, which can take two minutes
_RETRY = 1.0
_AWS_LONGEST_RETRY = 16.0

_MAX_REPLY_BYTES = 1 << 20
_AZURE_STOPS = ("Preempt", "Terminate", "Redeploy", "Reboot")  # a Freeze keeps memory


@dataclasses.dataclass(frozen=True)
class NoticeSettings:
    """Which cloud's warnings to watch for."""

    preemption_notice: Literal["none", "gce", "aws", "azure"] = setting(
        "none", "Watch this cloud's metadata service, and commit and exit when it warns of preemption.", free=True
    )
    preemption_notice_url: str | None = setting(
        None, "The metadata service's base URL, if it is not the cloud's usual one.", free=True
    )

    def __post_init__(self) -> None:
        if self.preemption_notice_url:
            with contextlib.suppress(ValueError):
                url = urllib.parse.urlsplit(self.preemption_notice_url)
                if url.scheme == "http" and url.hostname and url.port != 0:
                    return
            raise BadInput(f"preemption_notice_url must be like http://HOST:PORT, not '{self.preemption_notice_url}'.")


@dataclasses.dataclass(frozen=True)
class _Reply:
    status: int
    text: str
    etag: str | None

    def ok(self) -> str:
        if self.status != 200:
            raise ValueError(f"the answer was HTTP {self.status}")
        return self.text


def _request(url: str, headers: dict[str, str], method: str = "GET", timeout: float | None = None) -> _Reply:
    """One request through http.client, which uses no proxy and follows no redirect."""
    import http.client

    parts = urllib.parse.urlsplit(url)
    with contextlib.closing(http.client.HTTPConnection(parts.netloc, timeout=timeout or _TIMEOUT)) as connection:
        connection.request(method, parts.path + (f"?{parts.query}" if parts.query else ""), headers=headers)
        reply = connection.getresponse()
        return _Reply(reply.status, reply.read(_MAX_REPLY_BYTES).decode().strip(), reply.getheader("ETag"))


# A watcher polls once and yields the seconds to wait. It raises on any failure, and is then started afresh.


def _gce(base: str, stop: Stop) -> Iterator[float]:
    query = ""  # the flag may be set already, so the first read does not wait
    while True:
        url = f"{base}/computeMetadata/v1/instance/preempted{query}"
        reply = _request(url, {"Metadata-Flavor": "Google"}, timeout=_TIMEOUT + (_GCE_WAIT if query else 0))
        if reply.ok() == "TRUE":
            stop.request("a GCE preemption notice")
        elif reply.text != "FALSE":
            raise ValueError("the answer was neither TRUE nor FALSE")
        waiting = {"wait_for_change": "true", "last_etag": reply.etag or "0", "timeout_sec": _GCE_WAIT}
        query = "?" + urllib.parse.urlencode(waiting)
        yield _GCE_PAUSE


def _aws(base: str, stop: Stop, advised: set[str]) -> Iterator[float]:
    token = ""

    def notice(key: str) -> dict[str, str] | None:
        nonlocal token
        url = f"{base}/latest/meta-data/{key}"
        reply = _request(url, {"X-aws-ec2-metadata-token": token}) if token else None
        if reply is None or reply.status == 401:
            life = {"X-aws-ec2-metadata-token-ttl-seconds": str(_AWS_TOKEN_LIFE)}
            token = _request(f"{base}/latest/api/token", life, "PUT").ok()
            reply = _request(url, {"X-aws-ec2-metadata-token": token})
        return None if reply.status == 404 else json.loads(reply.ok())

    while True:
        action = notice("spot/instance-action")
        if action and action["action"] in ("stop", "terminate", "hibernate"):
            stop.request(f"an EC2 Spot notice ({action['action']})")
        advice = notice("events/recommendations/rebalance")
        if advice and advice["noticeTime"] not in advised:
            advised.add(advice["noticeTime"])
            logger.info("EC2 says that this machine is at raised risk of interruption. Saving now.")
            stop.request_save()
        yield _AWS_POLL


def _azure(base: str, stop: Stop, answered: set[str]) -> Iterator[float]:
    headers = {"Metadata": "true"}
    while True:
        url = f"{base}/metadata/scheduledevents?api-version=2020-07-01"
        reply = _request(url, headers, timeout=None if answered else _AZURE_FIRST_TIMEOUT)
        events = [event for event in json.loads(reply.ok())["Events"] if event["EventType"] in _AZURE_STOPS]
        answered.add(url)
        if events:  # those of the other machines in the placement group come too
            url = f"{base}/metadata/instance/compute/name?api-version=2021-02-01&format=text"
            name = _request(url, headers).ok().lower()
            for event in events:
                if name in (resource.lower() for resource in event["Resources"]):
                    stop.request(f"an Azure scheduled event ({event['EventType']})")
        yield _AZURE_POLL


# Each cloud's usual base URL, and its watcher. The set is what a watcher remembers across failures.
_CLOUDS: dict[str, tuple[str, Callable[[str, Stop, set[str]], Iterator[float]]]] = {
    "gce": ("http://metadata.google.internal", lambda base, stop, _: _gce(base, stop)),
    "aws": ("http://169.254.169.254", _aws),
    "azure": ("http://169.254.169.254", _azure),
}


@contextlib.contextmanager
def watch(settings: NoticeSettings, stop: Stop) -> Iterator[None]:
    """While open, a notice sets `stop`. A service that hangs, errs or talks rubbish is warned of and asked again."""
    closed = threading.Event()
    if settings.preemption_notice != "none":
        # A daemon that is never joined: it may be deep in a long poll when the run ends.
        threading.Thread(target=_keep_watching, args=(settings, stop, closed), name="lfd-notices", daemon=True).start()
    try:
        yield
    finally:
        closed.set()


def _keep_watching(settings: NoticeSettings, stop: Stop, closed: threading.Event) -> None:
    cloud = settings.preemption_notice
    usual, watcher = _CLOUDS[cloud]
    base = (settings.preemption_notice_url or usual).rstrip("/")
    memory: set[str] = set()
    retry, warned = _RETRY, False
    while not (closed.is_set() or stop.requested):
        try:
            for pause in watcher(base, stop, memory):
                retry = _RETRY
                if stop.requested or closed.wait(pause):
                    return
        except Exception as error:
            if not (warned or closed.is_set() or stop.requested):
                logger.warning("No %s notices from %s: %r. Training goes on, and so does asking.", cloud, base, error)
                warned = True
            closed.wait(retry)
            if cloud == "aws":  # it throttles, and its two minutes leave time to back off
                retry = min(2 * retry, _AWS_LONGEST_RETRY)
