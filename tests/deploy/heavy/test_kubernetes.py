"""deploy/kubernetes on a real API server and controller manager. There is no kubelet, so the test plays its part."""

import base64
import json
import os
import re
import shutil
import ssl
import subprocess
import urllib.request

import pytest
from clusters import COUNTED, COUNTING, tls
from hosts import ROOT, TRYST, run, wait_for

MANIFESTS = ROOT / "deploy/kubernetes"
PODS = {"master-0", "ps-0", "ps-1", "worker-0", "worker-1"}


@pytest.fixture
def kubectl(processes, network, tmp_path):
    for program in ("etcd", "kube-apiserver", "kube-controller-manager", "kubectl"):
        if not shutil.which(program):
            pytest.skip(f"needs {program}")
    certs = tmp_path / "control"
    run(TRYST, "certs", "--cluster=api=127.0.0.1:6443", "--out", certs)
    processes.start("etcd", "--data-dir", tmp_path / "etcd", "--unsafe-no-fsync", "--log-level=error")
    processes.start(
        "kube-apiserver",
        "--etcd-servers=http://127.0.0.1:2379",
        "--bind-address=127.0.0.1",
        f"--advertise-address={network.here.ipv4}",
        "--service-cluster-ip-range=198.51.100.0/24",
        f"--tls-cert-file={certs}/api-0.pem",
        f"--tls-private-key-file={certs}/api-0.key",
        f"--client-ca-file={certs}/ca.pem",
        "--service-account-issuer=https://127.0.0.1",
        f"--service-account-key-file={certs}/master.pem",
        f"--service-account-signing-key-file={certs}/master.key",
    )
    server = {"server": "https://127.0.0.1:6443", "certificate-authority": f"{certs}/ca.pem"}
    user = {"client-certificate": f"{certs}/client.pem", "client-key": f"{certs}/client.key"}
    config = {
        "clusters": [{"name": "it", "cluster": server}],
        "users": [{"name": "it", "user": user}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it", "namespace": "tryst"}}],
        "current-context": "it",
    }
    (certs / "config").write_text(json.dumps(config))
    command = ("kubectl", f"--kubeconfig={certs}/config", f"--cache-dir={tmp_path}/cache", "--warnings-as-errors")
    ready = [*command, "get", "--raw=/readyz"]
    wait_for(lambda: subprocess.run(ready, capture_output=True, check=False).returncode == 0, processes.log)
    controllers = "--controllers=statefulset,serviceaccount"
    processes.start("kube-controller-manager", command[1], controllers, "--leader-elect=false", "--secure-port=0")
    return lambda *arguments: run(*command, *arguments)


class Kubelet:
    """Runs a pod's container as a process on a host of its own, with its volumes under a folder."""

    def __init__(self, kubectl, processes, network, folder):
        self.kubectl, self.processes, self.network, self.folder = kubectl, processes, network, folder
        self.addresses = {}

    def get(self, *what):
        return json.loads(self.kubectl("get", *what, "--output=json"))

    def start(self, pod):
        name, spec = pod["metadata"]["name"], pod["spec"]
        (container,) = spec["containers"]
        environment = {}
        for source in container["envFrom"]:
            environment |= self.get("configmap", source["configMapRef"]["name"])["data"]
        for variable in container.get("env", []):
            environment[variable["name"]] = pod["metadata"][
                variable["valueFrom"]["fieldRef"]["fieldPath"].split(".")[1]
            ]

        def expand(text):
            return re.sub(r"\$\((\w+)\)", lambda match: environment[match[1]], text)

        arguments = [expand(argument) for argument in container["args"]]
        for mount in container["volumeMounts"]:
            path = self.folder / name / mount["mountPath"].lstrip("/")
            (volume,) = (volume for volume in spec["volumes"] if volume["name"] == mount["name"])
            self.mount(volume, expand(mount.get("subPathExpr", mount.get("subPath", ""))), path)
            arguments = [argument.replace(f"={mount['mountPath']}", f"={path}") for argument in arguments]

        host = self.network.add_host()
        process = self.processes.serve(*host.enter, TRYST, *arguments, env=os.environ | environment)
        for probe in ("readinessProbe", "livenessProbe"):
            self.probe(host, container, container[probe]["httpGet"])
        service = self.get("service", spec["subdomain"])["spec"]
        assert service["clusterIP"] == "None"
        assert service["selector"].items() <= pod["metadata"]["labels"].items()
        self.addresses[f"{spec['hostname']}.{spec['subdomain']}"] = host.ipv4
        self.network.name_hosts(self.addresses)
        return process

    def mount(self, volume, key, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        if "secret" in volume:
            path.write_bytes(base64.b64decode(self.get("secret", volume["secret"]["secretName"])["data"][key]))
        else:
            self.get("persistentvolumeclaim", volume["persistentVolumeClaim"]["claimName"])
            path.mkdir(exist_ok=True)

    @staticmethod
    def probe(host, container, request):
        """As a kubelet does, this shows no certificate and checks none."""
        (port,) = (port["containerPort"] for port in container["ports"] if port["name"] == request["port"])
        context = ssl.create_default_context()
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
        )
        with opener.open(f"{request['scheme']}://{host.ipv4}:{port}{request['path']}", timeout=60) as response:
            assert response.status == 200


def test_the_manifests_are_admitted_and_their_pods_run_jobs(kubectl, processes, network, tmp_path):
    certs = tmp_path / "certs"
    environment = os.environ | {"TF_CONFIG": (MANIFESTS / "cluster.json").read_text()}
    run(TRYST, "certs", "--out", certs, "--master-host=master-0.master", env=environment)
    (certs / "ca.key").unlink()
    kubectl("create", "namespace", "tryst")
    kubectl("label", "namespace", "tryst", "pod-security.kubernetes.io/enforce=restricted")
    kubectl("create", "secret", "generic", "tls", f"--from-file={certs}")
    kubectl("apply", "--kustomize", MANIFESTS, "--dry-run=server", "--validate=strict")
    kubectl("apply", "--kustomize", MANIFESTS)

    kubelet = Kubelet(kubectl, processes, network, tmp_path / "pods")

    def list_pods():
        return {pod["metadata"]["name"]: pod for pod in kubelet.get("pods")["items"]}

    wait_for(lambda: list_pods().keys() == PODS, lambda: kubectl("get", "events"))
    pods = list_pods()
    running = {name: kubelet.start(pod) for name, pod in pods.items()}
    client = ("--target=master-0.master:2222", *tls(certs, "client"))
    job = run(
        TRYST, "submit", *COUNTING, "--checkpoint", tmp_path / "pods/master-0/var/lib/tryst/count", *client
    ).strip()
    assert run(TRYST, "wait", job, *client) == COUNTED

    for name in ("master-0", "ps-1"):  # They come back at other addresses.
        running[name].kill()
        running[name].wait()
        kubelet.start(pods[name])
    assert run(TRYST, "wait", job, *client) == COUNTED
    assert run(TRYST, "wait", run(TRYST, "submit", *COUNTING, *client).strip(), *client) == COUNTED
