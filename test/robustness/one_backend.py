"""Compiles a graph in ONNX's text syntax for exactly one backend."""

import os

import numpy as np
import partita
import pytest
from onnx_cases import parse

BACKENDS = ["CpuRef", "CpuAcc", "GpuAcc"]


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp()))
    monkeypatch.delenv("PARTITA_PLUGIN_PATH", raising=False)


def model_for(backend, graph, **weights):
    device = os.environ.get("PARTITA_TEST_DEVICE", "0:0")
    options = {"opencl_device": device} if backend == "GpuAcc" else {}
    model = parse(graph, **weights)
    return partita.compile(model, backends=backend, strict=True, cpu="native", **options)


def worker_for(backend, graph, **weights):
    return model_for(backend, graph, **weights).worker()


def assert_equal(outputs, expected):
    assert outputs.keys() == expected.keys()
    for name, wanted in expected.items():
        np.testing.assert_array_equal(outputs[name], wanted, err_msg=name, strict=True)
