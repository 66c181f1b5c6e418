"""Turns Python's arguments into what the library and the command take. They check the values themselves."""

from __future__ import annotations

import contextlib
import datetime
import math
import numbers
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Protocol, Union

from tryst._errors import Error, InvalidArgumentError

Path = Union[str, os.PathLike[str]]
Names = Union[str, Sequence[str]]
Option = Union[None, bool, float, datetime.timedelta, Path, Sequence[Path]]

FOREVER = -1


class Message(Protocol):
    """One of TensorFlow's protobuf messages, such as a GraphDef."""

    def SerializeToString(self) -> bytes: ...


def text(argument: str, value: object) -> bytes:
    if not isinstance(value, (str, bytes, os.PathLike)):
        raise TypeError(f"{argument} must be a string, not {type(value).__name__}")
    try:
        encoded = os.fsencode(value)
    except UnicodeError as problem:
        raise InvalidArgumentError(f"{argument}: {problem}") from None
    if b"\0" in encoded:
        raise InvalidArgumentError(f"{argument}: {value!r} has a zero byte")
    return encoded


def texts(argument: str, values: Iterable[object]) -> tuple[bytes, ...]:
    return tuple(text(argument, value) for value in values)


def names(argument: str, value: Names) -> tuple[str, ...]:
    """Takes one name or several."""
    items = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
    for item in items:
        if not isinstance(item, str):
            raise TypeError(f"{argument} must be a name or a list of names, not {type(item).__name__}")
    return items


def feeds(argument: str, value: Mapping[str, object] | None) -> Mapping[str, object]:
    if value is not None and not isinstance(value, Mapping):
        raise TypeError(f"{argument} must map the inputs' names to values, but is {type(value).__name__}")
    return {} if value is None else value


def count(argument: str, value: object, minimum: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{argument} must be an integer, not {type(value).__name__}")
    if int(value) < minimum:
        raise InvalidArgumentError(f"{argument}: {value} is less than {minimum}")
    return int(value)


def milliseconds(timeout: object) -> int:
    if timeout is None:
        return FOREVER
    if not isinstance(timeout, numbers.Real):
        raise TypeError(f"timeout must be a number of seconds or None, not {type(timeout).__name__}")
    seconds = float(timeout)
    if not seconds >= 0:
        raise InvalidArgumentError(f"timeout: {timeout} is not a number of seconds")
    return math.ceil(seconds * 1000) if seconds < 2**32 else FOREVER


def _option_value(keyword: str, value: object) -> bytes:
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return text(keyword, str(value) if isinstance(value, numbers.Real) else value)


def options(keywords: Mapping[str, object]) -> tuple[bytes, ...]:
    """Makes "max-jobs=2" of `max_jobs=2`. True gives a bare flag, None and False give none, and a list repeats it."""
    result = []
    for keyword, value in keywords.items():
        flag = text("an option's name", keyword.replace("_", "-"))
        if value is True:
            result.append(flag)
        elif value is not None and value is not False:
            values = value if isinstance(value, (list, tuple)) else [value]
            result += [flag + b"=" + _option_value(keyword, item) for item in values]
    return tuple(result)


@contextlib.contextmanager
def spelled_as(*keywords: str) -> Iterator[None]:
    """Makes an error that names one of these options spell it as Python does."""
    try:
        yield
    except Error as failure:
        message = failure.message
        for keyword in keywords:
            flag = re.escape(keyword.replace("_", "-"))
            message = re.sub(rf"(?<![\w-])--{flag}(?![\w-])|(?<=option '){flag}(?=')", keyword, message)
        failure.args = (message,)
        raise
