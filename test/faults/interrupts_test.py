"""A signal whose handler raises, as Ctrl-C's does, ends Python's long calls."""

import contextlib
import signal
import subprocess
import sys
import threading

import numpy as np
import partita
import pytest
from partita import tasks

LOOP = """
g (float[1] x, int64 n) => (float[1] y) <float[1] w = {1}> {
  first = Mul(x, w)
  y = Loop(n, "", first) <body = b (int64 i, bool c, float[1] a) => (bool d, float[1] z) {
    d = Identity(c)
    z = Sin(a)
  }>
}"""
ENDLESS = {"x": np.ones(1, np.float32), "n": np.array(1 << 62)}
ONCE = ENDLESS | {"n": np.array(1)}


@contextlib.contextmanager
def alarm(handler):
    earlier = signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)


@contextlib.contextmanager
def interrupted():
    with alarm(signal.default_int_handler), pytest.raises(KeyboardInterrupt):
        yield


@pytest.fixture
def model(source):
    return partita.compile(source(LOOP), backends="CpuRef")


def assert_right(outputs):
    assert outputs["y"] == pytest.approx(np.sin(1))


def test_a_run_ends_whether_or_not_the_one_before_was_short(model):
    for _ in range(2):
        with interrupted():
            model.run(ENDLESS)
        assert_right(model.run(ONCE))


def test_a_wait_ends_and_the_worker_goes_on(model):
    worker = model.worker()
    worker.start(ENDLESS)
    with interrupted():
        worker.wait()
    worker.start(ONCE)
    assert_right(worker.wait())


def test_an_interrupted_run_lets_go_of_its_output_array(model):
    worker, out = model.worker(), np.zeros(1, np.float32)
    with interrupted():
        worker.run(ENDLESS, out={"y": out})
    assert_right(worker.run(ONCE))
    assert out != pytest.approx(np.sin(1))


def test_a_handler_that_does_not_raise_runs_meanwhile(model):
    worker = model.worker()
    with alarm(lambda *_: worker.cancel()), pytest.raises(partita.CancelledError):
        worker.run(ENDLESS)


def test_the_interpreter_ends_while_an_interrupted_kernel_goes_on(source):
    path = source("g (float[n, n] x) => (float[n, n] y) { y = MatMul(x, x) }")
    script = """if True:
        import numpy, partita, signal, sys
        model = partita.compile(sys.argv[1], backends="CpuRef")
        signal.signal(signal.SIGALRM, lambda *_: sys.exit(7))
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        model.run({"x": numpy.ones((6000, 6000), "f4")})
    """
    assert subprocess.run([sys.executable, "-c", script, path], timeout=60).returncode == 7


def assert_nothing_is_left_running():
    for thread in threading.enumerate():
        if thread.name == "partita":
            thread.join(60)
            assert not thread.is_alive()


def test_a_call_of_the_compiler_ends(source):
    with interrupted():
        partita.compare(source(LOOP), "CpuRef", inputs=ENDLESS, backends="CpuRef")
    assert_nothing_is_left_running()


def test_a_tasks_call_ends_and_the_task_goes_on(source):
    task = tasks.Context(backends="CpuRef").fine_tuning(source(LOOP), loss="squared-error")
    with interrupted():
        task.predict(ENDLESS)
    assert_right(task.predict(ONCE))
