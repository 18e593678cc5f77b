"""Runs PyTorch's own operator samples untraced and traced, each way on two kinds of heap garbage."""

import argparse
import json
import os
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from conftest import interpreter
from forks import Parent, Server
from harness import PROGRAMS, Product

SCRIPT = PROGRAMS / "pytorch_probe" / "samples.py"
PRELOAD = "torch.testing._internal.common_methods_invocations"
# Blocks from glibc's thread cache would not be filled, and some samples come in the order of a set.
ENV = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0", "OMP_NUM_THREADS": "1", "PYTHONHASHSEED": "0"}
GARBAGE = ("85", "170")

# A pass is a dtype, how many samples of each operator, and the ways to call it.
USUAL = ("forward", "backward", "strided", "out", "inplace", "sparse")
RARER = ("twice", "inference", "autocast")
WHOLE = [
    ("float32", None, USUAL),
    ("float32", 6, RARER),
    *((dtype, 3, USUAL) for dtype in ("float64", "bfloat16", "complex64", "int64", "bool")),
]

# Why an operator's results may differ between untraced runs. Only the cases that do are set apart.
UNSTABLE = {
    **dict.fromkeys(
        ["empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided"],
        "it returns unwritten memory",
    ),
    **dict.fromkeys(["fft.ihfft2", "fft.ihfftn"], "over one dimension, it leaves `out=` unwritten"),
}


def results(output):
    lines = (line.removeprefix("case ") for line in output.splitlines() if line.startswith("case "))
    return dict(line.split(": ") for line in lines)


def differing(a, b):
    return sorted(case for case in a.keys() | b.keys() if a.get(case) != b.get(case))


def operator(case):
    return case.split()[0]


def describe(origin):
    first, cause = origin["first"], origin["cause"]
    return first["op"], first["inputs"], first["output"], cause["kind"], *cause["evidence"]


class Sweep:
    """Use it in a `with`."""

    def __init__(self, nd, python, passes):
        self.nd, self.passes = nd, passes
        self.untraced = Server(nd, [python, SCRIPT], PRELOAD, ENV)
        self.traced = Parent(nd, [python, SCRIPT], PRELOAD, (), ENV)
        self.cases, self.unstable, self.faults, self.ops = {}, [], [], Counter()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.untraced.close()
        self.traced.close()

    def run_untraced(self, *arguments):
        status, stdout, stderr = self.untraced.run(arguments, {})
        assert status == 0, f"exit {status} untraced\n{stdout[-300:]}\n{stderr}"
        return stdout

    def operators(self):
        return self.run_untraced().split()

    def plan(self, operators, skipped=()):
        plan = {"operators": operators, "passes": self.passes, "skipped": skipped}
        self.nd.write("plan.json", json.dumps(plan))

    def fault(self, expected, verdict):
        """What is wrong with two traced runs of the plan, if anything. Their results should be `expected`."""
        traces = [self.traced.trace([garbage, "plan.json"], {}, may_fail=True) for garbage in GARBAGE]
        report = self.nd.diff(*traces)
        for trace in traces:
            shutil.rmtree(trace.path)
        for trace in traces:
            if trace.returncode:
                return f"exit {trace.returncode} traced\n{trace.stderr}"
            found = results(trace.stdout)
            if changed := [case for case in expected if found.get(case) != expected[case]]:
                return f"other bits traced: {changed[:5]}"
        if report["verdict"] != verdict:
            origins = [describe(each) for each in (report, *report["others"]) if each["first"]]
            return f"{report['verdict']}: {origins or report['reasons']}"
        if verdict == "identical":
            self.ops.update(report["ops"])
        return None

    def check_stable(self, operators, cases, unstable):
        """One origin or one doubt could hide another, so a batch with a fault is halved."""
        self.plan(operators, unstable)
        expected = {case: result for case, result in cases.items() if operator(case) in operators}
        fault = expected and self.fault(expected, "identical")
        if fault and len(operators) == 1:
            self.faults.append(f"{operators[0]}: {fault}")
        elif fault:
            before, half = len(self.faults), len(operators) // 2
            self.check_stable(operators[:half], cases, unstable)
            self.check_stable(operators[half:], cases, unstable)
            if len(self.faults) == before:
                self.faults.append(f"{operators} together: {fault}")

    def check(self, operators):
        self.plan(operators)
        first, second = (results(self.run_untraced(garbage, "plan.json")) for garbage in GARBAGE)
        unstable = differing(first, second)
        stable = {case: result for case, result in first.items() if case not in unstable}
        self.cases |= stable
        self.unstable += unstable
        self.check_stable(operators, stable, unstable)
        for name in sorted(set(map(operator, unstable))):
            self.plan([name])
            if fault := self.fault({}, "diverged"):
                self.faults.append(f"{name}, which differs untraced: {fault}")
            if name not in UNSTABLE:
                self.faults.append(
                    f"{name} differs untraced: {[c for c in unstable if operator(c) == name][:5]}"
                )

    def ran(self, way=""):
        return [case for case, result in self.cases.items() if case.endswith(way) and "raises" not in result]

    def counts(self):
        for way in ("", *USUAL, *RARER):
            cases = self.ran(way)
            yield f"{way or 'in all':10}{len(set(map(operator, cases))):4} operators {len(cases):7,} cases"
        yield f"{len(self.cases) - len(self.ran()):,} more cases raise the same exception traced and untraced"
        yield f"{self.ops['matched']:,} recorded ops are identical; {self.ops['uncovered']:,} uncovered"
        for name, count in Counter(map(operator, self.unstable)).items():
            yield f"{name} differs untraced in {count} cases: {UNSTABLE.get(name, 'unexplained')}"
        yield f"{len(self.faults)} faults"


def main(batch=16):
    parser = argparse.ArgumentParser()
    parser.add_argument("--python", type=os.path.abspath, help="one that has torch and expecttest")
    parser.add_argument("operators", nargs="*")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_STATE_HOME"] = folder
        with Sweep(Product(Path(folder)), options.python or interpreter("torch"), WHOLE) as sweep:
            names = options.operators or sweep.operators()
            for start in range(0, len(names), batch):
                print(f"{start} of {len(names)}: {names[start]}", file=sys.stderr)
                known = len(sweep.faults)
                sweep.check(names[start : start + batch])
                for fault in sweep.faults[known:]:
                    print(fault, flush=True)
    print(*sweep.counts(), sep="\n")
    return bool(sweep.faults)


if __name__ == "__main__":
    sys.exit(main())
