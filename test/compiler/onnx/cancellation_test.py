"""What cancels exactly in the source graph still does after the transforms."""

import numpy as np
import pytest
from onnx_cases import check, failures, on, parse, write_case


@pytest.mark.parametrize("backend", ["CpuRef", "CpuAcc", "GpuAcc"])
def test_a_shift_is_applied_before_anything_is_rounded(backend, tmp_path):
    rng = np.random.default_rng(0)
    level = np.full([1, 3, 70, 70], 123.675, np.float32)
    shifted = parse(
        "(float[1, 3, 70, 70] x) => (y) { d = Sub(x, mean) s = Conv(d, w) y = Sqrt(s) }",
        mean=level[:, :, :1, :1],
        w=rng.random([8, 3, 3, 3], np.float32),
    )
    # Its mean is exact, so only the order of subtracting and scaling can leave anything.
    flat = np.full([1, 3, 128, 128], 1000, np.float32)
    normalized = parse(
        "(float[1, 3, 128, 128] x) => (y) { y = InstanceNormalization(x, gain, bias) }",
        gain=np.ones(3, np.float32),
        bias=np.zeros(3, np.float32),
    )
    cases = [
        write_case(tmp_path / "conv", shifted, [([level], [np.zeros([1, 8, 68, 68], np.float32)])]),
        write_case(tmp_path / "norm", normalized, [([flat], [np.zeros_like(flat)])]),
    ]
    assert failures(check(cases, *on(backend))) == {}
