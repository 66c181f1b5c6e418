"""Models in this process and on a cluster."""

import concurrent.futures
import gc
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import graphs
import ml_dtypes
import numpy as np
import pytest

import tryst

X = np.arange(400, dtype=np.float32).reshape(100, 4)


@pytest.fixture(params=["embedded", "remote"])
def target(request, cluster):
    return cluster.target if request.param == "remote" else None


@pytest.fixture(scope="module")
def model(saved_model):
    with tryst.load(saved_model, streams=2) as loaded:
        yield loaded


def echo(dtype, value, target=None):
    with tryst.load(graphs.identity(dtype), target=target) as model:
        return model.run({"x": value}, fetch="y")["y"]


def test_a_model_computes_its_signature(saved_model, target):
    model = tryst.load(str(saved_model), target=target)
    assert model.inputs == {"x": ("float", (None, 4))}
    assert model.outputs == {"y": ("float", (None, 4))}
    for results in (model(x=X), model(X), model.run({"x": X})):
        assert list(results) == ["y"]
        np.testing.assert_array_equal(results["y"], 2 * X + 1, strict=True)


def test_inputs_may_come_in_any_order(saved_model):
    model = tryst.load(saved_model, "pair")
    assert model(a=1, b=2) == model(b=2, a=1) == {"sum": 3, "same": 1}
    with pytest.raises(TypeError, match="by name: a, b"):
        model(1, 2)


DTYPES = {
    **{name.upper(): name for name in ["bool", "half", "double", "complex64", "complex128"]},
    **{f"{sign}INT{bits}": f"{sign.lower()}int{bits}" for sign in ["", "U"] for bits in [8, 16, 32, 64]},
    **{name.upper(): getattr(ml_dtypes, name) for name in ["bfloat16", "float8_e5m2", "float8_e4m3fn"]},
    "FLOAT": "float32",
    "QINT8": "int8",
}


@pytest.mark.parametrize("dtype", DTYPES)
def test_each_dtype_crosses_in_each_layout(dtype, target):
    base = np.random.default_rng(1).integers(0, 8, (6, 10)).astype(DTYPES[dtype])
    unaligned = np.frombuffer(b"\0" + base.tobytes(), base.dtype, offset=1)
    layouts = [base, base.T, base[::-1, ::2], base[0, 0], base[:0], base.reshape(1, 2, 3, 2, 5), unaligned]
    with tryst.load(graphs.identity(dtype), target=target) as model:
        for value in [*layouts, np.broadcast_to(base[0], (3, 10))]:
            result = model.run({"x": value}, fetch="y")["y"]
            assert (result.dtype, result.shape, result.tobytes()) == (value.dtype, value.shape, value.tobytes())


def test_other_values_are_converted():
    assert echo("FLOAT", np.arange(50, dtype=">f4")).tolist() == list(range(50))
    assert echo("FLOAT", [[0.5, np.inf]]).tolist() == [[0.5, np.inf]]
    assert echo("INT32", np.arange(50)).tolist() == list(range(50))
    assert echo("BOOL", np.full(50, 2, np.uint8).view(bool)).view(np.uint8).tolist() == [1] * 50


def test_strings_cross_whole(target):
    assert echo("STRING", [["é", b"a\0"], ["", b"\xff"]], target).tolist() == [["é".encode(), b"a\0"], [b"", b"\xff"]]
    assert echo("STRING", np.array(["ab", "c"]), target).tolist() == [b"ab", b"c"]
    assert echo("STRING", "one", target).tolist() == b"one"
    assert echo("STRING", [], target).tolist() == []


def test_bfloat16_is_widened_without_ml_dtypes(monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    np.testing.assert_array_equal(echo("BFLOAT16", 1.5), np.float32(1.5), strict=True)
    with pytest.raises(tryst.FailedPreconditionError, match="'y' is float8_e5m2"):
        echo("FLOAT8_E5M2", 1.5)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.zeros((2, 3)), r"the shape is \[2,3\], but the graph wants \[\?,4\]"),
        (np.zeros(4), r"the shape is \[4\]"),
        ([["a"] * 4], "string values cannot become float"),
        (np.full((1, 4), 1j), "does not fit in float"),
        (np.full((1, 4), 1e300), "does not fit in float"),
        ([[1, 2], [3]], "inhomogeneous"),
        (None, "NoneType"),
        ({"x": 1}, "dict"),
        (np.zeros((1, 4), "datetime64[s]"), "datetime64"),
        (np.zeros((1, 4), np.longdouble), "float128"),
        (np.zeros((1, 4), "f2,f2"), "no dtype"),
        ([["\ud800"]], "surrogates"),
    ],
)
def test_a_bad_input_is_named(model, value, message):
    with pytest.raises(tryst.InvalidArgumentError, match=f"input 'x': .*{message}") as caught:
        model(x=value)
    assert caught.value.code == tryst.Code.INVALID_ARGUMENT == 3


def test_integers_are_never_changed():
    for value in (1.5, 2**31, np.full(100, -(2**40))):
        with pytest.raises(ValueError, match="does not fit in int32"):
            echo("INT32", value)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda model: model(), tryst.InvalidArgumentError, "input 'x' is not fed"),
        (lambda model: model(z=X), tryst.NotFoundError, "'z'.*are: 'x'"),
        (lambda model: model(**{"x\0": X}), tryst.InvalidArgumentError, "zero byte"),
        (lambda model: model.run({1: X}), TypeError, "input's name"),
        (lambda model: model.run([X]), TypeError, "feed"),
        (lambda model: model.run(fetch=3), TypeError, "fetch"),
        (lambda model: model.run(fetch=[]), tryst.InvalidArgumentError, "fetch"),
        (lambda model: model.run({"x": X}, timeout="1"), TypeError, "timeout"),
        (lambda model: model.run({"x": X}, timeout=-1), tryst.InvalidArgumentError, "timeout"),
    ],
)
def test_a_bad_call_is_named(model, call, error, message):
    with pytest.raises(error, match=message):
        call(model)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"graph": "no/such/model"}, tryst.NotFoundError, "no/such/model"),
        ({"graph": 3}, TypeError, "graph"),
        ({"graph": b"\xff\xff"}, ValueError, "^graph: line 1"),
        ({"signature": "nope"}, tryst.NotFoundError, "'nope'"),
        ({"streams": 0}, tryst.InvalidArgumentError, "^streams: 0"),
        ({"memory_limit": "much"}, tryst.InvalidArgumentError, "^memory_limit: 'much'"),
        ({"no_such": 1}, tryst.InvalidArgumentError, "'no_such'"),
        ({"streams": {}}, TypeError, "streams"),
        ({"target": 3}, TypeError, "target"),
        ({"target": "nowhere"}, tryst.InvalidArgumentError, "nowhere"),
    ],
)
def test_a_bad_argument_of_load_is_named(saved_model, arguments, error, message):
    with pytest.raises(error, match=message):
        tryst.load(**{"graph": saved_model, **arguments})


def test_a_resource_is_refused_as_a_result():
    with pytest.raises(tryst.InvalidArgumentError, match="'queue' is a resource"):
        tryst.load(graphs.QUEUE).run(fetch="queue")


def test_errors_can_be_pickled():
    copy = pickle.loads(pickle.dumps(tryst.AbortedError("why")))
    assert (type(copy), copy.code, copy.message) == (tryst.AbortedError, 10, "why")


def test_large_arrays_cross_without_a_copy(run_python, saved_model):
    script = """
        import numpy as np
        def peak(): return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024
        model = tryst.load(sys.argv[1], "size")
        negate = tryst.load(graphs.identity("FLOAT").replace(b"Identity", b"Neg"))
        x = np.ones((1 << 23, 4), np.float32)
        before = peak()
        model(x=x)
        model.close()
        print(peak() - before)
        y = negate.run({"x": x}, fetch="y")["y"]
        print(peak() - before)
    """
    after_input, after_result = map(float, run_python(script, saved_model).split())
    assert after_input < 100  # MiB. The input has 128, and the product 32.
    assert after_result < 200


def test_results_and_inputs_stay_the_caller_s(saved_model, target):
    weights = tryst.load(saved_model, "weights", target)
    weights()["w"][:] = 0
    assert weights()["w"][0, 0] == 2
    a = np.arange(100, dtype=np.int32)
    a.flags.writeable = False
    results = tryst.load(saved_model, "pair", target)(a=a, b=a)
    gc.collect()
    results["same"] += 1
    assert (a[1], results["same"][1], results["sum"][1]) == (1, 2, 2)


def test_a_variable_does_not_follow_the_array_that_it_was_given(saved_model, tmp_path):
    model = tryst.load(saved_model, "keep")
    x = np.ones(100, np.float32)
    model(x=x)
    x[:] = 5
    model.export(tmp_path / "kept")
    assert tryst.load(tmp_path / "kept", "weights")()["kept"].tolist() == [1] * 100


def test_calls_leave_no_reference_behind(model):
    x, wrong = X.copy(), np.zeros((100, 3), np.float32)
    before = sys.getrefcount(x), sys.getrefcount(wrong)
    model(x=x)
    with pytest.raises(ValueError):
        model(x=wrong)
    assert (sys.getrefcount(x), sys.getrefcount(wrong)) == before


def test_many_threads_call_one_model(saved_model, target):
    model = tryst.load(saved_model, target=target)

    def work(number):
        return all(np.array_equal(model(x=X + number + i)["y"], 2 * (X + number + i) + 1) for i in range(200))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(8)))


def test_a_waiting_call_lets_other_threads_run_and_ends_on_close(target):
    with ThreadPoolExecutor(2) as pool, tryst.load(graphs.QUEUE, target=target) as model:
        waiting = [pool.submit(model.run, fetch="dequeue") for _ in range(2)]
        model.run(step="enqueue")
        assert next(concurrent.futures.as_completed(waiting)).result() == {"dequeue": 7}
    assert sum(isinstance(call.exception(), tryst.CancelledError) for call in waiting) == 1
    with pytest.raises(tryst.CancelledError, match="closed"):
        model.run(step="enqueue")


def test_a_timeout_ends_a_step(target):
    with pytest.raises(tryst.DeadlineExceededError):
        tryst.load(graphs.QUEUE, target=target).run(fetch="dequeue", timeout=0.1)
