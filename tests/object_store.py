"""A local S3 server, for tests."""

import logging
import threading
import uuid
from contextlib import contextmanager
from urllib.parse import unquote

import pytest
from moto.s3.models import s3_backends
from moto.server import DomainDispatcherApplication, create_backend_app
from pyarrow import fs
from werkzeug import Request, Response
from werkzeug.serving import make_server


class Grant:
    """Stands before the server as a policy does: objects under `prefix`/, and listings that start with it.

    `hides_missing` denies a missing key too, as some stores do. A single copy is refused above `largest_copy` bytes.
    """

    def __init__(self, prefix, hides_missing=False, largest_copy=5 * 2**30):
        self.prefix, self.hides_missing, self.largest_copy = prefix, hides_missing, largest_copy
        self.unreadable, self.denied = set(), []

    def answer(self, request, server):
        key, source = request.path[1:].partition("/")[2], request.headers.get("x-amz-copy-source")
        is_listing = not key and request.method == "GET" and "list-type" in request.args
        names = [request.args.get("prefix", "") if is_listing else key]
        if source:
            bucket, _, copied = unquote(source).lstrip("/").partition("/")
            names.append(copied)
        if key in self.unreadable or not all(name.startswith(f"{self.prefix}/") for name in names):
            self.denied.append((request.method, names[0]))
            return _error(request, 403, "AccessDenied")
        if source and "partNumber" not in request.args and _size(bucket, copied) > self.largest_copy:
            return _error(request, 400, "InvalidRequest")
        response = Response.from_app(server, request.environ, buffered=True)
        return _error(request, 403, "AccessDenied") if self.hides_missing and response.status_code == 404 else response


def _size(bucket, key):
    return s3_backends["123456789012"]["aws"].get_object(bucket, key).size


def _error(request, status, code):
    request.get_data()  # or the client may still be sending when the connection closes
    return Response(f"<Error><Code>{code}</Code><Message>{code}</Message></Error>", status)


@contextmanager
def s3_bucket(grant=None):
    """The URI of a new bucket, with the environment set so that pyarrow reaches nothing but that server."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, moto := DomainDispatcherApplication(create_backend_app), threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    endpoint, bucket = f"http://127.0.0.1:{server.port}", f"test-{uuid.uuid4().hex[:8]}"
    settings = {"ENDPOINT_URL": endpoint, "ENDPOINT_URL_S3": endpoint, "EC2_METADATA_DISABLED": "true"}
    settings |= {"ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test", "DEFAULT_REGION": "us-east-1"}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setenv(f"AWS_{name}", value)
        fs.S3FileSystem(endpoint_override=endpoint, allow_bucket_creation=True).create_dir(bucket)
        if grant:
            server.app = Request.application(lambda request: grant.answer(request, moto))
        try:
            yield f"s3://{bucket}"
        finally:
            server.shutdown()
