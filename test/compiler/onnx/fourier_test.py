"""Fourier transforms of every kind of length, against NumPy."""

import numpy as np
import pytest
from onnx_cases import OPENCL, parse, partita, run


@pytest.fixture(params=["CpuRef", "CpuAcc", "GpuAcc"])
def compiled(request, tmp_path):
    def compile_graph(graph, **weights):
        source, artifact = tmp_path / "model.onnx", tmp_path / "model.partita"
        source.write_bytes(parse(graph, **weights).SerializeToString())
        partita("compile", source, "-o", artifact, "--backends", request.param, "--cpu", "native")
        options = OPENCL if request.param == "GpuAcc" else []
        return lambda *inputs: run(artifact, inputs, tmp_path, *options)

    return compile_graph


def reals(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def joined(x):
    return x[..., 0].astype(np.float64) + 1j * x[..., 1]


def assert_close(actual, expected):
    """To a few float32 steps of the largest value."""
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=0, atol=3e-6 * np.abs(expected).max())


def test_a_length_that_only_the_run_knows(compiled):
    model = compiled("(float[b, n, 2] x) => (float[] y) { y = DFT(x) }")
    for length in (1, 64, 65, 512, 513, 60001):
        x = reals(2, length, 2)
        assert_close(joined(model(x)[0]), np.fft.fft(joined(x)))
    for value in (np.nan, np.inf, 1e30):
        x = reals(3, 700, 2)
        x[1, 5], x[2] = value, 0
        y = joined(model(x)[0])
        assert_close(y[0], np.fft.fft(joined(x[0])))
        assert not y[2].any() and not (np.abs(y[1]) < 1e29).any()


def test_prime_lengths_and_lengths_with_a_large_prime_factor(compiled):
    graph = """(float[2, 1500, 2] x) => (float[] padded, float[] cut, float[] signal) {
      padded = DFT<inverse = 1>(x, long)
      cut = DFT(x, prime)
      signal = DFT<inverse = 1, onesided = 1>(x, long)
    }"""
    model = compiled(graph, long=np.int64(2 * 1031), prime=np.int64(1033))
    x = reals(2, 1500, 2)
    padded, cut, signal = model(x)
    assert_close(joined(padded), np.fft.ifft(joined(x), 2062))
    assert_close(joined(cut), np.fft.fft(joined(x), 1033))
    expected = np.fft.irfft(joined(x), 2062)
    assert_close(signal[..., 0], expected)
    # A real signal's first and middle bins have no imaginary part.
    x[:, 0, 1], x[:, 1031, 1] = np.nan, 1e30
    assert_close(model(x)[2][..., 0], expected)


@pytest.mark.parametrize("compiled", ["CpuRef", "CpuAcc"], indirect=True)
def test_a_length_that_is_split_twice(compiled):
    model = compiled("(float[1, 9600, 1] x) => (float[] y) { y = DFT<onesided = 1>(x) }")
    x = reals(1, 9600, 1)
    assert_close(joined(model(x)[0]), np.fft.rfft(x[..., 0].astype(np.float64)))


@pytest.mark.parametrize("compiled", ["CpuRef", "CpuAcc"], indirect=True)
def test_a_sample_reaches_only_the_frames_that_hold_it(compiled):
    graph = "(float[1, n, 1] x, float[w] window) => (float[] y) { y = STFT(x, step, window) }"
    model = compiled(graph, step=np.int64(300))
    for length in (40, 601):
        x, window = reals(1, 2500, 1), reals(length)
        x[0, 910] = np.nan
        frames = np.lib.stride_tricks.sliding_window_view(x[0, :, 0], length)[::300]
        is_clean = ~np.isnan(frames).any(axis=1)
        y = joined(model(x, window)[0][0])
        assert np.isnan(y[~is_clean]).all()
        assert_close(y[is_clean], np.fft.rfft(frames[is_clean].astype(np.float64) * window))
