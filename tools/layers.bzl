"""The order of the top-level folders. A folder may use only those before it."""

_LAYERS = [
    "base",
    "proto",
    "monitor",
    "tensor",
    "graph",
    "device",
    "rendezvous",
    "executor",
    "kernels",
    "rpc",
    "collective",
    "global_rendezvous",
    "worker",
    "master",
    "eager",
    "jobs",
    "server",
    "client",
    "cli",
]

def visible_from(layer):
    """Returns the visibility that admits `layer`, the layers above it, tests and benchmarks."""
    return ["//%s:__subpackages__" % name for name in _LAYERS[_LAYERS.index(layer):] + ["tests", "bench"]]
