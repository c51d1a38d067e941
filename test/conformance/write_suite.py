"""Writes the onnx package's test cases into a folder, in the layout that `partita check` reads.

The package ships its node cases as programs only. It seeds NumPy before each of them.
"""

import json
import shutil
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.case.test_case import TestCase
from onnx.backend.test.loader import DATA_DIR


def serialized(value: Any, port: onnx.ValueInfoProto) -> bytes:
    message: onnx.TensorProto | onnx.SequenceProto | onnx.OptionalProto
    if isinstance(value, onnx.TensorProto):
        message = value
    elif port.type.HasField("sequence_type"):
        message = onnx.numpy_helper.from_list(value, port.name)
    elif port.type.HasField("optional_type"):
        message = onnx.numpy_helper.from_optional(value, port.name)
    else:
        message = onnx.numpy_helper.from_array(np.asarray(value), port.name)
    return bytes(message.SerializeToString())


def tolerance(case: TestCase) -> dict[str, float]:
    """As the package's runner has it: two units in the last place for bfloat16 arithmetic."""
    assert case.model
    elements = {port.type.tensor_type.elem_type for port in case.model.graph.output}
    is_rounded = onnx.TensorProto.BFLOAT16 in elements and not case.name.startswith("test_cast")
    return {"rtol": max(case.rtol, 2**-6) if is_rounded else case.rtol, "atol": case.atol}


def write(case: TestCase, folder: Path) -> None:
    assert case.model and case.data_sets
    folder.mkdir(parents=True)
    onnx.save(case.model, folder / "model.onnx")
    (folder / "data.json").write_text(json.dumps(tolerance(case)))
    graph = case.model.graph
    for number, (inputs, outputs) in enumerate(case.data_sets):
        data = folder / f"test_data_set_{number}"
        data.mkdir()
        for kind, values, ports in (
            ("input", inputs, graph.input),
            ("output", outputs, graph.output),
        ):
            for index, value in enumerate(values):
                (data / f"{kind}_{index}.pb").write_bytes(serialized(value, ports[index]))


def main(suite: Path) -> None:
    # Some cases overflow or divide by zero on purpose.
    warnings.simplefilter("ignore", RuntimeWarning)
    for case in collect_testcases():
        write(case, suite / "node" / case.name)
    shutil.copytree(Path(DATA_DIR) / "simple", suite / "simple")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
