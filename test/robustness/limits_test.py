"""Each limit refuses by its variable's name, within the cap, and the variable moves it."""

import os

import onnx
import pytest
from capped import capped
from onnx_cases import parse
from PIL import Image

PARTITA = os.environ["PARTITA"]


def compiled(folder, graph, **variables):
    onnx.save(parse(graph), folder / "model.onnx")
    options = ["-o", folder / "out", "--backends", "CpuRef", "--target", "portable"]
    return capped(PARTITA, "compile", folder / "model.onnx", *options, **variables)


def assert_refused(result, cause):
    assert result.returncode == 1 and cause in result.stderr, result.stderr


def chain(count, node="Sin"):
    nodes = " ".join(f"x{i + 1} = {node}(x{i})" for i in range(count))
    return f"(float[4] x0) => (float[] x{count}) {{ {nodes} }}"


def nested_functions(depth, calls):
    """Each function calls the one before it so many times."""
    header = '<domain: "local", opset_import: ["": 21, "local": 1]>'
    text = f"(float[4] x) => (float[] y) {{ y = local.F{depth}(x) }}"
    for level in range(depth + 1):
        inner = f"local.F{level - 1}" if level else "Identity"
        body = " ".join(f"v{i + 1} = {inner}(v{i})" for i in range(calls))
        text += f" {header} F{level} (v0) => (v{calls}) {{ {body} }}"
    return text


def filled(size):
    return f"() => (float[] y) <int64[1] s = {{{size}}}> {{ y = ConstantOfShape(s) }}"


def of_rank(rank):
    return f"(float{[1] * (rank - 2) + [2, 3]} x) => (float[] y) {{ y = Transpose(x) }}"


FOLDED = "() => (float[] y) <float[4] c = {1, 2, 3, 4}> { s = Sin(c) y = Cos(s) }"


@pytest.mark.parametrize(
    ("variable", "graph", "too_low", "enough"),
    [
        ("PARTITA_MAX_NODES", chain(20), 19, 20),
        ("PARTITA_MAX_OPERATIONS", chain(20, "HardSwish"), 40, 4000),
        ("PARTITA_MAX_NESTING", nested_functions(40, 1), 39, 50),
        ("PARTITA_MAX_RANK", of_rank(32), 31, 32),
        ("PARTITA_MAX_TENSOR_BYTES", filled(2**37), 2**39 - 1, 2**39),
        ("PARTITA_MAX_FOLDED_BYTES", FOLDED, 31, 32),
    ],
    ids=lambda value: value if str(value).startswith("PARTITA") else "",
)
def test_a_variable_moves_its_limit(tmp_path, variable, graph, too_low, enough):
    assert_refused(compiled(tmp_path, graph, **{variable: str(too_low)}), f"set {variable}")
    assert compiled(tmp_path, graph, **{variable: str(enough)}).returncode == 0
    assert_refused(compiled(tmp_path, graph, **{variable: "many"}), f"{variable} must be")


@pytest.mark.parametrize("rank", [6, 11, 16])
def test_many_dynamic_axes_need_no_typical_sizes(tmp_path, rank):
    axes = ", ".join(f"d{axis}" for axis in range(rank))
    result = compiled(tmp_path, f"(float[{axes}] x) => (float[] y) {{ y = Transpose(x) }}")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        (nested_functions(30, 2), "PARTITA_MAX_NODES"),
        (nested_functions(40, 1), "PARTITA_MAX_NESTING"),
        (filled(2**37), "PARTITA_MAX_TENSOR_BYTES"),
        (of_rank(17), "PARTITA_MAX_RANK"),
        (of_rank(33), "at most 32"),
    ],
    ids=["a billion nodes", "nesting", "512 GiB", "17 axes", "33 axes"],
)
def test_a_small_file_that_asks_for_too_much_is_refused(tmp_path, graph, cause):
    assert_refused(compiled(tmp_path, graph), cause)


def test_a_loop_over_constants_is_not_run_while_compiling(tmp_path):
    graph = """() => (float[] y) <int64 trips = {1000000000000}, float first = {1}> {
      y = Loop(trips, , first) <body = b (int64 i, bool go, float old) => (bool again, float new) {
        again = Identity(go) new = Cos(old) }> }"""
    assert compiled(tmp_path, graph).returncode == 0


def test_an_image_has_a_limit_on_its_pixels(tmp_path):
    Image.new("L", (10, 10)).save(tmp_path / "image.png")
    command = [PARTITA, "run", "docs/examples/digits.onnx", "--input", tmp_path / "image.png"]
    command += ["--backends", "CpuRef", "--threads", "1"]
    assert_refused(capped(*command, PARTITA_MAX_IMAGE_PIXELS="99"), "PARTITA_MAX_IMAGE_PIXELS")
    assert capped(*command, PARTITA_MAX_IMAGE_PIXELS="100").returncode == 0
