"""Runs the manual's examples with only the wheel and NumPy: examples.py SAVED_MODEL DEMO_GRAPH."""

import importlib.util
import socket
import sys
import threading

import numpy as np

import tryst

saved_model, demo_graph = sys.argv[1:]
assert not importlib.util.find_spec("tensorflow")

model = tryst.load(saved_model, streams=2)
assert model(x=np.ones((1, 4), np.float32))["y"].tolist() == [[3] * 4]
assert np.allclose(tryst.load(saved_model, "eigenvalues")(x=[[2, 1], [1, 2]])["y"], [1, 3])

with socket.create_server(("127.0.0.1", 0)) as probe:
    cluster_spec = {"ps": [f"127.0.0.1:{probe.getsockname()[1]}"]}
server = tryst.Server(cluster_spec, job_name="ps", task_index=0, http="127.0.0.1:0")
assert tryst.load(saved_model, target=server.target)(x=[[0] * 4])["y"].tolist() == [[1] * 4]
threading.Timer(0.1, server.stop).start()
server.join()

with tryst.local(ps=2, workers=2) as cluster:
    cluster.kill("worker:1")
    cluster.restart("worker:1")
    job = tryst.connect(cluster.target).submit(demo_graph, init="init", step="train", steps=3000, fetch="accuracy")
    accuracy = job.wait()["accuracy"]
print(f"Python {sys.version.split()[0]}, NumPy {np.__version__}: accuracy {accuracy:.3f}")
assert accuracy > 0.8
