import gc
import threading
import weakref

import numpy as np
import partita
import pytest

A = np.array([[1, 2], [3, -4]], np.float32)
B = np.array([10, 20], np.float32)
COUNTER = """
g (int64 trips, float x) => (float y) {
  y = Loop(trips, , x) <body = step (int64 i, bool go, float old) => (bool again, float new)
      <float one = {1}> {
    again = Identity(go)
    new = Add(old, one)
  }>
}"""


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"a": A}, "input 'b' is missing"),
        ({"a": A, "B": B}, "there is no input 'B'; did you mean 'b'"),
        ({"a": A, "b": B.astype(np.float64)}, "input 'b' has type float64"),
        ({"a": A, "b": A}, "input 'b' has shape 2x2, but the model takes 2"),
        ({"a": A, "b": "text"}, "input 'b': a tensor cannot have the type"),
        ({"a": A, "b": None}, "input 'b': a tensor cannot have the type"),
        ({"a": [[1, 2], [3]], "b": B}, "input 'a': "),
    ],
)
def test_a_wrong_input_is_named_and_no_earlier_one_takes_its_place(arithmetic, inputs, message):
    arithmetic.run({"a": A, "b": B})
    with pytest.raises(partita.InvalidArgumentError, match=message):
        arithmetic.run(inputs)


def test_outputs_go_into_the_callers_arrays(arithmetic):
    worker = arithmetic.worker()
    total = np.zeros_like(A)
    assert worker.run({"a": A, "b": B}, out={"total": total})["total"] is total
    worker.run({"a": A * 2, "b": B})
    assert np.array_equal(total, A + B)
    total.flags.writeable = False
    with pytest.raises(ValueError, match="writable"):
        worker.run({"a": A, "b": B}, out={"total": total})


def test_the_keep_list_skips_steps_that_the_reporter_would_see(arithmetic):
    steps, runs = [], []
    worker = arithmetic.worker(keep_output="largest", on_step=steps.append, on_run=runs.append)
    assert list(worker.run({"a": A, "b": B})) == ["largest"]
    (kernel,) = steps
    assert {"multiply", "reduce"} <= set(kernel.nodes)
    assert {step.backend for step in steps} == {"CpuAcc"}
    assert len(runs) == 1 and runs[0] >= sum(step.duration_ns for step in steps)
    arithmetic.worker(keep_output="total", on_step=steps.append).run({"a": A, "b": B})
    assert [step.nodes for step in steps[1:]] == [("add",)]


def test_a_reporters_exception_reaches_the_caller(arithmetic):
    with pytest.raises(ZeroDivisionError):
        arithmetic.worker(on_step=lambda step: 1 / 0).run({"a": A, "b": B})


def test_state_carries_over_until_it_is_reset(arithmetic):
    worker = arithmetic.worker(state={"total": "a"})
    worker.run({"a": A, "b": B})
    assert np.array_equal(worker.run({"b": B})["total"], A + 2 * B)
    worker.reset_state()
    assert np.array_equal(worker.run({"b": B})["total"], A + B)


def test_the_callers_arrays_cannot_change_the_state(arithmetic):
    worker, initial = arithmetic.worker(state={"total": "a"}), A.copy()
    total = worker.run({"a": initial, "b": B})["total"]
    with pytest.raises(ValueError, match="read-only"):
        total *= 0
    initial *= 0
    worker.reset_state()
    assert np.array_equal(worker.run({"b": B})["total"], A + B)


def test_a_run_in_steps_can_be_finished_or_left(build):
    worker = build(COUNTER).worker()
    for _ in worker.steps({"trips": 10**15, "x": 0}):
        break
    progress = list(worker.steps({"trips": 5, "x": 0.5}))
    assert len(progress) >= 5 and progress == sorted(progress) and progress[-1] == 1
    assert worker.outputs()["y"] == 5.5


def test_a_run_in_the_background_can_be_cancelled(build):
    worker = build(COUNTER).worker()
    worker.start({"trips": 10**15, "x": 0})
    worker.cancel()
    with pytest.raises(partita.CancelledError):
        worker.wait()
    worker.start({"trips": 3, "x": 0})
    assert worker.wait()["y"] == 3


def test_another_thread_can_cancel_a_worker_but_not_run_it(build):
    started = threading.Event()
    worker = build(COUNTER).worker(on_step=lambda step: started.set())
    refusals = []

    def interfere():
        started.wait()
        try:
            worker.run({"trips": 1, "x": 0})
        except partita.InvalidArgumentError as error:
            refusals.append(str(error))
        worker.cancel()

    threading.Thread(target=interfere).start()
    with pytest.raises(partita.CancelledError):
        worker.run({"trips": 10**15, "x": 0})
    assert "the worker is in use" in refusals[0]


def test_a_finished_run_lets_go_of_its_inputs(arithmetic):
    def in_background(inputs):
        worker.start(inputs)
        worker.wait()

    worker = arithmetic.worker()
    for run in arithmetic.run, in_background, lambda inputs: list(worker.steps(inputs)):
        a = A.copy()
        alive = weakref.ref(a)
        run({"a": a, "b": B})
        del a
        assert alive() is None


def test_an_output_may_not_be_written_over_an_input(arithmetic):
    a = A.copy()
    with pytest.raises(ValueError, match="'total' overlaps that for input 'a'"):
        arithmetic.worker().run({"a": a, "b": B}, out={"total": a})


def test_a_worker_that_reports_to_its_owner_is_collected(arithmetic):
    class Service:
        def __init__(self):
            self.worker = arithmetic.worker(on_step=self.record, on_run=self.record)

        def record(self, event):
            pass

    alive = weakref.ref(Service())
    gc.collect()
    assert alive() is None
