"""Bad input gives one clear error, the right status, and no partial output."""

from pathlib import Path

import numpy as np
import pytest
from command_line import (
    DIGITS,
    SEVEN,
    error_of,
    node,
    partita,
    save_array,
    save_model,
    save_perceptron,
)

SOURCE = Path(DIGITS).read_bytes()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "empty"),
        (SOURCE[: len(SOURCE) // 2], "truncated"),
        (Path(SEVEN).read_bytes(), "not ONNX data"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:12\nsize 9\n", "Git LFS"),
        (b"PK\x03\x04" + bytes(40), "zip archive"),
    ],
    ids=["missing", "empty", "truncated", "image", "pointer", "checkpoint"],
)
def test_a_bad_model_is_named_with_its_cause(tmp_path, content, cause):
    model = tmp_path / "my modèle.onnx"
    if content is not None:
        model.write_bytes(content)
    for command in (["compile", "-o", tmp_path / "out"], ["run", "--output-dir", tmp_path / "out"]):
        message = error_of(command[0], model, *command[1:])
        assert str(model) in message and cause in message
    assert set(tmp_path.iterdir()) <= {model}


def test_a_truncated_artifact_is_refused(tmp_path):
    artifact = tmp_path / "digits.partita"
    partita("compile", DIGITS, "-o", artifact, "--backends", "CpuRef")
    whole = artifact.read_bytes()
    for size in (3, 20, len(whole) // 2, len(whole) - 1):
        artifact.write_bytes(whole[:size])
        assert "truncated" in error_of("run", artifact, "--input", SEVEN)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((2, 31), "f4"), "31"),
        (np.zeros(32, "f4"), "32"),
        (np.zeros((2, 32), "i4"), "int32"),
    ],
    ids=["size", "rank", "type"],
)
def test_a_wrong_input_is_named(tmp_path, array, cause):
    model, path = save_perceptron(tmp_path / "m.onnx"), save_array(tmp_path / "x.npy", array)
    message = error_of("run", model, "--input", path, "--output-dir", tmp_path / "out")
    assert "'x'" in message and cause in message
    assert not (tmp_path / "out").exists()


def test_missing_unknown_and_surplus_inputs_are_errors(tmp_path):
    model = save_perceptron(tmp_path / "m.onnx")
    path = save_array(tmp_path / "x.npy", np.zeros((1, 32), "f4"))
    assert "input 'x'" in error_of("run", model)
    assert "no input 'y'; it has 'x'" in error_of("run", model, "--input", f"y={path}")
    assert "2 inputs given" in error_of("run", model, "--input", path, "--input", path)
    assert "nowhere.npy" in error_of("run", model, "--input", "x=nowhere.npy")


def test_a_failed_compile_leaves_the_old_artifact(tmp_path):
    artifact = tmp_path / "digits.partita"
    artifact.write_text("old")
    message = error_of("compile", DIGITS, "-o", artifact, "--backends", "CpuAcc,Npu")
    assert "unknown backend 'Npu'" in message and "CpuRef" in message
    assert artifact.read_text() == "old" and list(tmp_path.iterdir()) == [artifact]


def test_an_artifact_never_replaces_its_source(tmp_path):
    model = save_perceptron(tmp_path / "m.onnx")
    assert "replace the input" in error_of("compile", model, "-o", model)
    assert "replace the input" in error_of("report", model, "-o", model)
    assert "replace the input" in error_of("bench", model, "--trace", model)


def test_an_unknown_backend_is_one_error_however_many_cases_there_are(tmp_path):
    for name in ("one", "two"):
        (tmp_path / name / "test_data_set_0").mkdir(parents=True)
        save_perceptron(tmp_path / name / "model.onnx")
    assert "unknown backend 'Npu'" in error_of("check", tmp_path, "--backends", "Npu")


def test_an_unknown_command_lists_the_known_ones():
    assert "no command 'compil'; the commands are compile, run" in error_of("compil", status=2)


def test_a_name_in_an_error_cannot_steer_the_terminal(tmp_path):
    model = save_model(tmp_path / "m.onnx", [node("\x1b[2J", ["x"], "y")], {"x": ("f4", [1])})
    assert "\\x1b[2J" in error_of("report", model)


@pytest.mark.parametrize(
    "arguments",
    [
        ["compile", DIGITS],
        ["run", DIGITS, "--fast"],
        ["run", DIGITS, "--threads", "many"],
        ["report", DIGITS, "--format", "pdf"],
        ["report", DIGITS, "--shape", "1x3"],
        ["report", DIGITS, "--dim", "batch=8:4:2"],
        ["report", DIGITS, "--memory-budget", "GpuAcc=lots"],
        ["report", DIGITS, "--memory-budget", "GpuAcc=1G,2G"],
        ["devices", "--opencl-device", "first"],
        ["bench", DIGITS, "--seconds", "-1"],
    ],
    ids=" ".join,
)
def test_wrong_usage_has_status_2(arguments):
    error_of(*arguments, status=2)
