"""The ONNX package's test data. not_passing.txt says why each of the other cases does not pass."""

import re
from pathlib import Path

import onnx
import pytest
from onnx_cases import SUITE, check, failures, on

GROUPS = ["node", "simple"]
CASES = sorted(case for group in GROUPS for case in (SUITE / group).iterdir())
HERE = Path(__file__).parent


def lines_of(name):
    return [line for line in (HERE / name).read_text().splitlines() if line[:1] not in ("", "#")]


def name_of(case):
    return f"{case.parent.name}/{case.name}"


def excuses(backend):
    """Maps each listed case to its status and reason."""
    listed = {}
    for line in lines_of("not_passing.txt"):
        if heading := re.fullmatch(r"(SKIP|FAIL)(?: on (\w+))?: (.*)", line):
            status, only, reason = heading.groups()
        elif only in (None, backend):
            listed[line.strip()] = (status, reason)
    return listed


def assert_as_listed(outcomes, backend):
    listed = excuses(backend)
    surprises = [
        f"{name_of(case)}: {outcome.status} {outcome.detail}"
        for case, outcome in outcomes.items()
        if outcome.status != listed.get(name_of(case), ("PASS",))[0]
    ]
    assert not surprises, "\n".join(surprises)


def is_numeric(case):
    """Whether it is an operator for inference, between tensors of numbers."""
    graph = onnx.load(case / "model.onnx").graph
    elements = {port.type.tensor_type.elem_type for port in (*graph.input, *graph.output)}
    return (
        case.parent.name == "node"
        and elements.isdisjoint({onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING})
        and not any("training" in node.domain for node in graph.node)
        and not any(node.op_type == "ImageDecoder" for node in graph.node)
    )


def check_whole_suite(backends, least_share):
    outcomes = check(CASES, *on(backends))
    numeric = [outcome for case, outcome in outcomes.items() if is_numeric(case)]
    passed = [outcome for outcome in numeric if outcome.status == "PASS"]
    alone = sum("CpuRef" not in outcome.detail for outcome in passed)
    print(f"{backends}: {len(passed)} of {len(numeric)} numeric cases pass, {alone} with no CpuRef")
    assert_as_listed(outcomes, backends.split(",")[0])
    assert len(passed) >= 0.97 * len(numeric) > 2000
    assert alone >= least_share * len(passed)


@pytest.mark.parametrize(("backends", "least_share"), [("CpuRef", 0), ("CpuAcc,CpuRef", 0.9)])
def test_every_case_on_the_cpu(backends, least_share):
    check_whole_suite(backends, least_share)


def test_every_case_on_opencl():
    check_whole_suite("GpuAcc,CpuRef", 0.8)


def test_a_sample_on_opencl():
    sample = [SUITE / line for line in lines_of("opencl_sample.txt")]
    assert failures(check(sample, *on("GpuAcc"))) == {}


def test_the_list_names_only_cases_of_the_suite():
    assert onnx.defs.onnx_opset_version() == 29
    for backend in ("CpuRef", "CpuAcc", "GpuAcc"):
        assert set(excuses(backend)) <= set(map(name_of, CASES))
