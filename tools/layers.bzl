"""The order of the folders. A folder may use only those before it."""

_LAYERS = [
    "base",
    "proto",
    "monitor",
    "tensor",
    "io/s3",
    "io/files",
    "io/checkpoint",
    "graph",
    "graph/passes",
    "graph/model",
    "device",
    "rpc/grpc",
    "rpc/link",
    "rendezvous",
    "rendezvous/global",
    "executor",
    "kernels",
    "worker/collective",
    "worker",
    "worker/tf_compat",
    "master/tf_compat",
    "master",
    "services/eager",
    "services/jobs",
    "server",
    "api",
    "cli",
]

def visible_from(layer):
    """Returns the visibility that admits `layer`, the layers after it, tests and benchmarks."""
    return [
        "//%s:%s" % (name, "__subpackages__" if name == "kernels" else "__pkg__")
        for name in _LAYERS[_LAYERS.index(layer):]
    ] + ["//tests:__subpackages__", "//bench:__subpackages__"]
