"""A sampled or resized output depends on the pixels that its definition reads, and on no others."""

import numpy as np
import pytest
from onnx_cases import OPENCL, assert_match, parse, partita, run
from peer import outputs_of, session

IMAGE = (2, 4, 9, 12)


@pytest.fixture(params=["CpuRef", "CpuAcc", "GpuAcc"])
def compiled(request, tmp_path):
    """Compiles nodes that all read the same inputs. Gives the artifact and ONNX Runtime."""

    def compile_nodes(inputs, nodes, **weights):
        outputs = ", ".join(f"float[] y{number}" for number in range(len(nodes)))
        body = " ".join(f"y{number} = {node}" for number, node in enumerate(nodes))
        model = parse(f"({inputs}) => ({outputs}) {{ {body} }}", 20, **weights).SerializeToString()
        source, artifact = tmp_path / "model.onnx", tmp_path / "model.partita"
        source.write_bytes(model)
        partita("compile", source, "-o", artifact, "--backends", request.param, "--cpu", "native")
        options = OPENCL if request.param == "GpuAcc" else []
        peer = session(model)
        return lambda *x: run(artifact, x, tmp_path, *options), lambda *x: outputs_of(peer, x)

    return compile_nodes


def reals(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def assert_local(engines, nodes, *others):
    """Spoils some pixels of one image. The peer, given finite numbers, tells who reads them."""
    ours, peer = engines
    clean = reals(*IMAGE)

    def spoiled(value):
        x = clean.copy()
        x[1, 1, 0, 0] = x[1, 1, -1, -1] = x[1, 1, 4, 6] = value
        return x

    expected, moved = peer(clean, *others), peer(spoiled(1e30), *others)
    assert_match(ours(clean, *others), expected)
    for value in (np.nan, np.inf, 1e30):
        results = zip(nodes, ours(spoiled(value), *others), expected, moved, strict=True)
        for node, actual, wanted, changed in results:
            untouched, reached = wanted == changed, np.abs(changed) > 1e26
            np.testing.assert_allclose(
                actual[untouched], wanted[untouched], atol=1e-4, err_msg=f"{node} {value}"
            )
            assert reached.any() and not (np.abs(actual[reached]) < 1e25).any(), (node, value)


GRID_SAMPLES = [
    f'GridSample<mode = "{mode}", padding_mode = "{padding}", align_corners = {aligns}>(x, grid)'
    for number, mode in enumerate(("nearest", "linear", "cubic"))
    for aligns, padding in zip(
        (number % 2, 1 - number % 2, number % 2), ("zeros", "border", "reflection"), strict=True
    )
]
GRID_INPUTS = "float[2, 4, 9, 12] x, float[2, 20, 30, 2] grid"


def test_a_grid_reads_only_the_pixels_around_its_points(compiled):
    engines = compiled(GRID_INPUTS, GRID_SAMPLES)
    assert_local(engines, GRID_SAMPLES, reals(2, 20, 30, 2))

    # However far outside a point is, it gives what one that is just clear of the image gives.
    ours, peer = engines
    x, near = reals(*IMAGE), reals(2, 20, 30, 2)
    near = np.where(np.abs(near) > 1, 3 * np.sign(near), near)
    for distance in (1e7, 1e12, 1e30, 3e38, np.inf):
        far = np.where(np.abs(near) > 1, np.copysign(np.float32(distance), near), near)
        for node, actual, wanted in zip(GRID_SAMPLES, ours(x, far), peer(x, near), strict=True):
            if "reflection" not in node:
                np.testing.assert_allclose(actual, wanted, atol=1e-4, err_msg=f"{node} {distance}")
            elif distance < 1e38:
                flat = ours(np.ones_like(x), far)[GRID_SAMPLES.index(node)]
                np.testing.assert_allclose(flat, 1, atol=1e-4, err_msg=f"{node} {distance}")

    lost = near.copy()
    lost[0, 0, 0, 0] = np.nan
    for node, actual, wanted in zip(GRID_SAMPLES, ours(x, lost), peer(x, near), strict=True):
        assert "nearest" in node or np.isnan(actual[0, :, 0, 0]).all(), node
        actual[0, :, 0, 0] = wanted[0, :, 0, 0]
        np.testing.assert_allclose(actual, wanted, atol=1e-4, err_msg=node)


def test_a_resized_pixel_reads_no_tap_of_weight_zero(compiled):
    coordinates = "coordinate_transformation_mode"
    nodes = [
        f'Resize<mode = "{mode}", {options}>(x, {operands})'
        for mode in ("linear", "cubic")
        for options, operands in (
            (f'{coordinates} = "asymmetric"', ", double"),
            (f'{coordinates} = "align_corners"', ", , larger"),
            ("antialias = 1", ", , smaller"),
            ("antialias = 1, exclude_outside = 1", ", , smaller"),
            (f'{coordinates} = "tf_crop_and_resize"', "region, , larger"),
        )
    ]
    nodes.append('Resize<mode = "cubic", exclude_outside = 1>(x, , double)')
    weights = {
        "double": np.float32([1, 1, 2, 2]),
        "larger": np.int64([2, 4, 17, 23]),
        "smaller": np.int64([2, 4, 4, 5]),
        "region": np.float32([0, 0, 0.25, -0.125, 1, 1, 1.25, 0.75]),
    }
    assert_local(compiled("float[2, 4, 9, 12] x", nodes, **weights), nodes)


def test_a_region_reads_only_the_pixels_under_its_bins(compiled):
    nodes = [
        f'RoiAlign<output_height = 3, output_width = 2, mode = "{mode}", sampling_ratio = {ratio}>'
        "(x, boxes, items)"
        for mode in ("avg", "max")
        for ratio in (0, 2)
    ]
    nodes.append("MaxRoiPool<pooled_shape = [3, 2]>(x, regions)")
    inputs = "float[2, 4, 9, 12] x, float[n, 4] boxes, int64[n] items, float[n, 5] regions"
    boxes = np.float32(
        [
            [0.1, 0.2, 11.3, 8.1],
            [4.3, 3.1, 7.2, 5.9],
            [-20.3, -14.2, -5.1, -6.4],
            [8.3, 5.2, 30.1, 25.3],
            [-150.2, -90.7, 210.4, 130.1],
            [2.3, 1.1, 2.9, 1.6],
            [1.2, 2.1, 9.7, 7.3],
        ]
    )
    items = np.int64([1, 1, 1, 1, 1, 1, 0])
    regions = np.column_stack([items, boxes]).astype(np.float32)
    engines = compiled(inputs, nodes)
    assert_local(engines, nodes, boxes, items, regions)

    # A box that is huge, or no number, costs little and leaves the other boxes alone.
    ours, peer = engines
    expected = peer(reals(*IMAGE), boxes, items, regions)
    for value in (1e9, 1e30, np.inf, np.nan):
        boxes[0, 2:] = regions[0, 3:] = value
        actual = ours(reals(*IMAGE), boxes, items, regions)
        assert_match([y[1:] for y in actual], [y[1:] for y in expected])
    assert [y.shape for y in ours(reals(*IMAGE), boxes[:0], items[:0], regions[:0])] == [
        (0, 4, 3, 2)
    ] * len(nodes)


@pytest.mark.parametrize("ratio", [0, 2])
def test_a_region_of_an_image_that_the_batch_lacks_is_an_error(compiled, ratio):
    inputs = "float[2, 4, 9, 12] x, float[1, 4] boxes, int64[1] items"
    ours, _ = compiled(inputs, [f"RoiAlign<sampling_ratio = {ratio}>(x, boxes, items)"])
    with pytest.raises(AssertionError, match="index 2 is outside"):
        ours(reals(*IMAGE), np.float32([[0, 0, 3, 3]]), np.int64([2]))


def test_a_deformed_window_reads_nothing_outside_the_image(compiled):
    nodes = ["DeformConv<pads = [1, 1, 1, 1]>(x, w, offsets)"]
    inputs = "float[2, 4, 9, 12] x, float[2, 18, 9, 12] offsets"
    ours, peer = engines = compiled(inputs, nodes, w=reals(3, 4, 3, 3))
    offsets = reals(2, 18, 9, 12) * 3
    assert_local(engines, nodes, offsets)
    is_far = np.abs(offsets) > 5
    expected = peer(reals(*IMAGE), np.where(is_far, np.float32(100), offsets))
    for distance in (-1e30, np.inf):
        assert_match(ours(reals(*IMAGE), np.where(is_far, np.float32(distance), offsets)), expected)
