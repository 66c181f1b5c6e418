"""Models: graphs that are called with arrays."""

from __future__ import annotations

import json
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from numpy.typing import ArrayLike, NDArray

from tryst import _arguments, _graphs, _native
from tryst._arguments import FOREVER, Names, Option, Path
from tryst._errors import CancelledError, InvalidArgumentError
from tryst._jobs import Client

_Key = tuple[tuple[str, ...], "tuple[str, ...] | None", tuple[str, ...]]  # Feeds, fetches and targets.


class TensorSpec(NamedTuple):
    """What a graph says about one of its inputs or outputs."""

    dtype: str  # TensorFlow's name, such as "float" or "int64".
    shape: tuple[int | None, ...] | None  # None stands for an unknown dimension or rank.


def _specs(tensors: list[dict[str, str]]) -> dict[str, TensorSpec]:
    def shape(text: str) -> tuple[int | None, ...] | None:
        return tuple(json.loads(text.replace("?", "null"))) if text else None

    return {tensor["name"]: TensorSpec(tensor["dtype"], shape(tensor["shape"])) for tensor in tensors}


class Model:
    """A graph with its variables, in a session. `tryst.load` makes one. Any number of threads may call it at once."""

    inputs: dict[str, TensorSpec]
    """The signature's inputs, or the placeholders of a graph without a signature."""

    outputs: dict[str, TensorSpec]
    """The signature's outputs. It is empty for a graph without a signature."""

    def __init__(self, graph: _native.Graph, session: _native.Session) -> None:
        self._handles: tuple[_native.Graph, _native.Session] | None = (graph, session)
        self._steps: dict[_Key, _native.NamedStep] = {}
        self._close_session = weakref.finalize(self, _native.close_session, session)
        description = json.loads(_native.describe_graph(graph))
        chosen = [signature for signature in description["signatures"] if signature["is_chosen"]]
        self._signatures = [signature["name"] for signature in description["signatures"]]
        self.inputs = _specs(chosen[0]["inputs"] if chosen else description["inputs"])
        self.outputs = _specs(chosen[0]["outputs"] if chosen else [])

    def __call__(self, /, *unnamed: ArrayLike, **inputs: ArrayLike) -> dict[str, NDArray[Any]]:
        """Computes the signature's outputs. A model with only one input also takes it without its name."""
        if unnamed:
            if len(unnamed) > 1 or inputs or len(self.inputs) != 1:
                raise TypeError(f"give the model's inputs by name: {', '.join(self.inputs) or 'it has none'}")
            inputs = dict(zip(self.inputs, unnamed))
        key = (tuple(inputs), None, ())
        return _native.run_step(self._steps.get(key) or self._prepare(key, FOREVER), tuple(inputs.values()), FOREVER)

    def run(
        self,
        feed: Mapping[str, ArrayLike] | None = None,
        *,
        fetch: Names | None = None,
        step: Names = (),
        timeout: float | None = None,
    ) -> dict[str, NDArray[Any]]:
        """Runs the nodes `step` and gives the tensors `fetch`, or with neither the signature's outputs.

        A name is one of the signature's, or else one of the graph's. `timeout` is in seconds.
        """
        values = _arguments.feeds("feed", feed)
        fetches = None if fetch is None else _arguments.names("fetch", fetch)
        key = (tuple(values), fetches, _arguments.names("step", step))
        limit = _arguments.milliseconds(timeout)
        return _native.run_step(self._steps.get(key) or self._prepare(key, limit), tuple(values.values()), limit)

    def export(self, folder: Path) -> None:
        """Writes the SavedModel to a new folder, with the values that its variables and tables have now."""
        _native.export_session(self._open_handles()[1], _arguments.text("folder", folder))

    def close(self) -> None:
        """Ends the running calls with CancelledError, and frees the model. Arrays that it has returned stay valid."""
        self._handles = None
        self._close_session()
        self._steps = {}

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<tryst.Model ({', '.join(self.inputs)}) -> ({', '.join(self.outputs)})>"

    def _open_handles(self) -> tuple[_native.Graph, _native.Session]:
        handles = self._handles
        if not handles:
            raise CancelledError("the model has been closed")
        return handles

    def _default_fetches(self) -> tuple[str, ...]:
        if self.outputs:
            return tuple(self.outputs)
        if self._signatures:
            raise InvalidArgumentError(f"load the model with a signature that has outputs, of {self._signatures}")
        raise InvalidArgumentError("the graph has no signature, so name what to compute with run(fetch=...)")

    def _prepare(self, key: _Key, timeout: int) -> _native.NamedStep:
        steps = self._steps
        graph, session = self._open_handles()
        feeds, fetches, targets = key
        if fetches is None:
            fetches = () if targets else self._default_fetches()
        feed_names = _arguments.texts("an input's name", feeds)
        with _arguments.spelled_as("signature"):
            step = _native.prepare_step(
                session, feed_names, _arguments.texts("fetch", fetches), _arguments.texts("step", targets), timeout
            )
        return steps.setdefault(key, (step, graph, feed_names, fetches))


def load(
    graph: _graphs.Source,
    signature: str | None = None,
    target: str | Client | None = None,
    *,
    tags: Names | None = None,
    shared_files: bool = False,
    plugin: Path | Sequence[Path] | None = None,
    timeout: float | None = None,
    **options: Option,
) -> Model:
    """Loads a SavedModel's folder, a MetaGraph or a GraphDef, and restores its variables.

    Without a `target` the model runs in this process, and `options` are the server flags, such as `streams=2`. With
    one it runs on that cluster, and `options` are those of `connect`. `timeout` limits the restoring, in seconds.
    """
    limit = _arguments.milliseconds(timeout)
    loaded = _graphs.read(
        graph, signature=signature, tags=tags, shared_files=shared_files or target is None, plugin=plugin
    )
    if target is None:
        with _arguments.spelled_as("plugin", *options):
            client = _native.embed(loaded, _arguments.options({"plugin": plugin, **options}))
    elif isinstance(target, Client):
        if options:
            raise TypeError(f"{', '.join(options)} cannot be given together with a client")
        client = target._handle
    else:
        client = Client(target, **options)._handle
    session_options = _arguments.options({"name": _graphs.name_of(graph), "isolate": True})
    return Model(loaded, _native.open_session(client, loaded, session_options, limit))
