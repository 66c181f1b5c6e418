"""Ops that parse strings, against TensorFlow's."""

import gzip
import json
import zlib
from itertools import product

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import json_format
from harness import ALL_DTYPES, COMPLEXES, FLOATS, SIGNED, case, random_tensor
from string_arrays import string, strings

KINDS = {tf.float32: "float_list", tf.int64: "int64_list", tf.string: "bytes_list"}
DTYPES = list(KINDS)
NAMES = [dtype.name for dtype in DTYPES]


def fill(rng, feature, dtype, count):
    bounds = (-1, 2 ** int(rng.integers(63))) if dtype == tf.int64 else (None, None)
    values = getattr(feature, KINDS[dtype])
    values.SetInParent()
    values.value.extend(random_tensor(rng, dtype, [count], *bounds).tolist())


def add_features(rng, features):
    """For each dtype: six values always, two sometimes, and some even number of them sometimes."""
    for dtype in DTYPES:
        fill(rng, features.feature[f"six_{dtype.name}"], dtype, 6)
        if rng.integers(2):
            fill(rng, features.feature[f"two_{dtype.name}"], dtype, 2)
        if rng.integers(4):
            fill(rng, features.feature[f"any_{dtype.name}"], dtype, 2 * rng.integers(4))
        elif rng.integers(2):
            features.feature[f"any_{dtype.name}"].SetInParent()


def random_example(rng):
    example = tf.train.Example()
    add_features(rng, example.features)
    return example


def random_sequence(rng):
    sequence = tf.train.SequenceExample()
    add_features(rng, sequence.context)
    lists = sequence.feature_lists.feature_list
    for dtype in DTYPES:
        for _ in range(rng.integers(4)):
            fill(rng, lists[f"two_{dtype.name}"].feature.add(), dtype, 2)
        for _ in range(rng.integers(4)):
            fill(rng, lists[f"any_{dtype.name}"].feature.add(), dtype, rng.integers(3))
    return sequence


def batches(rng, make):
    messages = strings(*(make(rng).SerializeToString() for _ in range(300)))
    joined = strings(messages[0] + messages[1])
    return [np.tile(messages, 10), messages[:3], messages[:0], joined, *map(string, messages[:4])]


def keys(kind):
    return [f"{kind}_{name}" for name in NAMES]


def dense_defaults(rng):
    return [random_tensor(rng, dtype, shape) for shape in ([0], [2]) for dtype in DTYPES]


DENSE_KEYS = keys("six") + keys("two")
DENSE_SHAPES = [[2, 3]] * 3 + [[2]] * 3
SPLIT_TYPES = [tf.int32, tf.int64, tf.int64]


def test_examples(check, rng):
    sparse = {"sparse_keys": keys("any"), "sparse_types": DTYPES}
    dense = {"dense_keys": DENSE_KEYS, "dense_shapes": DENSE_SHAPES, "dense_defaults": dense_defaults(rng)}
    paddings = [random_tensor(rng, dtype) for dtype in DTYPES]
    padded = {"dense_keys": keys("any"), "dense_shapes": [[None, 2]] * 3, "dense_defaults": paddings}
    ragged = {"ragged_keys": keys("any"), "ragged_value_types": DTYPES, "ragged_split_types": SPLIT_TYPES}
    no_sparse = {"sparse_keys": [], "sparse_types": []}
    no_ragged = {"ragged_keys": [], "ragged_value_types": [], "ragged_split_types": []}
    cases = []
    for batch, features in product(batches(rng, random_example), [sparse | dense, no_sparse | padded]):
        count = {"num_sparse": len(features["sparse_keys"])}
        cases.append(case("ParseExampleV2", serialized=batch, names=[], **count, **features, **no_ragged))
        if batch.ndim:
            cases.append(case("ParseExample", serialized=batch, names=batch, **features))
        else:
            cases.append(case("ParseSingleExample", serialized=batch, **count, **features))
        cases.append(case("ParseExampleV2", serialized=batch, names=[], num_sparse=0, **no_sparse, **dense, **ragged))
    check(cases)


def test_sequence_examples(check, rng):
    features = {
        "context_sparse_keys": keys("any"),
        "context_sparse_types": DTYPES,
        "context_dense_keys": DENSE_KEYS,
        "context_dense_shapes": DENSE_SHAPES,
        "context_dense_defaults": dense_defaults(rng),
        "feature_list_sparse_keys": keys("any"),
        "feature_list_sparse_types": DTYPES,
        "feature_list_dense_keys": keys("two"),
        "feature_list_dense_types": DTYPES,
        "feature_list_dense_shapes": [[2], [1, 2], [2]],
        "feature_list_dense_missing_assumed_empty": keys("two"),
    }
    counts = {"Ncontext_sparse": 3, "Nfeature_list_sparse": 3, "Nfeature_list_dense": 3}
    newer = features | counts | {"context_ragged_keys": [], "feature_list_ragged_keys": []}
    newer["feature_list_dense_missing_assumed_empty"] = [True] * 3
    ragged = dict(newer)
    for part in ("context", "feature_list"):
        ragged |= {f"{part}_sparse_keys": [], f"{part}_sparse_types": [], f"N{part}_sparse": 0}
        ragged |= {f"{part}_ragged_keys": keys("any"), f"{part}_ragged_value_types": DTYPES}
        ragged[f"{part}_ragged_split_types"] = SPLIT_TYPES
    cases = []
    for batch in filter(np.size, batches(rng, random_sequence)):
        cases += [case("ParseSequenceExampleV2", serialized=batch, debug_name=[], **f) for f in (newer, ragged)]
        if batch.ndim:
            older = features | counts | {"Ncontext_dense": 6}
            cases.append(case("ParseSequenceExample", serialized=batch, debug_name=[], **older))
        else:
            cases.append(case("ParseSingleSequenceExample", serialized=batch, debug_name="name", **features))
    # For one example TensorFlow gives scalars that it never sets in place of splits.
    check(c.up_to(lambda results: [x if np.ndim(x) else x.dtype.itemsize for x in results]) for c in cases)


def test_examples_that_do_not_fit(check, rng):
    example, sequence = (strings(make(rng).SerializeToString()) for make in (random_example, random_sequence))
    misfits = [
        {"absent": tf.io.FixedLenFeature([], tf.int64)},
        {"six_int64": tf.io.FixedLenFeature([5], tf.int64)},
        {"six_int64": tf.io.VarLenFeature(tf.string)},
        {"six_string": tf.io.RaggedFeature(tf.float32)},
    ]

    def parse(messages, features, is_sequence=False, lists=None):
        messages = tf.reshape(messages, [-1])
        if is_sequence:
            return tf.io.parse_sequence_example(messages, features, lists)
        return tf.io.parse_example(messages, features)

    def misfit(messages, *args):
        return case(lambda x: parse(x, *args), messages).named(repr(args))

    check.errors(misfit(x, features, x is sequence) for x in (example, sequence) for features in misfits)
    rows = {"six_int64": tf.io.FixedLenSequenceFeature([4], tf.int64, allow_missing=True)}
    required_list = {"absent": tf.io.FixedLenSequenceFeature([], tf.int64)}
    check.errors([misfit(example, rows), misfit(sequence, None, True, required_list)])
    check.errors([misfit(strings("\n\x7fcut short"), {"absent": tf.io.VarLenFeature(tf.int64)})])


def test_json_examples(check, rng):
    examples = [random_example(rng) for _ in range(10)]
    texts = [json_format.MessageToJson(e, preserving_proto_field_name=keep) for e in examples for keep in (False, True)]
    check([case("DecodeJSONExample", json_examples=strings(*texts, "{}", '{"features": {}}').reshape(2, -1))])
    features = [
        {"floatList": {"value": [1, "2.5", "NaN", "-Infinity"]}},
        {"int64List": {"value": [1, "-2", 3.0]}},
        {"int64List": {"value": [1.5]}},
        {"int64List": {"value": ["x"]}},
        {"int64List": None},
        {"bytesList": {"value": ["-_8", "+/8="]}},
        {"bytesList": {"value": ["!"]}},
        {"bytesList": {}, "floatList": {}},
        {"otherList": {}},
    ]
    texts = [json.dumps({"features": {"feature": {"a": feature}}}) for feature in features]
    check.agree(case("DecodeJSONExample", json_examples=string(text)).named(text) for text in [*texts, "", "{", "[]"])


@pytest.mark.parametrize("options", [{}, {"use_quote_delim": False}, {"na_value": "a"}, {"select_cols": [0, 2]}])
def test_csv_syntax(check, rng, options):
    fields = ["", "a", " b ", '"c,d"', '"e""f"', '""', '"', 'g"', '"h"i', '"j\nk"', "\n", "l\r"]
    odds = np.array([5] * 6 + [1] * 6) / 36
    records = [",".join(rng.choice(fields, rng.integers(1, 4), p=odds)) for _ in range(120)]
    defaults = [strings("default")] * 2
    check.agree(case("DecodeCSV", records=string(r), record_defaults=defaults, **options) for r in records)


def test_csv_values(check):
    defaults = [np.int32([7]), np.int64(8), np.float32([]), np.float64([0.5]), strings()]

    def decode(records, **options):
        return case("DecodeCSV", records=records, **{"record_defaults": defaults, "field_delim": ";"} | options)

    check(decode(x) for x in (strings("1;-2; 3e2 ;.25;x", ';;"1";;y').reshape(2, 1), strings()))
    check.errors(decode(string(record)) for record in ["1.5;;1;;x", ";;;;x", ";;1,5;;x", "1,2,3,4,x", ";;1;;x;"])
    wrong = [{"field_delim": ";;"}, {"select_cols": [0, 2, 1, 3, 4]}, {"record_defaults": [np.int32([1, 2])]}]
    check.errors(decode(string("1;2;3;4;x"), **options) for options in wrong)


def test_raw_bytes(check, rng):
    dtypes = [*FLOATS, *SIGNED, tf.uint8, tf.uint16]
    inputs = [random_tensor(rng, tf.string, shape, size, size + 1) for shape, size in [([2, 3], 32), ([], 0), ([0], 0)]]

    def bits(op, **arguments):
        return case(op, **arguments).up_to(lambda results: [np.frombuffer(results[0].tobytes(), np.uint8)])

    options = list(product(inputs, dtypes + COMPLEXES, [False, True]))
    check(bits("DecodeRaw", bytes=x, out_type=t, little_endian=little) for x, t, little in options)
    check(case("DecodeRaw", bytes=x, out_type=tf.int16) for x in inputs)
    uneven = random_tensor(rng, tf.string, [9], high=30)
    options = product([dtype for dtype in dtypes if dtype not in FLOATS[:2]], [False, True])
    check(bits("DecodePaddedRaw", input_bytes=uneven, fixed_length=16, out_type=t, little_endian=e) for t, e in options)
    check.errors(case("DecodeRaw", bytes=x, out_type=tf.int16) for x in (strings("abc"), strings("ab", "abcd")))
    check.errors(case("DecodePaddedRaw", input_bytes=uneven, fixed_length=np.int32(3), out_type=t) for t in SIGNED[1:])


def test_compressed_bytes(check, rng):
    blobs = [b"", b"short", rng.integers(4, size=1 << 20, dtype=np.uint8).tobytes()]
    packers = {"": bytes, "ZLIB": zlib.compress, "GZIP": gzip.compress}
    check(case("DecodeCompressed", bytes=strings(*map(pack, blobs)), compression_type=n) for n, pack in packers.items())
    check.errors(case("DecodeCompressed", bytes=strings("plain"), compression_type=n) for n in ("GZIP", "ZLIB", "LZ4"))


def test_serialized_tensors(check, rng):
    tensors = [random_tensor(rng, dtype, shape) for dtype in ALL_DTYPES for shape in ([], [2, 0], [3, 2])]
    check(case("SerializeTensor", tensor=tensor) for tensor in tensors)
    protos = [(string(tf.make_tensor_proto(x).SerializeToString()), tf.as_dtype(x.dtype)) for x in tensors if x.size]
    check(case("ParseTensor", serialized=proto, out_type=dtype) for proto, dtype in protos)
    check.errors(
        case("ParseTensor", serialized=x, out_type=tf.int8) for x in (protos[0][0], string("bad"), strings(""))
    )
