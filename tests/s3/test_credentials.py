"""Where credentials and certificates come from, and where secrets must not go."""

import datetime
import ssl
from urllib.parse import parse_qsl

import hosts
import pytest
import tensorflow as tf
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from relay import Relay, Response, error
from store import KEY_ID, SECRET, Folder

NO_KEYS = {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}
ROLE = "arn:aws:iam::123456789012:role/trainer"


@pytest.fixture
def path(folder):
    folder.write("file", b"contents")
    return folder / "file"


class Sessions:
    """A rule that stands in for STS, and for the part of S3 that accepts what STS has given out.

    It checks signatures with Amazon's own library, and signs again with the key that the store knows.
    """

    def __init__(self, relay):
        self._url = relay.url
        self.valid = {}
        self.identities = []
        self.life_seconds = 3600
        self.sts_failure = None
        relay.rule = self

    def issue(self):
        number = len(self.identities)
        credentials = Credentials(
            f"ASIA{number}", f"temporary-secret-{number}", f"session+token/{number}=" + "x" * 1500
        )
        self.valid[credentials.access_key] = credentials
        return credentials

    def __call__(self, request):
        return self._assume_role(request) if request.target == "/" else self._check(request)

    def _assume_role(self, request):
        form = dict(parse_qsl(request.body.decode()))
        assert (form["Action"], form["RoleArn"]) == ("AssumeRoleWithWebIdentity", ROLE)
        assert request.headers["content-type"] == "application/x-www-form-urlencoded"
        self.identities.append(form["WebIdentityToken"])
        if self.sts_failure:
            return Response(self.sts_failure.status, b"<ErrorResponse>%s</ErrorResponse>" % self.sts_failure.body)
        given = self.issue()
        end = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=self.life_seconds)
        body = f"""<AssumeRoleWithWebIdentityResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/">
          <AssumeRoleWithWebIdentityResult><Credentials>
            <SessionToken>{given.token}</SessionToken><SecretAccessKey>{given.secret_key}</SecretAccessKey>
            <Expiration>{end:%Y-%m-%dT%H:%M:%S.%fZ}</Expiration><AccessKeyId>{given.access_key}</AccessKeyId>
          </Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>"""
        return Response(200, body.encode())

    def _check(self, request):
        fields = dict(field.split("=") for field in request.headers.pop("authorization").split(" ", 1)[1].split(", "))
        credentials = self.valid.get(fields["Credential"].split("/")[0])
        if not credentials or request.headers["x-amz-security-token"] != credentials.token:
            return error(400, "ExpiredToken", f"{request.headers['x-amz-security-token']} has expired")
        signed = {name: request.headers[name] for name in fields["SignedHeaders"].split(";")}
        own = AWSRequest(request.method, self._url + request.target, signed, request.body)
        own.context["timestamp"] = signed["x-amz-date"]
        signer = S3SigV4Auth(credentials, "s3", "us-east-1")
        expected = signer.signature(signer.string_to_sign(own, signer.canonical_request(own)), own)
        if fields["Signature"] != expected or "x-amz-security-token" not in signed:
            return error(403, "SignatureDoesNotMatch")
        del own.headers["x-amz-security-token"]
        S3SigV4Auth(Credentials(KEY_ID, SECRET), "s3", "us-east-1").add_auth(own)
        request.headers = dict(own.headers)
        return None


@pytest.fixture
def sessions(relay):
    return Sessions(relay)


@pytest.fixture
def pod(start_task, tmp_path):
    """A task with a web identity."""
    (tmp_path / "token").write_text("first.jwt+token\n")
    return start_task(**NO_KEYS, AWS_ROLE_ARN=ROLE, AWS_WEB_IDENTITY_TOKEN_FILE=tmp_path / "token")


def test_a_wrong_secret_is_refused_and_not_shown(start_task, path):
    task = start_task("--log-level", "debug", AWS_SECRET_ACCESS_KEY="the-wrong-secret")
    with pytest.raises(tf.errors.PermissionDeniedError, match="SignatureDoesNotMatch") as failure:
        task.read(path)
    assert "the-wrong-secret" not in failure.value.message + task.log()


def test_without_credentials_only_public_buckets_are_read(start_task, store, path):
    store.client.create_bucket(Bucket="public")
    Folder(store, "data", "public").write("file", b"free")
    task = start_task(**NO_KEYS)
    assert task.read("s3://public/data/file") == b"free"
    with pytest.raises(tf.errors.PermissionDeniedError, match="no credentials were found"):
        task.read(path)


def test_tensorflows_variables(start_task, relay, path):
    endpoint = {"AWS_ENDPOINT_URL": "http://127.0.0.1:1", "S3_ENDPOINT": relay.url.removeprefix("http://") + "/"}
    assert start_task(**endpoint, S3_USE_HTTPS=0, AWS_SECRET_ACCESS_KEY=f"{SECRET}\n").read(path) == b"contents"


def test_a_session_token(start_task, sessions, folder):
    given = sessions.issue()
    task = start_task(
        AWS_ACCESS_KEY_ID=given.access_key, AWS_SECRET_ACCESS_KEY=given.secret_key, AWS_SESSION_TOKEN=given.token
    )
    task.save(folder / "a b+ü", v=1)
    task.run(
        lambda: tf.raw_ops.MergeV2Checkpoints(checkpoint_prefixes=[folder / "a b+ü"], destination_prefix=folder / "~*")
    )
    assert task.restore(folder / "~*", "v") == [1]
    sessions.valid.clear()
    with pytest.raises(tf.errors.UnauthenticatedError, match="ExpiredToken") as failure:
        task.read(folder / "file")
    assert "session+token" not in failure.value.message


def test_the_shared_file_is_read_again_when_its_keys_expire(start_task, sessions, path, tmp_path):
    def rotate():
        sessions.valid.clear()
        sessions.identities.append(None)
        given = sessions.issue()
        (tmp_path / ".aws/credentials").write_text(
            f"[default]\naws_access_key_id = OTHER\n[work]\naws_access_key_id = {given.access_key}\n"
            f"aws_secret_access_key = {given.secret_key}\naws_session_token = {given.token}\n"
        )

    (tmp_path / ".aws").mkdir()
    task = start_task(**NO_KEYS, AWS_SHARED_CREDENTIALS_FILE=None, HOME=tmp_path, AWS_PROFILE="work")
    for _ in range(2):
        rotate()
        assert task.read(path) == b"contents"


def test_a_web_identity_is_renewed_before_it_expires(sessions, pod, path, tmp_path):
    sessions.life_seconds = 2
    assert pod.read(path) == b"contents"
    sessions.life_seconds = 3600
    (tmp_path / "token").write_text("second")
    hosts.wait_for(lambda: pod.read(path) and len(sessions.identities) > 1, pod.log)
    del sessions.valid["ASIA1"]
    for _ in range(3):
        assert pod.read(path) == b"contents"
    assert sessions.identities == ["first.jwt+token", "second"]


def test_a_web_identity_is_renewed_when_the_store_refuses_it(sessions, pod, path):
    for _ in range(2):
        assert pod.read(path) == b"contents"
        sessions.valid.clear()
    assert len(sessions.identities) == 2


def test_valid_credentials_outlast_an_outage_of_sts(sessions, pod, path):
    sessions.life_seconds = 6
    assert pod.read(path) == b"contents"
    sessions.sts_failure = error(503, "ServiceUnavailable")
    hosts.wait_for(lambda: pod.read(path) and len(sessions.identities) > 1, pod.log)


def test_a_refused_identity_is_explained_and_not_shown(sessions, pod, path):
    sessions.sts_failure = error(400, "InvalidIdentityToken", "first.jwt+token is no good")
    with pytest.raises(tf.errors.UnauthenticatedError, match=f"{ROLE}.*InvalidIdentityToken") as failure:
        pod.read(path)
    assert "first.jwt" not in failure.value.message + pod.log()


def test_certificates_are_verified(start_task, store, folder, tmp_path):
    hosts.run(hosts.TRYST, "certs", "--cluster", "worker=127.0.0.1:1;ps=other.test:1", "--out", str(tmp_path))
    for name, authority, is_trusted in (
        ("worker-0", "ca.pem", True),
        ("worker-0", None, False),
        ("ps-0", "ca.pem", False),
    ):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(tmp_path / f"{name}.pem", tmp_path / f"{name}.key")
        with Relay(store.port, tls) as relay:
            task = start_task(
                AWS_ENDPOINT_URL=relay.url, AWS_CA_BUNDLE=authority and tmp_path / authority, S3_VERIFY_SSL=0
            )
            if is_trusted:
                task.write(folder / "file", b"x" * (9 << 20))
                assert task.read(folder / "file") == b"x" * (9 << 20)
                continue
            with pytest.raises(tf.errors.FailedPreconditionError, match="certificate"):
                task.read(folder / "file")
            assert not relay.requests
