"""The probe of NCCL: on the simulated GPU, and in the real libraries as far as they go."""

import struct

import gpu
import pytest
from gpu_libraries import (
    attached_to_real_libraries,
    bundled,
    check_digests,
    command,
    first_origin,
    named,
    settings,
    snapshots,
    trace,
)
from harness import digest

SETUP = "F32, SUM, ON_DEVICE, ON_HOST = 7, 0, 0, 1\n"

# A call on each of three ranks, and how many floats each reads and writes.
COLLECTIVES = [
    ("AllReduce(r.x, r.y, 5, F32, SUM, *r.on)", [5, 5, 5], [5, 5, 5]),
    ("AllReduce(r.x, r.x, 5, F32, SUM, *r.on)", [5, 5, 5], [5, 5, 5]),
    ("Reduce(r.x, r.y if r.number == 1 else None, 6, F32, SUM, 1, *r.on)", [6, 6, 6], [0, 6, 0]),
    ("ReduceScatter(r.x, r.x + 16 * r.number, 4, F32, SUM, *r.on)", [12, 12, 12], [4, 4, 4]),
    ("Broadcast(r.x if r.number == 2 else None, r.y, 7, F32, 2, *r.on)", [0, 0, 7], [7, 7, 7]),
    ("Bcast(r.x, 7, F32, 0, *r.on)", [7, 0, 0], [7, 7, 7]),
    ("AllGather(r.x + 32 * r.number, r.x, 8, F32, *r.on)", [8, 8, 8], [24, 24, 24]),
    ("AlltoAll(r.x, r.y, 9, F32, *r.on)", [27, 27, 27], [27, 27, 27]),
    ("Gather(r.x, r.y, 10, F32, 1, *r.on)", [10, 10, 10], [0, 30, 0]),
    ("Scatter(r.x, r.y, 11, F32, 0, *r.on)", [33, 0, 0], [11, 11, 11]),
]


def collectives(nd, done):
    ops = [op for op in nd.ops(done) if op["kind"] == "collective" or op["op"].startswith("nccl")]
    assert all(op["kind"] == "collective" for op in ops)
    return ops


def length(operands, name):
    return named(operands)[name]["shape"][0] if name in named(operands) else 0


def test_each_rank_records_its_own_part(nd):
    calls = "".join(
        f"with group():\n    for r in ranks: nccl.{call}\nsnapshot()\n" for call, *_ in COLLECTIVES
    )
    done = trace(nd, SETUP + "ranks = clique(3); snapshot()\n" + calls, devices=3)
    memory, ops = snapshots(done), collectives(nd, done)
    assert len(ops) == 3 * len(COLLECTIVES)
    for index, (call, reads, writes) in enumerate(COLLECTIVES):
        own = ops[3 * index : 3 * index + 3]
        assert {op["op"] for op in own} == {"nccl" + call.split("(")[0].replace("Bcast", "Broadcast")}
        assert [(op["replica"], op["stream"]["device"], settings(op)) for op in own] == [
            (n, n, "ranks=3") for n in range(3)
        ]
        assert [length(op["inputs"], "sendbuff") for op in own] == reads, call
        assert [length(op["outputs"], "recvbuff") for op in own] == writes, call
        assert memory[index] != memory[index + 1]
        for op in own:
            assert all(operand["digest"] for operand in op["inputs"] + op["outputs"])
            check_digests(op, memory[index], memory[index + 1])
    assert [child["name"] for child in ops[1]["children"]] == [
        "ncclAllReduce",
        "ncclDevKernel_AllReduce_Sum_f32_RING_LL",
    ]
    assert named(ops[0]["inputs"])["op"]["digest"] == digest(b"sum")
    assert named(ops[6]["inputs"])["root"]["value"] == 1


def test_a_group_runs_at_its_outermost_end(nd):
    script = """
ranks = clique(2)
with group():
    with group():
        for r in ranks: nccl.AllReduce(r.x, r.y, 2, F32, SUM, *r.on)
    for r in ranks:
        use(r.number)
        cu.MemsetD32Async(r.x, 0x40000000, 2, r.stream)
wait()"""
    ops = collectives(nd, trace(nd, SETUP + script, devices=2))
    assert [op["inputs"][0]["digest"] for op in ops] == [digest(struct.pack("<2f", 2, 2))] * 2
    assert [op["outputs"][0]["digest"] for op in ops] == [digest(struct.pack("<2f", 4, 4))] * 2


def test_one_rank_alone_does_not_wait_for_its_group(nd):
    script = """
(r,) = clique(1)
op = made(nccl.RedOpCreatePreMulSum, buffer(f32(3)), F32, ON_DEVICE, r.communicator)
snapshot()
with group():
    nccl.AllReduce(r.x, r.x, 4, F32, op, *r.on)
snapshot()"""
    done = trace(nd, SETUP + script)
    (op,) = collectives(nd, done)
    check_digests(op, *snapshots(done))
    assert named(op["inputs"])["scalar"]["digest"] == digest(struct.pack("<f", 3))
    assert op["inputs"][0]["digest"] != op["outputs"][0]["digest"]


def test_a_group_that_fails_is_no_op(nd):
    script = """
ranks = clique(2)
nccl.GroupEnd(status=5)
nccl.AllReduce(8, 8, 2, F32, SUM, None, None, status=4)
for type, op, root in (99, SUM, 0), (F32, 9, 0), (F32, SUM, 2):
    with group(status=4):
        nccl.Reduce(ranks[0].x, ranks[0].y, 2, F32, SUM, 0, *ranks[0].on)
        nccl.Reduce(ranks[1].x, ranks[1].y, 2, type, op, root, *ranks[1].on, status=4)"""
    assert collectives(nd, trace(nd, SETUP + script, devices=2, log=nd.folder / "log")) == []
    assert gpu.launched_kernels(nd.folder / "log") == []


# A plain sum of two is the same in either order, but not one whose terms are scaled on the way.
ALL_REDUCE = """
ranks = clique({})
with group():
    for r in ranks:
        op = SUM
        if len(ranks) == 2:
            op = made(nccl.RedOpCreatePreMulSum, f32(0.3), F32, ON_HOST, r.communicator)
        nccl.AllReduce(r.x, r.y, 64, F32, op, *r.on)
        if op != SUM:
            nccl.RedOpDestroy(op, r.communicator)
for r in ranks:
    print(fetch(r.y, 64).hex())
"""


@pytest.mark.parametrize("size", [2, 4])
def test_an_all_reduce_in_another_order_is_named(nd, size):
    script = SETUP + ALL_REDUCE.format(size)
    first_run = trace(nd, script, devices=size)
    assert nd.diff(first_run, trace(nd, script, devices=size, schedule="reversed"))["verdict"] == "identical"
    for env, evidence in (
        ({"NCCL_ALGO": "Tree"}, "NCCL_ALGO is unset in A and Tree in B"),
        ({"SIM_RING": "1"}, "same inputs"),
    ):
        other = trace(nd, script, env, devices=size)
        assert other.stdout != first_run.stdout
        first, cause, text = first_origin(nd.diff(first_run, other))
        assert (first["op"], first["kind"], cause) == ("ncclAllReduce", "computed", "reduction-order")
        assert first["kernel"].startswith("ncclDevKernel_AllReduce")
        assert evidence in text


def test_the_tracer_changes_nothing_and_waits_for_nothing(nd):
    script, logs = SETUP + ALL_REDUCE.format(2), [nd.folder / "plain", nd.folder / "traced"]
    plain = nd.execute(*command(script), env=gpu.simulated("nccl", devices=2, log=logs[0]))
    assert trace(nd, script, devices=2, log=logs[1]).stdout == plain.stdout
    assert gpu.synchronising_calls(logs[1]) == gpu.synchronising_calls(logs[0])


def test_a_receive_is_not_blamed_for_what_was_sent(nd):
    script = """
ranks = clique(3)
use(0)
h = made(blas.Create_v2)
blas.SetStream_v2(h, ranks[0].stream)
blas.SetMathMode(h, {})
blas.Sgemm_v2(h, 0, 0, 4, 4, 4, f32(1), ranks[0].x, 4, ranks[0].x, 4, f32(0), ranks[0].y, 4)
with group():
    nccl.Send(ranks[0].x, 16, F32, 1, *ranks[0].on)
    nccl.Send(ranks[0].y, 16, F32, 2, *ranks[0].on)
    for r in ranks[1:]: nccl.Recv(r.y, 16, F32, 0, *r.on)
fetch(ranks[2].y, 16)"""
    report = nd.diff(*(trace(nd, SETUP + script.format(mode), devices=3) for mode in (0, 3)))
    first, cause, _ = first_origin(report)
    assert (first["op"], cause, report["others"]) == ("cublasSgemm", "precision", [])


def test_ranks_on_threads_are_told_apart_whichever_goes_first(nd):
    script = """
joined, turn = threading.Barrier(2), threading.Event()
def work(number):
    r = join(number, 2)
    joined.wait()
    if number != {}:
        turn.wait()
    nccl.AllReduce(r.x, r.y, 64, F32, SUM, *r.on)
    turn.set()
    cu.StreamSynchronize(r.stream)
in_threads(work, 2)"""
    a, b = (trace(nd, SETUP + script.format(first), devices=2) for first in (0, 1))
    assert [[op["replica"] for op in collectives(nd, done)] for done in (a, b)] == [[0, 1], [1, 0]]
    assert nd.diff(a, b)["verdict"] == "identical"


def test_a_non_blocking_communicator_leaves_its_output_to_the_reader(nd):
    script = """
ranks = [join(number, 3, blocking=False) for number in range(3)]
with group(IN_PROGRESS):
    for r in ranks: nccl.AllReduce(r.x, r.y, 64, F32, SUM, *r.on)
for r in ranks:
    fetch(r.y, 64)"""
    a, b, c = (trace(nd, SETUP + script, devices=3, ring=ring) for ring in (0, 0, 1))
    assert [op["outputs"][0]["flags"] for op in collectives(nd, a)] == [["pending"]] * 3
    assert nd.diff(a, b)["verdict"] == "identical"
    first, cause, _ = first_origin(nd.diff(a, c))
    assert (first["op"], cause) == ("ncclAllReduce", "reduction-order")


def test_a_captured_collective_is_recorded_at_each_replay(nd):
    script = """
ranks, graphs = clique(2), []
for r in ranks:
    use(r.number)
    cu.StreamBeginCapture_v2(r.stream, 2)
with group():
    for r in ranks: nccl.AllReduce(r.x, r.x, 8, F32, SUM, *r.on)
for r in ranks:
    use(r.number)
    graph = c_void_p()
    cu.StreamEndCapture(r.stream, byref(graph))
    graphs.append(made(cu.GraphInstantiateWithFlags, graph, 0))
snapshot()
for _ in range(2):
    for r, graph in zip(ranks, graphs):
        use(r.number)
        cu.GraphLaunch(graph, r.stream)
    snapshot()"""
    done = trace(nd, SETUP + script, devices=2)
    memory, ops = snapshots(done), collectives(nd, done)
    assert [op["replica"] for op in ops] == [0, 1, 0, 1]
    for index, op in enumerate(ops):
        assert op["inputs"][0]["digest"] and op["outputs"][0]["digest"]
        check_digests(op, *memory[index // 2 : index // 2 + 2])


def test_the_real_libraries_for_cuda_12_and_13_in_one_process(nd):
    paths = [bundled(name, "libnccl") for name in ("torch-old", "torch")]
    newer, older = (attached_to_real_libraries(nd, "nccl", order) for order in (paths, paths[::-1]))
    assert newer.startswith("NCCL 2.") and older.startswith("NCCL 2.") and newer != older
