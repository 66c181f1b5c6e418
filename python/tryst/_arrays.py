"""Conversions for the values that NumPy's array interface does not carry as they are. The extension calls these."""

from __future__ import annotations

import importlib
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from tryst._errors import FailedPreconditionError, InvalidArgumentError

_EXTENSIONS = ("bfloat16", "float8_e5m2", "float8_e4m3fn")  # The dtypes that ml_dtypes adds to NumPy.


def _to_bytes(item: object) -> bytes:
    if isinstance(item, str):
        return item.encode()
    if isinstance(item, (bytes, bytearray)):
        return bytes(item)
    raise TypeError(f"expected numbers of up to 64 bits or else only strings, but found {type(item).__name__}")


def _normalize(value: object) -> tuple[NDArray[Any], str | None]:
    is_text = isinstance(value, (str, bytes))
    if isinstance(value, (list, tuple)) and value:
        first: object = value
        while isinstance(first, (list, tuple)) and first:
            first = first[0]
        is_text = isinstance(first, (str, bytes))
    # NumPy's own strings would drop zero bytes at the end, and pad all to the length of the longest.
    array = np.asarray(value, dtype=object if is_text else None)
    if array.dtype.name in _EXTENSIONS:
        return np.asarray(array, order="C").view(f"u{array.itemsize}"), array.dtype.name
    if array.dtype.kind in "SUTO":
        items = np.asarray(value, dtype=object)
        return of_strings([_to_bytes(item) for item in items.flat], list(items.shape)), "string"
    if array.dtype.kind not in "biufc" or array.dtype.char in "gG":
        raise TypeError(f"TensorFlow has no dtype for NumPy's {array.dtype}")
    return np.asarray(array, dtype=array.dtype.newbyteorder("="), order="C"), None


def normalize(name: str, value: object) -> tuple[NDArray[Any], str | None]:
    """Gives a contiguous array, and the name of its dtype if it holds strings or the bits of one of ml_dtypes'."""
    try:
        return _normalize(value)
    except (TypeError, ValueError) as problem:
        raise InvalidArgumentError(f"input '{name}': {problem}") from None


def of_strings(strings: list[bytes], shape: list[int]) -> NDArray[Any]:
    return np.fromiter(strings, dtype=object, count=len(strings)).reshape(shape)


def of_bits(name: str, bits: NDArray[Any], dtype: str) -> NDArray[Any]:
    try:
        extension: np.dtype[Any] = np.dtype(getattr(importlib.import_module("ml_dtypes"), dtype))
        return bits.view(extension)
    except ImportError:
        if dtype != "bfloat16":
            raise FailedPreconditionError(f"'{name}' is {dtype}, for which NumPy needs the package ml_dtypes") from None
    widened = bits.astype(np.uint32)
    widened <<= 16
    return widened.view(np.float32)


def refuse_handle(name: str) -> NoReturn:
    raise InvalidArgumentError(f"'{name}' is a resource or a variant, which NumPy cannot hold")
