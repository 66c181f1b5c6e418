"""String ops, against TensorFlow's."""

from itertools import permutations, product

import numpy as np
import pytest
import tensorflow as tf
from harness import ALL_DTYPES, COMPLEXES, FLOATS, INTS, QUANTIZED, case, random_shape, random_tensor, tf1
from string_arrays import string, strings

ALPHABET = [*"ab,; \t\nZ", "é", "ß", "Σ", "語", "😀"]


def texts(rng, shape, low=0, high=10):
    lengths = rng.integers(low, high, int(np.prod(shape)))
    return strings(*("".join(rng.choice(ALPHABET, length)) for length in lengths)).reshape(shape)


def test_joins(check, rng):
    cube = texts(rng, [2, 3, 4], high=3)
    check(
        case("ReduceJoin", inputs=inputs, reduction_indices=np.int32(axes), keep_dims=keep, separator="--")
        for inputs, keep in product([cube, cube[:, :0]], [False, True])
        for count in range(4)
        for axes in permutations([0, -2, 2], count)
    )
    check(case("StringJoin", inputs=[string("x"), x, x], separator=s) for x in (cube, cube[:0]) for s in ("", ", "))
    check(
        case("UnsortedSegmentJoin", inputs=cube, segment_ids=rng.integers(3, size=shape), num_segments=4, separator="|")
        for shape in ([2], [2, 3], [2, 3, 4])
    )
    check.errors(
        [
            case("StringJoin", inputs=[cube, cube[0]]),
            case("ReduceJoin", inputs=cube, reduction_indices=np.int32([0, -3])),
            case("ReduceJoin", inputs=cube, reduction_indices=np.int32(3)),
            case("UnsortedSegmentJoin", inputs=cube, segment_ids=np.int32([0, 2]), num_segments=2),
            case("UnsortedSegmentJoin", inputs=cube, segment_ids=np.int32([0]), num_segments=2),
        ]
    )


def test_ngrams(check, rng):
    def ngrams(splits, widths, pad_width=0, keep=False):
        attrs = {"separator": "|", "left_pad": "<", "right_pad": ">>", "preserve_short_sequences": keep}
        data = texts(rng, [7])
        return case("StringNGrams", data=data, data_splits=splits, ngram_widths=widths, pad_width=pad_width, **attrs)

    options = product([np.int32, np.int64], [[1], [3, 2], [6]], [-1, 0, 1, 4], [False, True])
    check(ngrams(dtype([0, 0, 1, 7]), *rest) for dtype, *rest in options)
    check.errors([*(ngrams(np.int64(s), [2]) for s in ([1, 7], [0, 8], [0, 5, 3, 7])), ngrams(np.int64([0, 7]), [0])])


def test_splits(check, rng):
    lines = np.concatenate([texts(rng, [60]), strings("", " ", ",", "a ", " a b ", ",,", "abab")])
    options = product(["", ",", ", ;"], [False, True])
    check(case("StringSplit", input=lines, delimiter=string(d), skip_empty=skip) for d, skip in options)
    options = product(["", ",", "ab", "é"], [-1, 0, 1, 2])
    check(case("StringSplitV2", input=lines, sep=string(sep), maxsplit=most) for sep, most in options)
    check([case("StringSplitV2", input=lines[:0], sep=string(""))])
    check.errors(
        [case("StringSplit", input=string("a"), delimiter=string("")), case("StringSplitV2", input=lines, sep=lines)]
    )


@pytest.mark.parametrize("unit", ["BYTE", "UTF8_CHAR"])
def test_parts(check, rng, unit):
    words = texts(rng, [3, 4], low=4)
    check(
        case("Substr", input=x, pos=rng.integers(-4, 5, shape, dtype), len=rng.integers(0, 9, shape, dtype), unit=unit)
        for x, shape, dtype in product([words, words[0]], [(), (4,), (3, 1), (3, 4)], [np.int32, np.int64])
    )
    check([case("StringLength", input=words, unit=unit), case("StringStrip", input=texts(rng, [99]))])
    check([case("Substr", input=words, pos=np.int32(1), len=np.int32(-1), unit=unit)])
    check.errors(case("Substr", input=words, pos=np.int32(p), len=np.int32(1), unit=unit) for p in (99, -99, [0]))


def test_numbers_to_text(check, rng):
    styles = [{}, {"width": 9}, {"width": 9, "fill": "0"}, {"width": 6, "fill": "-"}, {"fill": "+"}]
    real_styles = [*styles, {"precision": 2}, {"scientific": True}, {"shortest": True, "precision": 3, "width": 1}]
    dtypes = [*INTS, tf.bool]
    check(case("AsString", input=random_tensor(rng, t, [5]), **style) for t in dtypes for style in styles)
    check(case("AsString", input=random_tensor(rng, t, [5]), **s) for t in FLOATS + COMPLEXES for s in real_styles)
    extremes = [np.float32([np.nan, np.inf, -0.0, 1e38]), np.uint64([2**64 - 1]), np.int64([-(2**63)]), strings("ab")]
    check(case("AsString", input=x, width=width) for x in extremes for width in (-1, 4))
    wrong = [{"precision": 1}, {"scientific": True}, {"fill": "n"}, {"fill": "00"}]
    check.errors(case("AsString", input=np.int32(1), **style) for style in wrong)


def test_decimals_are_rounded_correctly(check, rng):
    decimals = [f"{rng.normal() * 10.0 ** rng.integers(9):.{rng.integers(12)}f}" for _ in range(20000)]
    decimals = strings(*decimals, "16777217", "8388608.5", "8388609.5", "-0.0", "5.", ".5")
    check(case("StringToNumber", string_tensor=decimals, out_type=t).within(0) for t in (tf.float32, tf.float64))
    check.errors(case("StringToNumber", string_tensor=string(text)) for text in (".", "-.", "1.2.3"))


def test_text_to_numbers(check):
    limits = [2**bits + offset for bits in (31, 32, 63, 64) for offset in (-1, 0, 1)]
    spellings = [" 7\t", "+1", "-0", "", "-", "+-1", "1 2", "1.", ".5e-3", "0x1F", "-inf", "NaN", "1e99", "1f", b"1\0"]
    spellings += [str(sign * limit) for limit in limits for sign in (1, -1)]
    dtypes = [tf.float32, tf.float64, tf.int32, tf.int64, tf.uint32, tf.uint64]
    check.agree(
        case("StringToNumber", string_tensor=string(s), out_type=t).within(0) for s in spellings for t in dtypes
    )


def test_format(check, rng):
    shapes = [[], [0], [2, 0], [7], [2, 7], [7, 1, 3], [2, 3, 2, 2]]
    check(
        case("StringFormat", inputs=[random_tensor(rng, t, shape)], template="<%s>", summarize=limit)
        for t, shape, limit in product([tf.int32, tf.string, tf.complex64], shapes, [-1, 0, 1, 3])
    )
    tensors = [random_tensor(rng, dtype, [2, 2]) for dtype in ALL_DTYPES + QUANTIZED]
    check(case("StringFormat", inputs=[x, 1], template="{}, {}.", placeholder="{}") for x in tensors)


def test_assert_says_what_tensorflow_says(cluster, rng):
    def message(target, check):
        with tf1.Session(target) as session, pytest.raises(tf.errors.InvalidArgumentError) as raised:
            session.run(check)
        return raised.value.message.split("assertion failed: ")[1].split(" [end]")[0]

    with tf.Graph().as_default():
        data = [rng.integers(9, size=shape) for shape in ([], [0], [5], [2, 2], [2, 3, 2], [3, 1, 1])]
        for limit in (-1, 1, 2, 3, 6):
            check = tf.raw_ops.Assert(condition=False, data=["a\n'", 0.1, *data, "end"], summarize=limit)
            assert message(cluster.target, check) == message("", check)


def test_hashes(check, rng):
    keys = random_tensor(rng, tf.string, [20000], high=80)
    check(
        [
            case("StringToHashBucket", string_tensor=keys, num_buckets=2**62 + 1),
            case("StringToHashBucketFast", input=keys, num_buckets=1000003),
            case("StringToHashBucketStrong", input=keys, num_buckets=2**40, key=[-5, 2**62]),
        ]
    )
    method = string("farmhash64")
    shapes = [[3], [2, 1], [3, 2, 4], [0, 2]]
    check(case("Fingerprint", data=random_tensor(rng, t, s), method=method) for t in ALL_DTYPES for s in shapes)
    check.errors(
        [
            case("StringToHashBucketStrong", input=keys[:1], num_buckets=2, key=[1]),
            case("Fingerprint", data=np.int32(1), method=method),
            case("Fingerprint", data=keys[:1], method=string("md5")),
        ]
    )


def test_base64(check, rng):
    blobs = random_tensor(rng, tf.string, [50])
    check(case("EncodeBase64", input=blobs, pad=pad) for pad in (False, True))
    check(case(lambda x, pad: tf.io.decode_base64(tf.io.encode_base64(x, pad)), blobs, pad) for pad in (False, True))
    spellings = ["QR", "QQ=", "Q", "Q===", "====", "QQ==QQ==", "+/+/", "-_-_", "QU I", "QUJ="]
    check.agree(case("DecodeBase64", input=string(text)) for text in spellings)


def test_regular_expressions(check, rng):
    lines = np.concatenate([texts(rng, [80], high=6), strings("ab\n", "ab", "s3://b", b"a\xff", b"\xffa", b"a\xffb")])
    patterns = [
        "",
        "a|ab",
        ".*",
        "(?s).*",
        "(a+)(b)?",
        r"\s+",
        "^a",
        "b$",
        r"\pL+",
        r"[^a]",
        r"(?i)z|É",
        "^s3://.*",
        "b*",
    ]
    check(case("StaticRegexFullMatch", input=lines, pattern=pattern) for pattern in patterns)
    check(case("RegexFullMatch", input=lines, pattern=string(pattern)) for pattern in patterns)
    options = list(product(patterns, ["", r"<\0\\>", r"\2-\1", r"x\qy", "x\\"], [False, True]))
    check(case("StaticRegexReplace", input=lines, pattern=p, rewrite=r, replace_global=g) for p, r, g in options)
    check(case("RegexReplace", input=lines, pattern=string(p), rewrite=string(r)) for p, r, _ in options[::5])
    check([case("RegexFullMatch", input=string("ab" * 100000), pattern=string("(a|b)*"))])
    check.errors(case("RegexFullMatch", input=lines, pattern=bad) for bad in (string("a["), string("("), lines))


def test_patterns_mean_what_they_mean_to_re2(check):
    prose = strings("naïve — 3½ kg, ok?", "漢字、かな。", "سلام؛ دنیا", "tab\tfeed\vline\n", "\u0379Ab", "x-y.z@w")
    invalid = strings(b"\x80\x80a", b"\xe2\x82", b"\xed\xa0\x80", b"\xe0\x80\x80", b"\xf4\x90\x80\x80", b"a\0\xc0\xaf")
    lines = np.concatenate([prose, invalid])
    classes = [r"\S+", r"\W", r"\D+", r"\s", r"\v", r"\p{Han}+", r"\P{Arabic}", r"\pC", r"(?i)\p{Ll}", r"[\d-x]"]
    patterns = [*classes, r"(?m)^", r"(?m)$", r"\b", r"\C", r"\Qy.\E", "(?U).+", "[[:^alpha:]]", ""]
    check(case("StaticRegexReplace", input=lines, pattern=pattern, rewrite=r"[\0]") for pattern in patterns)
    check(case("RegexFullMatch", input=lines, pattern=string(f"(?:{pattern}|[ -~])*")) for pattern in patterns)
    check([case("RegexFullMatch", input=string("a" * 60 + "!b"), pattern=string("(a+)+b"))])
    unknown = [r"(a)\1", "a(?=b)", "a++", "a{1001}", r"\h"]
    check.errors(case("RegexFullMatch", input=lines, pattern=string(pattern)) for pattern in unknown)


def test_a_replacement_stays_within_the_memory_limit(cluster_with):
    with tf.Graph().as_default(), cluster_with("--memory-limit", "16MiB").session() as session:
        text = tf1.placeholder(tf.string)
        with pytest.raises(tf.errors.ResourceExhaustedError):
            session.run(tf.strings.regex_replace(text, ".+", r"\0" * 100000), {text: "a" * 100000})


def test_variants_as_text(check):
    def optional(*components):
        return tf.raw_ops.OptionalFromValue(components=components)

    def tensor_list():
        return tf.raw_ops.TensorListFromTensor(tensor=tf.eye(2), element_shape=[2])

    def ragged(is_batched):
        return tf.raw_ops.RaggedTensorToVariant(
            rt_nested_splits=[np.int64([0, 2, 3])], rt_dense_values=[1, 2, 3], batched_input=is_batched
        )

    def dataset(change):
        return tf.data.experimental.to_variant(change(tf.data.Dataset.range(2, 9, 3)))

    variants = [
        tensor_list,
        tf.raw_ops.EmptyTensorMap,
        tf.raw_ops.OptionalNone,
        lambda: optional(tf.eye(3), ["a\n", "é"]),
        lambda: optional(optional(tf.eye(3))),
        lambda: optional(tensor_list()),
        lambda: ragged(False),
        lambda: ragged(True),
        lambda: tf.io.serialize_sparse(tf.sparse.eye(4), tf.variant),
        lambda: dataset(lambda numbers: numbers),
        lambda: dataset(lambda numbers: numbers.map(tf.square)),
        lambda: dataset(lambda numbers: numbers.batch(2)),
        lambda: dataset(lambda numbers: numbers.shard(2, 1)),
        lambda: dataset(lambda numbers: numbers.shuffle(4, 5)),
        lambda: dataset(lambda numbers: numbers.take(1).repeat()),
    ]
    check(case(lambda make: tf.raw_ops.AsString(input=make()), make) for make in variants)
    check(case(lambda make: tf.raw_ops.StringFormat(inputs=[make()]), make) for make in variants)


def test_case_and_script(check, rng):
    words = np.concatenate(
        [texts(rng, [60]), strings("ΐŉİ@[`{", "ΟΣ Σ", b"\xc9t\xe9", b"A\xe2\x82b\xed\xa0\x80", "Éa\0B")]
    )
    check(case(op, input=words, encoding=e) for op in ("StringLower", "StringUpper") for e in ("", "utf-8"))
    check([case("UnicodeScript", input=np.int32([-1, 0, 0x110000, *map(ord, "aЖ語あ😀,")]))])
    check.errors([case("StringLower", input=words, encoding="latin1")])


@pytest.mark.parametrize("errors", ["replace", "ignore", "strict"])
def test_encodings(check, rng, errors):
    text = "a語\tかな"
    inputs = [(name, strings(text.encode(name), "")) for name in ("UTF-8", "UTF-16", "UTF-32-BE", "shift_jis")]
    inputs += [("UTF-8", random_tensor(rng, tf.string, [40])), ("UTF-8", texts(rng, [2, 3])), ("unknown", strings("a"))]
    options = [
        {"input": x, "input_encoding": name, "errors": errors, "replace_control_characters": controls}
        for (name, x), controls in product(inputs, [False, True])
    ]
    encodings = ["UTF-8", "UTF-16-BE", "UTF-32-BE"]
    check.agree(case("UnicodeTranscode", output_encoding=e, **o) for o in options for e in encodings)
    check.agree(case("UnicodeDecode", Tsplits=tf.int32, replacement_char=63, **o) for o in options)
    if errors != "ignore":  # TensorFlow's offsets do not count the bytes that it ignores.
        check.agree(case("UnicodeDecodeWithOffsets", **o) for o in options)
    check.agree(
        case("UnicodeEncode", input_values=np.int32(v), input_splits=np.int64(s), output_encoding=e, errors=errors)
        for v in ([65, 0x8A9E, 0x1F600], [65, -1, 0x110000])
        for s in ([0, 0, 2, 3], [0, 2], [1, 3], [0, 2, 1, 3])
        for e in encodings
    )


def test_shapes_are_kept(check, rng):
    ops = ["StringStrip", "StringLower", "StringLength", "EncodeBase64"]
    check(case(op, input=texts(rng, random_shape(rng, low=0))) for op in ops for _ in range(8))
