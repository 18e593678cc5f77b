"""`diff` on long jobs of several processes: loaders' workers that last, and MPI."""

import pytest
from test_mpi import Library
from test_streaming import both_ways, generate, peak

STEPS = 150
ROUNDS = 200


@pytest.mark.parametrize(
    ("of_b", "step", "op"),
    [
        ({}, None, None),
        ({"ahead": 4}, None, None),
        ({"computed": 100}, 100, "aten::mm_backward"),
        ({"loaded": 101}, 101, "aten::roll"),
        ({"data": 100}, 100, "aten::roll"),
        ({"wasted": 10, "loaded": 140}, 140, "aten::roll"),
        ({"wasted": 10, "computed": 140}, 140, "aten::mm_backward"),
        ({"wasted": 140}, 0, "aten::max"),
        ({"extra": 5}, None, None),
    ],
    ids=str,
)
def test_workers_that_last_as_long_as_the_run(nd, of_b, step, op):
    a, b = (generate(nd, steps=STEPS, workers=2, **edits) for edits in ({}, of_b | {"seed": 1}))
    first = both_ways(nd, a, b)["first"] or {}
    assert (first.get("step"), first.get("op")) == (step, op)


def test_memory_does_not_grow_with_the_workers(nd):
    short, long = (
        [generate(nd, steps=steps, workers=2, **edits).path for edits in ({}, {"loaded": steps - 1})]
        for steps in (200, 1000)
    )
    assert 10 * (peak(nd, long, "2") - peak(nd, short, "2")) < peak(nd, long, "1e6") - peak(nd, short, "1e6")


@pytest.fixture(scope="module")
def job(nd_module):
    library, traces = Library(nd_module, "openmpi"), {}
    program = library.compile("mpicc", "rounds.c")

    def trace(rounds=ROUNDS, ranks=3, **env):
        key = (rounds, ranks, *sorted(env.items()))
        if key not in traces:
            traces[key] = library.trace(ranks, program, rounds, env={k: str(v) for k, v in env.items()})
        return traces[key]

    return trace


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


@pytest.mark.parametrize(
    ("common", "of_b", "verdict", "streams"),
    [
        ({}, {"TIMED": 1}, "identical", True),
        ({}, {"FAULT": 190, "TIMED": 1}, "diverged", True),
        ({"LATE": 1}, {}, "identical", False),
        long({}, {"FAULT": 0}, "diverged", True),
        long({}, {"FAULT": 199}, "diverged", True),
        long({}, {"FAULT": 50, "rounds": 300}, "diverged", None),
        long({}, {"rounds": 300}, "diverged", None),
        long({}, {"SUMS": 20}, "identical", False),
        long({}, {"ranks": 2}, "diverged", False),
        long({"STEPS": 1}, {"TIMED": 1}, "identical", True),
        long({"STEPS": 1}, {"FAULT": 150}, "diverged", None),
        long({"STEPS": 1, "LATE": 1}, {"FAULT": 150}, "diverged", False),
    ],
    ids=str,
)
def test_mpi(nd_module, job, common, of_b, verdict, streams):
    for limit in 0, 0.2:
        report = both_ways(nd_module, job(**common), job(**common | of_b), limit=limit, streams=streams)
        assert report["verdict"] == verdict
