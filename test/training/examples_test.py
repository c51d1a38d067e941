"""What a training step refuses, and what it makes of a model's own softmax."""

import re

import numpy as np
import partita
import pytest
from models import save_model

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(4, 2)).astype(np.float32)
W = RANDOM.normal(size=(2, 3)).astype(np.float32)
TARGET = np.array([0, 2, 1, 2])


def refused(text):
    return pytest.raises(partita.InvalidArgumentError, match=re.escape(text))


@pytest.fixture
def tuning(context_on, tmp_path):
    """Of a model that makes `y` from the logits `z`."""

    def task(ending, weights=W, **options):
        sizes = {"cube": [-1, 3, 1, 1], "rows": [-1, 1, 3], "flat": [-1, 3], "mixed": [-1, 2]}
        given = {name: np.array(value) for name, value in sizes.items()}
        given |= {"w": weights, "least": np.float32(1e-7), "first": np.array(0)}
        nodes = f"z = MatMul(x, w) {ending}"
        path = save_model(tmp_path / "m.onnx", nodes, given, "float[4, 2] x", "float[] y")
        return context_on("CpuRef").fine_tuning(path, optimizer="sgd", learning_rate=1, **options)

    return task


def check_step(task, weights):
    logits = X.astype(np.float64) @ weights
    logs = logits - np.logaddexp.reduce(logits, 1, keepdims=True)
    assert task.step({"x": X, "target": TARGET}) == pytest.approx(-logs[range(4), TARGET].mean())
    gradient = X.T @ (np.exp(logs) - np.eye(3)[TARGET]) / 4
    np.testing.assert_allclose(task.weights()["w"], weights - gradient, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    "ending",
    [
        "y = Identity(z)",
        "y = Reshape(z, cube)",
        "y = Softmax(z)",
        "y = LogSoftmax(z)",
        "c = Reshape(z, cube) y = Softmax<axis = 1>(c)",
        "c = Reshape(z, cube) y = LogSoftmax<axis = 1>(c)",
        "c = Reshape(z, cube) p = Softmax<axis = 1>(c) y = Flatten(p)",
        "t = Transpose(z) y = Softmax<axis = 0>(t)",
        "t = Transpose(z) p = Softmax<axis = 0>(t) y = Transpose(p)",
        "r = Reshape(z, rows) p = Softmax(r) y = Gather<axis = 1>(p, first)",
        "p = Softmax(z) d = Cast<to = 11>(p) y = Cast<to = 1>(d)",
        "p = Softmax(z) y = Clip(p, least)",
        "p = Softmax(z) y = Mean(p, p)",
        "p = Softmax(z) y = Log(p)",
        "l = LogSoftmax(z) y = Exp(l)",
    ],
)
def test_cross_entropy_applies_one_softmax_however_the_model_ends(tuning, ending):
    check_step(tuning(ending), W)


def test_a_probability_that_rounds_to_zero_has_a_gradient_and_predictions_stay_so(tuning):
    task = tuning("p = Softmax(z) y = Reshape(p, cube)", 1000 * W)
    probabilities = task.predict({"x": X})["y"].reshape(4, 3)
    np.testing.assert_allclose(probabilities.sum(1), 1, rtol=1e-6)
    assert (probabilities[range(4), TARGET] == 0).any()
    check_step(task, 1000 * W)


def test_an_output_that_cross_entropy_would_misread_is_refused(tuning):
    with refused("output 'y' comes from a sigmoid"):
        tuning("y = Sigmoid(z)")
    with refused("one axis that the model's softmax runs along"):
        tuning("p = Softmax(z) y = Reshape(p, mixed)")
    with refused("at least 2"):
        tuning("y = Identity(z)", W[:, :1])


@pytest.mark.parametrize("name", ["x", "target"])
@pytest.mark.parametrize("number", [np.nan, np.inf, -np.inf])
def test_an_example_that_is_not_finite_changes_no_weight(tuning, name, number):
    task = tuning("y = Identity(z)", loss="squared-error")
    examples = {"x": X.copy(), "target": X @ W + 1}
    examples[name][3, 1] = number
    with refused(f"input '{name}' holds {number} at [3, 1]"):
        task.step(examples)
    np.testing.assert_array_equal(task.weights()["w"], W)


def test_boxes_in_pixels_or_as_sizes_change_no_weight(context_on):
    context = context_on("CpuRef")
    task = context.object_detector(classes=2, input_size=4, output_size=2)
    before = task.weights()

    def examples(box):
        image = RANDOM.uniform(0, 255, (1, 4, 4, 3))
        return {"image": image, "boxes": [[[-1, -1, -9, -9], box]], "classes": [[-1, 1]]}

    for box, text in ([0, 0, 3, 2], "if it is in pixels"), ([0.6, 0.5, 0.2, 0.2], "and a size"):
        with refused(text):
            task.step(examples(box))
        with refused(text):
            context.augmenter(size=4)(np.zeros((4, 4, 3), np.uint8), [box])
    np.testing.assert_equal(task.weights(), before)
    assert np.isfinite(task.step(examples([-0.1, 0, 0.5, 1.1])))
