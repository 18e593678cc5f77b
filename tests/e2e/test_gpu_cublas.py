"""The probe of cuBLAS and cuBLASLt: on the simulated GPU, and in the real libraries as far as they go."""

import os
import struct

import pytest
from conftest import interpreter
from cublas_calls import MATMULS, MATMULS_OF_13, ROUTINES
from gpu import built
from gpu_libraries import (
    attached_to_real_libraries,
    bundled,
    byte_offsets,
    check_digests,
    first_origin,
    named,
    settings,
    snapshots,
    trace,
)
from harness import digest

SETUP = """
A, B, C, D, E, F = (buffer(floats(256, seed)) for seed in range(6))
h = made(blas.Create_v2)
one, zero, N, T, LOWER, UPPER, LEFT, RIGHT, UNIT = f32(1), f32(0), 0, 1, 0, 1, 0, 1, 1
R_32F, R_16F, R_16BF, R_8I, R_32I, E4M3, COMPUTE_32F = 0, 2, 14, 3, 10, 28, 68
result = ctypes.create_string_buffer(16)
"""


def library_ops(nd, done):
    return [op for op in nd.ops(done) if op["op"].startswith("cublas")]


def elements(operands, buffers):
    """A triangle is several operands, which must not overlap."""
    found = {}
    for operand in (operand for operand in operands if operand["storage"]):
        assert operand["digest"]
        _, seen = found.setdefault(operand["name"].split("[")[0], (buffers[operand["storage"]], set()))
        own = {(operand["dtype"], offset) for offset in byte_offsets(operand)}
        assert not own & seen
        seen |= own
    return found


def check_table(nd, table, setup, library, env=None):
    script = (
        SETUP + setup + "\nsnapshot()\n" + "".join(f"{library}.{call}; snapshot()\n" for call, *_ in table)
    )
    done = trace(nd, script, env)
    memory, ops = snapshots(done), library_ops(nd, done)
    buffers = dict(zip(memory[0], "ABCDEF", strict=True))
    for (call, reads, writes), op, before, after in zip(table, ops, memory[:-1], memory[1:], strict=True):
        assert (elements(op["inputs"], buffers), elements(op["outputs"], buffers), op["gap"]) == (
            reads,
            writes,
            None,
        ), call
        check_digests(op, before, after)
    return ops, memory


def lt_setup(environment):
    path = bundled(environment, "libcublasLt")
    return f"lt = Lt({str(path)!r}); L, O = lt.layout, lt.operation\n", {"SIM_CUBLASLT": str(path)}


def test_routines_record_the_elements_that_they_use(nd):
    ops, memory = check_table(nd, ROUTINES, "", "blas")
    by_name = {op["op"]: op for op in reversed(ops)}
    assert [op["op"] for op in ops[:2]] == ["cublasSgemm"] * 2
    assert [(child["name"], child["kind"]) for child in ops[0]["children"]][0] == ("cublasSgemm", "call")
    assert ops[0]["children"][1]["name"] == "sim_sgemm_splitk"
    assert memory[0] != memory[1]
    # A packed matrix has the digest that a copy or a framework finds for the same bytes.
    packed = named(ops[1]["inputs"])["A"]
    assert (packed["shape"], packed["digest"]) == ([3, 2], digest(memory[1][packed["storage"]][:24]))
    results = {
        name: op["outputs"][0]["dtype"] for name, op in by_name.items() if "result" in named(op["outputs"])
    }
    assert results == {"cublasSdot": "float32", "cublasDotEx": "float16", "cublasScnrm2": "float32",
                       "cublasSasum": "float32", "cublasIsamax": "int64"}  # fmt: skip
    assert "reversed y" in named(by_name["cublasSdot"]["inputs"])
    assert settings(by_name["cublasGemmEx"]) == "algorithm=ALGO3 math=32F"
    assert settings(by_name["cublasGemmStridedBatchedEx"]) == "algorithm=DEFAULT_TENSOR_OP math=32I"
    assert named(by_name["cublasGemmStridedBatchedEx"]["inputs"])["alpha"]["dtype"] == "int32"


@pytest.mark.parametrize("environment, more", [("torch-old", []), ("torch", MATMULS_OF_13)], ids=["12", "13"])
def test_real_descriptors_are_read_back(nd, environment, more):
    setup, env = lt_setup(environment)
    ops, _ = check_table(nd, MATMULS + more, setup, "lt", env)
    assert settings(ops[0]) == (
        "algorithm=algo0:tile=15,stages=12,splitk=4,reduction=COMPUTE_TYPE,cluster=3 math=32F workspace=512"
    )
    assert settings(ops[len(MATMULS) - 1]) == "algorithm=DEFAULT math=32F,FAST_ACCUM workspace=0"


def test_factors_and_results_on_the_host_and_on_the_device(nd):
    script = """
blas.Sdot_v2(h, 2, buffer(f32(1, 2)), 1, buffer(f32(3, 4)), 1, result)
blas.SetPointerMode_v2(h, 1)
factors = buffer(f32(2, 0))
snapshot()
blas.Sgemm_v2(h, N, N, 3, 4, 2, factors, A, 3, B, 2, factors + 4, C, 3)
blas.Sdot_v2(h, 5, A, 1, B, 1, D)
snapshot()"""
    done = trace(nd, SETUP + script)
    on_host, product, on_device = library_ops(nd, done)
    assert on_host["outputs"][0]["digest"] == digest(struct.pack("<f", 11))
    inputs = named(product["inputs"])
    assert (inputs["alpha"]["digest"], inputs["beta"]["offset"]) == (digest(struct.pack("<f", 2)), 4)
    assert (inputs["C"]["digest"], inputs["C"]["flags"]) == (None, ["unhashed"])
    assert on_device["outputs"][0]["storage"] and on_device["outputs"][0]["digest"]
    for op in product, on_device:
        check_digests(op, *snapshots(done))


def test_calls_that_fail_read_nothing_and_are_no_ops(nd):
    script = """
blas.Sgemm_v2(None, N, N, 3, 4, 2, 8, A, 3, B, 2, 8, C, 3, status=1)
for m, lda, trans, alpha in (-1, 3, N, 8), (3, 2, N, 8), (3, 3, 9, 8), (3, 3, N, None):
    blas.Sgemm_v2(h, trans, N, m, 4, 2, alpha, A, lda, B, 2, 8, C, 3, status=7)"""
    done = trace(nd, SETUP + script, log=nd.folder / "log")
    assert library_ops(nd, done) == []
    assert "cuLaunchKernel" not in (nd.folder / "log").read_text()


def test_arrays_of_pointers_are_not_covered(nd):
    script = SETUP + (
        "a, b, c = (buffer(struct.pack('2Q', at, at + 64)) for at in (A, B, C))\n"
        "blas.SgemmBatched(h, N, N, 3, 4, 2, one, a, 3, b, 2, zero, c, 3, 2)\nwait()"
    )
    a, b = trace(nd, script), trace(nd, script)
    (op,) = library_ops(nd, a)
    assert (op["outputs"][0]["shape"], op["outputs"][0]["flags"]) == ([2, 4, 3], ["uncovered"])
    assert "array of pointers" in op["gap"]
    assert nd.diff(a, b)["verdict"] == "inconclusive"


def test_what_a_call_does_not_read_may_differ(nd):
    script = """
for padding in A + 12, A + 28, B + 4, C:
    write_unseen(padding, f32({}))
blas.Ssymv_v2(h, UPPER, 3, one, B, 3, E, 1, zero, D, 1)
blas.Sgemm_v2(h, N, N, 3, 1, 2, one, A, 4, D, 2, zero, C, 3)
fetch(C, 3)"""
    a, b = (trace(nd, SETUP + script.format(value)) for value in (1, 2))
    assert nd.diff(a, b)["verdict"] == "identical"


GEMM = "blas.Sgemm_v2(h, N, N, 8, 8, 16, one, A, 8, B, 16, zero, C, 8)\n"
GEMM_EX = (
    "blas.GemmEx(h, N, N, 8, 8, 16, one, A, R_32F, 8, B, R_32F, 16, zero, C, R_32F, 8, COMPUTE_32F, {})\n"
)
SYMV = "blas.Ssymv_v2(h, LOWER, 16, one, A, 16, B, 1, zero, C, 1)\n"
MATMUL = "lt.matmul(O(), one, (A, L(8, 16, 8)), (B, L(16, 8, 16)), zero,"
MATMUL += " *[(C, L(8, 8, 8))] * 2, lt.algorithm(1, 1, {}, 2))\n"
ON_TWO_STREAMS = GEMM.replace("C,", "E,") + "wait(); blas.SetStream_v2(h, stream())\n" + GEMM
THEN = "blas.Sgemm_v2(h, N, N, 4, 4, 4, one, C, 4, B, 4, zero, D, 4); fetch(D, 16)"


@pytest.mark.parametrize(
    "script, values, op, cause, evidence",
    [
        (GEMM_EX, (0, 1), "cublasGemmEx", "algorithm-choice", "ALGO0 in A and ALGO1 in B"),
        (MATMUL, (2, 4), "cublasLtMatmul", "algorithm-choice", "splitk=4"),
        (
            "blas.SetMathMode(h, {})\n" + GEMM,
            (0, 3),
            "cublasSgemm",
            "precision",
            "DEFAULT in A and TF32 in B",
        ),
        ("blas.SetAtomicsMode(h, {})\n" + SYMV, (1, 1), "cublasSsymv", "race", "atomics"),
        (ON_TWO_STREAMS, (0, 0), "cublasSgemm", "race", "workspace"),
    ],
    ids=["algorithm", "split-k", "math", "atomics", "workspace"],
)
def test_the_cause_is_named(nd, script, values, op, cause, evidence):
    setup, env = lt_setup("torch") if script is MATMUL else ("", {})
    a, b = (
        trace(nd, SETUP + setup + script.format(value) + THEN, env, seed=seed)
        for seed, value in enumerate(values)
    )
    first, found, text = first_origin(nd.diff(a, b))
    assert (first["op"], first["kind"], first["call"], found) == (op, "computed", op, cause)
    assert evidence in text


def test_a_workspace_is_shared_only_by_streams_that_use_the_pool(nd):
    script = f"""
first, second = stream(), stream()
def multiply(h, on, workspace=None):
    blas.SetStream_v2(h, on)
    if workspace:
        blas.SetWorkspace_v2(h, workspace, 1024)
    {GEMM.strip()}
    wait()
multiply(h, first); multiply(h, second, F); multiply(h, first); multiply(h, second)
blas.Destroy_v2(h)
multiply(made(blas.Create_v2), second)
import os; os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
h = made(blas.Create_v2)
multiply(h, first); multiply(h, second)"""
    extras = [settings(op).removeprefix("math=DEFAULT") for op in library_ops(nd, trace(nd, SETUP + script))]
    assert extras == ["", " workspace=1024", "", " shared_workspace=1", "", "", ""]


@pytest.mark.parametrize("environments, last", [(("torch-old", "torch"), 13), (("torch", "torch-old"), 12)])
def test_the_real_libraries_of_cuda_12_and_13_in_one_process(nd, environments, last):
    paths = [bundled(name, library) for name in environments for library in ("libcublasLt", "libcublas")]
    assert attached_to_real_libraries(nd, "cublas", paths).startswith(f"cuBLAS {last}.")


def test_inside_a_frameworks_op_calls_are_children_and_trials_are_dropped(nd):
    script = f"""
import torch
ranks = clique(2)
use(0)
def body(tensor):
    blas.Ssymv_v2(h, LOWER, 16, one, A, 16, B, 1, zero, D, 1)
    for algorithm in 0, 1, 2, 1:
        {GEMM_EX.format("algorithm").strip()}
    with group():
        for r in ranks: nccl.AllReduce(r.x, r.y, 8, 7, 0, *r.on)
library = torch.library.Library("test", "DEF")
library.define("tuned(Tensor(a!) tensor) -> ()")
library.impl("tuned", body, "CPU")
torch.ops.test.tuned(torch.ones(2))
wait()"""
    ops = nd.ops(trace(nd, SETUP + script, python=interpreter("torch-conda"), devices=2))
    assert not [op for op in ops if op["op"].startswith(("cublas", "nccl"))]
    (op,) = (op for op in ops if op["op"] == "test::tuned")
    assert [(child["name"], child["settings"]) for child in op["children"] if child["kind"] == "call"] == [
        ("cublasSsymv", "math=DEFAULT"),
        ("cublasGemmEx", "algorithm=ALGO1 math=32F"),
        ("ncclAllReduce", "ranks=2"),
    ]
    assert [child["name"] for child in op["children"][1::2]] == [
        "sim_sgemm_splitk",
        "sim_sgemm_splitk",
        "ncclDevKernel_AllReduce_Sum_f32_RING_LL",
    ]


def test_the_half_precision_routines_have_their_twins_signatures(nd):
    """The header declares them for C++ alone, so the probe's own compiler can check only the twins."""
    source = """
        #include <cublas_v2.h>
        #include <type_traits>
        template <class T> struct halved { using type = T; };
        template <> struct halved<float> { using type = __half; };
        template <class T> struct halved<const T> { using type = const typename halved<T>::type; };
        template <class T> struct halved<T *> { using type = typename halved<T>::type *; };
        template <class R, class... A>
        struct halved<R(A...)> { using type = R(typename halved<A>::type...); };
        #define TWINS(name) \\
            static_assert(std::is_same_v<halved<decltype(cublasS##name)>::type, decltype(cublasH##name)>);
        TWINS(gemm) TWINS(gemmBatched) TWINS(gemmStridedBatched)
        TWINS(gemm_64) TWINS(gemmBatched_64) TWINS(gemmStridedBatched_64)
    """
    built("cublas")
    include = os.environ.get("CUDA_HOME", "/usr/local/cuda") + "/include"
    nd.execute("c++", "-std=c++17", "-fsyntax-only", "-isystem", include, nd.write("twins.cc", source))
