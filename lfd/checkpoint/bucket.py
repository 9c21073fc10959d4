"""A store in an S3, Google Cloud Storage or Azure bucket, with each cloud's usual environment variables."""

from __future__ import annotations

import contextlib
import logging
import os
import re
import threading
import time
import urllib.parse
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar

import obstore.store
import tenacity
from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError

from lfd.checkpoint.stores import start
from lfd.errors import BadInput, StorageError

T = TypeVar("T")

logger = logging.getLogger("lfd")

FIRST_PATIENCE = 5.0  # seconds, for a bucket that has never answered: more likely a wrong address than an outage
_SILENCE = 20.0  # seconds without a byte before a request is given up and tried again
_LARGE_BYTES = 1 << 20  # a larger upload hears nothing until it has ended, so it gets longer
_LARGE_SILENCE = 300.0
_AZURE_SUFFIX = "core.windows.net"
_DELETE = "delete from"

_NO_BUCKET = re.compile("NoSuchBucket|ContainerNotFound")
_FULL = re.compile("507 Insufficient|QuotaExceeded|StorageFull")
_REFUSED = re.compile(r"\b(400 Bad Request|401 Unauthorized|403 Forbidden|501 Not Implemented)|redirect without")
_STALLED = re.compile("RequestTimeout")  # S3 gives a stalled upload status 400
_SAID = re.compile(r"<Code>(.*?)</Code>(?:\s*<Message>([^<\n]*))?")


class BucketStore:
    """Objects under one prefix of a bucket. An outage is retried for `patience` seconds."""

    concurrency = 32

    def __init__(self, location: str, patience: float):
        self.location = location
        self._patience = patience
        self._succeeded: set[str] = set()  # actions
        self._failing_since: float | None = None
        scheme, _, path = location.partition("://")
        bucket, *folders = path.split("/")
        if scheme.lower() not in _CLOUDS or not re.fullmatch(r"[\w.-]+", bucket):
            raise BadInput(f"'{location}' is not a location. Give a folder, or s3://, gs:// or az:// and BUCKET/PATH.")
        kind, configure = _CLOUDS[scheme.lower()]
        try:
            config = configure()
            self._client, self._large = (
                kind(
                    bucket,
                    prefix="/".join(filter(None, folders)) or None,
                    client_options={
                        "allow_http": True,  # only an endpoint that the user sets can be plain HTTP
                        "read_timeout": timedelta(seconds=min(silence, max(patience, 1))),
                        "timeout": timedelta(hours=1),
                    },
                    retry_config={"max_retries": 0},
                    **config,
                )
                for silence in (_SILENCE, _LARGE_SILENCE)
            )
        except (BaseError, ValueError) as error:
            raise BadInput(f"Cannot open {location}: {_cause(error)}.") from error

    def put(self, name: str, data: bytes) -> None:
        self._call("write", lambda: self._upload(name, data, "overwrite"))

    def create_if_absent(self, name: str, data: bytes) -> bool:
        def create() -> bool:
            with contextlib.suppress(AlreadyExistsError, PreconditionError):
                self._upload(name, data, "create")
                return True
            return False

        return self._call("write", create)

    def get(self, name: str) -> bytes:
        data = self._call("read", lambda: _unless_absent(lambda: self._client.get(name).bytes().to_bytes()))
        if data is None:
            raise FileNotFoundError(name)
        return data

    def entries(self) -> list[str]:
        found = self._call("list", self._client.list_with_delimiter)
        names = [entry["path"] for entry in found["objects"] if entry["path"]]  # a console's marker for the folder
        return sorted(names + [f"{folder}/" for folder in found["common_prefixes"]])

    def list(self, prefix: str) -> list[str]:
        folder = prefix.rpartition("/")[0] or None
        found = self._call("list", lambda: self._client.list(folder, chunk_size=1000).collect())
        return sorted(entry["path"] for entry in found if entry["path"] and entry["path"].startswith(prefix))

    def delete(self, name: str) -> None:
        self._call(_DELETE, lambda: _unless_absent(lambda: self._client.delete(name)))

    def _upload(self, name: str, data: bytes, mode: str) -> None:
        # In one request: the pieces of a killed multipart upload are invisible, and billed for ever.
        client = self._large if len(data) > _LARGE_BYTES else self._client
        client.put(name, data, mode=mode, use_multipart=False)

    def _call(self, action: str, request: Callable[[], T]) -> T:
        """Makes a request until it succeeds, is refused, or the outage has lasted too long."""
        patience = self._patience if self._succeeded else min(self._patience, FIRST_PATIENCE)

        def refused(error: BaseException) -> bool:
            # Credentials that have worked may be refused for a while, as they are renewed.
            # Some may not write, and some may write but not delete.
            proven = action in self._succeeded if action in ("write", _DELETE) else self._succeeded
            return not proven and bool(_REFUSED.search(str(error))) and not _STALLED.search(str(error))

        def worth_retrying(error: BaseException) -> bool:
            return isinstance(error, BaseError | OSError) and not refused(error) and not _is_final(error)

        def out_of_patience(state: tenacity.RetryCallState) -> bool:
            since = self._failing_since  # shared, so that the requests behind this one do not each wait again
            if since is None:
                since = self._failing_since = state.start_time
                if self._succeeded:
                    logger.warning("Cannot %s %s. Trying again for up to %g s.", action, self.location, patience)
            return time.monotonic() - min(since, state.start_time) >= patience

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(worth_retrying),
            stop=out_of_patience,
            wait=tenacity.wait_exponential(multiplier=0.05, max=min(2.0, patience / 4)),
            reraise=True,
        )
        try:
            result = retrying(_off_main_thread, request)
        except (BaseError, OSError) as error:
            problem = f"Cannot {action} {self.location}: {_cause(error)}."
            if _NO_BUCKET.search(str(error)) and not self._succeeded:
                raise BadInput(f"{problem} Create the bucket, or correct its name.") from error
            if refused(error) and action == _DELETE:  # training can go on
                raise StorageError(f"{problem} Check that the credentials may delete.") from error
            if refused(error):
                advice = "that the credentials may write" if self._succeeded else "the credentials, region and endpoint"
                raise BadInput(f"{problem} Check {advice}.") from error
            waited = "" if _is_final(error) else f" Gave up after {patience:g} s."
            raise StorageError(f"{problem}{waited} Run the same command again once it is back.") from error
        except ValueError as error:
            raise BadInput(f"Cannot {action} {self.location}: {_cause(error)}.") from error
        self._succeeded.add(action)
        self._failing_since = None
        return result


def _is_final(error: BaseException) -> bool:
    return bool(_NO_BUCKET.search(str(error)) or _FULL.search(str(error)))


def _unless_absent(request: Callable[[], T]) -> T | None:
    try:
        return request()
    except FileNotFoundError as error:
        if _NO_BUCKET.search(str(error)):
            raise
        return None


def _off_main_thread(request: Callable[[], T]) -> T:
    """Python runs no signal handler while the main thread is inside a request."""
    return start(request).result() if threading.current_thread() is threading.main_thread() else request()


def _cause(error: BaseException) -> str:
    """The service's own words if it gave any, else the client's first line. URLs may be signed, so lose their query."""
    said = _SAID.search(str(error))
    text = ": ".join(filter(None, said.groups())) if said else str(error).strip().partition("\n")[0]
    return re.sub(r"\?\S+", "", text)[:300].rstrip(". ")


def _aws() -> dict[str, Any]:
    """obstore reads keys and roles from the environment. Profiles under ~/.aws take boto3."""
    files = [
        os.environ.get("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"),
        os.environ.get("AWS_CONFIG_FILE", "~/.aws/config"),
    ]
    has_profile = "AWS_PROFILE" in os.environ or any(os.path.exists(os.path.expanduser(file)) for file in files)
    if "AWS_ACCESS_KEY_ID" in os.environ or not has_profile:
        return {}
    import boto3
    import botocore.session
    from botocore.exceptions import BotoCoreError
    from obstore.auth.boto3 import Boto3CredentialProvider

    try:
        core = botocore.session.Session()
        # The provider hands on the session's region, which boto3 would take from the profile in spite of AWS_REGION.
        session = boto3.Session(botocore_session=core, region_name=os.environ.get("AWS_REGION") or None)
        config = {"credential_provider": Boto3CredentialProvider(session, ttl=timedelta(minutes=10))}
        endpoint = core.get_scoped_config().get("endpoint_url")
    except BotoCoreError as error:
        raise ValueError(str(error)) from error
    overridden = any(name.startswith("AWS_ENDPOINT") for name in os.environ)
    return config | ({"endpoint": endpoint} if endpoint and not overridden else {})


def _google() -> dict[str, Any]:
    host = os.environ.get("STORAGE_EMULATOR_HOST")
    return {"base_url": host if "://" in host else f"http://{host}", "bearer_token": "emulator"} if host else {}


def _azure() -> dict[str, Any]:
    """The variables of Azure's own command line, which obstore knows under other names."""
    fields = os.environ.get("AZURE_STORAGE_CONNECTION_STRING", "").split(";")
    given = {name.strip(): value.strip() for name, _, value in (field.partition("=") for field in fields)}
    account = given.get("AccountName") or os.environ.get("AZURE_STORAGE_ACCOUNT")
    endpoint = given.get("BlobEndpoint", "").rstrip("/")
    if not endpoint and given.get("EndpointSuffix", _AZURE_SUFFIX) != _AZURE_SUFFIX:  # a national cloud
        endpoint = f"https://{account}.blob.{given['EndpointSuffix']}"
    if not account and "AZURE_STORAGE_ACCOUNT_NAME" not in os.environ:  # a string with a signature names none
        account = (urllib.parse.urlsplit(endpoint).hostname or "").partition(".")[0]
    config = {
        "account_name": account,
        "account_key": given.get("AccountKey") or os.environ.get("AZURE_STORAGE_KEY"),
        "sas_key": given.get("SharedAccessSignature"),
        "endpoint": endpoint,
    }
    return {name: value for name, value in config.items() if value}


_CLOUDS: dict[str, tuple[Any, Callable[[], dict[str, Any]]]] = {
    "s3": (obstore.store.S3Store, _aws),
    "gs": (obstore.store.GCSStore, _google),
    "az": (obstore.store.AzureStore, _azure),
}
