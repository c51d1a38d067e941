"""Standard streams that are closed or full."""

import os
import subprocess
from pathlib import Path

import partita
import pytest

PARTITA = Path(partita.__file__).absolute().parent / "bin/partita"


def without_reader(descriptor):
    reading, writing = os.pipe()
    os.dup2(writing, descriptor)
    os.close(reading)


def fill(descriptor):
    os.dup2(os.open("/dev/full", os.O_WRONLY), descriptor)


@pytest.fixture(params=[os.close, fill, without_reader])
def status_of(request, source, tmp_path):
    source("g (float[4] x) => (float[4] y) { y = Neg(x) }")

    def status(command, *descriptors):
        def spoil():
            for descriptor in descriptors:
                request.param(descriptor)

        return subprocess.run(
            [PARTITA, *command.split()], cwd=tmp_path, preexec_fn=spoil
        ).returncode

    return status


def test_a_lost_message_changes_no_status(status_of):
    assert status_of("run missing", 2) == 1
    assert status_of("run --wrong", 2) == 2
    assert status_of("bench model.onnx --backends=CpuRef --seconds=0 --verbose --resident", 2) == 0


@pytest.mark.parametrize("command", ["--version", "ops", "report model.onnx --backends=CpuRef"])
def test_lost_results_are_a_failure(status_of, command):
    assert status_of(command, 1) == 1
    assert status_of(command, 1, 2) == 1


def test_nothing_that_is_printed_reaches_a_file(status_of, tmp_path):
    command = "compile model.onnx --backends=CpuRef --allow-tf32 -o "
    assert status_of(command + "usual") == 0
    assert status_of(command + "spoilt", 0, 1, 2) == 1
    assert (tmp_path / "spoilt").read_bytes() == (tmp_path / "usual").read_bytes()
