"""No output replaces an input or another output, under any name."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import partita
import pytest
from partita import tasks
from PIL import Image

PARTITA = Path(partita.__file__).absolute().parent / "bin/partita"
TRAIN = "train drawing-classifier data --epochs=1 --batch-size=2 --cpu=native --backends=CpuAcc"


@pytest.fixture(autouse=True)
def project(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = onnx.load(source("g (float[n, 4] x) => (float[n, 4] y) { y = MatMul(x, w) }"))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(4, dtype="f4"), "w"))
    onnx.save(model, "model.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    for folder in "samples", "out", "data/a", "data/b":
        Path(folder).mkdir(parents=True)
    for name in "x.npy", "samples/0.npy":
        np.save(name, np.ones((1, 4), np.float32))
    for shade, name in enumerate(["a/0", "a/1", "b/0", "b/1"]):
        Image.new("L", (28, 28), 60 * shade).save(f"data/{name}.png")
    Path("data/a/notes.txt").write_text("drawn on Monday")
    Path("labels.txt").write_text("a\nb\nc\nd\n")


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def run(command, status=0):
    words = command.split() + ([] if "--backends" in command else ["--backends=CpuRef"])
    done = subprocess.run([PARTITA, *words], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stderr


def refusal(command):
    before = files()
    said = run(command, status=1)
    assert before.items() <= files().items()
    return said


@pytest.mark.parametrize("link", [os.symlink, os.link, None])
@pytest.mark.parametrize(
    ("command", "victim"),
    [
        ("compile model.onnx -o {}", "model.onnx"),
        ("compile model.onnx -o {}", "weights"),
        ("compile model.onnx --calibrate samples -o {}", "samples/0.npy"),
        ("compile model.onnx --constant x=x.npy -o {}", "x.npy"),
        ("report model.onnx -o {}", "weights"),
        ("bench model.onnx --input x.npy --trace {}", "x.npy"),
        (TRAIN + " -o {}", "data/a/0.png"),
        (TRAIN + " -o m --checkpoint {}", "data/b/1.png"),
        (TRAIN + " -o m --restart --checkpoint {}", "data/b/1.png"),
        (TRAIN + " -o m --save-weights {}", "data/a/1.png"),
    ],
)
def test_an_output_is_never_an_input(command, victim, link):
    if link:
        link(victim, "alias")
    said = refusal(command.format("alias" if link else f"out/.././{victim}"))
    assert "would replace" in said and "epoch" not in said


def test_a_profile_and_unread_files_among_the_data_are_inputs():
    Path("profile.json").write_text("{}")
    assert "the input" in refusal("compile model.onnx --target profile.json -o profile.json")
    assert "the input data/a/notes.txt" in refusal(TRAIN + " -o data/a/notes.txt")


@pytest.mark.parametrize("victim", ["x.npy", "labels.txt", "weights"])
@pytest.mark.parametrize("output", ["output_0.npy", "3-report.json", "native"])
def test_a_folder_of_outputs_spares_the_inputs(victim, output):
    command = "run model.onnx --input x.npy --labels labels.txt --output-dir out --dump-dir out"
    if output == "native":
        command += " --backends=CpuAcc"
        run(command)
        output = next(Path("out").glob("*.s")).name
        Path("out", output).unlink()
    Path("out", output).symlink_to(f"../{victim}")
    kept = Path(victim).read_bytes()
    assert "would replace the input" in run(command, status=1)
    assert Path(victim).read_bytes() == kept


@pytest.mark.parametrize(
    "command",
    [
        "compile model.onnx --dump-dir new -o new/1-imported.mlir",
        TRAIN + " -o m --checkpoint ./m",
        TRAIN + " -o m --save-weights m.checkpoint",
        TRAIN + " -o m --save-weights link",
    ],
)
def test_two_outputs_are_never_one_file(command):
    Path("link").symlink_to("m")
    assert "would replace the output" in refusal(command)
    assert not Path("m").exists()


def test_an_unwritable_output_is_refused_before_the_model_is_read():
    assert "cannot write no/a: No such file" in refusal("compile labels.txt -o no/a")


def test_only_the_checkpoint_of_a_finished_training_is_replaced_unasked():
    command = TRAIN + " -o data/m"
    run(command)
    run(command)
    endless = command.replace("--epochs=1", "--epochs=100").split()
    with subprocess.Popen([PARTITA, *endless], stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("epoch"))
        process.kill()
    assert "--resume" in refusal(command)
    run(command + " --restart")


def test_a_compiled_model_is_not_saved_over_its_sources():
    model = partita.compile("model.onnx", backends="CpuRef", calibrate="samples")
    os.link("weights", "alias")
    before = files()
    for path in "model.onnx", "weights", "alias", "samples/0.npy":
        with pytest.raises(partita.InvalidArgumentError, match="would replace the input"):
            model.save(path)
    assert files() == before
    model.save("a")
    partita.load("a").save("a")
    assert partita.load("a").inputs == model.inputs


def test_a_task_keeps_its_files_apart():
    context = tasks.Context(backends="CpuRef")
    context.fine_tuning("model.onnx", loss="squared-error").save_weights("initial")
    task = context.fine_tuning("model.onnx", loss="squared-error", weights="initial")
    task.save_checkpoint("checkpoint")
    task.load_checkpoint("checkpoint")
    task.save_checkpoint("./checkpoint")
    before = files()
    inputs = ["model.onnx", "weights", "initial"]
    for save, paths in [
        (task.save_checkpoint, inputs),
        (task.save_weights, [*inputs, "checkpoint"]),
        (task.export().save, [*inputs, "checkpoint"]),
    ]:
        for path in paths:
            with pytest.raises(partita.InvalidArgumentError, match="would replace"):
                save(path)
    assert files() == before
