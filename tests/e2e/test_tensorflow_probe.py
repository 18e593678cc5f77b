"""What the TensorFlow probe records, on every build of TensorFlow."""

from collections import Counter

import pytest
from harness import PROGRAMS, Product


class Runs:
    """A traced program, which can also be run untraced, or with other leftovers in its memory."""

    def __init__(self, folder, python, program):
        self.source = (PROGRAMS / program).read_text()
        self.nd = Product(folder)
        self.command = python, self.nd.write(program, self.source)
        self.first = self.trace(leftovers="77")
        self.ops = self.nd.ops(self.first)

    def trace(self, leftovers):
        return self.nd.trace(*self.command, env={"MALLOC_PERTURB_": leftovers})

    def line(self, comment):
        (number,) = [n for n, text in enumerate(self.source.splitlines(), 1) if text.endswith(f"# {comment}")]
        return number

    def at(self, comment):
        line = self.line(comment)
        return [op for op in self.ops if op["location"] and op["location"]["line"] == line]

    def in_steps(self, first):
        """The second of the two steps that one model takes, which is free of its set-up."""
        return [op for op in self.ops if op["step"] == first + 1 and op["phase"]]


@pytest.fixture(scope="module")
def training(tmp_path_factory, any_tensorflow_python):
    return Runs(tmp_path_factory.mktemp("training"), any_tensorflow_python, "tensorflow_training.py")


@pytest.fixture(scope="module")
def special(tmp_path_factory, any_tensorflow_python):
    return Runs(tmp_path_factory.mktemp("ops"), any_tensorflow_python, "tensorflow_ops.py")


# The first step of each model in tensorflow_training.py.
GRAPH, EAGER, XLA, MIRRORED, RECURRENT, ALL_STEPS = range(0, 12, 2)


def types(ops):
    return [op["op"] for op in ops]


def place(operand):
    return operand["storage"], operand["offset"]


def weights_written(ops):
    written = [output for op in ops for output in op["outputs"] if "weight" in output["flags"]]
    return Counter("/".join(output["name"].split("/")[-2:]) for output in written)


def foreground(ops):
    def identity(op):
        digests = tuple(operand.get("digest") for operand in op["inputs"] + op["outputs"])
        return *(
            str(op[key]) for key in ("step", "op", "node", "replica", "phase", "layer", "location")
        ), digests

    return Counter(identity(op) for op in ops if op["phase"])


def check_repeats(runs):
    again = runs.trace(leftovers="154")
    assert runs.first.stdout == again.stdout == runs.nd.execute(*runs.command).stdout != ""
    assert foreground(runs.ops) == foreground(runs.nd.ops(again))
    assert runs.nd.diff(runs.first, again)["verdict"] == "identical"


def check_whole(runs):
    assert "ndbisect:" not in runs.first.stderr
    assert not any(op["gap"] for op in runs.ops)


def check_reads_match_writes(ops, changed=()):
    """Whatever an op reads is either new to the trace, or is what the last op to write there left."""
    # Of two kernels that read one new constant at once, the one that found it fresh may end last.
    operands = (operand for op in ops for operand in op["inputs"] + op["outputs"])
    written = {operand["storage"]: {} for operand in operands if "fresh" in operand["flags"]}
    writers, linked = {}, 0
    for op in ops:
        for side in ("inputs", "outputs"):
            for operand in op[side]:
                if operand["role"] != "tensor" or 0 in operand["shape"]:
                    continue
                if "fresh" in operand["flags"]:
                    written[operand["storage"]] = {}
                known, where = written[operand["storage"]], (operand["offset"], tuple(operand["shape"]))
                if side == "outputs":
                    written[operand["storage"]] = {where: operand.get("digest")}
                    writers[operand["storage"]] = op
                elif known.get(where) and operand.get("digest"):
                    # Ops are in order of ending, and a counter may advance while another kernel reads it.
                    if not operand["shape"] and writers[operand["storage"]]["thread"] != op["thread"]:
                        continue
                    assert operand["digest"] == known[where] or op in changed, op
                    linked += 1
    assert linked > len(ops) / 2


@pytest.mark.long("old", "conda")
def test_training_repeats_and_is_unchanged(training):
    check_repeats(training)


def test_training_is_recorded_whole(training):
    check_whole(training)
    check_reads_match_writes(training.ops)


def test_special_ops_repeat_and_are_unchanged(special):
    check_repeats(special)
    check_whole(special)
    check_reads_match_writes(special.ops, changed=special.at("after change"))


def test_each_update_is_one_step(training):
    assert [(op["op"], op["step"]) for op in training.ops[-2:]] == [
        ("Erf", ALL_STEPS),
        ("Tensor.numpy", ALL_STEPS),
    ]
    plain = ["conv/kernel", "conv/bias", "logits/kernel", "logits/bias"]
    for first in (GRAPH, EAGER):
        assert weights_written(training.in_steps(first)) == Counter([*plain, "norm/gamma", "norm/beta"])
    assert weights_written(training.in_steps(XLA)) == Counter(plain)
    assert weights_written(training.in_steps(MIRRORED)) == Counter(plain * 2)


@pytest.mark.parametrize(("first", "model"), [(GRAPH, "graph"), (EAGER, "eager"), (RECURRENT, "recurrent")])
def test_layer_phase_and_line(training, first, model):
    ops = training.in_steps(first)
    (squash,) = [op for op in ops if op["layer"] == f"{model}/squash" and op["phase"] == "forward"]
    assert squash["op"] == "Tanh"
    assert squash["location"] == {"file": "tensorflow_training.py", "line": training.line("squash")}
    assert squash["mode"].startswith("threads=")
    assert all((op["node"] is None) == (first == EAGER) for op in ops if op["layer"])
    assert {op["phase"] for op in ops if "Backprop" in op["op"]} == {"backward"}
    assert {op["phase"] for op in ops if weights_written([op])} == {"optimizer"}


def test_gradient_node_is_shown_at_its_forward_op(training):
    ops = training.in_steps(GRAPH)
    (gradient,) = [op for op in ops if op["op"] == "TanhGrad"]
    assert (gradient["forward"], gradient["layer"]) == ("Tanh", "graph/squash")
    assert gradient["location"]["line"] == training.line("squash")
    in_loop = [op for op in training.in_steps(RECURRENT) if op["op"] == "SigmoidGrad"]
    assert {(op["layer"], op["phase"]) for op in in_loop} == {("recurrent/lstm", "backward")}


def test_fused_kernel_names_its_parts(training):
    (conv,) = [op for op in training.in_steps(GRAPH) if "FusedConv2D" in op["op"]]
    assert (conv["kernel"], conv["layer"]) == ("BiasAdd+Relu", "graph/conv")


def test_dataset_functions_are_background_and_batches_are_imports(training):
    mapped = training.at("map")
    assert {(op["op"], op["phase"]) for op in mapped} == {("Sqrt", None)}
    (batch,) = [op for op in training.in_steps(GRAPH) if op["kind"] == "import"]
    assert batch["outputs"][0]["digest"] in [op["outputs"][0]["digest"] for op in mapped]


def test_xla_step_is_one_op_with_its_variables(training):
    (step,) = [op for op in training.in_steps(XLA) if op["kind"] == "compute"]
    assert (step["kernel"], step["phase"]) == ("XLA", "optimizer")
    before, after = (
        [operand["digest"] for operand in step[side] if (operand["name"] or "").endswith("logits/bias")]
        for side in ("inputs", "outputs")
    )
    assert before[0] != after[0]


def test_replicas_share_node_names_and_meet_in_a_collective(training):
    ops = training.in_steps(MIRRORED)
    first, second = (
        Counter(
            (op["node"], op["phase"], op["location"]["line"], str([i["shape"] for i in op["inputs"]]))
            for op in ops
            if op["replica"] == replica
            and (op["layer"] or op["kind"] == "collective" or weights_written([op]))
        )
        for replica in (0, 1)
    )
    assert first and first == second
    a, b = [op for op in ops if op["kind"] == "collective"]
    assert {a["replica"], b["replica"]} == {0, 1}
    assert (a["phase"], a["location"]["line"]) == ("optimizer", training.line("update"))
    assert len(a["inputs"]) == 1 and a["inputs"][0]["digest"] != b["inputs"][0]["digest"]
    assert a["outputs"][0]["digest"] == b["outputs"][0]["digest"]
    assert "Add" not in types(ops)
    assert {op["replica"] for op in training.at("loss") if op["op"] == "Cos"} == {0, 1}


def test_views_are_not_ops_but_keep_the_data_flow(special):
    (write,), (read,) = special.at("write"), special.at("read view")
    assert special.at("views") == []
    row_bytes = 16 * 4
    assert place(read["inputs"][0]) == (write["outputs"][0]["storage"], row_bytes)
    assert "fresh" not in read["inputs"][0]["flags"]
    assert types(special.at("copying slice")) == ["StridedSlice"]


def test_constant_at_a_reused_address_has_no_writer(special):
    assert [op["inputs"][0]["flags"] for op in special.at("constants")] == [["fresh"]] * 8


def test_variables(special):
    update = special.at("update weight")[-1]
    assert [update["inputs"][0]["name"], update["outputs"][0]["name"]] == ["weight", "weight"]
    assert "weight" in update["outputs"][0]["flags"]
    assert "weight" not in special.at("update total")[-1]["outputs"][0]["flags"]
    (gather,), scatter = special.at("gather"), special.at("scatter")[-1]
    assert gather["inputs"][0]["digest"] == update["outputs"][0]["digest"] != scatter["outputs"][0]["digest"]
    (compiled,) = special.at("compiled")
    assert (compiled["op"], compiled["node"]) == ("__inference_compiled", None)
    assert [compiled[side][-1]["value"] for side in ("inputs", "outputs")] == [2, 2 + sum(range(64))]


def test_reference_variable_in_a_session(special):
    (update,) = special.at("reference")
    assert (update["op"], update["phase"]) == ("ApplyGradientDescent", "optimizer")
    before, after = update["inputs"][0], update["outputs"][0]
    assert place(before) == place(after) and before["digest"] != after["digest"]
    assert "weight" in after["flags"]


def test_large_tensor_that_is_read_often_has_its_current_digest(special):
    digests = [op["inputs"][0]["digest"] for op in special.at("reread")]
    assert digests == digests[:1] * 3 + digests[3:4] * 3 and digests[0] != digests[3]
    written = special.at("before change")[-1]["outputs"][0]["digest"]
    first, second = (op["inputs"][0]["digest"] for op in special.at("after change"))
    assert first == second != written


def test_generator_advances(special):
    first, second = special.at("draw")
    assert first["inputs"][-1]["role"] == "generator"
    assert first["inputs"][-1]["digest"] != first["outputs"][0]["digest"]
    assert first["outputs"][0]["digest"] == second["inputs"][-1]["digest"]


def test_kinds(special):
    assert [op["kind"] for op in special.at("empty") + special.at("parse")] == ["allocate", "import"]
    assert [op["phase"] for op in special.at("generator")] == [None] * 3
    assert types(op for op in special.at("batches") if op["phase"]) == ["IteratorGetNext"] * 3


def test_lines_of_nodes_that_share_a_name(special):
    """Each Exp runs in its own function, and again inlined into another; AutoGraph has rewritten them all."""
    for comment in ("first", "second"):
        assert types(special.at(comment)).count("Exp") == 2
    assert types(special.at("in loop")) == ["Sin"] * 3
    assert [(op["op"], op["phase"]) for op in special.at("not inlined")] == [("Atan", "forward")]


def test_tensor_list_carries_its_elements(special):
    ops = special.at("list")
    (stack,) = [op for op in ops if op["op"] == "TensorListStack"]
    rows = {place(op["outputs"][0]) for op in ops if op["op"] == "Sinh"}
    assert len(rows) == 4 and rows <= {place(operand) for operand in stack["inputs"]}


def test_restoring_a_checkpoint_is_not_a_step(special):
    assert {op["step"] for op in special.at("last")} == {1}


def test_what_cannot_be_traced_is_said(nd, tensorflow_python):
    program = """
        import tensorflow as tf
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            session.run(tf.Variable(1.0).initializer)
        with tf.device("/device:XLA_CPU:0"):
            print(float(tf.square(3.0)))
    """
    env = {"TF_XLA_FLAGS": "--tf_xla_enable_xla_devices"}
    trace = nd.trace(tensorflow_python, nd.write("other.py", program), env=env)
    assert trace.stdout == "9.0\n"
    assert "XLA device, which is not traced" in trace.stderr
    assert "XLA device, which is not traced" in nd.run("show", trace.path).stdout
    assert nd.diff(trace, trace)["verdict"] == "inconclusive"
    assert [op["gap"] for op in nd.ops(trace)] == ["a variable of a tf.compat.v1 session"]


def test_joining_a_cluster_is_said(nd, tensorflow_python):
    program = """
        import socket
        import tensorflow as tf
        reservation = socket.socket()
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        cluster = tf.train.ClusterSpec({"worker": [f"127.0.0.1:{reservation.getsockname()[1]}"]})
        tf.square(2.0)
        tf.config.experimental_connect_to_cluster(cluster, "worker", protocol="grpc")
        print(float(tf.square(3.0)))
    """
    trace = nd.trace(tensorflow_python, nd.write("cluster.py", program))
    assert trace.stdout == "9.0\n"
    assert "joined a cluster" in trace.stderr
    assert nd.diff(trace, trace)["verdict"] == "inconclusive"


def test_unreadable_build_is_said_and_runs_on(nd):
    """The stand-in has TensorFlow's entry point, and nothing else of it."""
    library = "void TFE_Execute(void *op, void **results, int *count, void *status) { *count = 7; }"
    program = """
        void TFE_Execute(void *op, void **results, int *count, void *status);
        int main(void) { int count; TFE_Execute(0, 0, &count, 0); return count; }
    """
    nd.execute("cc", "-shared", "-fPIC", "-o", "libtensorflow.so", nd.write("library.c", library))
    nd.execute("cc", "-o", "program", nd.write("program.c", program), nd.folder / "libtensorflow.so")
    trace = nd.trace("./program", status=7)
    assert "the tensorflow probe is off, and the program runs on: this build lacks TF_Version" in trace.stderr
    assert "this build lacks TF_Version" in nd.run("show", trace.path).stdout
