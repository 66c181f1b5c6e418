"""A real S3 server on loopback, which checks signatures: SeaweedFS. `weed` must be on the PATH."""

import io
import json
import os
import shutil
import tempfile
from pathlib import Path

import boto3
import botocore.config
import botocore.exceptions
import hosts

KEY_ID, SECRET = "AKIATRYSTTEST", "secret/of+the=tests"


def is_installed():
    return shutil.which("weed") is not None


def clear_environment():
    """Keeps the user's own accounts, endpoints and proxies away from this process and its children."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "S3_")) or name.lower().endswith("_proxy"):
            del os.environ[name]
    os.environ |= {"AWS_CONFIG_FILE": os.devnull, "AWS_SHARED_CREDENTIALS_FILE": os.devnull}


def environment(url):
    """The variables with which Tryst reaches the store, or a relay, at `url`."""
    return {"AWS_ENDPOINT_URL": url, "AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET}


class Store:
    def __init__(self, processes):
        folder = Path(processes.enter_context(tempfile.TemporaryDirectory()))
        account = {"name": "tests", "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET}], "actions": ["Admin"]}
        anyone = {"name": "anonymous", "actions": ["Read:public", "List:public"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [account, anyone]}))
        servers = ("master", "volume", "filer", "s3")
        ports = {f"{name}.port{kind}": processes.free_port() for name in servers for kind in ("", ".grpc")}
        flags = ports | {
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "dir": folder,
            "master.telemetry": "false",
            "master.peers": "none",
            "volume.max": 1000,
            "volume.minFreeSpace": "100MiB",
            "filer.localSocket": folder / "filer.sock",
            "s3": "true",
            "s3.config": folder / "s3.json",
            "s3.localSocket": folder / "s3.sock",
            "s3.port.iceberg": 0,
        }
        arguments = (f"-{name}={value}" for name, value in flags.items())
        # By default it would go on to add six more volumes, and hold up uploads meanwhile.
        one_volume = os.environ | {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
        processes.start("weed", "server", *arguments, cwd=folder, env=one_volume)
        self.port = ports["s3.port"]
        self.url = f"http://127.0.0.1:{self.port}"
        config = botocore.config.Config(retries={"total_max_attempts": 3}, request_checksum_calculation="when_required")
        self.client = boto3.client(
            "s3",
            "us-east-1",
            endpoint_url=self.url,
            aws_access_key_id=KEY_ID,
            aws_secret_access_key=SECRET,
            config=config,
        )
        hosts.wait_for(self._is_ready, processes.log)

    def _is_ready(self):
        try:
            if not self.client.list_buckets()["Buckets"]:
                self.client.create_bucket(Bucket="tests")
            # Its first multipart upload stalls or fails for about ten seconds.
            self.client.upload_fileobj(io.BytesIO(bytes(9 << 20)), "tests", "ready")
            self.client.put_object(Bucket="tests", Key="ready", Body=b"yes")
        except (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
            return False
        return True


class Folder:
    """A prefix in a bucket, as another client sees it. `folder / name` is the URL that Tryst takes."""

    def __init__(self, store, prefix, bucket="tests"):
        self._client = store.client
        self._bucket = bucket
        self._prefix = f"{prefix}/"
        self.url = f"s3://{bucket}/{prefix}"

    def __truediv__(self, name):
        return f"{self.url}/{name}"

    def write(self, name, data):
        self._client.put_object(Bucket=self._bucket, Key=self._prefix + name, Body=data)

    def read(self, name):
        return self._client.get_object(Bucket=self._bucket, Key=self._prefix + name)["Body"].read()

    def remove(self, name):
        self._client.delete_object(Bucket=self._bucket, Key=self._prefix + name)

    def names(self):
        pages = self._client.get_paginator("list_objects_v2").paginate(Bucket=self._bucket, Prefix=self._prefix)
        keys = (entry["Key"] for page in pages for entry in page.get("Contents", []))
        return sorted(key.removeprefix(self._prefix) for key in keys if not key.endswith("/"))

    def uploads(self):
        """The names of the multipart uploads that are neither completed nor aborted."""
        uploads = self._client.list_multipart_uploads(Bucket=self._bucket, Prefix=self._prefix).get("Uploads", [])
        return sorted(upload["Key"].removeprefix(self._prefix) for upload in uploads)

    def upload(self, local_folder):
        for path in local_folder.rglob("*"):
            if path.is_file():
                self.write(str(path.relative_to(local_folder)), path.read_bytes())

    def download(self, local_folder):
        for name in self.names():
            (local_folder / name).parent.mkdir(parents=True, exist_ok=True)
            (local_folder / name).write_bytes(self.read(name))
        return local_folder
