"""Awkward data gives the value that docs/robustness.md states, or an error, on every backend."""

import itertools
import math

import numpy as np
import partita
import pytest
from one_backend import BACKENDS, assert_equal, model_for, private_cache, worker_for  # noqa: F401

INTEGERS = ["int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"]
LOW, HIGH = -(2**63), 2**63 - 1
# Into an axis of 5. Some of them would be inside it if they were cut to 32 bits.
INDICES = [0, 4, 5, 6, -1, -5, -6, 1000, 2**31 - 1, 2**31, -(2**31), 2**32 + 1, -(2**32), HIGH, LOW]
# Enough for whole vectors and a remainder.
INDICES = INDICES * 2 + [1, 2, 3]

pytestmark = [
    pytest.mark.parametrize("backend", BACKENDS),
    pytest.mark.filterwarnings("ignore:there is no fallback plan"),
]


def from_start(index, size=5):
    return index + size if index < 0 else index


def test_one_hot_marks_nothing_for_an_index_outside_its_axis(backend):
    graph = """(int64[33] i) => (float[] hot, float[] looked_up)
        <int64 depth = {5}, float[2] marks = {0, 1}> {
      hot = OneHot(i, depth, marks)
      rows = OneHot(i, depth, marks)
      looked_up = MatMul(rows, table)
    }"""
    hot = np.zeros((33, 5), "f4")
    for position, index in enumerate(map(from_start, INDICES)):
        if 0 <= index < 5:
            hot[position, index] = 1
    table = np.arange(1, 21, dtype="f4").reshape(5, 4)
    outputs = worker_for(backend, graph, table=table).run({"i": np.int64(INDICES)})
    assert_equal(outputs, {"hot": hot, "looked_up": hot @ table})


def test_a_sample_far_outside_an_image_is_its_padding(backend):
    graph = """(float[1, 1, 2, 2] x, float[1, 1, 20, 2] grid) => (float[] zeros, float[] border) {
      zeros = GridSample<mode = "nearest">(x, grid)
      border = GridSample<mode = "nearest", padding_mode = "border">(x, grid)
    }"""
    far = np.array([3, 2.0**31, 2.0**63, 1e30, np.inf], "f4")
    far = np.tile(np.concatenate([far, -far]), 2)
    grid = np.stack([far, far], 1).reshape(1, 1, 20, 2)
    outputs = worker_for(backend, graph).run({"x": np.float32([[[[1, 2], [3, 4]]]]), "grid": grid})
    border = np.where(far > 0, 4, 1).astype("f4").reshape(1, 1, 1, 20)
    assert_equal(outputs, {"zeros": 0 * border, "border": border})


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def power(a, b):
    return pow(a, abs(b), 2**64) if b >= 0 or abs(a) == 1 else 0


# On Python's integers, which do not overflow. The results then wrap.
ARITHMETIC = {
    "Div": quotient,
    "Mod<fmod = 1>": lambda a, b: a - b * quotient(a, b),
    "Mod": lambda a, b: a % b,
    "Add": lambda a, b: a + b,
    "Mul": lambda a, b: a * b,
    "Pow": power,
    'BitShift<direction = "LEFT">': lambda a, b: a << b if 0 <= b < 64 else 0,
    'BitShift<direction = "RIGHT">': lambda a, b: a >> (b if 0 <= b < 64 else 64),
}


def wrapped(numbers, dtype):
    return np.array([number % 2**64 for number in numbers], np.uint64).astype(dtype)


@pytest.mark.parametrize("constants", ["", "b", "ab"])
def test_integer_arithmetic_has_a_value_for_all_operands_but_a_zero_divisor(backend, constants):
    """Also where the compiler sees one operand or both, and simplifies or folds."""
    lines, arrays, expected = [], {}, {}
    for dtype in INTEGERS if constants != "b" else ["int32", "int64"]:
        limits = np.iinfo(dtype)
        left = wrapped([limits.min, limits.max, -1, 7], dtype).tolist()
        right = wrapped([0, -1, limits.min, 3, limits.bits - 1, limits.bits, 65], dtype).tolist()
        pairs = list(itertools.product(left, right))
        for name, numbers in zip("ab", zip(*pairs, strict=True), strict=True):
            arrays[f"{name}_{dtype}"] = np.array(numbers, dtype)
        arrays[f"b_not_0_{dtype}"] = np.array([b or 1 for _, b in pairs], dtype)
        for number, (operator, rule) in enumerate(ARITHMETIC.items()):
            second = f"b_not_0_{dtype}" if operator.startswith(("Div", "Mod")) else f"b_{dtype}"
            lines.append(f"y{number}_{dtype} = {operator}(a_{dtype}, {second})")
            results = map(rule, arrays[f"a_{dtype}"].tolist(), arrays[second].tolist())
            expected.setdefault(dtype, []).append(wrapped(results, dtype))
        parts = ", ".join(f"y{number}_{dtype}" for number in range(len(ARITHMETIC)))
        lines.append(f"all_{dtype} = Concat<axis = 0>({parts})")
    weights = {name: array for name, array in arrays.items() if name[0] in constants}
    feed = {name: array for name, array in arrays.items() if name not in weights}
    inputs = ", ".join(f"{array.dtype}[{len(array)}] {name}" for name, array in feed.items())
    outputs = ", ".join(f"{dtype}[] all_{dtype}" for dtype in expected)
    worker = worker_for(backend, f"({inputs}) => ({outputs}) {{ {' '.join(lines)} }}", **weights)
    wanted = {f"all_{dtype}": np.concatenate(parts) for dtype, parts in expected.items()}
    assert_equal(worker.run(feed), wanted)


def test_a_cast_to_integers_clamps_and_makes_zero_of_nan(backend):
    codes = {"uint8": 2, "int8": 3, "int32": 6, "int64": 7, "uint32": 12, "uint64": 13}
    outputs = ", ".join(f"{dtype}[] to_{dtype}" for dtype in codes)
    casts = " ".join(f"to_{dtype} = Cast<to = {code}>(x)" for dtype, code in codes.items())
    x = np.array([np.nan, np.inf, 1e30, 2.0**64, 2.0**63, 2.0**32, 2.0**31, 300.7, 1.9], "f4")
    x = np.concatenate([x, -x])

    def cast(number, limits):
        return 0 if math.isnan(number) else int(min(max(number, limits.min), limits.max))

    assert_equal(
        worker_for(backend, f"(float[18] x) => ({outputs}) {{ {casts} }}").run({"x": x}),
        {f"to_{to}": np.array([cast(n, np.iinfo(to)) for n in x.tolist()], to) for to in codes},
    )


X = np.arange(6, dtype="f4").reshape(2, 3)
BIG = 2**31 - 1
# The node, sizes that suit it, the result for those, and sizes that do not.
SIZES = {
    "Reshape": (
        "y = Reshape(x, s)",
        [3, -1],
        X.reshape(3, 2),
        [[4, 2], [4, -1], [-1, -1], [-2, -3], [BIG, BIG], [2**32 + 3, 2], [LOW, -1]],
    ),
    "Expand": (
        "r = ReduceMax(x, first) y = Expand(r, s)",
        [2, 3],
        X[[1, 1]],
        [[2, 4], [-1, 3], [2**32 + 2, 3], [HIGH, 3]],
    ),
    "Tile": ("y = Tile(x, s)", [1, 2], np.tile(X, 2), [[-1, 1], [BIG, BIG], [2**62, 4]]),
    "ConstantOfShape": (
        "y = ConstantOfShape(s)",
        [1, 2],
        np.zeros((1, 2), "f4"),
        [[-1, 2], [BIG, BIG], [2**32, 2**32]],
    ),
    "Pad": (
        "p = Concat<axis = 0>(s, s) y = Pad(x, p)",
        [1, -1],
        np.pad(X[:, 1:2], ((1, 1), (0, 0))),
        [[-2, 0], [BIG, BIG], [HIGH, HIGH], [LOW, 0]],
    ),
    "Split": (
        "y, z = Split<axis = 1>(x, s)",
        [1, 2],
        X[:, :1],
        [[2, 2], [2**24, 0], [4, -1], [2**32 + 1, 2], [HIGH, LOW + 4]],
    ),
    "SplitToSequence": (
        "q = SplitToSequence<axis = 1>(x, s) p = SequenceAt(q, zero) y = Neg(p)",
        [1, 2],
        -X[:, :1],
        [[2, 2], [2**24, 0]],
    ),
    "TopK": (
        "k = ReduceMin(s) y, z = TopK(x, k)",
        [1, 1],
        X[:, 2:],
        [[4, 4], [-1, -1], [2**32 + 1, HIGH]],
    ),
}


@pytest.mark.parametrize("operator", SIZES)
def test_impossible_sizes_are_an_error_and_the_worker_goes_on(backend, operator):
    """Also with a keep-list, which drops steps."""
    body, good, expected, bad = SIZES[operator]
    graph = f"(float[2, 3] x, int64[2] s) => (float[] y) {{ {body} }}"
    model = model_for(backend, graph, first=np.int64([0]), zero=np.int64(0))
    for worker, sizes in itertools.product([model.worker(), model.worker(keep_output="y")], bad):
        with pytest.raises((partita.InvalidArgumentError, partita.ResourceExhaustedError)):
            worker.run({"x": X, "s": np.int64(sizes)})
        assert_equal(worker.run({"x": X, "s": np.int64(good)}), {"y": expected})


def test_merged_reshapes_keep_the_guards_on_the_shape_between_them(backend):
    graph = """(float[n] x, int64[2] s) => (float[] y) <int64[1] six = {6}> {
      r = Reshape(x, s) q = Reshape(r, six) y = Neg(q) }"""
    model = model_for(backend, graph)
    for worker in (model.worker(), model.worker(keep_output="y")):
        with pytest.raises(partita.InvalidArgumentError, match="are 2 and 6"):
            worker.run({"x": X.ravel()[:2], "s": np.int64([1, 2])})
        assert_equal(worker.run({"x": X.ravel(), "s": np.int64([3, 2])}), {"y": -X.ravel()})


def test_an_encoder_that_allows_no_unknown_category_refuses_one(backend):
    graph = """(int64[2] x) => (float[] y) {
      y = ai.onnx.ml.OneHotEncoder<cats_int64s = [3, 5], zeros = 0>(x) }"""
    worker = worker_for(backend, graph)
    assert_equal(worker.run({"x": np.int64([3, 5])}), {"y": np.eye(2, dtype="f4")})
    with pytest.raises(partita.InvalidArgumentError, match="none of the categories"):
        worker.run({"x": np.int64([3, 4])})


def test_a_slice_clamps_its_ends(backend):
    graph = "(float[5] x, int64[1] from, int64[1] to) => (float[] y) { y = Slice(x, from, to) }"
    worker, x = worker_for(backend, graph), np.arange(5, dtype="f4")
    for start, end in itertools.product(INDICES[:15], repeat=2):
        outputs = worker.run({"x": x, "from": np.int64([start]), "to": np.int64([end])})
        assert_equal(outputs, {"y": x[start:end]})


def test_shapes_that_break_a_guard_are_an_error_that_names_the_node(backend):
    graph = """(float[n] a, float[m] b, float[1, 1, w] c) => (float[] y, float[] z) {
      [sum] y = Add(a, b)
      [pool] z = MaxPool<kernel_shape = [3]>(c)
    }"""
    worker = worker_for(backend, graph)
    good = {"a": np.ones(3, "f4"), "b": np.ones(3, "f4"), "c": np.ones((1, 1, 3), "f4")}
    for node, change in [("sum", {"b": np.ones(4, "f4")}), ("pool", {"c": good["c"][..., :1]})]:
        with pytest.raises(partita.InvalidArgumentError, match=f"node '{node}'"):
            worker.run(good | change)
        assert_equal(worker.run(good), {"y": 2 * good["a"], "z": good["c"][..., :1]})
