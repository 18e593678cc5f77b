"""What the PyTorch probe records of eager programs, on every supported build."""

import struct

import pytest
from harness import PROGRAMS, digest

EAGER = PROGRAMS / "pytorch_probe" / "eager.py"
SOURCE = EAGER.read_text().splitlines()


@pytest.fixture(scope="module")
def trace(nd_module, any_torch_python):
    return nd_module.trace(any_torch_python, EAGER)


@pytest.fixture(scope="module")
def section(nd_module, trace):
    """The ops under one of the program's functions, or just those of one name."""
    records = nd_module.ops(trace)

    def select(function, name=None):
        found = [
            op for op in records if function in (frame["function"] for frame in op["stack"] if frame["user"])
        ]
        return [op for op in found if name in (None, op["op"].removeprefix("aten::"))]

    return select


def names(ops):
    return [op["op"].removeprefix("aten::") for op in ops]


def tensors(operands):
    return {operand["name"]: operand for operand in operands if operand["role"] == "tensor"}


def generators(operands):
    return [operand for operand in operands if operand["role"] == "generator"]


def source(op):
    return SOURCE[op["location"]["line"] - 1].strip()


def test_results_are_those_of_an_untraced_run(nd_module, trace, any_torch_python):
    assert trace.stdout == nd_module.execute(any_torch_python, EAGER).stdout
    assert "training" in trace.stdout


def test_the_build_is_noted(nd_module, trace, any_torch_python):
    shown = nd_module.show(trace)
    notes = shown["processes"][0]["notes"]
    assert shown["problems"] == []
    assert notes["probe.pytorch"].startswith(f"torch {notes['package.torch']}")
    assert notes["pytorch.cpu_capability"] in ("NO AVX", "DEFAULT", "AVX2", "AVX512")


def test_a_step_has_its_ops_and_phases(section):
    step = [op for op in section("training") if op["step"] == 1 and op["kind"] == "compute"]
    phases = {
        phase: " ".join(names(op for op in step if op["phase"] == phase))
        for phase in {op["phase"] for op in step}
    }
    assert phases == {
        "forward": "randn convolution add_ native_batch_norm addmm _log_softmax nll_loss_forward ones_like",
        "backward": "nll_loss_backward _log_softmax_backward_data mm mm sum "
        "native_batch_norm_backward convolution_backward",
        "optimizer": "_foreach_add_",
    }
    assert not any(op["gap"] for op in step)


def test_a_backward_op_points_at_its_forward_op(section):
    op = section("training", "convolution_backward")[0]
    assert (op["forward"], op["layer"]) == ("aten::convolution", "model.0")
    assert source(op).startswith("out = model(")


def test_the_loss_and_the_weights_are_marked(section):
    loss = tensors(section("training", "nll_loss_forward")[0]["outputs"])["output"]
    seed = tensors(section("training", "ones_like")[0]["inputs"])["self"]
    assert (seed["flags"], seed["digest"], seed["storage"]) == (["loss"], loss["digest"], loss["storage"])
    inputs = tensors(section("training", "convolution")[0]["inputs"])
    assert (inputs["input"]["flags"], inputs["weight"]["flags"]) == ([], ["weight"])


def test_updates_that_are_not_returned_are_hashed(section):
    written = section("training", "_foreach_add_")[0]["outputs"]
    before, after = (tensors(op["inputs"])["weight"] for op in section("training", "convolution")[:2])
    assert len(written) == 6
    assert before["digest"] != written[0]["digest"] == after["digest"]
    assert {"self", "exp_avgs", "exp_avg_sqs"} <= set(tensors(section("fused_optimizer")[-1]["outputs"]))


def test_batch_norm_writes_its_statistics_in_training_only(section):
    ops = section("training", "native_batch_norm")
    assert ["running_var" in tensors(op["outputs"]) for op in ops] == [True, True, False]


def test_a_closure_is_not_the_optimizer(section):
    assert [op["phase"] for op in section("closure")] == ["forward"] * 4 + ["backward"] * 2 + ["optimizer"]


def test_recomputation_keeps_its_own_line(section):
    again = section("recomputed", "sin")[1]
    assert (again["phase"], again["forward"], source(again)) == ("backward", None, "return x.sin().exp()")


def test_views_are_places_not_ops(section):
    made, negated = section("views")
    read = negated["inputs"][0]
    assert (read["storage"], read["offset"], read["shape"]) == (made["outputs"][0]["storage"], 16, [4])


def test_what_is_only_written_is_not_read(section):
    empty, _, copy, add, multiply, like, _ = section("buffers")
    assert (empty["kind"], empty["outputs"][0]["digest"]) == ("allocate", None)
    assert (set(tensors(copy["inputs"])), set(tensors(add["inputs"]))) == ({"src"}, {"self"})
    assert (add["outputs"][0]["offset"], add["outputs"][0]["flags"]) == (12, [])
    assert multiply["inputs"][0]["digest"] != multiply["outputs"][0]["digest"]
    assert (like["inputs"][0]["digest"], like["outputs"][0]["flags"]) == (None, ["fresh"])


def test_what_autograd_saves_inside_an_op_has_a_writer(section):
    assert names(section("in_place"))[1:4] == ["mul", "clone", "silu_"]
    saved = section("in_place", "clone")[0]["outputs"][0]
    read = tensors(section("in_place", "silu_backward")[0]["inputs"])["self"]
    assert (read["storage"], read["digest"]) == (saved["storage"], saved["digest"])


def test_data_that_enters_and_leaves(section):
    ops = section("boundary")
    assert [op["kind"] for op in ops] == ["import", "compute", "export", "export", "export", "import"]
    assert ops[0]["outputs"][0]["digest"] is None
    assert ops[4]["op"] == "torch::save"
    assert ops[5]["outputs"][0]["digest"] == ops[4]["inputs"][0]["digest"] == ops[1]["outputs"][0]["digest"]


def test_arguments_are_inputs(section):
    first, second, third = ([each["digest"] for each in op["inputs"]] for op in section("arguments", "sum"))
    assert first == third != second
    scalar = section("buffers", "mul_")[0]["inputs"][1]
    assert (scalar["role"], scalar["value"]) == ("argument", 3)


def test_a_draw_has_its_generator(section):
    default, own, nothing = section("randomness", "rand")
    (before,), (after,) = generators(default["inputs"]), generators(default["outputs"])
    assert before["digest"] != after["digest"]
    assert generators(section("randomness", "bernoulli_")[0]["inputs"])[0]["digest"] == after["digest"]
    assert int(generators(own["inputs"])[0]["digest"][:16], 16) == 5
    assert generators(nothing["inputs"]) == []


def test_an_op_that_throws_is_dropped(section):
    assert names(section("throwing")) == ["ones", "exp", "exp"]


def test_modes(section):
    assert section("modes", "mm")[0]["mode"] == "threads=1 autocast=bfloat16"
    assert section("modes", "mm")[0]["inputs"][0]["dtype"] == "bfloat16"
    changed = "threads=1 deterministic=1 mkldnn=0 flush_denormal=1 matmul_precision=medium"
    assert section("modes", "tanh")[0]["mode"] == changed
    assert section("modes", "cos")[0]["mode"] == "threads=1"


def test_the_backend_is_the_kernel(section):
    kernels = [op["kernel"] for op in section("backends", "convolution")]
    assert kernels == ["aten::mkldnn_convolution", "aten::_slow_conv2d_forward"]


def test_sparse_quantized_and_conjugate_tensors_are_hashed(section):
    assert not any(op["gap"] for op in section("layouts"))
    assert tensors(section("layouts", "_to_sparse")[0]["outputs"])["indices"]["shape"] == [2, 3]
    by_tensor, by_channel = (set(tensors(op["inputs"])) for op in section("layouts", "dequantize"))
    assert (by_tensor, by_channel) == ({"self", "scale_and_zero_point"}, {"self", "scales", "zero_points"})
    assert (
        section("layouts", "sqrt")[0]["inputs"][0]["digest"]
        == section("layouts", "eye")[0]["outputs"][0]["digest"]
    )


def test_what_cannot_be_hashed_is_uncovered(section):
    gaps = {op["op"]: op["gap"] for op in section("unreadable")}
    assert gaps["aten::to_mkldnn"] == "a tensor in an opaque layout"
    assert gaps["aten::relu"] == "a nested tensor"
    assert gaps["tests::count"] == "a tensor whose storage was freed"


def test_a_cuda_tensor_is_uncovered_and_never_read(nd_module, trace, section):
    if "+cu" not in nd_module.show(trace)["processes"][0]["notes"]["probe.pytorch"]:
        pytest.skip("this build cannot make a CUDA tensor")
    (op,) = section("on_a_gpu", "tests::touch")
    assert op["gap"] in ("a tensor on a GPU that PyTorch cannot use", "a tensor on a GPU that is not traced")
    operands = [(each["shape"], each["digest"], each["flags"]) for each in op["inputs"] + op["outputs"]]
    assert operands == [([4, 4], None, ["uncovered"])] * 2


def test_ops_without_values_are_skipped(section):
    assert names(section("fake")) == ["zeros_like"]


def test_wrappers_are_seen_through(section):
    assert [op["gap"] for op in section("subclass")] == [None, None, "a tensor subclass"]
    assert not any(op["gap"] for op in section("transforms"))
    assert section("transforms", "cos")[0]["inputs"][0]["shape"] == [2, 3]


def test_a_large_table_is_not_hashed_for_a_lookup(section):
    assert [op["inputs"][0]["digest"] is None for op in section("lookup", "index")] == [True, False]


def test_boxed_calls_show_their_own_operands(section):
    (update,) = section("boxed", "_foreach_mul_")
    assert update["inputs"][0]["digest"] == section("boxed", "exp")[0]["outputs"][0]["digest"]
    assert update["outputs"][0]["digest"] not in (None, update["inputs"][0]["digest"])
    sine, in_place, total = section("boxed")[-3:]
    assert in_place["inputs"][0]["digest"] == sine["outputs"][0]["digest"]
    assert in_place["outputs"][0]["digest"] == tensors(total["inputs"])["other"]["digest"]


def test_openmp_threads_record_nothing_of_their_own(nd_module, trace, section):
    assert section("slow_threads", "convolution")[0]["mode"] == "threads=2"
    assert {op["thread"] for op in nd_module.ops(trace)} == {0}


@pytest.mark.long("old", "conda")
def test_only_a_real_read_of_unwritten_memory_shows(nd, any_torch_python):
    def trace(fill):
        env = {"MALLOC_PERTURB_": fill, "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
        return nd.trace(any_torch_python, PROGRAMS / "pytorch_probe" / "scratch.py", env=env)

    def digests(op):
        return [each["digest"] for each in op["inputs"] + op["outputs"]]

    a, b = trace("85"), trace("170")
    ops = nd.ops(a)
    differing = [op for op, other in zip(ops, nd.ops(b), strict=True) if digests(op) != digests(other)]
    assert [name for name in names(differing) if "prepack" not in name] == [
        "sign",
        "sum",
        "_local_scalar_dense",
    ]
    report = nd.diff(a, b)
    assert (report["first"]["op"], report["cause"]["kind"], report["others"]) == (
        "aten::sign",
        "uninitialized",
        [],
    )

    written = {
        each["storage"] for op in ops if op["op"] == "quantized::linear_prepack" for each in op["outputs"]
    }
    linear = next(op for op in ops if op["op"] == "quantized::linear_dynamic")
    assert tensors(linear["inputs"])["W_prepack"]["storage"] in written


def test_a_large_tensor_has_the_digest_of_its_elements(section):
    (op,) = section("large", "neg")
    assert op["outputs"][0]["digest"] == digest(
        struct.pack(f"{1 << 18}f", *(-float(i) for i in range(1 << 18)))
    )
