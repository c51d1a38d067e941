import os
from pathlib import Path

import numpy as np
import partita
import pytest


# The LSTM is so sure of its answer that a smaller step would not show in a float32 loss.
@pytest.mark.parametrize(("name", "rate"), [("resnet8_float", 1e-4), ("mnist_lstm_float", 1.0)])
def test_a_step_lowers_a_real_models_loss_by_the_square_of_its_gradient(name, rate, context_on):
    path = Path(os.environ["PARTITA_SHARED"], "models/tflite", f"{name}.tflite")
    original = partita.compile(path, backends=["CpuRef"])
    (port,) = original.inputs
    shape = [size if isinstance(size, int) else 1 for size in port.shape]
    inputs = {port.name: np.random.default_rng(0).random(shape, np.float32)}
    (output,) = original.run(inputs).values()
    examples = inputs | {"target": 0 * output}

    task = context_on("CpuAcc").fine_tuning(
        path, loss="squared-error", optimizer="sgd", learning_rate=rate
    )
    before = task.weights()
    loss = task.step(examples)
    assert loss == pytest.approx(np.mean(output**2), rel=1e-4)
    moved = sum(np.sum((after - before[key]) ** 2) for key, after in task.weights().items())
    assert loss - task.step(examples) == pytest.approx(moved / rate, rel=0.05)


def test_the_loss_of_a_model_that_ends_in_softmax_is_the_log_of_its_probability(context_on):
    path = Path(os.environ["PARTITA_SHARED"], "models/tflite/resnet8_float.tflite")
    original = partita.compile(path, backends=["CpuRef"])
    image = np.random.default_rng(0).uniform(0, 255, (1, 32, 32, 3)).astype(np.float32)
    inputs = {original.inputs[0].name: image}
    ((probabilities,),) = original.run(inputs).values()
    second = np.argsort(probabilities)[-2]
    loss = context_on("CpuRef").fine_tuning(path).step(inputs | {"target": [second]})
    assert loss == pytest.approx(-np.log(probabilities[second]), rel=1e-3)
