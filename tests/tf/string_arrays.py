"""Arrays of strings, which cases feed as they do other arrays."""

import numpy as np


def strings(*values):
    return np.array([value.encode() if isinstance(value, str) else value for value in values], object)


def string(value):
    return strings(value).reshape(())
