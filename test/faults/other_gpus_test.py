"""A driver that does no more than OpenCL asks gives right results, or yields to the next plan."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

ADD = "g (float[4] x) => (float[4] y) { y = Add(x, x) }"


@pytest.fixture
def run(source, tmp_path):
    """Runs a graph on the driver that `limits` describe. Returns the outputs and the warnings."""

    def outputs_of(graph, inputs, backends="GpuAcc", **limits):
        program, artifact = os.environ["PARTITA"], tmp_path / "model.partita"
        options = ["--backends", backends, "--target", "portable", "--cpu", "x86-64-v2"]
        subprocess.run([program, "compile", source(graph), "-o", artifact, *options], check=True)
        command = [program, "run", artifact, "--opencl-device", "0:0", "--output-dir", tmp_path]
        for name, value in inputs.items():
            np.save(tmp_path / f"{name}.npy", value)
            command += ["--input", f"{name}={tmp_path / name}.npy"]
        driver = {"LD_PRELOAD": str(Path("test/faults/modest_opencl.so").resolve())}
        driver |= {name: str(value) for name, value in limits.items()}
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | driver)
        assert done.returncode == 0, done.stderr
        return [np.load(path) for path in sorted(tmp_path.glob("output_*.npy"))], done.stderr

    return outputs_of


def test_a_rough_division_and_square_root_are_corrected(run):
    whole = np.arange(1, 4097, dtype=np.float32)
    limits = np.finfo(np.float32)
    edges = np.float32([0, 1, 3, np.inf, np.nan, limits.max, 2e38, limits.tiny, 1e-42, 2 - 2**-23])
    edges = np.concatenate([edges, -edges])
    any_bits = np.random.default_rng(0).integers(2**32, size=(2, 50000), dtype=np.uint32)
    pairs = [(7 * whole, whole), (whole**2, whole), np.meshgrid(edges, edges)]
    pairs.append(any_bits.view(np.float32))
    a, b = (np.concatenate([pair[side].ravel() for pair in pairs]) for side in (0, 1))
    graph = f"""g (float[{a.size}] a, float[{a.size}] b) => (float[n] q, float[n] r, float[n] s) {{
      q = Div(a, b)
      r = Mod<fmod = 1>(a, b)
      s = Sqrt(a)
    }}"""
    (quotients, remainders, roots), _ = run(graph, {"a": a, "b": b}, ROUGH_DIVISION=1)
    with np.errstate(all="ignore"):
        expected = a / b
        np.testing.assert_array_equal(remainders, np.fmod(a, b))
        np.testing.assert_array_equal(roots, np.sqrt(a))
    # OpenCL lets a device flush subnormal quotients. Here they are rounded twice.
    is_subnormal = (expected != 0) & (np.abs(expected) < limits.tiny)
    np.testing.assert_array_equal(quotients[~is_subnormal], expected[~is_subnormal])
    np.testing.assert_array_max_ulp(quotients[is_subnormal], expected[is_subnormal], 1)
    is_zero = expected == 0
    np.testing.assert_array_equal(np.signbit(quotients[is_zero]), np.signbit(expected[is_zero]))


def test_means_quantizing_and_resizing_survive_a_rough_division(run):
    graph = """g (float[m, n] ones, float[64] x, float[64] scale, float[1, 1, w] line)
        => (float[m] mean, uint8[64] steps, float[1, 1, 82] wide) <int64[1] last = {1},
                                                                   int64[3] size = {1, 1, 82}> {
      mean = ReduceMean<keepdims = 0>(ones, last)
      steps = QuantizeLinear<axis = 0>(x, scale)
      wide = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(
          line, , , size)
    }"""
    # In float32, 41 * (1 / 41) is below 1.
    scale = np.arange(1, 65, dtype=np.float32)
    line = np.arange(41, dtype=np.float32).reshape(1, 1, 41)
    inputs = {"ones": np.ones((2, 41), np.float32), "x": 3.5 * scale, "scale": scale, "line": line}
    (mean, steps, wide), _ = run(graph, inputs, ROUGH_DIVISION=1)
    assert mean.tolist() == [1, 1]
    assert steps.tolist() == [4] * 64
    np.testing.assert_array_equal(wide, line.repeat(2, axis=2))


@pytest.mark.parametrize(
    ("limits", "cause"),
    [
        ({"KERNEL_GROUP_SIZE": 32}, "with at most 32"),
        ({"DRIVER_LOCAL_BYTES": 2**30}, "bytes of local memory"),
        ({"PARAMETER_BYTES": 16}, "has room for 16"),
    ],
    ids=["work-group", "local memory", "arguments"],
)
def test_a_kernel_that_the_device_cannot_launch_yields_to_the_next_plan(run, limits, cause):
    x = np.float32([1, 2, 3, 4])
    (y,), warnings = run(ADD, {"x": x}, "GpuAcc,CpuAcc", **limits)
    assert cause in warnings
    np.testing.assert_array_equal(y, x + x)


def test_a_kernel_with_many_buffers_stays_within_the_room_for_arguments(run):
    inputs = {f"x{k}": np.full(3, k, np.float32) for k in range(24)}
    ports = ", ".join(f"float[n] {name}" for name in inputs)
    graph = f"g ({ports}) => (float[n] y) {{ y = Sum({', '.join(inputs)}) }}"
    # The least that OpenCL's embedded profile allows.
    (y,), _ = run(graph, inputs, PARAMETER_BYTES=256)
    np.testing.assert_array_equal(y, sum(inputs.values()))
