"""The comparison itself: every other test is only as good as its power to fail."""

import numpy as np
import pytest
import tensorflow as tf
from harness import ALL_DTYPES, QUANTIZED, Checker, _difference, case, random_tensor

LOCAL = Checker("")
ANY = case("Identity")


def test_random_tensors_of_every_dtype_can_be_fed_and_compared(rng):
    shapes = [[], [0], [2, 3]]
    LOCAL(case("Identity", input=random_tensor(rng, t, shape)) for t in ALL_DTYPES + QUANTIZED for shape in shapes)


@pytest.mark.parametrize(
    ("got", "want", "text"),
    [
        (np.float32(1), np.float64(1), "is float32[], not float64[]"),
        (np.zeros([1, 2]), np.zeros([2]), "is float64[1, 2], not float64[2]"),
        (np.float32([1, 2]), np.float32([1, 2.001]), "differs in 1 of 2, first at [1]"),
        (np.float32("nan"), np.float32(1), "differs"),
        (np.int64(2**60), np.int64(2**60 + 1), "differs"),
        (b"a\0", b"a", "differs"),
    ],
)
def test_differences_are_found(got, want, text):
    assert text in _difference(ANY, [got], [want])


def test_errors_are_compared_by_class():
    invalid, missing = (kind(None, None, "") for kind in (tf.errors.InvalidArgumentError, tf.errors.NotFoundError))
    assert _difference(ANY, invalid, invalid) is None
    assert "Tryst gave NotFoundError" in _difference(ANY, missing, invalid)
    assert "Tryst gave no error" in _difference(ANY, [], invalid)


def test_a_case_that_does_not_do_what_the_test_expects_is_named():
    good, bad = (case("AddV2", x=np.zeros(2), y=np.zeros(size)) for size in (2, 3))
    LOCAL.agree([good, bad])
    with pytest.raises(pytest.fail.Exception, match=r"1 of 2 cases failed:\nAddV2.*y=float64\[3\]"):
        LOCAL([good, bad])
    with pytest.raises(pytest.fail.Exception, match=r"1 of 2 cases failed:\nAddV2.*y=float64\[2\]"):
        LOCAL.errors([good, bad])
