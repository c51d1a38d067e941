"""The faults of earlier releases in $PARTITA_SHARED, through `compile` and then `run`.

`partita check` would hide some of them, since it compiles for the inputs that it is given.
"""

import os
import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_cases import OPENCL, attempt, partita, run

FAULTS = Path(os.environ["PARTITA_SHARED"], "faults")
CASES = sorted(case for case in FAULTS.iterdir() if case.is_dir())
# These are refused, with the cause, because Partita has no strings.
WITH_STRINGS = ["sklearn_string_category_pipeline", "sklearn_string_labels"]


def tensors(folder, kind):
    files = sorted(folder.glob(f"{kind}_*"), key=lambda file: (len(file.stem), file.stem))
    return [
        np.load(file)
        if file.suffix == ".npy"
        else onnx.numpy_helper.to_array(onnx.load_tensor(file))
        for file in files
    ]


def setting(case, name, default):
    return (case / name).read_text() if (case / name).exists() else default


def assert_close(got, wanted, tolerance):
    finite = wanted[np.isfinite(wanted)]
    allowed = 1e-5 + tolerance * np.abs(finite).max(initial=0) if wanted.dtype.kind == "f" else 0
    np.testing.assert_allclose(got, wanted, rtol=0, atol=allowed, strict=True)


@pytest.mark.parametrize("backend", ["CpuRef", "CpuAcc", "GpuAcc"])
@pytest.mark.parametrize(
    "case", [case for case in CASES if case.name not in WITH_STRINGS], ids=lambda case: case.name
)
def test_a_fault_stays_mended(case, backend, tmp_path):
    [model] = case.glob("model.*")
    artifact = tmp_path / "model.partita"
    options = shlex.split(setting(case, "options.txt", ""))
    partita("compile", model, "-o", artifact, "--backends", backend, *options)
    device = OPENCL if backend == "GpuAcc" else []
    data_sets = sorted(case.glob("test_data_set_*"))
    assert data_sets
    for data in data_sets:
        if (case / "expect_error.txt").exists():
            inputs = [f"--input={file}" for file in sorted(data.glob("input_*"))]
            result = attempt("run", artifact, *inputs, *device)
            assert result.returncode == 1
            assert "node" in result.stderr
            continue
        outputs = run(artifact, tensors(data, "input"), tmp_path, *device)
        for got, wanted in zip(outputs, tensors(data, "output"), strict=True):
            assert_close(got, wanted, float(setting(case, "tolerance.txt", "1e-4")))


@pytest.mark.parametrize("name", WITH_STRINGS)
def test_strings_are_refused_by_name(name, tmp_path):
    result = attempt("compile", FAULTS / name / "model.onnx", "-o", tmp_path / "model.partita")
    assert result.returncode == 1
    assert "string" in result.stderr
