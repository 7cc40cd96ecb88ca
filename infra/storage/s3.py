"""Objects in S3, by address. The endpoint and credentials are those of the AWS_* variables."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from thyroflow.infra.errors import ServiceError

SCHEME = "s3://"
_DELETED_AT_ONCE = 1000


@dataclass(frozen=True)
class Blob:
    address: str
    size: int
    modified: float
    """Seconds since the epoch."""
    etag: str


def head(address: str) -> Blob | None:
    bucket, key = _split(address)
    if not key:
        return None
    try:
        with _s3() as s3:
            found = s3.head_object(Bucket=bucket, Key=key)
    except FileNotFoundError:
        return None
    return Blob(address, found["ContentLength"], found["LastModified"].timestamp(), found["ETag"])


def starting_with(address: str, delimiter: str = "") -> list[Blob]:
    bucket, prefix = _split(address)
    where = {"Bucket": bucket, "Prefix": prefix} | ({"Delimiter": delimiter} if delimiter else {})
    with _s3() as s3:
        return [
            Blob(
                f"{SCHEME}{bucket}/{o['Key']}", o["Size"], o["LastModified"].timestamp(), o["ETag"]
            )
            for page in s3.get_paginator("list_objects_v2").paginate(**where)
            for o in page.get("Contents", ())
            if not o["Key"].endswith("/")
        ]


def beside(blob: Blob) -> list[Blob]:
    """The other objects in its folder."""
    found = starting_with(blob.address.rpartition("/")[0] + "/", delimiter="/")
    return [each for each in found if each.address != blob.address]


def chunks(address: str, part: range | None = None) -> Iterator[bytes]:
    bucket, key = _split(address)
    span = {"Range": f"bytes={part.start}-{part.stop - 1}"} if part else {}
    with _s3(address) as s3:
        yield from s3.get_object(Bucket=bucket, Key=key, **span)["Body"].iter_chunks(1 << 20)


def put(address: str, content: bytes) -> None:
    bucket, key = _split(address)
    with _s3() as s3:
        s3.put_object(Bucket=bucket, Key=key, Body=content)


def delete(addresses: Sequence[str]) -> None:
    """Delete objects of one bucket."""
    remaining = map(_split, addresses)
    with _s3() as s3:
        while batch := list(itertools.islice(remaining, _DELETED_AT_ONCE)):
            objects = [{"Key": key} for _, key in batch]
            if s3.delete_objects(Bucket=batch[0][0], Delete={"Objects": objects}).get("Errors"):
                raise ServiceError("S3 refused to delete. Check what the credentials allow.")


def _split(address: str) -> tuple[str, str]:
    bucket, _, key = address.removeprefix(SCHEME).partition("/")
    return bucket, key


@functools.cache
def _client() -> Any:
    import boto3
    from botocore.config import Config

    config = Config(connect_timeout=4, read_timeout=12, retries={"total_max_attempts": 2})
    return boto3.Session().client("s3", config=config)


@contextmanager
def _s3(address: str = "") -> Iterator[Any]:
    """The client, with its errors reworded: its own name the object, and so perhaps a patient."""
    from botocore.exceptions import BotoCoreError, ClientError, ParamValidationError

    try:
        yield _client()
    except ParamValidationError:
        raise FileNotFoundError("Not an address in S3.") from None
    except ClientError as error:
        code = error.response["Error"]["Code"]
        if code in ("404", "NoSuchKey"):
            raise FileNotFoundError("No such object in S3.") from None
        if code == "InvalidObjectState":
            raise ArchivedError(address) from None
        if code == "NoSuchBucket":
            raise NoSuchBucketError(
                "S3 has no such bucket. Create it, or correct its name."
            ) from None
        raise ServiceError(f"S3 refused a request ({code}). Check the AWS_* variables.") from None
    except BotoCoreError as error:
        raise ServiceError(
            f"S3 cannot be reached ({type(error).__name__}). Check it and the AWS_* variables."
        ) from None


class NoSuchBucketError(ServiceError):
    """A fault of the settings for the cache, but only a missing file in a user's table."""


class ArchivedError(ServiceError):
    """A fault of the bucket's rules for the cache, but only one case's in a user's table."""

    def __init__(self, address: str = "") -> None:
        super().__init__(
            "An object of the cache is in S3's archive class. Restore or delete it, and leave the "
            "cache out of the bucket's lifecycle rules."
        )
        self.address = address
