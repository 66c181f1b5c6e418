"""Ops that quantize, dequantize, or round as if they had done both."""

from itertools import product

import numpy as np
import tensorflow as tf
from harness import QUANTIZED, case, random_tensor

SHAPE = [3, 4, 37]


def random_range(rng, axis, dtype=tf.float32):
    shape = [] if axis == -1 else [SHAPE[axis]]
    return random_tensor(rng, dtype, shape, -2, 0.3), random_tensor(rng, dtype, shape, 0.5, 2)


def test_quantize_and_dequantize(check_each_isa, rng):
    def cases(dtype, axis, signed, narrow, given):
        x, gradients = (random_tensor(rng, dtype, SHAPE) for _ in range(2))
        x[0, 0], x[0, :, 0] = 1, 1  # A channel with no positive value has no unsigned range.
        low, high = random_range(rng, axis, dtype)
        inputs = {"input": x, "input_min": low, "input_max": high, "axis": axis}
        attrs = {"signed_input": signed, "narrow_range": narrow, "range_given": given}
        yield case("QuantizeAndDequantizeV3", num_bits=np.int32(6), **inputs, **attrs)
        if axis == -1 or not given:  # TensorFlow refuses a range for each channel here.
            yield case("QuantizeAndDequantizeV2", round_mode="HALF_UP", num_bits=4, **inputs, **attrs)
            yield case("QuantizeAndDequantizeV4", **inputs, **attrs)
        yield case("QuantizeAndDequantizeV4Grad", gradients=gradients, **inputs)

    settings = product([tf.float32, tf.float64], [-1, 1, 2], *[[False, True]] * 3)
    check_each_isa(each for setting in settings for each in cases(*setting))


def test_ties_round_by_the_mode(check_each_isa):
    x, low, high = np.arange(-20, 20, 0.5, np.float32), np.float32(-128), np.float32(127)
    check_each_isa(
        [
            *(
                case("QuantizeAndDequantizeV4", input=x, input_min=low, input_max=high, range_given=True, round_mode=m)
                for m in ["HALF_UP", "HALF_TO_EVEN"]
            ),
            *(
                case("QuantizeV2", input=x, min_range=low, max_range=high, T=tf.qint8, mode="SCALED", round_mode=m)
                for m in ["HALF_AWAY_FROM_ZERO", "HALF_TO_EVEN"]
            ),
        ]
    )


def test_fake_quantization(check, rng):
    def cases(bits, narrow):
        x, gradients = (random_tensor(rng, tf.float32, SHAPE) for _ in range(2))
        attrs = {"num_bits": bits, "narrow_range": narrow}
        for form, (low, high) in [
            ("Args", map(float, random_range(rng, -1))),
            ("Vars", random_range(rng, -1)),
            ("Vars", [np.float32(0)] * 2),
            ("VarsPerChannel", random_range(rng, 2)),
        ]:
            op = f"FakeQuantWithMinMax{form}"
            yield case(op, inputs=x, min=low, max=high, **attrs)
            yield case(f"{op}Gradient", gradients=gradients, inputs=x, min=low, max=high, **attrs)

    check(each for setting in product([2, 5, 8], [False, True]) for each in cases(*setting))
    check([case("FakeQuantWithMinMaxArgs", inputs=random_tensor(rng, tf.float32, [300_007]), num_bits=3)])


def test_quantize_and_back(check, rng):
    def dequantize(x, **attrs):
        return tf.raw_ops.Dequantize(input=tf.reshape(x, SHAPE), **attrs)  # The client checks the axis.

    def cases(dtype, mode, axis, narrow):
        low, high = random_range(rng, axis)
        attrs = {"min_range": low, "max_range": high, "mode": mode, "axis": axis, "narrow_range": narrow}
        yield case(dequantize, random_tensor(rng, dtype, SHAPE), **attrs)
        x = random_tensor(rng, tf.float32, SHAPE)
        # TensorFlow's result for the top level of qint32 is undefined.
        yield case("QuantizeV2", input=np.minimum(x, 0.4) if dtype == tf.qint32 else x, T=dtype, **attrs)

    layouts = [("MIN_FIRST", -1), *product(["MIN_COMBINED", "SCALED"], [-1, 0, 2])]
    check(
        each
        for dtype, (mode, axis), narrow in product(QUANTIZED, layouts, [False, True])
        for each in cases(dtype, mode, axis, narrow)
    )


def test_invalid_inputs(check):
    x, zero, one, pair = np.zeros(SHAPE, np.float32), np.float32(0), np.float32(1), np.ones(2, np.float32)
    check.errors(
        [
            case("QuantizeAndDequantizeV4", input=x, input_min=one, input_max=zero, range_given=True),
            case("QuantizeAndDequantizeV4", input=x, input_min=pair, input_max=pair, range_given=True, axis=0),
            case("QuantizeAndDequantizeV4", input=x, input_min=pair, input_max=pair, axis=3),
            case("QuantizeAndDequantizeV3", input=x, input_min=zero, input_max=one, num_bits=np.int32(62)),
            case("QuantizeAndDequantizeV4Grad", gradients=pair, input=x, input_min=zero, input_max=one),
            case("FakeQuantWithMinMaxVars", inputs=x, min=pair, max=pair),
            case("FakeQuantWithMinMaxVarsPerChannel", inputs=x, min=pair, max=pair),
            case("FakeQuantWithMinMaxArgsGradient", gradients=pair, inputs=x),
            case("QuantizeV2", input=x, min_range=one, max_range=zero, T=tf.quint8),
            case("QuantizeV2", input=x, min_range=pair, max_range=pair, T=tf.quint8, axis=1),
            case("Dequantize", input=np.zeros(3, tf.qint8.as_numpy_dtype), min_range=pair, max_range=pair),
        ]
    )
    check.errors([case("FakeQuantWithMinMaxArgs", inputs=x, num_bits=17)])
