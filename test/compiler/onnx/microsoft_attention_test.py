"""The forms of com.microsoft's attention operators, against ONNX Runtime."""

import numpy as np
import pytest
from graph_case import ints, octets, reals, scales
from onnx import helper
from onnx_cases import check, failures, on, write_case
from peer import outputs_of, session


def int32(*values):
    return np.array(values, np.int32)


def poisoned(x, valid, axis):
    """With NaN from each batch item's valid length on."""
    x = x.copy()
    for item, length in zip(x, valid, strict=True):
        np.moveaxis(item, axis - 1, 0)[length:] = np.nan
    return x


class Form:
    """One node. `dirty` replaces inputs, by index, with ones that must give the same results."""

    def __init__(self, op, inputs, outputs=1, dirty=None, **attributes):
        self.clean = [np.asarray(x) for x in inputs if x is not None]
        self.dirty = [(dirty or {}).get(i, x) for i, x in enumerate(inputs) if x is not None]
        self.names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
        results = [f"y{i}" for i in range(outputs)]
        self.node = helper.make_node(op, self.names, results, domain="com.microsoft", **attributes)

    def model(self, is_dynamic):
        """A dynamic model names each size of its inputs but for their last, a head's depth."""
        ports = []
        for name, x in zip(filter(None, self.names), self.clean, strict=True):
            shape = [f"n{size}" if is_dynamic and size != 1 else size for size in x.shape]
            shape[-1:] = x.shape[-1:] if x.dtype.kind == "f" else shape[-1:]
            element = helper.np_dtype_to_tensor_dtype(x.dtype)
            ports.append(helper.make_tensor_value_info(name, element, shape))
        types = [ports[0].type.tensor_type.elem_type] * 4
        if self.node.op_type == "GroupQueryAttention":
            types[1:3] = [ports[3].type.tensor_type.elem_type] * 2
        results = [
            helper.make_tensor_value_info(name, element, None)
            for name, element in zip(self.node.output, types, strict=False)
        ]
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        graph = helper.make_graph([self.node], "form", ports, results)
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


Q, K, V = reals(2, 4, 16), reals(2, 6, 16), reals(2, 6, 16)
PADDED = {1: poisoned(K, [3, 5], 1), 2: poisoned(V, [3, 5], 1)}
PAST = reals(2, 2, 3, 8)
LEFT_PADDING = int32([0, 0, 1, 1], [1, 1, 1, 1])
ANGLES = [reals(20, 8), reals(20, 8)]


def multi_head(*inputs, **options):
    return Form("MultiHeadAttention", inputs, num_heads=2, **options)


def projected(*more, **options):
    return Form("Attention", [Q, reals(16, 48) / 4, reals(48), *more], num_heads=2, **options)


def grouped(queries, lengths, total, slots, *more, keys=None, outputs=3, **options):
    batch, keys = len(lengths), queries if keys is None else keys
    tokens = [reals(batch, queries, 64), reals(batch, keys, 32), reals(batch, keys, 32)]
    caches = [reals(batch, 2, slots, 16), reals(batch, 2, slots, 16)]
    dirty = {3 + i: poisoned(cache, lengths, 2) for i, cache in enumerate(caches)}
    inputs = [*tokens, *caches, int32(*lengths) - 1, np.int32(total), *more]
    return Form(
        "GroupQueryAttention", inputs, outputs, dirty, num_heads=4, kv_num_heads=2, **options
    )


def quantized(bits, kind, scale):
    dtype, depth = (np.int8, 16) if bits == 8 else (np.uint8, 8)
    tokens = [reals(1, 2, 64), reals(1, 2, 32), reals(1, 2, 32)]
    caches = [octets(1, 2, 3, depth, dtype=dtype) for _ in range(2)]
    inputs = [*tokens, *caches, int32(4), np.int32(5), *[None] * 5, scale, scale]
    options = {"kv_cache_bit_width": bits, "k_quant_type": kind, "v_quant_type": kind}
    return Form("GroupQueryAttention", inputs, 3, num_heads=4, kv_num_heads=2, **options)


FORMS = {
    "lengths": multi_head(Q, K, V, None, int32(3, 5), dirty=PADDED),
    "packed_mask": multi_head(Q, K, V, None, int32(3, 5, 0, 4, 8, 0, 3, 8), dirty=PADDED),
    "key_mask": multi_head(Q, K, V, None, np.int32(np.arange(6) < [[3], [5]]), dirty=PADDED),
    "mild_filter": multi_head(Q, K, V, None, int32(3, 5), mask_filter_value=-2.0),
    "all_masked": multi_head(Q, K, V, None, int32(0, 5), mask_filter_value=-1e30),
    "left_padding": multi_head(Q * 0, Q, Q, None, LEFT_PADDING, unidirectional=1),
    "more_keys": multi_head(Q, K, V, unidirectional=1),
    "fewer_keys": multi_head(K, Q, Q, unidirectional=1),
    "more_keys_and_past": multi_head(Q, K, V, *[None] * 3, PAST, PAST, outputs=3, unidirectional=1),
    "scores": multi_head(Q, K, V, None, None, reals(1, 2, 4, 6), outputs=4),
    "shared_buffer": multi_head(
        *[reals(2, 1, 16)] * 3, *[None] * 3, PAST, -PAST, int32(1), outputs=3
    ),
    "ends_and_starts": projected(int32(4, 3, 1, 0)),
    "projected_packed_mask": projected(int32(4, 3, 0, 4, 7, 0, 4, 7)),
    "partial_rotation": Form(
        "RotaryEmbedding", [reals(2, 3, 32), ints(2), *ANGLES], num_heads=2, rotary_embedding_dim=8
    ),
    "unused_slots": grouped(1, [3, 6], 6, 10),
    "window": grouped(5, [9], 9, 12, local_window_size=3, softcap=2.0),
    "padded_prompt": grouped(5, [2, 5], 5, 7, local_window_size=2),
    "bidirectional": grouped(5, [2, 5], 5, 0, causal=0),
    "prompt_positions": grouped(3, [3, 3], 3, 0, *ANGLES, ints([4, 0, 9], [7, 1, 2]), do_rotary=1),
    "later_positions": grouped(3, [5], 5, 2, *ANGLES, ints([4, 0, 9]), do_rotary=1),
    "bias_with_longer_cache": grouped(1, [6], 6, 10, *[None] * 3, reals(1, 4, 1, 6)),
    "sinks": grouped(5, [7], 7, 2, *[None] * 4, reals(4)),
    "smooth_softmax": grouped(1, [7], 7, 6, smooth_softmax=1),
    "shared_cache": grouped(2, [4], 4, 4, keys=0),
    "chunks": grouped(4, [5, 7], 9, 9, *ANGLES, *[None] * 7, int32(4, 4), do_rotary=1),
    "sliding_cache": grouped(3, [11], 11, 5, local_window_size=3, sliding_window_cache=1),
    "sliding_prompt": grouped(9, [9], 9, 4, local_window_size=4, sliding_window_cache=1),
    "int8_cache": quantized(8, "PER_TENSOR", scales(1)),
    "int4_cache": quantized(4, "PER_CHANNEL", 10 * scales(1, 2, 1, 16)),
    "grouped_scores": grouped(2, [5], 5, 7, outputs=4, qk_output=1, local_window_size=3),
    "grouped_weights": grouped(2, [5], 5, 7, outputs=4, qk_output=2),
}


@pytest.mark.parametrize("backend", ["CpuRef", "CpuAcc"])
def test_every_form_matches_onnx_runtime(backend, tmp_path):
    folders = []
    for name, form in FORMS.items():
        expected = outputs_of(session(form.model(False).SerializeToString()), form.clean)
        for is_dynamic in (False, True) if backend == "CpuRef" else (False,):
            folder = tmp_path / f"{name}_{is_dynamic}"
            folders.append(write_case(folder, form.model(is_dynamic), [(form.dirty, expected)]))
    assert failures(check(folders, *on(backend), "--tolerance", "1e-4")) == {}
