import contextlib
import threading
import time

import pytest

from lfd.errors import BadInput
from lfd.preemption import notices
from lfd.preemption.stop import Stop
from tests.preemption.metadata import Metadata

every_cloud = pytest.mark.parametrize("cloud", ["gce", "aws", "azure"])


@pytest.fixture
def service(monkeypatch):
    for name in ("_GCE_PAUSE", "_GCE_WAIT", "_AWS_POLL", "_AZURE_POLL", "_RETRY", "_AWS_LONGEST_RETRY"):
        monkeypatch.setattr(notices, name, 0.005)
    with contextlib.closing(Metadata()) as service:
        yield service
        service.preempted.set()


@contextlib.contextmanager
def watching(cloud, service):
    stop = Stop()
    with notices.watch(notices.NoticeSettings(cloud, service.url + "/"), stop):
        yield stop


def until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def a_few_polls(service):
    enough = len(service.requests) + 6
    until(lambda: len(service.requests) >= enough)


@every_cloud
def test_a_notice_stops_the_run_and_quiet_does_not(cloud, service, caplog, monkeypatch):
    with contextlib.closing(Metadata()) as proxy:
        for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, proxy.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        with watching(cloud, service) as stop:
            a_few_polls(service)
            assert not stop.requested
            service.preempt()
            until(lambda: stop.requested)
    assert stop.error().status == 75 and {"gce": "GCE", "aws": "EC2", "azure": "Azure"}[cloud] in str(stop.error())
    assert not caplog.text and not proxy.requests
    assert "POST" not in dict(service.requests)  # which would approve an Azure event


@every_cloud
def test_a_notice_given_before_the_start_is_seen(cloud, service):
    service.preempt()
    with watching(cloud, service) as stop:
        until(lambda: stop.requested)
    assert "wait_for_change" not in service.requests[0][1]


@every_cloud
def test_errors_hangs_and_rubbish_neither_stop_the_run_nor_end_the_watch(cloud, service, caplog, monkeypatch):
    monkeypatch.setattr(notices, "_TIMEOUT", 0.2)
    rubbish = [b"", b"<html>TRUE</html>", b"\xff\xfe", b"[1]", b"null", {"action": "dance"}, {"Events": [{}]}]
    with watching(cloud, service) as stop:
        for fault in ["hang", "close", (503, b"TRUE"), (403, b""), (302, b""), *((200, body) for body in rubbish)]:
            a_few_polls(service)
            service.faults += [fault] * (1 if fault == "hang" else 3)
            until(lambda: not service.faults)
        a_few_polls(service)
        assert not stop.requested and not stop.take_save_request()
        service.preempt()
        until(lambda: stop.requested)
    assert len(caplog.records) == 1


def test_gce_is_waited_on_with_the_last_etag(service, monkeypatch):
    monkeypatch.setattr(notices, "_GCE_WAIT", 30)
    with watching("gce", service) as stop:
        until(lambda: len(service.requests) == 2)
        service.preempt()
        until(lambda: stop.requested)
    assert len(service.requests) == 2 and "wait_for_change=true&last_etag=a1" in service.requests[1][1]


def test_an_aws_token_is_reused_until_it_expires(service, caplog):
    with watching("aws", service) as stop:
        a_few_polls(service)
        service.tokens.clear()
        service.preempt()
        until(lambda: stop.requested)
    assert service.requests.count(("PUT", "/latest/api/token")) == 2 and not caplog.text


def test_a_rebalance_recommendation_saves_once_and_training_goes_on(service):
    service.rebalance = "2030-01-31T10:00:00Z"
    with watching("aws", service) as stop:
        until(stop.take_save_request)
        service.faults.append("close")
        a_few_polls(service)
        assert not stop.take_save_request() and not stop.requested


@pytest.mark.parametrize("kind", ["Preempt", "Terminate", "Redeploy", "Reboot"])
def test_azure_freezes_and_other_machines_are_ignored(service, kind):
    service.announce("Freeze", "vm_1")
    service.announce(kind, "vm_10")
    with watching("azure", service) as stop:
        a_few_polls(service)
        assert not stop.requested
        service.announce(kind, "vm_0", "vm_1")
        until(lambda: stop.requested)
    assert kind in str(stop.error())


def test_no_thread_is_left_and_none_is_started_by_default(service):
    def watchers():
        return [thread for thread in threading.enumerate() if thread.name == "lfd-notices"]

    with watching("aws", service):
        assert watchers()
    until(lambda: not watchers())
    with notices.watch(notices.NoticeSettings(preemption_notice_url=service.url), Stop()):
        assert not watchers()


@pytest.mark.parametrize("url", ["127.0.0.1:80", "ftp://127.0.0.1", "http://", "http://127.0.0.1:port", "http://["])
def test_a_malformed_url_is_refused(url):
    with pytest.raises(BadInput, match="preemption_notice_url"):
        notices.NoticeSettings("none", url)
