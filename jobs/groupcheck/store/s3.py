"""Conditional writes on S3, which pyarrow does not offer."""

from functools import cache

import boto3
from botocore.client import BaseClient
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from groupcheck.errors import StoreUnavailable
from groupcheck.store.uris import s3_endpoint


def offer(bucket: str, region: str, key: str, data: bytes) -> bool:
    """Write an object unless there is one. Return False if the store has no conditional writes."""
    try:
        _client(bucket, region).put_object(Bucket=bucket, Key=key, Body=data, IfNoneMatch="*")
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
def _client(bucket: str, region: str) -> BaseClient:
    """Reach the store as pyarrow does: once for each bucket, and by path if it is not AWS."""
    style = {"addressing_style": "path" if s3_endpoint() else "auto"}
    config = Config(s3=style, request_checksum_calculation="when_required")
    return boto3.Session().client("s3", region or None, config=config)
