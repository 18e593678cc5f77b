"""Writes a call of PyTorch's dispatcher as Python."""

from __future__ import annotations

import re
import struct
from typing import Any

import numpy as np
import torch

from .calls import Array, Call, Code, Inputs, Obstacle, Tensor, is_plain, literal, variable, widened

IMPORT = "import torch"
VERSIONS = 'f"torch {torch.__version__} ({torch.backends.cpu.get_cpu_capability()})"'
SETTINGS_CAN_CHANGE = True
SUMS_OF_PRODUCTS = (
    r"aten::(sum|mean|cumsum|trace|dot|(add)?(mm|mv|bmm)|baddbmm|convolution(_backward)?|index_add|scatter_add"
    r"|_?index_put(_impl)?|put|embedding_dense_backward)_?"
)
TO_NUMPY = "(outputs.float() if outputs.dtype == torch.bfloat16 else outputs).numpy(force=True)"
HELPERS = {
    "load": """
def load(name):
    return torch.from_numpy(np.load(HERE / name)).clone()
""",
    "laid_out": '''
def laid_out(values, strides, offset=0):
    """The same values, placed in memory as the program had them."""
    size = offset + 1 + sum((length - 1) * stride for length, stride in zip(values.shape, strides))
    memory = values.new_zeros(size)
    memory[torch.arange(size).as_strided(values.shape, strides, offset)] = values
    return memory.as_strided(values.shape, strides, offset)
''',
}

# The dispatcher passes these as numbers.
ENUMERATIONS = {
    "ScalarType": "uint8 int8 int16 int32 int64 float16 float32 float64 complex32 complex64 complex128 bool "
    "qint8 quint8 qint32 bfloat16",
    "MemoryFormat": "contiguous_format preserve_format channels_last channels_last_3d",
    "Layout": "strided sparse_coo sparse_csr",
}

# For each key of an op's mode: the statement, the default, and the values that are not passed as they are.
FLAG = {"0": False, "1": True}
REDUCTION = {**FLAG, "0,no_split_k": (False, False)}
SETTINGS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "deterministic": ("torch.use_deterministic_algorithms({}, warn_only=True)", "0", FLAG),
    "mkldnn": ("torch.backends.mkldnn.enabled = {}", "1", FLAG),
    "flush_denormal": ("torch.set_flush_denormal({})", "0", FLAG),
    "matmul_precision": ("torch.set_float32_matmul_precision({})", "highest", {}),
    "conv_precision": ("torch.backends.mkldnn.conv.fp32_precision = {}", "ieee", {}),
}


def settings(call: Call, other: Call, threads: int | None) -> list[str]:
    """Each run sets what either needs, so that they can follow one another."""
    lines = [f"torch.set_num_threads({threads})"] if threads else []
    for key, (statement, default, values) in SETTINGS.items():
        if key in call.mode or key in other.mode:
            value = call.mode.get(key, default)
            lines.append(statement.format(literal(values.get(value, value))))
    return lines


def find_operator(call: Call) -> tuple[str, Any]:
    path = [*call.op.split("::"), call.notes["overload"] or "default"]
    text, found = "torch.ops", torch.ops
    for name in path:
        text = f"{text}.{name}" if is_plain(name) else f"getattr({text}, {literal(name)})"
        found = getattr(found, name, None)
    if found is None:
        raise Obstacle("the op belongs to an extension or to the program, and not to PyTorch itself")
    return text, found


def is_contiguous(tensor: Tensor) -> bool:
    """Strictly: kernels look at the stride of a dimension of one element too."""
    lengths = [max(length, 1) for length in tensor.shape]
    return tensor.strides == tuple(int(np.prod(lengths[axis + 1 :])) for axis in range(len(lengths)))


def generator_state(engine: str) -> Array:
    """From the members of at::CPUGeneratorImpl to what Generator.get_state returns."""
    seed, left, seeded, position, *words, spare, has_spare, spare_wide, has_spare_wide = struct.unpack_from(
        "Qi?I624I0Qf?d?", bytes.fromhex(engine)
    )
    old_part = (seed, left, seeded, position, *words, 0, spare_wide, 0, has_spare_wide)
    return np.frombuffer(struct.pack("QiiQ624Qdddi0Qf?0Q", *old_part, spare, has_spare), np.uint8)


class Writer:
    def __init__(self, call: Call, inputs: Inputs, wide: bool) -> None:
        self.call, self.inputs, self.wide = call, inputs, wide
        self.name, self.operator = find_operator(call)
        self.lines: list[str] = []

    def tensor(self, name: str, tensor: Tensor) -> str:
        dtype = widened(tensor.dtype) if self.wide else tensor.dtype
        if "number" in tensor.traits:
            number = literal(tensor.values().item())
            if torch._C._should_allow_numbers_as_tensors(self.call.op.split("::")[1]):
                return number
            return f"torch.tensor({number}, dtype=torch.{dtype})"
        if tensor.source is None:
            text = f"torch.zeros({list(tensor.shape)}, dtype=torch.{dtype})"
        elif dtype != tensor.dtype or dtype == "bfloat16":
            text = f"{self.inputs.load(name, tensor)}.to(torch.{dtype})"
        else:
            text = self.inputs.load(name, tensor)
        placed = tensor.cut or tensor.misalignment or not is_contiguous(tensor)
        if placed and not self.wide and 0 not in tensor.shape:
            offset = f", offset={tensor.misalignment}" if tensor.misalignment else ""
            text = f"laid_out({text}, strides={list(tensor.strides)}{offset})"
        text += ".conj()" if "conjugated" in tensor.traits else ""
        return text + ("._neg_view()" if "negated" in tensor.traits else "")

    def state(self, engine: str) -> str:
        if self.wide:
            raise Obstacle("it draws random numbers")
        return f"load({self.inputs.add('generator', generator_state(engine))})"

    def value(self, name: str, kind: str, value: Any) -> Any:
        if isinstance(value, Tensor):
            return Code(self.tensor(name, value))
        if isinstance(value, list):
            return [self.value(f"{name}_{index}", kind, item) for index, item in enumerate(value)]
        if isinstance(value, dict) and "generator" in value:
            return Code(f"torch.Generator().set_state({self.state(value['generator'])})")
        if isinstance(value, dict):
            return Code(f"torch.device({literal(value['device'])})")
        if kind in ENUMERATIONS and isinstance(value, int):
            names = ENUMERATIONS[kind].split()
            if value >= len(names):
                raise Obstacle(f"its {name} is of an unusual kind")
            return Code(f"torch.{widened(names[value]) if self.wide else names[value]}")
        return value

    def arguments(self) -> list[str]:
        """Tensors get a line each; what follows them is passed by name, unless it is the default."""
        schema, words = self.operator._schema, []
        can_name = all(is_plain(each.name) for each in schema.arguments)
        by_name = False
        for parameter, given in zip(schema.arguments, self.call.arguments):
            kind = re.search(rf"(\w+)\S* {re.escape(parameter.name)}[=,)]", str(schema))
            value = self.value(variable(parameter.name), kind[1] if kind else "", given)
            text = literal(value)
            has_tensors = any(
                isinstance(item, Tensor) for item in (given if type(given) is list else [given])
            )
            if has_tensors:
                self.lines.append(f"{variable(parameter.name)} = {text}")
                text = variable(parameter.name)
            by_name |= parameter.kwarg_only or (can_name and not has_tensors and parameter.name != "self")
            if not by_name:
                words.append(text)
            elif not parameter.has_default_value() or literal(parameter.default_value) != text:
                plain = is_plain(parameter.name)
                words.append(
                    f"{parameter.name}={text}" if plain else f"**{{{literal(parameter.name)}: {text}}}"
                )
        return words

    def write(self) -> list[str]:
        record = self.call.record
        expression = f"{self.name}({', '.join(self.arguments())})"
        has_own = any(isinstance(value, dict) and "generator" in value for value in self.call.arguments)
        if self.call.draws and not has_own:
            self.lines.append(f"torch.set_rng_state({self.state(record['default_generator']['generator'])})")
        written = [variable(self.operator._schema.arguments[index].name) for index in record["written"]]
        kept, count = record["results"], len(self.operator._schema.returns)
        if not written and len(kept) == count:
            return [*self.lines, f"return {expression}"]
        results = ["results"] * len(kept) if count == 1 else [f"results[{index}]" for index in kept]
        statement = f"results = {expression}" if kept else expression
        return [*self.lines, statement, f"return [{', '.join(written + results)}]"]


def sums_products(call: Call) -> bool:
    numbers = [value for value in call.arguments[2:] if isinstance(value, float) or type(value) is int]
    is_scaled = "add" in call.op and any(value not in (0, 1) for value in numbers)
    return bool(re.fullmatch(SUMS_OF_PRODUCTS, call.op)) and not is_scaled


def ways(call: Call) -> list[str]:
    return ["dispatcher"]


def body(call: Call, way: str, inputs: Inputs, wide: bool = False) -> list[str]:
    return Writer(call, inputs, wide).write()
