"""Reads the graph of a model or a job."""

from __future__ import annotations

import os
import threading
from concurrent.futures import Future
from typing import Union

from tryst import _arguments, _native
from tryst._errors import InvalidArgumentError

Source = Union[_arguments.Path, bytes, _arguments.Message]


def name_of(source: Source) -> str | None:
    """Gives what logs and lists call a session or a job of this graph."""
    if not isinstance(source, (str, os.PathLike)):
        return None
    return os.fsencode(os.path.basename(os.path.normpath(source))).decode(errors="replace").lstrip("-") or None


def _read(source: Source, options: tuple[bytes, ...]) -> _native.Graph:
    if isinstance(source, (str, os.PathLike)):
        return _native.load_graph(_arguments.text("graph", source), options)
    if not isinstance(source, bytes) and not hasattr(source, "SerializeToString"):
        raise TypeError(f"graph must be a path, a GraphDef or its bytes, not {type(source).__name__}")
    try:
        return _native.parse_graph(source if isinstance(source, bytes) else source.SerializeToString(), options)
    except InvalidArgumentError as failure:
        raise InvalidArgumentError(f"graph: {failure}") from None


def read(source: Source, *, tags: _arguments.Names | None, **options: object) -> _native.Graph:
    """Reading a file cannot be interrupted, and changes nothing. So a thread does it, which Ctrl-C leaves behind."""
    options["tags"] = None if tags is None else ",".join(_arguments.names("tags", tags))
    outcome: Future[_native.Graph] = Future()

    def work() -> None:
        try:
            outcome.set_result(_read(source, _arguments.options(options)))
        except BaseException as failure:
            outcome.set_exception(failure)

    threading.Thread(target=work, name="tryst-read", daemon=True).start()
    with _arguments.spelled_as(*options):
        return outcome.result()
