"""Well-formed models with a wrong field give an error or a result, and never a crash or a hang.

$PARTITA_MUTATIONS sets the number of models.
"""

import os
import random
import resource
import subprocess

import onnx
from onnx_cases import SUITE

COUNT = int(os.environ.get("PARTITA_MUTATIONS", "500"))
SEEDS = sorted(
    file
    for group in ("node", "simple")
    for file in (SUITE / group).glob("*/model.onnx")
    if "expanded" not in str(file)
)
NUMBERS = [0, 1, -1, 2, 3, -2, 5, 64, 2**16, 2**31 - 1, 2**31, -(2**31), 2**63 - 1, -(2**63)]
OPERATORS = sorted(schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain)


def freeze_inputs(model, folder):
    """Turns small inputs into weights, so that the importer sees their values."""
    for index, port in enumerate(list(model.graph.input)):
        file = folder / f"test_data_set_0/input_{index}.pb"
        if index > 0 and port.type.HasField("tensor_type") and file.exists():
            tensor = onnx.load_tensor(file)
            tensor.name = port.name
            model.graph.initializer.append(tensor)


def lists_in(message):
    """Every repeated field and every integer, at any depth, as (owner, field)."""
    for field, value in message.ListFields():
        if field.is_repeated or field.cpp_type in (field.CPPTYPE_INT32, field.CPPTYPE_INT64):
            yield message, field
        if field.message_type:
            for inner in value if field.is_repeated else [value]:
                yield from lists_in(inner)


def damage_field(owner, field, chance):
    value = getattr(owner, field.name)
    is_wide = field.cpp_type == field.CPPTYPE_INT64
    if not field.is_repeated:
        setattr(owner, field.name, chance.choice(NUMBERS) if is_wide else chance.randrange(28))
    elif is_wide and chance.random() < 0.7:
        value[chance.randrange(len(value))] = chance.choice(NUMBERS)
    elif chance.random() < 0.5:
        del value[chance.randrange(len(value))]
    else:
        value.append(chance.choice(value))


def damage_structure(file, chance):
    model = onnx.load(file)
    if chance.random() < 0.6:
        freeze_inputs(model, file.parent)
    sizes = [t for t in model.graph.initializer if t.data_type == t.INT64 and t.raw_data]
    for _ in range(chance.randint(1, 2)):
        kind = chance.random()
        if kind < 0.1 and model.graph.node:
            chance.choice(model.graph.node).op_type = chance.choice(OPERATORS)
        elif kind < 0.15:
            model.opset_import[0].version = chance.randint(1, 26)
        elif kind < 0.45 and sizes:
            tensor = chance.choice(sizes)
            start = 8 * chance.randrange(len(tensor.raw_data) // 8)
            number = chance.choice(NUMBERS).to_bytes(8, "little", signed=True)
            tensor.raw_data = tensor.raw_data[:start] + number + tensor.raw_data[start + 8 :]
        else:
            parts = [*model.graph.node, *model.graph.input]
            damage_field(
                *chance.choice([each for part in parts for each in lists_in(part)]), chance
            )
    return model.SerializeToString()


def limit_resources():
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))


def test_a_damaged_model_compiles_or_is_refused_by_name(tmp_path):
    problems = []
    for seed in range(COUNT):
        chance = random.Random(seed)
        source = chance.choice(SEEDS)
        model = tmp_path / f"{seed}.onnx"
        model.write_bytes(damage_structure(source, chance))
        result = subprocess.run(
            [
                os.environ["PARTITA"],
                "compile",
                model,
                "-o",
                tmp_path / "out",
                "--backends",
                "CpuRef",
            ],
            capture_output=True,
            preexec_fn=limit_resources,
        )
        message = result.stderr.decode(errors="replace")
        if result.returncode == 0 or (result.returncode == 1 and model.name in message):
            model.unlink()
        else:
            problems.append(f"{seed}, {source.parent.name}: status {result.returncode} {message}")
    assert not problems, "\n".join(problems)
