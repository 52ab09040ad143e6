"""A store in an S3 bucket. It needs the `s3` extra."""

import os
import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from ipaddress import ip_address
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import obstore.store
from obstore.exceptions import AlreadyExistsError, BaseError

from txstorm.config import KEYS, S3_ENDPOINT, Settings
from txstorm.errors import CheckpointError, ConfigError, StoreError
from txstorm.state.stores import Store
from txstorm.wording import printable

READ_AHEAD = 8  # Files. A request mostly waits, and a checkpoint may have a hundred parts.
MAX_RETRIES = 10
MAX_BACKOFF = timedelta(seconds=2)
_PROBE = "probe"
_ENDPOINT_VARIABLES = "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"
_HEADER_VARIABLES = "AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN", "AWS_REGION", "AWS_DEFAULT_REGION"
_TLS_FAULTS = {
    "Certificate": "its certificate is refused ({}). AWS_CA_BUNDLE names others to trust",
    "Message": "it does not speak TLS, so its URL may need http://",
}
# obstore takes its credentials from the first of these sets of variables that is whole.
_CREDENTIAL_VARIABLES = [
    ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
    ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
]


class S3Store(Store):
    """Making one sends no request."""

    def __init__(self, settings: Settings) -> None:
        _check_headers(settings)
        self.location = settings.state_location
        self._endpoint = _find_endpoint(settings)
        self._is_probed = False
        bucket, _, prefix = self.location.removeprefix("s3://").partition("/")
        config: Any = {"conditional_put": "etag"}
        if self._endpoint:
            config |= {"endpoint": self._endpoint, "aws_endpoint_url_s3": self._endpoint}
        if settings.s3_region:
            config["region"] = settings.s3_region
        timeout = timedelta(seconds=settings.s3_timeout)
        client: Any = {"timeout": timeout, "allow_http": self._endpoint.startswith("http:")}
        try:
            if bundle := os.environ.get("AWS_CA_BUNDLE"):
                client["root_certificate"] = Path(bundle).read_bytes()
            self._bucket = obstore.store.S3Store(
                bucket,
                prefix=prefix.strip("/") or None,
                config=config,
                client_options=client,
                retry_config={
                    "max_retries": MAX_RETRIES,
                    "retry_timeout": timeout,
                    "backoff": {"max_backoff": MAX_BACKOFF},
                },
                credential_provider=_choose_credentials(settings),
            )
        except ConfigError:
            raise
        except (BaseError, OSError, ValueError) as error:
            raise ConfigError(f"cannot use {self.location}: {_cause(error)}") from None

    def create(self, name: str, data: bytes) -> bool:
        with self._explaining("write"):
            try:
                self._bucket.put(name, data, mode="create")
            except AlreadyExistsError:
                self._bucket.head(name)  # S3 also refuses for a rival write that may yet fail.
                return False
        return True

    def read(self, name: str) -> bytes | None:
        with self._explaining("read"):
            try:
                return self._bucket.get(name).bytes().to_bytes()
            except FileNotFoundError:
                return None

    def read_many(self, names: Iterable[str]) -> Iterator[bytes | None]:
        reads: deque[Future[bytes | None]] = deque()
        with ThreadPoolExecutor(READ_AHEAD) as pool:
            for name in names:
                reads.append(pool.submit(self.read, name))
                if len(reads) == READ_AHEAD:
                    yield reads.popleft().result()
            while reads:
                yield reads.popleft().result()

    def names(self) -> list[str]:
        with self._explaining("list"):
            return [each["path"] for each in self._bucket.list_with_delimiter()["objects"]]

    def delete(self, names: Collection[str]) -> None:
        if names:
            with self._explaining("delete"):
                self._bucket.delete(list(names))

    def lock(self) -> None:
        """S3 has no locks, so fencing is all that keeps two leaders apart. Check that it can."""
        if not self._is_probed and self.create(_PROBE, b"") and self.create(_PROBE, b""):
            raise CheckpointError(
                f"the server of {self.location} ignores If-None-Match, so two leaders could each "
                "commit the same checkpoint: upgrade it, or keep checkpoints in a shared folder"
            )
        self._is_probed = True

    @contextmanager
    def _explaining(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError) as error:
            raise StoreError(
                f"cannot {verb} checkpoints in {self.location} at {self._endpoint or 'Amazon'}: "
                f"{_cause(error)}. Check the bucket, and its endpoint, region and keys "
                "(txstorm.state.s3.*). The next start goes on from the last checkpoint"
            ) from None


def _check_headers(settings: Settings) -> None:
    """obstore panics at a value that no header can hold, such as a key with a line break."""
    values = {name: os.environ.get(name) for name in _HEADER_VARIABLES}
    values |= {KEYS["s3_key_id"]: settings.s3_key_id, KEYS["s3_region"]: settings.s3_region}
    for name, value in values.items():
        if not re.fullmatch(r"[!-~]*", value or ""):
            raise ConfigError(f"{name} holds a space, a line break or a letter that is not ASCII")


def _find_endpoint(settings: Settings) -> str:
    """Empty for Amazon's own."""
    variable = next(filter(os.environ.get, _ENDPOINT_VARIABLES), None)
    name, url = KEYS["s3_endpoint"], settings.s3_endpoint or ""
    if variable and not url:
        name, url = variable, os.environ[variable]
    if url and not (re.fullmatch(S3_ENDPOINT, url) and _has_valid_address(url)):
        raise ConfigError(f"{name} must be such as https://HOST:PORT")
    return url


def _has_valid_address(url: str) -> bool:
    """obstore panics at a port or an IP address that is out of range."""
    try:
        parts = urlsplit(url)
        host = parts.hostname or ""
        if ":" in host or host.rpartition(".")[2].isdigit():
            ip_address(host)
        return parts.port != 0
    except ValueError:
        return False


def _choose_credentials(settings: Settings) -> Any:
    """What gives them, or None for obstore to find them."""
    key_id, secret = settings.s3_key_id, settings.s3_secret
    if key_id and secret:
        # Given as configuration, they would be sent with any AWS_SESSION_TOKEN that is set.
        keys = {"access_key_id": key_id, "secret_access_key": secret}
        return lambda: {**keys, "token": None, "expires_at": None}
    if key_id or secret:
        raise ConfigError(f"set both {KEYS['s3_key_id']} and {KEYS['s3_secret']}, or neither")
    # obstore's last resort is the metadata service, which outside EC2 never answers.
    is_in_environment = any(all(map(os.environ.get, names)) for names in _CREDENTIAL_VARIABLES)
    if not (is_in_environment or settings.s3_instance_role):
        raise ConfigError(
            f"there are no credentials for {settings.state_location}: set AWS_ACCESS_KEY_ID and "
            f"AWS_SECRET_ACCESS_KEY, or {KEYS['s3_key_id']} and {KEYS['s3_secret']}.file; "
            f"or on EC2, {KEYS['s3_instance_role']}"
        )
    return None


def _cause(error: Exception) -> str:
    """A server's reply may repeat the request, with its token, so only its own words are kept."""
    text = str(error)
    if words := re.findall(r"<(?:Code|Message)>([^<]*)<", text.partition("Debug source")[0]):
        cause = ": ".join(words[:2])
    elif tls := re.search(r"error: Invalid(Certificate|Message)\(\s*(\w+)", text):
        cause = _TLS_FAULTS[tls[1]].format(tls[2])
    elif "TimedOut" in text or "Timeout" in text:
        cause = "it did not answer in time"
    else:  # The innermost error, such as "Connection refused", is only in the part for debugging.
        innermost = re.findall(r'(?:message|error): "([^"]+)"', text)
        cause = innermost[-1] if innermost else text.partition("\n")[0].rpartition(" - ")[2]
    return printable(cause[:300].rstrip(". "))
