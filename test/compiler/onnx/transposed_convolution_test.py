"""ConvTranspose against its definition, with a NaN that must reach only its own outputs."""

import itertools

import numpy as np
import pytest
from onnx_cases import check, failures, on, parse, write_case


def spread(x, weights, strides, dilations, pads, extra, groups):
    axes = x.ndim - 2
    kernel = weights.shape[2:]
    whole = [
        (size - 1) * stride + (taps - 1) * dilation + 1 + more
        for size, stride, taps, dilation, more in zip(
            x.shape[2:], strides, kernel, dilations, extra, strict=True
        )
    ]
    grouped = x.reshape(len(x), groups, -1, *x.shape[2:])
    y = np.zeros([len(x), groups, weights.shape[1], *whole])
    for tap in itertools.product(*map(range, kernel)):
        matrix = weights[:, :, *tap].reshape(groups, -1, weights.shape[1])
        places = (
            slice(at * dilation, at * dilation + (size - 1) * stride + 1, stride)
            for at, dilation, size, stride in zip(tap, dilations, x.shape[2:], strides, strict=True)
        )
        y[:, :, :, *places] += np.einsum("ngc...,gcm->ngm...", grouped, matrix)
    kept = (slice(pads[i], whole[i] - pads[axes + i]) for i in range(axes))
    return y.reshape(len(x), -1, *whole)[:, :, *kept].astype(np.float32)


def write_random_case(folder, seed):
    rng = np.random.default_rng(seed)
    axes, groups = rng.choice([1, 2, 2, 3]), rng.choice([1, 1, 2])

    def draw(choices, count=axes):
        return rng.choice(choices, count).tolist()

    strides, dilations = draw([1, 2, 2, 3, 4]), draw([1, 1, 1, 2, 3])
    pads, extra = draw([0, 0, 1, 2], 2 * axes), [int(rng.integers(stride)) for stride in strides]
    weights = rng.standard_normal([4, 3, *draw([1, 2, 3, 3, 4, 5])], np.float32)
    runs = []
    for sizes in (draw([5, 6]), draw([7, 8])):
        x = rng.standard_normal([1, 4, *sizes], np.float32)
        x.flat[rng.integers(x.size)] = np.nan
        runs.append(([x], [spread(x, weights, strides, dilations, pads, extra, groups)]))
    sizes = ", ".join("abc"[:axes])
    model = parse(
        f"""(float[1, 4, {sizes}] x) => (y) {{
          y = ConvTranspose<strides = {strides}, dilations = {dilations}, pads = {pads},
                            output_padding = {extra}, group = {groups}>(x, w) }}""",
        w=weights,
    )
    return write_case(folder / str(seed), model, runs)


@pytest.mark.parametrize(("backend", "count"), [("CpuRef", 150), ("CpuAcc", 12), ("GpuAcc", 2)])
def test_a_pixel_reaches_only_its_own_outputs(backend, count, tmp_path):
    cases = [write_random_case(tmp_path, seed) for seed in range(count)]
    assert failures(check(cases, *on(backend), "--tolerance", "1e-4")) == {}
