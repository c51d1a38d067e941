"""Random operators draw afresh, unless the model or the caller gives a seed."""

import os
import pickle
import subprocess
from pathlib import Path

import numpy as np
import partita
import pytest

PARTITA = Path(partita.__file__).absolute().parent / "bin/partita"
GRAPH = """
g () => (float[8] free, float[8] own) {
  free = RandomUniform<shape = [8]>()
  own = RandomUniform<shape = [8], seed = 3.0>()
}"""


@pytest.fixture(params=["CpuAcc", "CpuRef"], scope="module")
def model(request, build):
    return build(GRAPH, backends=request.param)


def draws(runner):
    """Of two runs."""
    runs = [runner.run({}), runner.run({})]
    return tuple(b"".join(run[name].tobytes() for run in runs) for name in ("free", "own"))


def assert_only_the_seeded_one_repeats(results):
    free, own = zip(*results, strict=True)
    assert len(set(free)) == len(results) and len(set(own)) == 1
    assert own[0][:32] != own[0][32:]


def test_each_worker_and_copy_draws_afresh(model):
    copies = [pickle.loads(pickle.dumps(model)) for _ in range(2)]
    assert_only_the_seeded_one_repeats([*map(draws, [model.worker(), model.worker(), *copies])])


def test_a_worker_draws_afresh_after_a_fork(model):
    worker = model.worker()
    worker.run({})
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.write(writing, pickle.dumps(draws(worker)))
        finally:
            os._exit(0)
    os.close(writing)
    os.waitpid(child, 0)
    with open(reading, "rb") as pipe:
        assert_only_the_seeded_one_repeats([draws(worker), pickle.load(pipe)])


def test_a_seed_repeats_the_draws(model, tmp_path):
    assert_only_the_seeded_one_repeats([draws(model.worker(seed=seed)) for seed in (0, 1, 7)])
    model.save(tmp_path / "a")
    seeded = partita.load(tmp_path / "a", seed=7)
    expected = draws(model.worker(seed=7))
    assert draws(seeded) == draws(pickle.loads(pickle.dumps(seeded))) == expected
    with pytest.raises(partita.InvalidArgumentError, match="a seed is from 0"):
        model.worker(seed=-1)

    def from_command_line(*options):
        command = [PARTITA, "run", "a", "--output-dir=.", *options]
        subprocess.run(command, cwd=tmp_path, check=True)
        return np.load(tmp_path / "output_0.npy").tobytes()

    assert from_command_line("--seed=7") == expected[0][:32]
    assert from_command_line() != from_command_line()


def test_comparisons_draw_the_same_on_both_sides(model, source, tmp_path):
    model.save(tmp_path / "a")
    subprocess.run([PARTITA, "diff", "a", "a", "--seconds=0"], cwd=tmp_path, check=True)
    partita.compare(source(GRAPH), "CpuRef", backends="CpuAcc", as_error=True)
