"""An S3 server on loopback. Import both fixtures: `from s3_server import s3, s3_endpoint`."""

import logging
import os
import uuid

import pytest


@pytest.fixture(scope="module")
def s3_endpoint():
    """Points every S3 client, in this process and its children, at the server and nowhere else."""
    from moto.server import ThreadedMotoServer
    from s3fs import S3FileSystem

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        for name, value in {
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }.items():
            patch.setenv(name, value)
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        patch.setenv("AWS_ENDPOINT_URL", endpoint)
        S3FileSystem.clear_instance_cache()
        try:
            yield endpoint
        finally:
            S3FileSystem.clear_instance_cache()
            server.stop()


@pytest.fixture
def s3(s3_endpoint):
    """The URL of a new, empty bucket."""
    import fsspec

    bucket = f"test-{uuid.uuid4().hex}"
    filesystem = fsspec.filesystem("s3")
    assert filesystem.s3.meta.endpoint_url == s3_endpoint
    filesystem.mkdir(bucket)
    return f"s3://{bucket}"
