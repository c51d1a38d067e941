"""An index outside its axis, or an integer divisor of 0, is an error on every backend."""

import numpy as np
import partita
import pytest
from one_backend import BACKENDS, assert_equal, model_for, private_cache, worker_for  # noqa: F401

pytestmark = [
    pytest.mark.parametrize("backend", BACKENDS),
    pytest.mark.filterwarnings("ignore:there is no fallback plan"),
]

X = np.arange(35, dtype="f4").reshape(5, 7)
# Enough for whole vectors and a remainder. They run from -5 to 4.
ROWS = np.arange(33) % 10 - 5
# Some would be inside the axis if they were cut to 32 bits.
OUTSIDE = [5, -6, 2**31 - 1, -(2**31), 2**32 + 1, -(2**32), 2**63 - 1, -(2**63)]


def with_element(array, position, value):
    changed = array.copy()
    changed[position] = value
    return changed


def assert_refuses(worker, feed, node, index, size):
    message = f"node '{node}': index {index} is outside an axis of {size}$"
    with pytest.raises(partita.InvalidArgumentError, match=message):
        worker.run(feed)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_a_gather_names_the_index_and_the_worker_goes_on(backend, dtype):
    graph = f"(float[n, 7] x, {dtype}[m] i) => (float[] y) {{ [lookup] y = Gather(x, i) }}"
    worker, rows, limits = worker_for(backend, graph), ROWS.astype(dtype), np.iinfo(dtype)
    for number, index in enumerate(i for i in OUTSIDE if limits.min <= i <= limits.max):
        bad = with_element(rows, [0, 17, 32][number % 3], index)
        assert_refuses(worker, {"x": X, "i": bad}, "lookup", index, 5)
        assert_equal(worker.run({"x": X, "i": rows}), {"y": X[rows]})
    assert_refuses(worker, {"x": X[:4], "i": rows[9:10]}, "lookup", 4, 4)
    assert_equal(worker.run({"x": X[:0], "i": rows[:0]}), {"y": X[:0]})


def test_each_gather_and_scatter_checks_each_axis(backend):
    """A column of 7 in any row but the last would be inside the flattened tensor."""
    graph = """(float[5, 7] x, int64[5, 3] a, int64[3, 2] b, int64[5, 3] c, int64[3, 2] d,
                int64[5, 2, 1] e, int64[2] f)
        => (float[] ya, float[] yb, float[] yc, float[] yd, float[] ye, float[] yf) {
      ya = GatherElements<axis = 1>(x, a)
      yb = GatherND(x, b)
      yc = ScatterElements<axis = 1, reduction = "add">(x, c, ones)
      yd = ScatterND(x, d, new)
      ye = GatherND<batch_dims = 1>(x, e)
      yf = ai.onnx.ml.ArrayFeatureExtractor(x, f)
    }"""
    columns, pairs = np.tile([0, -1, 3], (5, 1)), np.array([[0, 6], [-1, -7], [2, 2]])
    good = {"x": X, "a": columns, "b": pairs, "c": columns, "d": pairs}
    good |= {"e": columns[:, :2, None].copy(), "f": np.array([6, 1])}
    worker = worker_for(backend, graph, ones=np.ones((5, 3), "f4"), new=np.float32([-1, -2, -3]))
    for name in "abcdef":
        bad = with_element(good[name], np.unravel_index(1, good[name].shape), 7)
        assert_refuses(worker, good | {name: bad}, f"y{name}", 7, 7)
    assert_refuses(worker, good | {"d": with_element(pairs, (2, 0), -6)}, "yd", -6, 5)
    expected = {
        "ya": X[:, [0, 6, 3]],
        "yb": X[*pairs.T],
        "yc": X + np.float32([1, 0, 0, 1, 0, 0, 1]),
        "yd": with_element(X, tuple(pairs.T), [-1, -2, -3]),
        "ye": X[:, [0, 6]],
        "yf": X[:, [6, 1]],
    }
    assert_equal(worker.run(good), expected)


def test_a_fused_or_sliced_gather_still_checks_every_index(backend):
    graph = """(int64[33] a, int64[33] b, int64[33] c, int64[33] d, int64[1] pick)
        => (float[] product, float[] first, float[] picked, float[] padded)
        <int64[1] zero = {0}, int64[1] one = {1}, int64[4] pads = {2, 0, 3, 0}> {
      ga = Gather(table, a)  product = MatMul(ga, weights)
      gb = Gather(table, b)  twice = Add(gb, gb)  first = Slice(twice, zero, one)
      gc = Gather(table, c)  picked = Gather(gc, pick)
      gd = Gather(table, d)  padded = Pad(gd, pads)
    }"""
    worker = worker_for(backend, graph, table=X, weights=X.T)
    good = dict.fromkeys("abcd", ROWS) | {"pick": np.array([2])}
    for name in "abcd":
        assert_refuses(worker, good | {name: with_element(ROWS, 32, 5)}, f"g{name}", 5, 5)
    rows = X[ROWS]
    expected = {"product": rows @ X.T, "first": 2 * rows[:1], "picked": rows[2:3]}
    assert_equal(worker.run(good), expected | {"padded": np.pad(rows, ((2, 3), (0, 0)))})


def test_a_token_past_the_vocabulary_is_an_error_in_fused_embeddings(backend):
    graph = """(int32[2, 3] ids, int32[2, 3] kinds) => (float[] y) {
      y, lengths = com.microsoft.EmbedLayerNormalization(ids, kinds, words, places, two, one, zero)
    }"""
    tables = {"words": X, "places": X[:3] ** 2, "two": -X[:2]}
    worker = worker_for(backend, graph, **tables, one=np.ones(7, "f4"), zero=np.zeros(7, "f4"))
    ids, kinds = np.int32([[0, 4, 2], [1, 1, 3]]), np.int32([[0, 0, 1], [0, 1, 1]])
    assert_refuses(worker, {"ids": with_element(ids, (1, 2), -1), "kinds": kinds}, "y", -1, 5)
    assert_refuses(worker, {"ids": ids, "kinds": with_element(kinds, (0, 1), 2)}, "y", 2, 2)
    total = X[ids] + X[:3] ** 2 - X[kinds]
    normal = (total - total.mean(-1, keepdims=True)) / total.std(-1, keepdims=True)
    np.testing.assert_allclose(worker.run({"ids": ids, "kinds": kinds})["y"], normal, atol=1e-5)


def test_a_loss_refuses_an_unknown_class_but_not_the_ignored_one(backend):
    graph = """(float[5, 7] x, int64[5] classes) => (float[] y) {
      y = NegativeLogLikelihoodLoss<ignore_index = -100, reduction = "none">(x, classes) }"""
    worker, classes = worker_for(backend, graph), np.array([6, -100, 0, 1, -100])
    for index in (7, -1):
        assert_refuses(worker, {"x": X, "classes": with_element(classes, 2, index)}, "y", index, 7)
    assert_equal(worker.run({"x": X, "classes": classes}), {"y": np.float32([-6, 0, -14, -22, 0])})


def test_a_sequence_cannot_be_longer_than_its_axis(backend):
    graph = "(float[5, 2] x, int64[2] lengths) => (float[] y) { y = ReverseSequence(x, lengths) }"
    worker, x = worker_for(backend, graph), X[:, :2].copy()
    with pytest.raises(
        partita.InvalidArgumentError, match="a length of 6 does not fit an axis of 5"
    ):
        worker.run({"x": x, "lengths": np.array([6, 1])})
    expected = np.stack([x[::-1, 0], x[:, 1]], 1)
    assert_equal(worker.run({"x": x, "lengths": np.array([5, 0])}), {"y": expected})


def test_unpooling_and_recurrent_layers_check_their_integers(backend):
    graph = """(float[1, 1, 2] x, int64[1, 1, 2] places, int32[1] lengths)
        => (float[] spread, float[] steps) {
      spread = MaxUnpool<kernel_shape = [2], strides = [2]>(x, places)
      steps = RNN<hidden_size = 1, activations = ["Relu"]>(x, w, r, , lengths)
    }"""
    worker = worker_for(backend, graph, w=np.ones((1, 1, 2), "f4"), r=np.ones((1, 1, 1), "f4"))
    good = {"x": np.float32([[[1, 2]]]), "places": np.array([[[1, 2]]]), "lengths": np.int32([1])}
    assert_refuses(worker, good | {"places": np.array([[[1, 4]]])}, "spread", 4, 4)
    with pytest.raises(partita.InvalidArgumentError, match="'steps': a length of 2 does not fit"):
        worker.run(good | {"lengths": np.int32([2])})
    expected = {"spread": np.float32([[[0, 1, 2, 0]]]), "steps": np.float32([[[[3]]]])}
    assert_equal(worker.run(good), expected)


def test_a_scan_cannot_be_longer_than_its_input(backend):
    graph = """(int64[1] lengths, float[1, 7] start, float[1, 5, 7] x) => (float[] total) {
      total = Scan<num_scan_inputs = 1, body = add (float[7] a, float[7] b) => (float[7] c) {
        c = Add(a, b) }>(lengths, start, x)
    }"""
    worker, feed = worker_for(backend, graph, opset=8), {"start": 0 * X[:1], "x": X[None]}
    with pytest.raises(partita.InvalidArgumentError, match="'total': a length of 6 does not fit"):
        worker.run(feed | {"lengths": np.array([6])})
    assert_equal(worker.run(feed | {"lengths": np.array([2])}), {"total": X[:1] + X[1]})


def test_an_integer_divisor_of_zero_is_an_error(backend):
    graph = """(int64[33] a, int64[33] b, uint8[33] c, uint8[1] d, float[n] x, float[m] empty)
        => (int64[] quotient, uint8[] remainder, int64[] sizes) {
      quotient = Div(a, b)
      remainder = Mod(c, d)
      long = Shape(x)  short = Shape(empty)  sizes = Div(long, short)
    }"""
    worker, divisors = worker_for(backend, graph), 2 * ROWS + 1
    good = {"a": 3 * divisors, "b": divisors, "c": np.arange(33, dtype="u1"), "d": np.uint8([4])}
    good |= {"x": X[0], "empty": X[0, :2]}
    for node, change in {
        "quotient": {"b": with_element(divisors, 20, 0)},
        "remainder": {"d": np.uint8([0])},
        "sizes": {"empty": X[0, :0]},
    }.items():
        with pytest.raises(partita.InvalidArgumentError, match=f"'{node}': .* divided by zero"):
            worker.run(good | change)
    expected = {"quotient": np.full(33, 3), "remainder": good["c"] % 4, "sizes": np.array([3])}
    assert_equal(worker.run(good), expected)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("Gather(table, pair)", "index 5 is outside an axis of 5"),
        ("GatherND(table, pair)", "index 5 is outside an axis of 5"),
        ("Mod(pair, pair)", "divided by zero"),
    ],
)
def test_constants_that_would_fail_do_not_fold(backend, node, message):
    graph = f"(float[1] x) => (float[] y) {{ bad = {node} z = Cast<to = 1>(bad) y = Add(x, z) }}"
    with pytest.raises(partita.Error, match=f"'bad'.*{message}"):
        model_for(backend, graph, table=X, pair=np.array([5, 0]))


def test_only_what_runs_is_checked(backend):
    graph = """(float[5, 7] x, int64 i, bool taken, int64 trips)
        => (float[] branch, float[] looped, float[] kept) <int64 far = {9}> {
      branch = If(taken) <then_branch = yes () => (float[7] p) { p = Gather(x, far) },
                          else_branch = no () => (float[5] q) { q = Gather<axis = 1>(x, i) }>
      looped = Loop(trips, ) <body = step (int64 k, bool go) => (bool again, float[7] row) {
        again = Identity(go)
        row = Gather(x, k)
      }>
      kept = Gather(x, i)
    }"""
    model = model_for(backend, graph)
    worker = model.worker()
    good = {"x": X, "i": np.array(4), "taken": np.array(False), "trips": np.array(0)}
    assert_refuses(worker, good | {"taken": np.array(True)}, "p", 9, 5)
    assert_refuses(worker, good | {"trips": np.array(8)}, "row", 5, 5)
    assert_equal(worker.run(good), {"branch": X[:, 4], "looped": X[:0], "kept": X[4]})
    outputs = model.worker(keep_output="branch").run(good | {"i": np.array(6)})
    assert_equal(outputs, {"branch": X[:, 6]})


def test_a_bad_index_stops_a_loop_that_it_would_keep_going(backend):
    graph = """(int64[3] links, int64 start) => (int64[] last) <bool yes = {1}, int64 end = {0}> {
      last = Loop(, yes, start) <body = step (int64 k, bool go, int64 at) => (bool more, int64 to) {
        to = Gather(links, at)
        more = Greater(to, end)
      }>
    }"""
    worker = worker_for(backend, graph)
    assert_refuses(worker, {"links": np.array([0, 2, 3]), "start": np.array(1)}, "to", 3, 3)
    outputs = worker.run({"links": np.array([0, 2, 0]), "start": np.array(1)})
    assert_equal(outputs, {"last": np.array(0)})


def test_a_failed_run_leaves_the_state_as_it_was(backend):
    graph = """(float[7] total, int64 i) => (float[7] next) {
      row = Gather(table, i)  next = Add(total, row) }"""
    worker = model_for(backend, graph, table=X).worker(state={"next": "total"})
    worker.run({"i": np.array(1)})
    assert_refuses(worker, {"i": np.array(5)}, "row", 5, 5)
    with pytest.raises(partita.InvalidArgumentError, match="index -9"):
        list(worker.steps({"i": np.array(-9)}))
    worker.start({"i": np.array(8)})
    with pytest.raises(partita.InvalidArgumentError, match="index 8"):
        worker.wait()
    np.testing.assert_array_equal(np.asarray(worker.run({"i": np.array(2)})["next"]), X[1] + X[2])


def test_a_range_needs_a_step(backend):
    graph = """(int64 step) => (int64[] y) <int64 first = {0}, int64 end = {5}> {
      y = Range(first, end, step) }"""
    worker = worker_for(backend, graph)
    with pytest.raises(partita.InvalidArgumentError, match="node 'y': .*zero"):
        worker.run({"step": np.array(0)})
    assert_equal(worker.run({"step": np.array(2)}), {"y": np.arange(0, 5, 2)})
