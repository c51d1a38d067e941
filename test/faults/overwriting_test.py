"""An artifact that is overwritten in place while it is loaded gives an error."""

import os
import pickle
import signal
import subprocess
import sys

import numpy as np
import onnx
import partita
import pytest

X = {"x": np.ones((1, 128), np.float32)}


@pytest.fixture(params=["CpuAcc", "CpuRef"])
def artifacts(request, source, tmp_path):
    """Two that differ only in their weights. The first multiplies by 2 twice."""
    graph = "g (float[1, 128] x) => (float[1, 128] y) { a = MatMul(x, w) y = MatMul(a, w) }"
    for scale in 2, 3:
        model = onnx.load(source(graph))
        weights = scale * np.eye(128, dtype=np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
        partita.compile(model, backends=request.param, cpu="native").save(tmp_path / str(scale))
    return tmp_path / "2", (tmp_path / "3").read_bytes()


def without_truncating(path, other):
    with path.open("r+b") as file:
        file.write(other)


OVERWRITES = {
    "cp": lambda path, other: path.write_bytes(other),
    "emptied": lambda path, other: os.truncate(path, 0),
    "cut": lambda path, other: os.truncate(path, 5000),
    "half copied": lambda path, other: path.write_bytes(path.read_bytes()[:20000]),
    "not truncated": without_truncating,
}


def overwritten():
    return pytest.raises(partita.InvalidFileError, match="overwritten while it was loaded")


def test_between_runs(artifacts):
    path, other = artifacts
    own = path.read_bytes()
    for overwrite in OVERWRITES.values():
        path.write_bytes(own)
        model = partita.load(path)
        assert (model.run(X)["y"] == 4).all()
        report = model.report
        overwrite(path, other)
        with overwritten():
            model.run(X)
        with overwritten():
            model.worker().run(X)
        with overwritten():
            model.save(path.with_name("copy"))
        with overwritten():
            pickle.dumps(model)
        assert model.report == report
    assert (partita.load(path).run(X)["y"] == 9).all()


def test_between_two_kernels_of_a_run(artifacts):
    path, other = artifacts
    own = path.read_bytes()
    for overwrite in OVERWRITES.values():
        path.write_bytes(own)
        worker = partita.load(path).worker(on_step=lambda _, write=overwrite: write(path, other))
        with overwritten():
            worker.run(X)
        with overwritten():
            worker.outputs()


def python(script, *arguments):
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True)


def test_other_handlers_of_the_signal_keep_working(artifacts):
    path, _ = artifacts
    start = "import partita, faulthandler, mmap, os, sys\nmodel = partita.load(sys.argv[1])\n"
    foreign = "f = open(sys.argv[1] + 'x', 'w+b'); f.truncate(9); m = mmap.mmap(f.fileno(), 9)\n"
    assert python(start + foreign + "f.truncate(0); m[0]", path).returncode == -signal.SIGBUS
    later = "faulthandler.enable(); os.truncate(sys.argv[1], 0); model.save(sys.argv[1] + 'x')"
    done = python(start + later, path)
    assert done.returncode == 1 and b"overwritten while it was loaded" in done.stderr
