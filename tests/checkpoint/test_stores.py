"""One contract for every store, then what is particular to folders and to buckets."""

import base64
import errno
import hmac
import os
import stat
import subprocess
import sys
import threading
import urllib.parse
from concurrent.futures import ThreadPoolExecutor

import pytest

from lfd.checkpoint import log
from lfd.checkpoint.stores import open_store, put_all
from lfd.errors import BadInput, StorageError, TakenOver
from tests.checkpoint.simulation import MemoryStore, claim, commit, load, train


@pytest.fixture(params=["disk", "s3", "gcs", "azure"])
def place(request, tmp_path):
    return str(tmp_path) if request.param == "disk" else request.getfixturevalue(request.param).url


@pytest.fixture
def store(place):
    return open_store(f"{place}/my runs/a", patience=30)


def test_what_is_put_can_be_read_replaced_and_deleted(store):
    large = os.urandom(6 << 20)
    for data in (large, b"", b"short"):
        store.put("a/b é.csv", data)
        assert store.get("a/b é.csv") == data
    store.delete("a/b é.csv")
    store.delete("a/b é.csv")
    with pytest.raises(FileNotFoundError):
        store.get("a/b é.csv")


def test_one_of_many_creators_wins(store):
    with ThreadPoolExecutor(6) as pool:
        won = list(pool.map(lambda index: store.create_if_absent("log/1", b"%d" % index), range(6)))
    assert won.count(True) == 1
    assert store.get("log/1") == b"%d" % won.index(True)


def test_listings_ascend_and_keep_to_their_prefix(store, place):
    assert store.list("") == store.entries() == []
    open_store(f"{place}/my runs/a2").put("x", b"")
    put_all(store, [(name, b"") for name in ["tb/x/1", "log/10", "log/02", "logs", "log/09"]])
    assert store.list("log/") == ["log/02", "log/09", "log/10"]
    assert store.list("log/0") == ["log/02", "log/09"]
    assert store.list("") == ["log/02", "log/09", "log/10", "logs", "tb/x/1"]
    assert store.entries() == ["log/", "logs", "tb/"]


def test_a_second_writer_shuts_out_the_first(store):
    first = claim(store)
    commit(first, 1)
    second = claim(open_store(store.location))
    with pytest.raises(TakenOver):
        commit(first, 2)
    assert second.restore(load) == (1, 3)


def test_a_run_copied_from_disk_and_back_resumes(store, tmp_path):
    def copy(source, target):
        put_all(target, [(name, source.get(name)) for name in source.list("")])

    first, last = open_store(tmp_path / "first"), open_store(tmp_path / "last")
    train(first, 2)
    copy(first, store)
    train(store, 4)
    copy(store, last)
    assert log.check(last) == []
    assert claim(last).restore(load) == (4, 81)


def test_uploads_in_flight_are_bounded_in_bytes():
    store, drawn, ahead, block = MemoryStore(), [], [], bytes(30 << 20)
    store.concurrency = 32
    store.before = lambda *_: (threading.Event().wait(0.01), ahead.append(len(drawn) - len(store.files)))
    put_all(store, ((str(drawn.append(index) or index), block) for index in range(12)))
    assert len(store.files) == 12 and max(ahead) <= 3


@pytest.mark.parametrize("location", ["", "ftp://a/b", "s3://", "s3:/bucket/run", "gs://a b/c", "a\0b"])
def test_what_is_no_location_is_refused(location):
    with pytest.raises(BadInput):
        open_store(location)


def test_opening_and_reading_a_folder_create_nothing(tmp_path):
    assert log.look(open_store(tmp_path / "a" / "b")) is None
    assert not list(tmp_path.iterdir())


def test_a_file_in_place_of_a_folder_is_refused(tmp_path):
    (tmp_path / "file").write_text("mine")
    for location in (tmp_path / "file", tmp_path / "file" / "run"):
        with pytest.raises(BadInput, match="file"):
            claim(open_store(location))


def test_objects_and_their_folders_are_synced_before_the_record(tmp_path, monkeypatch):
    synced, root = [], tmp_path / "new" / "run"
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    writer = claim(open_store(root))
    assert {path.stat().st_ino for path in (tmp_path, root.parent, root, root / "log")} <= set(synced)
    synced.clear()
    commit(writer, 1)
    assert synced[-2:] == [path.stat().st_ino for path in (root / "log/0000000002.json", root / "log")]
    assert {path.stat().st_ino for path in (root, root / "objects", *(root / "objects").iterdir())} == set(synced[:-2])


def test_a_mount_without_rename_links_locks_or_folder_sync_works(tmp_path, monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.ENOSYS, "Function not implemented")

    for name in ("os.rename", "os.replace", "os.link", "os.symlink", "fcntl.flock", "fcntl.lockf"):
        monkeypatch.setattr(name, refuse)
    monkeypatch.setattr(os, "fsync", lambda descriptor: stat.S_ISDIR(os.fstat(descriptor).st_mode) and refuse())
    train(open_store(tmp_path), 5)
    assert claim(open_store(tmp_path)).restore(load) == (5, 243)


def test_a_full_disk_is_named_and_costs_no_checkpoint(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    store = open_store(tmp_path)
    writer = claim(store)
    commit(writer, 1)
    before = store.list("")
    with monkeypatch.context() as patch, pytest.raises(StorageError, match="No space left"):
        patch.setattr(os, "fsync", full)
        commit(writer, 2)
    assert store.list("") == before
    commit(writer, 2)
    assert claim(store).restore(load) == (2, 9)


def test_a_folder_that_vanishes_is_not_made_again(tmp_path):
    writer = claim(open_store(tmp_path / "run"))
    (tmp_path / "run").rename(tmp_path / "moved")
    with pytest.raises(StorageError, match="gone"):
        commit(writer, 1)
    assert not (tmp_path / "run").exists()


def test_a_missing_bucket_is_refused_at_once(bucket):
    with pytest.raises(BadInput, match="NoSuchBucket|ContainerNotFound"):
        log.look(open_store(f"{bucket.url}x/run"))
    assert len(bucket.proxy.requests) == 1


def test_refused_credentials_are_named_at_once(bucket):
    bucket.proxy.refusal = 403, b"<Error><Code>InvalidAccessKeyId</Code><Message>No such key.</Message></Error>"
    with pytest.raises(BadInput, match="InvalidAccessKeyId: No such key. Check the credentials"):
        log.look(open_store(bucket.url))
    assert len(bucket.proxy.requests) == 1


@pytest.mark.parametrize("status", [403, 501])
def test_a_bucket_that_can_only_be_read_is_refused_at_once(s3, status):
    answer = s3.proxy.answer
    s3.proxy.answer = lambda method, *rest: (status, {}, b"") if method == "PUT" else answer(method, *rest)
    with pytest.raises(BadInput, match="may write"):
        claim(open_store(s3.url, patience=2))


def test_credentials_that_may_not_delete_hold_up_no_commit(s3, caplog):
    answer = s3.proxy.answer
    s3.proxy.answer = lambda method, *rest: answer(method, *rest) if method in ("GET", "PUT") else (403, {}, b"")
    writer = claim(open_store(s3.url, patience=2))
    for step in (1, 2, 3):
        commit(writer, step)
    assert "may delete" in caplog.text and "Trying again" not in caplog.text
    s3.proxy.answer = answer
    assert claim(open_store(s3.url)).restore(load)[0] == 3
    assert len(open_store(s3.url).list("log/")) == 2


def test_a_stalled_first_upload_is_tried_again(s3):
    faults, answer = [(400, {}, b"<Error><Code>RequestTimeout</Code></Error>")], s3.proxy.answer
    s3.proxy.answer = lambda *request: faults.pop() if faults else answer(*request)
    assert open_store(s3.url).create_if_absent("a", b"")


def test_a_wrong_azure_key_is_refused_by_the_server(azure, monkeypatch):
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", "d3Jvbmc=")
    with pytest.raises(BadInput, match="credentials"):
        log.look(open_store(azure.url))


def test_an_azure_connection_string_is_used(azure, monkeypatch):
    name, key, endpoint = (azure.environment[f"AZURE_STORAGE_{x}"] for x in ("ACCOUNT_NAME", "ACCOUNT_KEY", "ENDPOINT"))
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", "d3Jvbmc=")
    monkeypatch.setenv("AZURE_STORAGE_ENDPOINT", f"{azure.proxy.url}/wrong")
    monkeypatch.setenv(
        "AZURE_STORAGE_CONNECTION_STRING", f"AccountName={name};AccountKey={key};BlobEndpoint={endpoint};"
    )
    assert open_store(azure.url).create_if_absent("a", b"")


def test_an_azure_connection_string_with_a_signature_needs_no_account(azure, monkeypatch):
    name, key, endpoint = (azure.environment[f"AZURE_STORAGE_{x}"] for x in ("ACCOUNT_NAME", "ACCOUNT_KEY", "ENDPOINT"))
    fields = {"sp": "rwdl", "se": "2999-01-01", "sv": "2019-12-12", "sr": "c"}
    signed = "{sp}\n\n{se}\n/blob/{0}/{1}\n\n\n\n{sv}\n{sr}\n\n\n\n\n\n".format(name, azure.url[5:], **fields)
    signature = base64.b64encode(hmac.digest(base64.b64decode(key), signed.encode(), "sha256"))
    query = urllib.parse.urlencode(fields | {"sig": signature})
    monkeypatch.delenv("AZURE_STORAGE_ACCOUNT_NAME")
    monkeypatch.delenv("AZURE_STORAGE_ACCOUNT_KEY")
    monkeypatch.setenv("AZURE_MSI_ENDPOINT", azure.proxy.url)
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", f"BlobEndpoint={endpoint}/;SharedAccessSignature={query}")
    store = open_store(azure.url, patience=2)
    assert store.create_if_absent("a", b"") and store.list("") == ["a"]
    store.delete("a")
    assert store.list("") == []


def test_an_azure_connection_string_may_name_a_national_cloud(monkeypatch):
    monkeypatch.setenv(
        "AZURE_STORAGE_CONNECTION_STRING", "AccountName=lab;AccountKey=a2V5;EndpointSuffix=cloud.invalid"
    )
    assert open_store("az://runs")._client.config["endpoint"] == "https://lab.blob.cloud.invalid"  # no request is made


@pytest.fixture
def profile(s3, monkeypatch, tmp_path):
    """The configuration file, not yet written, of an AWS profile that stands in for the keys."""
    (tmp_path / "keys").write_text("[lab]\naws_access_key_id = fromprofile\naws_secret_access_key = dummy\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", s3.proxy.url)
    monkeypatch.setenv("AWS_PROFILE", "lab")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    return tmp_path / "config"


def test_an_aws_profile_gives_the_region_and_endpoint_unless_the_environment_does(s3, profile, monkeypatch):
    profile.write_text(f"[profile lab]\nregion = eu-west-1\nendpoint_url = {s3.proxy.url}/profile\n")
    config = open_store(s3.url)._client.config  # no request is made
    assert config["region"] == "us-east-1" and "profile" not in config.get("endpoint", "")
    monkeypatch.delenv("AWS_REGION")
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    config = open_store(s3.url)._client.config
    assert (config["region"], config["endpoint"]) == ("eu-west-1", f"{s3.proxy.url}/profile")


def test_an_aws_profile_signs_the_requests(s3, profile, monkeypatch):
    signed, answer = [], s3.proxy.answer
    s3.proxy.answer = lambda *request: (signed.append(request[2]["authorization"]), answer(*request))[1]
    open_store(s3.url).put("a", b"")
    assert "Credential=fromprofile/" in signed[0]
    monkeypatch.setenv("AWS_PROFILE", "typo")
    with pytest.raises(BadInput, match="typo"):
        open_store(s3.url)


def test_a_store_that_ignores_create_if_absent_is_found_out(s3):
    s3.proxy.ignore_conditions = True
    with pytest.raises(BadInput, match="ignores create-if-absent"):
        claim(open_store(s3.url))
    assert open_store(s3.url).list("") == []


def test_lost_replies_do_not_look_like_a_rival(bucket):
    store = open_store(bucket.url, patience=30)
    create = store.create_if_absent

    def lossy(name, data):
        bucket.proxy.lost_replies = 1
        return create(name, data)

    store.create_if_absent = lossy
    commit(claim(store), 1)
    assert [one.number for one in log.look(store).newest] == [2]


@pytest.mark.parametrize("fault", [("down", True), ("refusal", (503, b"")), ("refusal", (403, b""))], ids=str)
def test_a_short_outage_only_delays_a_commit(s3, fault, caplog):
    writer = claim(open_store(s3.url, patience=30))
    setattr(s3.proxy, *fault)
    threading.Timer(0.3, setattr, (s3.proxy, fault[0], None)).start()
    commit(writer, 1)
    assert "Trying again for up to 30 s" in caplog.text
    assert claim(open_store(s3.url)).restore(load) == (1, 3)


@pytest.mark.parametrize("fault", ["down", "hang"])
def test_a_long_outage_ends_the_writer_and_loses_no_commit(s3, fault):
    commit(claim(open_store(s3.url)), 1)
    writer = claim(open_store(s3.url, patience=1))
    setattr(s3.proxy, fault, True)
    with pytest.raises(StorageError, match="Gave up after 1 s"):
        commit(writer, 2)
    setattr(s3.proxy, fault, False)
    assert claim(open_store(s3.url)).restore(load) == (1, 3)


def test_an_unreachable_bucket_is_never_taken_for_an_empty_one(s3):
    s3.proxy.down = True
    with pytest.raises(StorageError):
        claim(open_store(s3.url, patience=0.2))


def test_a_commit_has_all_its_uploads_in_flight_together(s3):
    writer = claim(open_store(s3.url))
    together, answer = threading.Barrier(9, timeout=15), s3.proxy.answer  # eight parts and their table

    def held_back(method, path, *rest):
        if method == "PUT" and "objects" in path:
            together.wait()
        return answer(method, path, *rest)

    s3.proxy.answer = held_back
    writer.commit(1, {str(index): log.Part(lambda index=index: index) for index in range(8)}, {})
    assert not together.broken


def test_a_thread_can_commit_after_the_main_thread_has_returned(tmp_path):
    program = f"""
import threading
from lfd.checkpoint.stores import open_store, put_all
store = open_store({str(tmp_path)!r})
threading.Thread(target=lambda: (threading.main_thread().join(), put_all(store, [("a", b"late")]))).start()
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert (tmp_path / "a").read_bytes() == b"late"
