"""Tryst runs TensorFlow graphs in this process or on a cluster. This package needs NumPy, and not TensorFlow.

- `local` starts a cluster of real processes on this machine, and `Server` starts one task of a cluster.
- `load` gives a model to call.
- `connect` gives a client, which submits jobs.
"""

import importlib
from typing import TYPE_CHECKING

from tryst._errors import (
    AbortedError,
    AlreadyExistsError,
    CancelledError,
    Code,
    DataLossError,
    DeadlineExceededError,
    Error,
    FailedPreconditionError,
    InternalError,
    InvalidArgumentError,
    NotFoundError,
    OutOfRangeError,
    PermissionDeniedError,
    ResourceExhaustedError,
    UnauthenticatedError,
    UnavailableError,
    UnimplementedError,
    UnknownError,
)

__version__: str

if TYPE_CHECKING:
    from tryst._cluster import Cluster, local
    from tryst._jobs import Client, Job, JobStatus, connect
    from tryst._model import Model, TensorSpec, load
    from tryst._server import Server
else:
    # The command and the pytest plug-in import this package too, and should not have to load NumPy and the library.
    _MODULES = {
        "Cluster": "_cluster",
        "local": "_cluster",
        "Client": "_jobs",
        "Job": "_jobs",
        "JobStatus": "_jobs",
        "connect": "_jobs",
        "Model": "_model",
        "TensorSpec": "_model",
        "load": "_model",
        "Server": "_server",
    }

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return importlib.import_module("importlib.metadata").version("tryst")
        if name not in _MODULES:
            raise AttributeError(f"module 'tryst' has no attribute {name!r}")
        return getattr(importlib.import_module(f"tryst.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "AbortedError",
    "AlreadyExistsError",
    "CancelledError",
    "Client",
    "Cluster",
    "Code",
    "DataLossError",
    "DeadlineExceededError",
    "Error",
    "FailedPreconditionError",
    "InternalError",
    "InvalidArgumentError",
    "Job",
    "JobStatus",
    "Model",
    "NotFoundError",
    "OutOfRangeError",
    "PermissionDeniedError",
    "ResourceExhaustedError",
    "Server",
    "TensorSpec",
    "UnauthenticatedError",
    "UnavailableError",
    "UnimplementedError",
    "UnknownError",
    "connect",
    "load",
    "local",
]
