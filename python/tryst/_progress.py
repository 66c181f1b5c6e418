"""Puts the text in which the library describes a job's progress on a terminal, in a notebook or in a log."""

from __future__ import annotations

import os
import sys

_CLEAR_TO_END = "\033[K"
_NOTEBOOK_COLUMNS = 100
_DEFAULT_COLUMNS = 80


def _columns() -> int:
    """Gives zero if standard error cannot redraw a line."""
    if type(sys.stderr).__module__.startswith(("ipykernel.", "google.colab.")):
        return _NOTEBOOK_COLUMNS
    try:
        return os.get_terminal_size(sys.stderr.fileno()).columns or _DEFAULT_COLUMNS
    except (AttributeError, OSError, ValueError):
        return 0


class Display:
    def __init__(self, is_wanted: bool | None) -> None:
        self.columns = _columns()
        self._is_shown = sys.stderr is not None and (self.columns > 0 if is_wanted is None else is_wanted)
        self._width = 0  # Of the line that has not been ended.

    def show(self, text: str) -> None:
        if not self._is_shown:
            return
        # A notebook understands a carriage return, but not the code that clears the rest of the line.
        width = len(text.removesuffix(_CLEAR_TO_END).rpartition("\r")[2]) if text.endswith(_CLEAR_TO_END) else 0
        sys.stderr.write(text.replace(_CLEAR_TO_END, " " * (self._width - width if width else 0)))
        sys.stderr.flush()
        self._width = width

    def close(self) -> None:
        if self._width:
            self.show("\n")
