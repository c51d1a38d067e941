"""Encoders and draws, at sizes where a table of every pair would not fit in memory."""

import collections

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx_cases import run

RANDOM = np.random.default_rng(0)


@pytest.fixture(params=["CpuRef", "CpuAcc"])
def apply(request, tmp_path):
    """Runs one node, whose input has a dynamic shape."""

    def output(op, x, result, domain="", **attributes):
        def port(name, dtype, shape):
            element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
            return helper.make_tensor_value_info(name, element, shape)

        node = helper.make_node(op, ["x"], ["y"], domain=domain, **attributes)
        sizes = ["rows", "columns"][: x.ndim]
        graph = helper.make_graph(
            [node], "g", [port("x", x.dtype, sizes)], [port("y", result, None)]
        )
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 4)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        onnx.save(model, tmp_path / "m.onnx")
        return run(tmp_path / "m.onnx", [x], tmp_path, "--backends", request.param)[0]

    return output


def encoded(apply, x, keys, values):
    tensors = {"keys": keys, "values": values, "default": np.array([-7], values.dtype)}
    attributes = {f"{name}_tensor": numpy_helper.from_array(one) for name, one in tensors.items()}
    return apply("LabelEncoder", x, values.dtype, "ai.onnx.ml", **attributes)


def test_a_label_encoder_finds_each_of_many_keys_and_the_last_of_equal_ones(apply):
    ends = [0, -1, -(2**63), 2**63 - 1]
    keys = np.concatenate([RANDOM.integers(-(10**5), 10**5, 10**5), np.arange(999) << 40, ends])
    x = np.concatenate([keys, keys - 1])
    known = {key: position for position, key in enumerate(keys.tolist())}
    expected = [known.get(key, -7) for key in x.tolist()]
    np.testing.assert_array_equal(encoded(apply, x, keys, np.arange(len(keys))), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float_keys_match_any_nan_and_either_zero(apply, dtype):
    keys = np.array([np.nan, -0.0, 1.5, np.inf], dtype)
    x = np.array([-np.nan, np.nan, 0.0, -0.0, 1.5, -1.5, np.inf, -np.inf], dtype)
    found = encoded(apply, x, keys, np.int16([1, 2, 3, 4]))
    assert found.tolist() == [1, 1, 2, 2, 3, -7, 4, -7]


def test_one_hot_columns_are_in_the_order_of_the_categories(apply):
    categories = RANDOM.permutation(600)[:300] - 300
    x = RANDOM.integers(-300, 300, (9, 2))
    found = apply("OneHotEncoder", x, np.float32, "ai.onnx.ml", cats_int64s=categories.tolist())
    np.testing.assert_array_equal(found, x[..., None] == categories)


@pytest.mark.parametrize("length", [2, 400])
def test_n_grams_are_counted_at_every_skip(apply, length):
    grams = [np.unique(RANDOM.integers(-9, 9, (6**n, n)), axis=0) for n in (1, 2, 3)]
    listed = [tuple(gram) for of_length in grams for gram in of_length.tolist()]
    places = RANDOM.permutation(len(listed))
    x = RANDOM.integers(-10, 10, (3, length))
    expected = np.zeros((3, len(listed)))
    for row, tokens in zip(expected, x.tolist(), strict=True):
        seen = collections.Counter(
            tuple(tokens[start::stride][:n])
            for n, stride in [(1, 1), (2, 1), (2, 2), (3, 1), (3, 2)]
            for start in range(length - (n - 1) * stride)
        )
        row[places] = [seen[gram] for gram in listed]
    attributes = {
        "pool_int64s": [token for gram in listed for token in gram],
        "ngram_counts": [0, grams[0].size, grams[0].size + grams[1].size],
        "ngram_indexes": places.tolist(),
        "min_gram_length": 1,
        "max_gram_length": 3,
        "max_skip_count": 1,
    }
    found = apply("TfIdfVectorizer", x, np.float32, mode="TF", **attributes)
    np.testing.assert_array_equal(found, expected)


def test_draws_from_many_classes_follow_each_rows_softmax(apply):
    classes, draws = 200_001, 10_000
    logits = np.full((3, classes), -np.inf, np.float32)
    logits[0, [0, 77_777, -1]] = 80 + np.log([0.2, 0.3, 0.5])
    # Each of these is too rare to change a float32 sum that holds the first.
    logits[1] = np.log(5e-8)
    logits[1, 0] = 0
    logits[2] = -200
    some, rare, even = apply("Multinomial", logits, np.int32, sample_size=draws, seed=1.0)
    chosen, counts = np.unique(some, return_counts=True)
    assert chosen.tolist() == [0, 77_777, classes - 1]
    assert counts / draws == pytest.approx([0.2, 0.3, 0.5], abs=0.02)
    assert (rare > 0).mean() == pytest.approx(0.01 / 1.01, abs=0.004)
    assert np.histogram(even, 4, (0, classes))[0] / draws == pytest.approx([0.25] * 4, abs=0.02)
