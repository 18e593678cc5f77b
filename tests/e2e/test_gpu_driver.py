"""The probe of the CUDA driver, on the simulated one."""

import struct

import harness
import pytest
from gpu import calls, program, simulated, synchronising_calls

COUNTING = list(range(32))


def digest(words):
    return harness.digest(struct.pack(f"<{len(words)}I", *words))


def plus(amount):
    return digest([word + amount for word in COUNTING])


def tensors(operands):
    return [operand for operand in operands if operand["role"] == "tensor"]


def digests(operands):
    return [operand["digest"] for operand in tensors(operands)]


def run(nd, *scenarios, name="driver", env=None, flags=(), **settings):
    """Traces the program, which must behave as it does untraced."""
    command = program(name), *scenarios
    plain = nd.execute(*command, env=simulated(**settings))
    trace = nd.trace(*command, env=simulated(**settings) | (env or {}), flags=flags)
    assert trace.stdout == plain.stdout
    return trace


def work(nd, trace):
    return [op for op in nd.ops(trace) if op["kind"] != "allocate"]


def named(nd, trace, name):
    return [op for op in nd.ops(trace) if op["op"] == name]


def reasons(nd, trace):
    return {gap["reason"] for gap in nd.show(trace)["gaps"]}


def test_a_kernels_operands_are_inferred_from_its_parameters(nd):
    trace = run(nd, "parameters")
    scale, pair, packed, contextless, aliased = work(nd, trace)[2:7]
    tripled = [3 * word for word in COUNTING]
    assert scale["op"] == "demo::scale"
    assert [(o["name"], o["dtype"], o["shape"]) for o in scale["inputs"]] == [
        ("arg2", "int32", []),
        ("arg0", "int32", [32]),
        ("arg1", "int32", [32]),
    ]
    assert scale["inputs"][0]["value"] == 3
    assert (digests(scale["inputs"]), digests(scale["outputs"])) == ([plus(0), digest([])], [digest(tripled)])
    assert all("inferred" in operand["flags"] for operand in tensors(scale["inputs"] + scale["outputs"]))
    assert [(child["symbol"], child["settings"]) for child in scale["children"]] == [
        ("_ZN4demo5scaleIiEEvPKT_PS1_S1_", "grid=1,1,1 block=32,1,1 shared=0")
    ]
    assert (pair["inputs"], digests(pair["outputs"])) == (tensors(pair["inputs"]), [digest(tripled)] * 2)
    raised = tripled[:16] + [word + 5 for word in tripled[16:]]
    assert digests(packed["outputs"]) == [digest(raised)]
    sums = [a + b for a, b in zip(raised, tripled, strict=True)]
    assert (contextless["op"], digests(contextless["outputs"])[1]) == ("add", digest(sums))
    assert digests(aliased["outputs"]) == [digest([2 * word for word in sums])]
    notes = nd.show(trace)["processes"][0]["notes"]
    assert notes["probe.cuda"].startswith("CUDA driver 1")
    assert (notes["gpu.count"], bool(notes["gpu.model"])) == ("1", True)


# The plain name, and each parameter's type, with ! if it is written.
SYMBOLS = {
    "_Z3addPKfS0_Pf": "add float32 float32 float32!",
    "_ZN1a1b3sumEPdPKiS1_": "a::b::sum float64! int32 float64!",
    "_ZL5localPrVKsPvPKb": "local int16 uint8! bool",
    "_Z4halfPK6__halfPS_S1_": "half float16 float16! float16",
    "_ZN2at6native4normIN3c108BFloat16ELi4EfEEvPKT_PT1_PS4_": "at::native::norm bfloat16 float32! bfloat16!",
    "_ZN43_GLOBAL__N__9f1c2d3e_10_reduce_cu_1a2b3c4d_4scanEPjPKmS0_": "scan uint32! uint64 uint32!",
    "_Z4wrapI3BoxIfLb1EEEvPT_PKS1_Pl": "wrap uint8! uint8 int64!",
    "_Z5applyIZ4mainEUlfE_EvPKfPfS3_": "apply uint8! uint8! uint8!",
    "_Z9truncated": "truncated uint8! uint8! uint8!",
    "_Z99short": "_Z99short uint8! uint8! uint8!",
    "_Z1fPfS9_PKf": "f float32! uint8! uint8!",
    "_Z1f" + "P" * 400: "f uint8! uint8! uint8!",
}


def test_names_and_types_are_read_from_mangled_symbols(nd):
    trace = nd.trace(program("driver"), "symbols", env=simulated(), input="\n".join(SYMBOLS))

    def summary(op):
        written = {operand["name"] for operand in op["outputs"]}
        return " ".join([op["op"], *(o["dtype"] + "!" * (o["name"] in written) for o in op["inputs"])])

    assert [summary(op) for op in work(nd, trace)[3:]] == list(SYMBOLS.values())


def test_copies_and_memsets_have_exact_ranges(nd):
    ops = work(nd, run(nd, "copies"))
    rows = [10, 10, *[7] * 6, 17, 18, *[7] * 22]
    assert [
        (op["op"], op["kind"], [(o["offset"], o["shape"], o["digest"]) for o in operands])
        for op in ops[:-1]
        for operands in [tensors(op["outputs"] or op["inputs"])]
    ] == [
        ("cuMemcpyHtoD", "import", [(0, [128], plus(0))]),
        ("cuMemset", "compute", [(0, [4, 32], digest([7] * 32))]),
        ("cuMemcpyDtoD", "compute", [(0, [2, 8], digest([9, 10, 17, 18]))]),
        ("increment", "compute", [(0, [4, 32], digest(rows))]),
        ("cuMemcpyDtoH", "export", [(8, [16], digest([2, 3, 4, 5]))]),
        ("cuMemcpyHtoD", "import", [(64, [12], digest([2, 3, 4]))]),
        ("cuMemset", "compute", [(0, [4], digest([0x90009]))]),
        ("cuMemcpyDtoH", "export", [(0, [8], digest([0x90009, 1]))]),
    ]


def test_every_kind_of_memory_is_followed(nd):
    trace = run(nd, "memories")
    allocations = [op for op in nd.ops(trace) if op["kind"] == "allocate"]
    assert [(op["op"], "fresh" in op["outputs"][0]["flags"]) for op in allocations] == [
        ("cuMemAllocManaged", True),
        ("cuMemHostAlloc", True),
        ("cuMemAllocAsync", True),
        ("cuMemMap", True),
        ("cuMemMap", False),
    ]
    assert [digests(op["outputs"]) for op in named(nd, trace, "increment")] == [
        [digest([amount] * 32)] for amount in (1, 2, 3)
    ]
    assert digests(named(nd, trace, "cuMemcpyDtoD")[0]["outputs"]) == [digest([3] * 32)]


def test_operands_that_cannot_be_known_are_not_covered(nd):
    trace = run(nd, "unknowable")
    assert {gap["op"]: gap["reason"] for gap in nd.show(trace)["gaps"]} == {
        "cuMemcpyHtoD": "a table of pointers",
        "through_table": "the memory that a table of pointers leads to",
        "increment": "some part of a large pool of memory",
        "count": "the results of a kernel that has no pointer to write through",
    }
    assert digests(named(nd, trace, "count")[0]["outputs"]) == [digest([1] * 32), None]
    assert nd.diff(trace, run(nd, "unknowable"))["verdict"] == "inconclusive"


def test_each_op_says_which_streams_it_did_not_wait_for(nd):
    ops = named(nd, run(nd, "streams"), "increment")
    position = {op["order"]: index for index, op in enumerate(ops)}
    assert [op["stream"]["number"] for op in ops] == [2, 3, 2, 3, 4, 1, 5, 4]
    unordered = [[position[other["since"]] for other in op["stream"]["unordered"]] for op in ops]
    assert unordered == [[], [0], [1], [2], [], [], [], [6]]


def test_each_thread_has_a_default_stream_of_its_own(nd):
    results = {}
    for op in named(nd, run(nd, "threads"), "increment"):
        results.setdefault(op["stream"]["number"], []).extend(digests(op["outputs"]))
    sums = 0, 1, 3, 6
    assert sorted(results.values()) == sorted([[plus(n) for n in sums], [digest([n] * 32) for n in sums]])


def test_two_devices_hash_only_what_each_can_read(nd):
    trace = run(nd, "devices", devices=2)
    copy, increment, add = work(nd, trace)[2:5]
    assert [op["stream"]["device"] for op in (copy, increment, add)] == [0, 1, 0]
    assert digests(copy["outputs"]) == [plus(0)]
    assert copy["outputs"][0]["storage"] == increment["outputs"][0]["storage"]
    assert digests(add["outputs"]) == [plus(1), digest([2 * word + 1 for word in COUNTING])]


def test_digests_outlive_their_contexts_and_a_fork(nd):
    trace = run(nd, "lifetimes", schedule="held", idle_ms=20)
    assert [digests(op["outputs"]) for op in named(nd, trace, "increment")] == [
        [plus(n)] for n in range(1, 6)
    ]
    assert nd.show(trace)["problems"] == []


GRAPHS = {
    "replayed": [10, 1, 11, 20, 12, 32, 30, 33, 63],
    "nested": [1, 3, 4, 6],
    "updated": [1, 6, 11],
    "allocating": [3, 3, 3, 6],
    "built": [4, 8],
    "inspected": [1, 3],
    "edited_before": [7],
    "failed": [2],
    "repeated": [None],
    "edited_after": [1, None],
    "freed": [0, None],
}


@pytest.mark.parametrize("scenario", GRAPHS)
def test_each_launch_of_a_graph_has_its_own_digests_or_is_not_covered(nd, scenario):
    trace = run(nd, scenario, name="driver_graphs", schedule="held")
    ops = [op for op in nd.ops(trace) if op["kind"] == "compute"]
    assert [digests(op["outputs"])[-1] for op in ops] == [
        None if value is None else digest([value] * 32) for value in GRAPHS[scenario]
    ]
    assert [bool(op["gap"]) for op in ops] == [value is None for value in GRAPHS[scenario]]
    assert nd.show(trace)["problems"] == []


DETERMINISTIC = {
    "driver": ["parameters", "copies", "memories", "streams", "devices"],
    "driver_graphs": ["nested", "updated", "allocating", "built", "replayed"],
}


@pytest.mark.parametrize("name", DETERMINISTIC)
def test_a_deterministic_program_is_identical_and_is_never_made_to_wait(nd, name):
    command = program(name), *DETERMINISTIC[name]
    plain = nd.execute(*command, env=simulated(devices=2, log="plain"))
    first = nd.trace(*command, env=simulated(devices=2, log="traced"))
    second = nd.trace(*command, env=simulated(devices=2, seed=1, schedule="reversed"))
    assert plain.stdout == first.stdout == second.stdout
    assert (nd.diff(first, second)["verdict"], nd.show(first)["uncovered"]) == ("identical", 0)

    waits = synchronising_calls(nd.folder / "traced")
    # Loading the digest kernel may wait, so that is done once for each context, before it has any work.
    symbols = [call.symbol for call in calls(nd.folder / "traced")]
    setting_up = ["cuModuleLoadData", "cuFuncLoad", "cuMemHostRegister_v2"]
    own = [symbol for symbol in waits if symbol not in setting_up]
    assert own == [symbol for symbol in synchronising_calls(nd.folder / "plain") if symbol not in setting_up]
    assert symbols.count("cuMemHostRegister_v2") == symbols.count("cuFuncLoad") == 1 + (name == "driver")
    assert symbols.index("cuMemHostRegister_v2") < symbols.index("cuMemAlloc_v2")
    assert len({call.thread for call in calls(nd.folder / "traced")}) == 1


def test_sketches_come_from_the_device(nd):
    (scale,) = named(nd, run(nd, "parameters", flags=["--sketch"]), "demo::scale")
    assert scale["outputs"][0]["norm"] == pytest.approx(3 * sum(word**2 for word in COUNTING) ** 0.5)


def test_invalid_calls_fail_as_they_would_have_and_are_no_ops(nd):
    assert [op["op"] for op in work(nd, run(nd, "invalid"))] == ["cuMemcpyHtoD", "increment", "cuMemcpyDtoH"]


def test_a_kernels_fault_loses_only_its_own_results(nd):
    increment, add = work(nd, run(nd, "fault", schedule="held", idle_ms=600000))[1:]
    assert (digests(increment["outputs"]), digests(add["outputs"])) == ([plus(1)], [None])
    assert add["gap"] == "a tensor on a GPU where a kernel has failed"


def test_a_full_ring_gives_gaps_and_recovers(nd):
    ops = named(nd, run(nd, "backlog", env={"NDBISECT_GPU_RING": "32"}), "increment")
    expected = [plus(n) for n in range(17)] + [None] * 4 + [plus(21)]
    assert [digests(op["outputs"])[0] for op in ops] == expected
    assert ops[17]["gap"] == "a tensor on a GPU that had too many digests under way"


def test_a_graph_that_finds_the_ring_full_is_traced_again_later(nd):
    ops = work(nd, run(nd, "backlog", name="driver_graphs", env={"NDBISECT_GPU_RING": "32"}))[1:-1]
    expected = [digest([n] * 32) for n in range(1, 17)] + [None, None, digest([19] * 32)]
    assert [digests(op["outputs"])[0] for op in ops] == expected


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"version": 11080}, "too old"),
        ({"version": 12020}, "parameters the driver does not describe"),
        ({"memory": 1 << 20}, "no memory left"),
        ({"fail": "cuMemHostRegister=2"}, "memory for its results"),
        ({"fail": "cuLaunchKernel=701@2"}, "could not be launched"),
    ],
)
def test_a_driver_that_cannot_hash_leaves_the_program_alone(nd, settings, reason):
    first, second = (run(nd, "simple", **settings) for _ in range(2))
    assert any(reason in each for each in reasons(nd, first))
    assert nd.show(first)["uncovered"] > 0
    assert nd.diff(first, second)["verdict"] == "inconclusive"
