"""Sweeps the schemas: every attribute is read or known to have no effect, and no other passes."""

import copy
import json
import re
from collections import defaultdict

import default_domain_cases
import numpy as np
import onnx
import other_domain_cases
import pytest
from graph_case import Case
from onnx import AttributeProto, helper
from onnx_cases import SUITE, check, failures, on, partita, write_case
from onnxruntime.capi._pybind_state import get_all_operator_schema

KNOWN = {
    (each["domain"].removesuffix("ai.onnx"), each["name"])
    for each in json.loads(partita("ops", "--format", "json"))
}
MOST_SAMPLES = 40
UNREAD = re.compile(r"attribute '(\w+)' is not supported, and may change")
# A node may set only one of each of these, and its sample sets another.
ALTERNATIVES = {
    "Constant": r".*",
    "LabelEncoder": r"(keys|values|classes)_.*",
    "Pack": r"radix|group_size",
    "Unpack": r"radix|group_size",
    "Upsample": r"\w+_scale",
}
# For an attribute whose schema has no default.
SOME_VALUE = {
    AttributeProto.FLOAT: 1.0,
    AttributeProto.INT: 1,
    AttributeProto.STRING: "",
    AttributeProto.TENSOR: helper.make_tensor("", onnx.TensorProto.FLOAT, [1], [1]),
    AttributeProto.FLOATS: [],
    AttributeProto.INTS: [],
    AttributeProto.STRINGS: [],
}


ML, MS = "ai.onnx.ml", "com.microsoft"
TREE = """nodes_modes = ["LEAF"], nodes_treeids = [0], nodes_nodeids = [0], nodes_featureids = [0],
    nodes_values = [0.0], nodes_truenodeids = [0], nodes_falsenodeids = [0]"""
VOTES = "{0}_ids = [0], {0}_nodeids = [0], {0}_treeids = [0], {0}_weights = [1.0]"
LABELS = "classlabels_ints = [0, 1]"
# Nodes of the operators that no other case has. Each reads x, which is 2 x 1, or the bytes q.
NODES = [
    "Multinomial(x)",
    "Optional(x)",
    "RandomNormal<shape = [2]>()",
    "RandomNormalLike(x)",
    "RandomUniform<shape = [2]>()",
    "RandomUniformLike(x)",
    f"{ML}.FeatureVectorizer<inputdimensions = [1]>(x)",
    f"{ML}.Imputer<imputed_value_floats = [1.0]>(x)",
    f"{ML}.LinearClassifier<{LABELS}, coefficients = [1.0, 2.0]>(x)",
    f"{ML}.LinearRegressor<coefficients = [1.0]>(x)",
    f"{ML}.Normalizer(x)",
    f"{ML}.OneHotEncoder<cats_int64s = [1]>(x)",
    f"{ML}.Scaler<scale = [2.0]>(x)",
    f"""{ML}.SVMClassifier<{LABELS}, vectors_per_class = [1, 1], rho = [0.0],
        support_vectors = [1.0, 2.0], coefficients = [1.0, 2.0]>(x)""",
    f"{ML}.SVMRegressor<coefficients = [1.0], rho = [0.0], one_class = 1>(x)",
    f"{ML}.TreeEnsembleClassifier<{TREE}, {VOTES.format('class')}, classlabels_int64s = [0]>(x)",
    f"{ML}.TreeEnsembleRegressor<{TREE}, {VOTES.format('target')}, n_targets = 1>(x)",
    f"{ML}.ZipMap(x)",
    f"{MS}.DequantizeLinear(q, s)",
    f"{MS}.GridSample(image, grid)",
    f"{MS}.QLinearConv(q, s, z, q, s, z, s, z)",
    f"{MS}.QuantizeLinear(x, s, z)",
    f"{MS}.Trilu(x)",
]
WEIGHTS = {
    "q": np.ones((1, 1, 1, 1), np.uint8),
    "s": np.float32(1),
    "z": np.uint8(0),
    "image": np.ones((1, 1, 2, 2), np.float32),
    "grid": np.ones((1, 1, 1, 2), np.float32),
}


def default_of(attribute):
    if hasattr(attribute, "default_value"):
        return attribute.default_value
    return AttributeProto.FromString(attribute._default_value)


@pytest.fixture(scope="module")
def schemas():
    """By domain and name, the oldest first."""
    microsoft = [each for each in get_all_operator_schema() if each.domain == "com.microsoft"]
    found = defaultdict(list)
    for schema in onnx.defs.get_all_schemas_with_history() + microsoft:
        if (schema.domain, schema.name) in KNOWN:
            found[schema.domain, schema.name].append(schema)
    return {key: sorted(all, key=lambda each: each.since_version) for key, all in found.items()}


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """By domain and name, the folders of the cases that have such a node."""
    root = tmp_path_factory.mktemp("samples")
    folders = [case for case in (SUITE / "node").iterdir() if "expanded" not in case.name]
    folders += (SUITE / "simple").iterdir()
    cases = default_domain_cases.CASES | other_domain_cases.CASES
    for number, node in enumerate(NODES):
        cases[f"node_{number}"] = Case("float[2, 1] x", f"y = {node}", WEIGHTS)
    for name, case in cases.items():
        folders.append(write_case(root / name, case.model(), [(case.runs()[0], [])]))
    found = defaultdict(list)
    for folder in sorted(folders):
        for key in {(node.domain, node.op_type) for node in model_in(folder).graph.node}:
            found[key].append(folder)
    return found


def model_in(folder):
    return onnx.load(folder / "model.onnx")


def node_in(model, key):
    return next(node for node in model.graph.node if (node.domain, node.op_type) == key)


def opset_in(model, domain):
    return next(opset for opset in model.opset_import if opset.domain == domain)


def variant(folder, model, like):
    folder.mkdir()
    onnx.save(model, folder / "model.onnx")
    (folder / "test_data_set_0").symlink_to(like / "test_data_set_0")
    return folder


def unread(folders):
    details = failures(check(folders, *on("CpuRef")))
    return {name: found[1] for name, detail in details.items() if (found := UNREAD.search(detail))}


def test_no_case_is_refused_with_its_defaults_written_out(schemas, samples, tmp_path):
    """As in any model that ONNX Runtime has saved."""
    folders = []
    for key, versions in schemas.items():
        for sample in samples[key][:MOST_SAMPLES]:
            model = model_in(sample)
            opset = opset_in(model, key[0]).version
            earlier = [each for each in versions if each.since_version <= opset]
            schema = (earlier or versions)[-1]
            node = node_in(model, key)
            missing = set(schema.attributes) - {each.name for each in node.attribute}
            defaults = [default_of(schema.attributes[name]) for name in sorted(missing)]
            if defaults := [each for each in defaults if each.type]:
                node.attribute.extend(defaults)
                folders.append(variant(tmp_path / f"{key[1]}_{sample.name}", model, sample))
    assert len(folders) > 400
    assert unread(folders) == {}


def with_attribute(model, schema, name):
    """The sample at the schema's opset, with only what that has, and with the attribute set."""
    model = copy.deepcopy(model)
    opset_in(model, schema.domain).version = schema.since_version
    node = node_in(model, (schema.domain, schema.name))
    del node.input[schema.max_input :]
    kept = [each for each in node.attribute if each.name in schema.attributes]
    if name not in {each.name for each in kept}:
        attribute = default_of(schema.attributes[name])
        kind = int(schema.attributes[name].type)
        if not attribute.type and kind in SOME_VALUE:
            attribute = helper.make_attribute(name, SOME_VALUE[kind], attr_type=kind)
        kept.append(attribute if attribute.type else AttributeProto(name=name, type=kind))
    node.ClearField("attribute")
    node.attribute.extend(kept)
    return model


def test_every_attribute_of_every_opset_is_known(schemas, samples, tmp_path):
    folders = []
    for key, versions in schemas.items():
        for sample in samples[key][:1]:
            model = model_in(sample)
            for schema in versions:
                for name in schema.attributes:
                    if re.fullmatch(ALTERNATIVES.get(schema.name, ""), name):
                        continue
                    folder = tmp_path / f"{key[0]}.{key[1]}-{schema.since_version}-{name}"
                    folders.append(variant(folder, with_attribute(model, schema, name), sample))
    assert len(folders) > 1000
    assert unread(folders) == {}


def test_every_operator_with_attributes_has_a_sample(schemas, samples):
    needed = {key for key, all in schemas.items() if any(each.attributes for each in all)}
    assert " ".join(sorted(".".join(key) for key in needed if not samples[key])) == ""


def test_every_operator_refuses_an_attribute_that_it_does_not_have(schemas, samples, tmp_path):
    folders = []
    for key in schemas:
        for sample in samples[key][:1]:
            model = model_in(sample)
            node_in(model, key).attribute.append(helper.make_attribute("surplus", 0))
            folders.append(variant(tmp_path / ".".join(key), model, sample))
    outcomes = check(folders, *on("CpuRef"))
    assert [case.name for case, each in outcomes.items() if each.status != "SKIP"] == []
    assert sum("'surplus'" in each.detail for each in outcomes.values()) > 0.95 * len(folders)
