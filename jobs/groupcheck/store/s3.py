"""The requests to S3 that pyarrow lacks, or sends in a way that is refused.

Keys are often granted for one prefix only. pyarrow asks for the bucket and marks every parent when it makes a folder,
and asks for a folder as if it were a file. It also copies in one request, which AWS allows up to 5 GB.
"""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, NamedTuple

from pyarrow import fs

from groupcheck.errors import StoreUnavailable
from groupcheck.store.uris import s3_endpoint

AT_ONCE = 8
COPY_PART_BYTES = 2**28


class S3Path(NamedTuple):
    bucket: str
    key: str
    region: str

    def offer(self, data: bytes) -> bool:
        """Write an object unless there is one. Return False if the store has no conditional writes."""
        with suppress(NotImplementedError):
            with suppress(FileExistsError), self._client() as client:
                client.put_object(Bucket=self.bucket, Key=self.key, Body=data, IfNoneMatch="*")
            return True
        return False

    def mark_as_folder(self) -> None:
        """Let a folder exist even while it is empty. Its parents then exist too, as a key starts with their names."""
        if self.key:
            with self._client() as client:
                client.put_object(Bucket=self.bucket, Key=f"{self.key}/")

    def copy_to(self, target: "S3Path") -> None:
        from boto3.s3.transfer import TransferConfig

        in_parts = TransferConfig(COPY_PART_BYTES, AT_ONCE, multipart_chunksize=COPY_PART_BYTES)
        with self._client() as reader, target._client() as writer:
            source = {"Bucket": self.bucket, "Key": self.key}
            writer.copy(source, target.bucket, target.key, SourceClient=reader, Config=in_parts)

    def delete_file(self) -> None:
        with self._client() as client:
            client.delete_object(Bucket=self.bucket, Key=self.key)

    def delete_folder(self) -> None:
        """One request for each key, since many stores refuse the checksum that boto3 sends with a list of them."""
        with ThreadPoolExecutor(AT_ONCE) as pool:
            list(pool.map(S3Path.delete_file, [self._replace(key=key) for key in self._keys(f"{self.key}/")]))

    def type_by_listing(self) -> fs.FileType:
        """What is at a key for which HeadObject is denied, as it is for the granted prefix itself."""
        if self._keys(f"{self.key}/", most=1):
            return fs.FileType.Directory
        with suppress(PermissionError):
            if self._keys(self.key, most=1) == [self.key]:
                return fs.FileType.File
        return fs.FileType.NotFound

    def _keys(self, prefix: str, most: int | None = None) -> list[str]:
        with self._client() as client:
            pages = client.get_paginator("list_objects_v2").paginate(
                Bucket=self.bucket, Prefix=prefix, PaginationConfig={"MaxItems": most, "PageSize": most}
            )
            return [each["Key"] for page in pages for each in page.get("Contents", ())]

    @contextmanager
    def _client(self) -> Iterator[Any]:
        """A client whose errors come out as those of a file system."""
        from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

        try:
            yield _connect(self.bucket, self.region, os.getpid())
        except NoCredentialsError:
            raise PermissionError("There are no keys for S3. Set the AWS_* variables, or use a role") from None
        except BotoCoreError as error:
            raise StoreUnavailable(f"s3://{self.bucket}", str(error)) from None
        except ClientError as error:
            status = error.response["ResponseMetadata"]["HTTPStatusCode"]
            kinds = {403: PermissionError, 404: FileNotFoundError, 412: FileExistsError, 501: NotImplementedError}
            # 409: another write of this key is under way, and may yet fail
            if status not in kinds and (status == 409 or status >= 500):
                raise StoreUnavailable(f"s3://{self.bucket}", str(error)) from None
            raise kinds.get(status, OSError)(f"s3://{self.bucket}/{self.key}: {error}") from None


@cache
def _connect(bucket: str, region: str, process: int) -> Any:
    """Reach the store as pyarrow does: once for each bucket and process, and by path if it is not AWS."""
    import boto3  # slow to import
    from botocore.config import Config

    style = {"addressing_style": "path" if s3_endpoint() else "auto"}
    config = Config(s3=style, request_checksum_calculation="when_required", max_pool_connections=AT_ONCE**2)
    return boto3.Session().client("s3", region or None, config=config)
