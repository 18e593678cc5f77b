"""MPI programs under Open MPI and MPICH. Every job stays on this machine."""

import pytest
from conftest import program
from harness import PROGRAMS, ROOT

SOURCES = PROGRAMS / "mpi"
LAUNCH = {
    "openmpi": "--allow-run-as-root --oversubscribe --mca pml ob1 --mca btl self,vader --mca osc sm "
    "--mca oob_tcp_if_include lo --mca mpi_yield_when_idle 1",
    "mpich": "-launcher fork -hosts 127.0.0.1 -iface lo -genv UCX_TLS self,sm",
}


class Library:
    def __init__(self, nd, name):
        self.nd, self.name = nd, name

    def compile(self, compiler, source, *flags):
        output = self.nd.folder / "-".join([source, self.name, *flags])
        if not output.exists():
            compiler = program(f"{compiler}.{self.name}", "mpi")
            self.nd.execute(compiler, "-g", "-w", f"-I{ROOT}/include", *flags, SOURCES / source, "-o", output)
        return output

    def command(self, ranks, *argv):
        return [program(f"mpirun.{self.name}", "mpi"), *LAUNCH[self.name].split(), "-np", ranks, *argv]

    def trace(self, ranks, *argv, variant=0, env=None):
        return self.nd.trace(*self.command(ranks, *argv), env={"VARIANT": str(variant)} | (env or {}))

    def compare(self, *argv, ranks=(3, 3)):
        return self.nd.diff(*(self.trace(count, *argv, variant=i) for i, count in enumerate(ranks)))

    def fault(self, scenario, **options):
        return self.compare(self.compile("mpicc", "faults.c"), scenario, **options)


@pytest.fixture(params=LAUNCH)
def any_mpi(nd_module, request):
    return Library(nd_module, request.param)


@pytest.fixture
def open_mpi(nd_module):
    return Library(nd_module, "openmpi")


@pytest.fixture
def mpich(nd_module):
    return Library(nd_module, "mpich")


def line(mark, source="faults.c"):
    lines = (SOURCES / source).read_text().splitlines()
    return next(i for i, text in enumerate(lines, 1) if text.endswith((f"/* {mark} */", f"! {mark}")))


def origin(report):
    assert (report["verdict"], report["others"]) == ("diverged", [])
    first = report["first"]
    return first["op"], first["rank"], first["location"]["line"], report["cause"]["kind"]


def test_each_call_is_hashed_as_the_message_that_it_makes(nd_module, any_mpi):
    calls = any_mpi.compile("mpicc", "calls.c")
    trace = any_mpi.trace(3, calls)
    assert sorted(trace.stdout.splitlines()) == sorted(
        text
        for rank in range(3)
        for text in (f"rank {rank}: from {(rank + 2) % 3}", f"rank {rank}: 6 errors")
    )
    unchecked, checked = {}, 0
    for op in nd_module.ops(trace):
        for operand in op["inputs"] + op["outputs"]:
            key = op["rank"], operand["name"]
            if operand["name"] not in ("sendbuf", "recvbuf"):
                continue
            if op["kind"] == "collective":
                assert key not in unchecked, op
                unchecked[key] = operand["digest"]
            else:
                assert unchecked.pop(key) == operand["digest"], op
                checked += 1
    assert not unchecked and checked > 150
    report = nd_module.diff(trace, any_mpi.trace(3, calls))
    assert (report["verdict"], report["ops"]["uncovered"]) == ("identical", 0)


def test_the_rank_where_a_difference_began_is_named_despite_timings(any_mpi):
    report = any_mpi.fault("relay")
    assert origin(report) == ("MPI_Send", 2, line("relay"), "input-data")


def test_collectives_that_overlap_are_joined_as_they_began(mpich):
    report = mpich.fault("overlap")
    assert (*origin(report)[:2], report["first"]["kind"]) == ("MPI_Iallreduce", 1, "entered")


@pytest.mark.parametrize("how", ["wildcard", "probe"])
def test_another_match_is_named(mpich, how):
    report = mpich.fault(how)
    assert origin(report) == ("MPI_Recv", 0, line("wildcard"), "op-order")
    assert "rank 1 was first in A and rank 2 in B" in report["cause"]["evidence"][0]


def test_another_order_of_completion_is_named(mpich):
    report = mpich.fault("waitany")
    assert origin(report) == ("MPI_Allreduce", 0, line("sum"), "op-order")
    assert "MPI_Waitany" in report["fix"]["text"]


def test_another_algorithm_is_reduction_order(nd_module, open_mpi):
    faults, variable = open_mpi.compile("mpicc", "faults.c"), "OMPI_MCA_coll_tuned_allreduce_algorithm"
    settings = [{"OMPI_MCA_coll_tuned_use_dynamic_rules": "1", variable: choice} for choice in "14"]
    report = nd_module.diff(*(open_mpi.trace(3, faults, "vectors", env=env) for env in settings))
    assert origin(report) == ("MPI_Allreduce", 0, line("vectors"), "reduction-order")
    assert f"{variable} is 1 in A and 4 in B" in report["cause"]["evidence"]


def test_another_rank_count_counts_if_the_sum_differs(mpich):
    assert origin(mpich.fault("series", ranks=(2, 3))) == ("MPI_Reduce", 0, line("series"), "world-size")
    assert mpich.fault("exact", ranks=(2, 3))["verdict"] == "identical"


def test_timings_are_set_aside(any_mpi):
    report = any_mpi.fault("timed", ranks=(2, 2))
    assert (report["verdict"], [warning["kind"] for warning in report["warnings"]]) == (
        "identical",
        ["set-aside"],
    )


def test_what_may_come_from_a_timing_is_inconclusive(mpich):
    report = mpich.fault("rate", ranks=(2, 2))
    assert report["verdict"] == "inconclusive"
    assert "MPI_Bcast" in report["reasons"][0]


def test_one_sided_transfers_are_uncovered(mpich):
    report = mpich.fault("one-sided", ranks=(2, 2))
    assert (report["verdict"], report["ops"]["uncovered"] > 0) == ("inconclusive", True)


@pytest.mark.parametrize(("module", "handle"), [("mpi", "integer"), ("mpi_f08", "type(MPI_Request)")])
def test_fortran(nd_module, any_mpi, module, handle):
    ring = any_mpi.compile("mpif90", "ring.F90", f"-DMODULE={module}", f"-DREQUEST={handle}")
    report = any_mpi.compare(ring, ranks=(2, 2))
    assert origin(report)[:3] == ("MPI_Isend", 1, line("send", "ring.F90"))
    assert report["ops"]["a"] == 6


def test_mpi4py(nd_module, open_mpi):
    script = nd_module.write(
        "objects.py",
        """
        import array, os
        from mpi4py import MPI
        world, start = MPI.COMM_WORLD, MPI.Wtime()
        world.Allreduce(MPI.IN_PLACE, array.array("d", [1, 2]))
        world.gather(MPI.Wtime() - start)
        if world.rank == 1:
            world.send({"variant": os.environ["VARIANT"]}, dest=0)
        else:
            world.recv()
        """,
    )
    assert origin(open_mpi.compare("/usr/bin/python3", script, ranks=(2, 2)))[:3] == ("MPI_Send", 1, 7)


def test_lammps_agrees_with_itself(open_mpi):
    report = open_mpi.compare(
        program("lmp", "mpi"), "-log", "none", "-in", SOURCES / "melt.lammps", ranks=(2, 2)
    )
    assert (report["verdict"], report["ops"]["uncovered"]) == ("identical", 0)
    assert report["ops"]["matched"] == report["ops"]["a"] > 500


def test_calls_after_an_error_handler_has_jumped_away(open_mpi):
    assert origin(open_mpi.fault("escape", ranks=(1, 1)))[:3] == ("MPI_Allreduce", 0, line("sum"))
