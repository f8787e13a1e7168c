"""Conditional writes on S3, which pyarrow does not offer."""

from functools import cache
from urllib.parse import unquote, urlsplit

import boto3
from botocore.client import BaseClient
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from groupcheck.errors import StoreUnavailable
from groupcheck.store.uris import s3_endpoint


def offer(authority: str, region: str, key: str, data: bytes) -> bool:
    """Write an object unless there is one. Return False if the store, s3://bucket, has no conditional writes."""
    bucket = authority.partition("://")[2].rpartition("@")[2]
    try:
        _client(authority, region).put_object(Bucket=bucket, Key=key, Body=data, IfNoneMatch="*")
    except BotoCoreError as error:
        raise StoreUnavailable(f"s3://{bucket}", str(error)) from None
    except ClientError as error:
        status = error.response["ResponseMetadata"]["HTTPStatusCode"]
        if status in (412, 501):  # there is one; not implemented
            return status == 412
        if status == 409 or status >= 500:  # 409: another write of this key is under way, and may yet fail
            raise StoreUnavailable(f"s3://{bucket}", str(error)) from None
        raise OSError(str(error)) from None
    return True


@cache
def _client(authority: str, region: str) -> BaseClient:
    """Reach the store as pyarrow does: keys may stand in the URI, and a store other than AWS is addressed by path."""
    given = urlsplit(authority)
    session = boto3.Session(*(own and unquote(own) for own in (given.username, given.password)))
    style = {"addressing_style": "path" if s3_endpoint() else "auto"}
    return session.client("s3", region or None, config=Config(s3=style, request_checksum_calculation="when_required"))
