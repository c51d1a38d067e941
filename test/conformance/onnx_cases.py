"""Writes and runs cases in the ONNX test-data layout, through the command line."""

import os
import re
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser

type Array = np.ndarray[Any, Any]
type Feed = dict[str, Array]

# What //test/conformance:suite writes, in a test's runfiles or else among Bazel's outputs.
SUITE = Path("test/conformance/suite").absolute()
if not SUITE.exists():
    SUITE = Path("bazel-bin/test/conformance/suite").absolute()
OPENCL = ["--opencl-device", os.environ.get("PARTITA_TEST_DEVICE", "0:0")]
OPSETS = '"com.microsoft": 1, "ai.onnx.ml": 3, "local": 1'


def attempt(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
    command = [os.environ["PARTITA"], *arguments]
    return subprocess.run(command, capture_output=True, text=True, errors="replace")


def partita(*arguments: str | Path) -> str:
    result = attempt(*arguments)
    assert result.returncode == 0, f"status {result.returncode}: {result.stderr}"
    return result.stdout


def on(backends: str) -> list[str]:
    """The options of an immediate run on those backends."""
    return ["--backends", backends, *(OPENCL if "GpuAcc" in backends else [])]


@dataclass(frozen=True)
class Outcome:
    status: str  # PASS, FAIL or SKIP
    detail: str  # the backends that ran, or what went wrong


def check(folders: Iterable[Path], *options: str) -> dict[Path, Outcome]:
    """Runs `partita check` on cases. A crash is a failure of the case that was running."""
    left = list(folders)
    outcomes = {}
    while left:
        result = attempt("check", *options, *left)
        for line in result.stdout.splitlines():
            if found := re.fullmatch(r"(PASS|FAIL|SKIP) .*?(?:: (.*)| \[(.*)\])", line):
                outcomes[left.pop(0)] = Outcome(found[1], found[2] or found[3] or "")
        assert result.returncode != 2, result.stderr
        if left:
            outcomes[left.pop(0)] = Outcome("FAIL", f"status {result.returncode}: {result.stderr}")
    return outcomes


def failures(outcomes: dict[Path, Outcome]) -> dict[str, str]:
    return {case.name: each.detail for case, each in outcomes.items() if each.status != "PASS"}


def parse(text: str, opset: int = 21, **weights: Array) -> onnx.ModelProto:
    """A model from a graph, and any functions, in ONNX's text syntax."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, {OPSETS}]>'
    model = onnx.parser.parse_model(f"{header} main {text}")
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(array), name) for name, array in weights.items()
    )
    return model


def write_case(
    folder: Path, model: onnx.ModelProto, runs: Iterable[tuple[Iterable[Array], Iterable[Array]]]
) -> Path:
    """`runs` holds the inputs and the expected outputs of each data set."""
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    for number, (inputs, outputs) in enumerate(runs):
        data = folder / f"test_data_set_{number}"
        data.mkdir()
        for kind, arrays in (("input", inputs), ("output", outputs)):
            for index, array in enumerate(arrays):
                tensor = onnx.numpy_helper.from_array(np.asarray(array))
                onnx.save_tensor(tensor, data / f"{kind}_{index}.pb")
    return folder


def run(file: Path, inputs: Iterable[Array], folder: Path, *options: str) -> list[Array]:
    """Runs a model or an artifact once, with `folder` for the tensors' files."""
    arguments: list[str | Path] = []
    for index, array in enumerate(inputs):
        np.save(folder / f"input_{index}.npy", array)
        arguments += ["--input", folder / f"input_{index}.npy"]
    partita("run", file, *arguments, "--output-dir", folder / "outputs", *options)
    files = sorted((folder / "outputs").iterdir(), key=lambda file: (len(file.name), file.name))
    outputs = [np.load(file) for file in files]
    for file in files:
        file.unlink()
    return outputs


def assert_match(actual: Sequence[Array], expected: Sequence[Array]) -> None:
    """The rule for whole models: within 1e-5 plus 1e-4 of an output's largest magnitude."""
    for got, wanted in zip(actual, expected, strict=True):
        allowed = 1e-5 + 1e-4 * np.abs(wanted).max(initial=0) if wanted.dtype.kind == "f" else 0
        np.testing.assert_allclose(got, wanted, rtol=0, atol=allowed, strict=True)
