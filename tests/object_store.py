"""A local S3 server, for tests."""

import logging
import uuid
from contextlib import contextmanager

import pytest
from moto.server import ThreadedMotoServer
from pyarrow import fs


@contextmanager
def s3_bucket():
    """The URI of a new bucket, with the environment set so that pyarrow reaches nothing but that server."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint, bucket = f"http://127.0.0.1:{server.get_host_and_port()[1]}", f"test-{uuid.uuid4().hex[:8]}"
    settings = {"ENDPOINT_URL": endpoint, "ENDPOINT_URL_S3": endpoint, "EC2_METADATA_DISABLED": "true"}
    settings |= {"ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test", "DEFAULT_REGION": "us-east-1"}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setenv(f"AWS_{name}", value)
        fs.S3FileSystem(endpoint_override=endpoint, allow_bucket_creation=True).create_dir(bucket)
        try:
            yield f"s3://{bucket}"
        finally:
            server.stop()
