"""A loopback stand-in for the three clouds' metadata services, as their documentation describes them."""

import json
import threading
import urllib.parse

from tests.servers import Loopback


class Metadata(Loopback):
    """`preempt()` gives notice in every cloud's way. `faults` are played first, one to a request."""

    def __init__(self):
        self.preempted = threading.Event()
        self.faults = []  # "hang", "close", or (status, body)
        self.requests = []  # (method, path)
        self.tokens = set()
        self.rebalance = None
        self.events = []
        super().__init__()

    def preempt(self):
        self.announce("Preempt", "vm_1")
        self.preempted.set()

    def announce(self, kind, *machines):
        self.events.append({"EventId": "1", "EventType": kind, "Resources": machines, "EventStatus": "Scheduled"})

    def answer(self, method, path, headers, body):
        self.requests.append((method, path))
        fault = self.faults.pop(0) if self.faults else None
        if fault in ("hang", "close"):
            self.closed.wait(None if fault == "hang" else 0)
            return None
        url = urllib.parse.urlsplit(path)
        cloud = {"computeMetadata": self._gce, "latest": self._aws, "metadata": self._azure}[url.path.split("/")[1]]
        status, body = fault or cloud(method, url.path, dict(urllib.parse.parse_qsl(url.query)), headers)
        return status, {"ETag": self._etag()}, body if isinstance(body, bytes) else json.dumps(body).encode()

    def _etag(self):
        return "b2" if self.preempted.is_set() else "a1"

    def _gce(self, method, path, query, headers):
        if headers["Metadata-Flavor"] != "Google":
            return 403, b""
        if path != "/computeMetadata/v1/instance/preempted":
            return 404, b""
        if query.get("wait_for_change") == "true" and query.get("last_etag", self._etag()) == self._etag():
            self.preempted.wait(float(query.get("timeout_sec", 3600)))
        return 200, b"TRUE" if self.preempted.is_set() else b"FALSE"

    def _aws(self, method, path, query, headers):
        if (method, path) == ("PUT", "/latest/api/token"):
            if not 1 <= int(headers.get("X-aws-ec2-metadata-token-ttl-seconds", 0)) <= 21600:
                return 400, b""
            self.tokens.add(token := f"token{len(self.requests)}")
            return 200, token.encode()
        if headers["X-aws-ec2-metadata-token"] not in self.tokens:
            return 401, b""
        if path == "/latest/meta-data/spot/instance-action" and self.preempted.is_set():
            return 200, {"action": "terminate", "time": "2030-01-31T10:15:00Z"}
        if path == "/latest/meta-data/events/recommendations/rebalance" and self.rebalance:
            return 200, {"noticeTime": self.rebalance}
        return 404, b""

    def _azure(self, method, path, query, headers):
        if headers["Metadata"] != "true" or "api-version" not in query:
            return 400, b""
        if path == "/metadata/instance/compute/name" and query.get("format") == "text":
            return 200, b"VM_1"
        if path == "/metadata/scheduledevents":
            return 200, {"DocumentIncarnation": len(self.events), "Events": self.events}
        return 404, b""
