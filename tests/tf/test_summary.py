"""Summary ops, against TensorFlow's."""

import numpy as np
import tensorflow as tf
from harness import REALS, case, random_tensor, session_config, tf1
from string_arrays import string, strings


def canonical(summary):
    """Replaces what may differ in a sound summary: the bytes of a PNG file and the last bits of a sum."""
    for value in summary.value:
        if value.HasField("image"):
            value.image.encoded_image_string = tf.io.decode_png(value.image.encoded_image_string).numpy().tobytes()
        if value.HasField("histo"):
            value.histo.sum, value.histo.sum_squares = (
                float(f"{x:.9g}") for x in (value.histo.sum, value.histo.sum_squares)
            )
    return summary.SerializeToString()


def summary(op, **arguments):
    return case(op, **arguments).up_to(lambda results: [canonical(tf1.Summary.FromString(results[0]))])


def test_numbers(check, rng):
    check(summary("ScalarSummary", tags=strings("a", "", "c"), values=random_tensor(rng, t, [3])) for t in REALS)
    spread = rng.normal(size=5000) * 10.0 ** rng.integers(-15, 18, 5000)
    samples = [*(random_tensor(rng, t, [4, 9]) for t in REALS), np.zeros(0), np.float64([0, 1e-12, -1e25]), spread]
    check(summary("HistogramSummary", tag=string("h"), values=values) for values in samples)
    check.errors(summary("HistogramSummary", tag=string("h"), values=np.float32([x])) for x in (np.nan, np.inf))
    check.errors([summary("ScalarSummary", tags=strings("a"), values=np.zeros(2))])


def test_tensors_images_and_sounds(check, rng):
    metadata = tf1.SummaryMetadata(display_name="name").SerializeToString()
    tensors = [random_tensor(rng, dtype, [2, 2]) for dtype in (tf.float32, tf.string)]
    check(summary("TensorSummary", tensor=tensor) for tensor in tensors)
    check(summary("TensorSummaryV2", tag="t", tensor=x, serialized_summary_metadata=metadata) for x in tensors)
    images = [rng.integers(low, 2, [4, 5, 6, c]).astype(np.float32) for low in (-1, 0, 1) for c in (1, 3, 4)]
    images[1][0, 1, 2, 0] = np.nan
    images.append(random_tensor(rng, tf.uint8, [2, 3, 3, 3]))
    check(summary("ImageSummary", tag="i", tensor=x, max_images=most) for x in images for most in (1, 3))
    sounds = [random_tensor(rng, tf.float32, shape) for shape in ([4, 50], [1, 9, 2])]
    check(summary("AudioSummaryV2", tag="a", tensor=x, sample_rate=8000.0) for x in sounds)
    check.errors([summary("ImageSummary", tag="i", tensor=np.zeros([1, 2, 2, 2], np.float32))])


def test_merge(check):
    a, b, unnamed = (tf1.Summary(value=[{"tag": t, "simple_value": 1}]).SerializeToString() for t in ("a", "b", ""))
    check([case("MergeSummary", inputs=[strings(a, unnamed, ""), string(b), strings(unnamed)])])
    check.errors(case("MergeSummary", inputs=[strings(a, other)]) for other in (a, "bad"))


def test_event_files(cluster, rng, tmp_path):
    values = rng.integers(2, size=[2, 4, 4, 1]).astype(np.float32)
    raw = tf1.Summary(value=[{"tag": "raw", "simple_value": 1}]).SerializeToString()
    ops = tf.raw_ops

    def events(target, folder):
        with tf.Graph().as_default(), tf1.Session(target, config=session_config()) as session:
            writer = ops.SummaryWriter(shared_name="writer")
            at = {"writer": writer, "step": 7}
            for op in [
                ops.CreateSummaryFileWriter(
                    writer=writer, logdir=str(folder), max_queue=1, flush_millis=1, filename_suffix=".v2"
                ),
                ops.WriteScalarSummary(**at, tag="scalar", value=0.5),
                ops.WriteSummary(**at, tag="text", tensor=["a", "b"], summary_metadata=""),
                ops.WriteHistogramSummary(**at, tag="histogram", values=values),
                ops.WriteImageSummary(**at, tag="image", tensor=values, bad_color=[1, 2, 3]),
                ops.WriteAudioSummary(**at, tag="audio", tensor=values[0], sample_rate=100.0),
                ops.WriteRawProtoSummary(**at, tensor=[raw]),
                ops.WriteGraphSummary(**at, tensor=tf1.GraphDef(node=[{"name": "n"}]).SerializeToString()),
                ops.ImportEvent(writer=writer, event=tf1.Event(step=9).SerializeToString()),
                ops.FlushSummaryWriter(writer=writer),
                ops.CloseSummaryWriter(writer=writer),
            ]:
                session.run(op)
        (path,) = folder.glob("events.out.tfevents.*.v2")
        written = tf1.train.summary_iterator(str(path))
        return [(event.step, event.file_version, event.graph_def, canonical(event.summary)) for event in written]

    assert events(cluster.target, tmp_path / "tryst") == events("", tmp_path / "tensorflow")
