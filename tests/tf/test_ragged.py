"""Ragged tensors."""

import numpy as np
import tensorflow as tf
from harness import ALL_DTYPES, case, random_shape, random_tensor


def random_ragged(rng, dtype, levels, rows=4, inner=(), splits_dtype=np.int64):
    """The list of splits, and the values."""
    splits = []
    for _ in range(levels):
        splits.append(np.cumsum([0, *rng.integers(4, size=rows)]).astype(splits_dtype))
        rows = splits[-1][-1]
    return splits, random_tensor(rng, dtype, [rows, *inner])


def raggeds(rng):
    for dtype in ALL_DTYPES:
        inner = random_shape(rng, int(rng.integers(3)), high=3)
        yield random_ragged(rng, dtype, int(rng.integers(1, 4)), 4, inner, rng.choice([np.int32, np.int64]))
    yield random_ragged(rng, tf.float32, 2, 0)
    yield random_ragged(rng, tf.float32, 1, 3, [0])
    yield random_ragged(rng, tf.float32, 2, 3000, [5])


def test_range(check, rng):
    def arguments(dtype, shapes):
        starts, limits = (random_tensor(rng, dtype, shape, -40, 40) for shape in shapes[:2])
        deltas = random_tensor(rng, dtype, shapes[2], 1, 5) * rng.choice([-1, 1], shapes[2])
        return {"starts": starts, "limits": limits, "deltas": np.asarray(deltas, dtype.as_numpy_dtype)}

    check(
        case("RaggedRange", Tsplits=splits_dtype, **arguments(dtype, shapes)).within(0)
        for dtype in (tf.int32, tf.int64, tf.float32, tf.float64)
        for splits_dtype in (tf.int32, tf.int64)
        for shapes in ([[], [], []], [[9], [], [9]], [[0], [0], []], [[2000]] * 3)
    )
    check([case("RaggedRange", starts=np.int32(-(2**31)), limits=np.int32(2**31 - 1), deltas=np.int32(2**29))])


def test_gather(check, rng):
    check(
        case(
            "RaggedGather",
            params_nested_splits=splits,
            params_dense_values=values,
            indices=rng.integers(len(splits[0]) - 1, size=shape, dtype=np.int32),
            OUTPUT_RAGGED_RANK=len(splits) + len(shape) - 1,
        )
        for splits, values in raggeds(rng)
        for shape in ([0], [7], [2, 3, 2])
        if len(splits[0]) > 1
    )


def test_to_sparse(check, rng):
    check(
        case("RaggedTensorToSparse", rt_nested_splits=splits, rt_dense_values=values) for splits, values in raggeds(rng)
    )


def test_to_dense(check, rng):
    cases = []
    for splits, values in raggeds(rng):
        inner = list(values.shape[1:])
        row_ids = [np.repeat(np.arange(len(each) - 1, dtype=each.dtype), np.diff(each)) for each in splits]
        by_splits = (splits, ["ROW_SPLITS"] * len(splits))
        by_ids = (
            [splits[0].dtype.type(len(splits[0]) - 1), *row_ids],
            ["FIRST_DIM_SIZE"] + ["VALUE_ROWIDS"] * len(splits),
        )
        for partitions, types in (by_splits, by_ids):
            for shape, default_shape in [(-1, []), ([*rng.integers(-1, 6, len(splits) + 1), *inner], inner)]:
                cases.append(
                    case(
                        "RaggedTensorToTensor",
                        shape=np.int64(shape),
                        values=values,
                        default_value=random_tensor(rng, values.dtype, default_shape),
                        row_partition_tensors=partitions,
                        row_partition_types=types,
                    )
                )
    check(cases)


def encode(splits, values, is_batched):
    return tf.raw_ops.RaggedTensorToVariant(rt_nested_splits=splits, rt_dense_values=values, batched_input=is_batched)


def decode(encoded, levels, values_dtype, splits_dtype=tf.int64):
    return tf.raw_ops.RaggedTensorFromVariant(
        encoded_ragged=encoded,
        input_ragged_rank=-1,
        output_ragged_rank=levels,
        Tvalues=values_dtype,
        Tsplits=splits_dtype,
    )


def test_variants(check, rng):
    def round_trips(splits, values):
        dtypes = values.dtype, splits[0].dtype
        whole, rows = encode(splits, values, False), encode(splits, values, True)
        gradient = tf.raw_ops.RaggedTensorToVariantGradient(
            encoded_ragged_grad=rows, row_splits=splits[0], dense_values_shape=tf.shape(values), Tvalues=values.dtype
        )
        return [
            decode(whole, len(splits), *dtypes),
            decode(rows, len(splits), *dtypes),
            decode(tf.stack([rows, rows]), len(splits) + 1, *dtypes),
            decode(tf.stack([whole] * 3), len(splits) + 1, *dtypes),
            gradient,
        ]

    def dense_round_trips(values):
        return [decode(encode([], values, is_batched), 0, values.dtype) for is_batched in (False, True)]

    check(case(round_trips, splits, values) for splits, values in raggeds(rng))
    check(case(dense_round_trips, random_tensor(rng, dtype, [3, 2])) for dtype in (tf.string, tf.float32))


def test_cross(check, rng):
    def cross(function, splits, values, dense):
        ragged = tf.RaggedTensor.from_row_splits(tf.reshape(values, [-1]), tf.reshape(splits, [-1]), validate=False)
        dense = tf.reshape(dense, [-1, 2])
        return function([dense, ragged, tf.sparse.from_dense(dense), ragged])

    def hashed(columns):
        return tf.ragged.cross_hashed(columns, num_buckets=1000, hash_key=7)

    cases = []
    for dtype, other in [(tf.string, tf.int64), (tf.int64, tf.string)]:
        [splits], values = random_ragged(rng, dtype, 1, 20)
        dense = random_tensor(rng, other, [20, 2], 0, 3)
        cases += [
            case(cross, each, splits, values, dense) for each in (tf.ragged.cross, tf.ragged.cross_hashed, hashed)
        ]
    check(cases)


def test_invalid_inputs(check):
    splits, values, one = np.int64([0, 1, 3]), np.float32([1, 2, 3]), np.int32(1)

    def gather(splits, indices):
        return case(
            "RaggedGather",
            params_nested_splits=[splits],
            params_dense_values=values,
            indices=indices,
            OUTPUT_RAGGED_RANK=1,
        )

    def to_dense(**changes):
        arguments = {"shape": np.int64(-1), "values": values, "default_value": values[0]}
        partitions = {"row_partition_tensors": [splits], "row_partition_types": ["ROW_SPLITS"]}
        return case("RaggedTensorToTensor", **arguments | partitions | changes)

    bad_splits = [splits[:0], splits + 1, np.int64([0, 4, 3]), np.int64([0, 9])]
    check.errors(
        [
            case("RaggedRange", starts=one, limits=one, deltas=0 * one),
            case("RaggedRange", starts=np.int32([1, 2]), limits=np.int32([1]), deltas=one),
            case("RaggedRange", starts=np.int32([[1]]), limits=one, deltas=one),
            case("RaggedRange", starts=np.float32(0), limits=np.float32(1e30), deltas=np.float32(1)),
            gather(splits, np.int32([2])),
            gather(splits, np.int32([-1])),
            *(gather(each, np.int32([0])) for each in bad_splits),
            *(case("RaggedTensorToSparse", rt_nested_splits=[each], rt_dense_values=values) for each in bad_splits[:2]),
            to_dense(shape=np.int64([2])),
            to_dense(default_value=values),
            to_dense(row_partition_tensors=[splits[:0]]),
            case(lambda values: decode(encode([splits], values, False), 1, tf.int32), values),
            case(lambda values: decode(encode([splits], values, False), 2, tf.float32), values),
        ]
    )
