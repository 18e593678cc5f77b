"""Writes a call of a TensorFlow kernel as Python: in public ops where it can, or else as the node itself."""

from __future__ import annotations

import inspect
import re
from typing import Any

import tensorflow as tf
from tensorflow.core.framework import node_def_pb2
from tensorflow.python.framework import op_def_registry

from .calls import Call, Code, Inputs, Numbers, Obstacle, Tensor, literal, variable, widened

IMPORT = 'import tensorflow as tf\n\ntf.get_logger().setLevel("ERROR")'
VERSIONS = 'f"tensorflow {tf.__version__}"'
SETTINGS_CAN_CHANGE = False
SUMS_OF_PRODUCTS = r".*(MatMul|Conv[23]D|Conv2dNative|SegmentSum|BiasAdd|Einsum|AddN).*|Sum|Mean|Cumsum"
TO_NUMPY = "np.asarray(tf.cast(outputs, tf.float32) if outputs.dtype == tf.bfloat16 else outputs)"
HELPERS = {
    "load": """
def load(name):
    return tf.constant(np.load(HERE / name))
""",
    "kernel": '''
def kernel(kind, inputs, attributes):
    """A node that TensorFlow's optimizers make, and that has no function in its API."""
    values = {name: tf.compat.v1.AttrValue(**value) for name, value in attributes.items()}
    return tf.compat.v1.get_default_graph().create_op(kind, inputs, name="kernel", attrs=values).outputs
''',
}

# Kernels that do the work of a public op and then of others, which their type implies.
IMPLIED_OPS = {"Conv2DWithBias": ("Conv2D", ["BiasAdd"]), "Swish": ("Identity", ["Swish"])}

# What a fused kernel does next, where that is not one public op of the same name. `{}` takes another input.
FUSED_OPS = {
    "BiasAdd": "tf.nn.bias_add(results, {})",
    "Add": "results + {}",
    "Mul": "results * {}",
    "LeakyRelu": "tf.nn.leaky_relu(results, alpha={leakyrelu_alpha})",
    "GeluApproximate": "tf.nn.gelu(results, approximate=True)",
    "GeluExact": "tf.nn.gelu(results)",
    "Swish": "results * tf.sigmoid(results)",
    "_MklSwish": "results * tf.sigmoid(results)",
}


def settings(call: Call, other: Call, threads: int | None) -> list[str]:
    lines = [f"tf.config.threading.set_intra_op_parallelism_threads({threads})"] if threads else []
    if call.mode.get("deterministic") == "1":
        lines.append("tf.config.experimental.enable_op_determinism()")
    return lines


def node_of(call: Call) -> Any:
    return node_def_pb2.NodeDef.FromString(bytes.fromhex(call.read(call.record["node"])))


def fields(message: Any) -> dict[str, Any]:
    """A protocol buffer as the keywords that make it."""

    def plain(value: Any) -> Any:
        if hasattr(value, "ListFields"):
            return fields(value)
        return value if isinstance(value, (bytes, str, int, float)) else [plain(item) for item in value]

    return {descriptor.name: plain(value) for descriptor, value in message.ListFields()}


class Writer:
    def __init__(self, call: Call, inputs: Inputs, wide: bool) -> None:
        self.call, self.inputs, self.wide = call, inputs, wide
        self.node = node_of(call)
        self.definition = op_def_registry.get(self.node.op)
        if not self.definition or any(each.type.endswith("func") for each in self.definition.attr):
            raise Obstacle("it is a compiled function or a custom op, and not one of TensorFlow's kernels")
        self.loads: dict[str, str] = {}
        self.variables: list[str] = []
        self.operands = self.group(call.arguments)

    def dtype(self, name: str) -> str:
        return f"tf.{widened(name) if self.wide else name}"

    def tensor(self, name: str, tensor: Tensor | Numbers) -> str:
        if isinstance(tensor, Numbers):
            return f"tf.constant({literal(tensor.values)}, tf.{tensor.dtype})"
        dtype = self.dtype(tensor.dtype)
        if tensor.source is None:
            text = f"tf.zeros({list(tensor.shape)}, {dtype})"
        elif dtype != f"tf.{tensor.dtype}" or tensor.dtype == "bfloat16":
            text = f"tf.cast({self.inputs.load(name, tensor)}, {dtype})"
        else:
            text = self.inputs.load(name, tensor)
        if "variable" in tensor.traits:
            self.variables.append(name)
            self.loads[name] = f"tf.Variable({text})"
            return f"{name}.handle"
        self.loads[name] = text
        return name

    def group(self, flat: list[Any]) -> dict[str, Any]:
        """The kernel's inputs by the names in its op's definition; some are lists."""
        operands: dict[str, Any] = {}
        rest = iter(flat)
        for argument in self.definition.input_arg:
            name = variable(argument.name)
            if argument.number_attr or argument.type_list_attr:
                given = self.node.attr[argument.number_attr or argument.type_list_attr]
                count = given.i if argument.number_attr else len(given.list.type)
                operands[argument.name] = [self.tensor(f"{name}_{i}", next(rest)) for i in range(count)]
            else:
                operands[argument.name] = self.tensor(name, next(rest))
        return operands

    def attribute(self, value: Any) -> Any:
        def plain(kind: str, item: Any) -> Any:
            if kind == "type":
                return Code(self.dtype(tf.as_dtype(item).name))
            if kind == "shape":
                return None if item.unknown_rank else [each.size for each in item.dim]
            if kind == "tensor":
                raise Obstacle("it has a tensor for an attribute")
            return item.decode(errors="replace") if kind == "s" else item

        kind = value.WhichOneof("value")
        if kind != "list":
            return plain(kind, getattr(value, kind))
        return [plain(each.name, item) for each, items in value.list.ListFields() for item in items]

    def public(self, kind: str, operands: list[Any]) -> str:
        definition = op_def_registry.get(kind)
        if not hasattr(tf.raw_ops, kind) or len(operands) != len(definition.input_arg):
            raise Obstacle(f"{self.node.op} has no public counterpart")
        names = list(inspect.signature(getattr(tf.raw_ops, kind)).parameters)
        words = [
            f"{name}={literal([Code(item) for item in operand]) if isinstance(operand, list) else operand}"
            for name, operand in zip(names, operands)
        ]
        for each in definition.attr:
            if each.name in names and each.name in self.node.attr:
                value = self.node.attr[each.name]
                if value != each.default_value or each.type == "type":
                    words.append(f"{each.name}={literal(self.attribute(value))}")
        return f"tf.raw_ops.{kind}({', '.join(words)})"

    def texts(self, name: str) -> list[str]:
        return list(self.attribute(self.node.attr[name])) if name in self.node.attr else []

    def follow(self, kind: str, extra: list[str]) -> str:
        if kind not in FUSED_OPS:
            return self.public(kind, ["results"])
        if (
            kind == "BiasAdd"
            and self.node.attr.get("data_format")
            and self.node.attr["data_format"].s == b"NCHW"
        ):
            return f'tf.nn.bias_add(results, {extra.pop(0)}, "NCHW")'
        alpha = self.node.attr["leakyrelu_alpha"].f if "leakyrelu_alpha" in self.node.attr else None
        return FUSED_OPS[kind].format(extra.pop(0) if "{}" in FUSED_OPS[kind] else "", leakyrelu_alpha=alpha)

    def as_public_ops(self) -> list[str]:
        """The optimizers fuse these again, and choose oneDNN's kernels for them, as they did in the run."""
        operands = list(self.operands.values())
        kind = re.sub(r"^_(Mkl(Native|Eager)?)?", "", self.node.op)
        following = self.texts("fused_ops")
        if following:
            kind = kind.replace("Fused", "", 1)
        elif kind == "UnaryOpsComposition":
            kind, *following = self.texts("op_names")
        elif kind == "Conv2DBackpropFilterWithBias":
            layout = literal(self.attribute(self.node.attr["data_format"]))
            bias = f"tf.raw_ops.BiasAddGrad(out_backprop={operands[2]}, data_format={layout})"
            return [f"results = [{self.public('Conv2DBackpropFilter', operands)}, {bias}]"]
        kind, following = IMPLIED_OPS.get(kind, (kind, following))
        count = len(op_def_registry.get(kind).input_arg) if following and op_def_registry.get(kind) else None
        extra = [item for each in operands[count:] for item in (each if isinstance(each, list) else [each])]
        steps = [self.public(kind, operands[:count]), *(self.follow(each, extra) for each in following)]
        return [f"results = {step}" for step in steps]

    def as_node(self) -> list[str]:
        known = {each.name for each in self.definition.attr} | {"_kernel"}
        lines = ["attributes = {"]
        for name in sorted(known & set(self.node.attr)):
            value = fields(self.node.attr[name])
            if "type" in value:
                value["type"] = f"{self.dtype(tf.as_dtype(value['type']).name)}.as_datatype_enum"
            text = f'{{"type": {value["type"]}}}' if "type" in value else ascii(value)
            lines.append(f"    {literal(name)}: {text},")
        flat = [item for each in self.operands.values() for item in (each if type(each) is list else [each])]
        return [*lines, "}", f"results = kernel({literal(self.node.op)}, [{', '.join(flat)}], attributes)"]

    def write(self, way: str) -> list[str]:
        steps = self.as_node() if way == "node" else self.as_public_ops()
        kept, count = self.call.record["kept_count"], self.call.record["result_count"]
        results = "results" if kept == count else f"results[:{kept}]"
        if self.call.record["writes_variables"]:
            written = [f"{name}.read_value()" for name in self.variables]
            results = f"[{', '.join([results] * bool(kept) + written)}]"
        if results == "results":
            steps[-1] = steps[-1].replace("results =", "return", 1)
        else:
            steps.append(f"return {results}")
        lines = [f"{name} = {text}" for name, text in self.loads.items()]
        if way == "eager":
            return lines + steps
        # As arguments they are not constants, which the optimizers would fold.
        names = ", ".join(self.loads)
        function = ["@tf.function(autograph=False)", f"def op({names}):", *(f"    {step}" for step in steps)]
        return [*lines, "", *function, "", f"return op({names})"]


def sums_products(call: Call) -> bool:
    node = node_of(call)
    following = set(node.attr["fused_ops"].list.s) if "fused_ops" in node.attr else set()
    return bool(re.fullmatch(SUMS_OF_PRODUCTS, call.op)) and following <= {b"BiasAdd", b"Add", b"Relu"}


def ways(call: Call) -> list[str]:
    """The likeliest to run the same kernel comes first; the first also serves for float64."""
    node = node_of(call)
    return ["eager" if call.record["eager"] else "graph", *["node"] * node.op.startswith("_")]


def body(call: Call, way: str, inputs: Inputs, wide: bool = False) -> list[str]:
    return Writer(call, inputs, wide).write("eager" if wide and way == "graph" else way)
