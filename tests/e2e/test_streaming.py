"""`diff` on traces that it may not hold: the answers are those that it gives from memory."""

import json
import os
import random
import re
import resource
import sys
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness import BUILD, NDBISECT, PROGRAMS
from native import build, compile_with

LIMIT = "NDBISECT_DIFF_MEMORY"
STEPS = 40


def generate(nd, **settings):
    nd.traces += 1
    path = nd.folder / f"trace{nd.traces}"
    words = [f"{name}={value}" for name, value in ({"steps": STEPS} | settings).items()]
    nd.execute(BUILD / "tools" / "generate_trace", path, *words)
    return SimpleNamespace(path=path)


def diff(nd, a, b, *flags, limit):
    done = nd.run("diff", a.path, b.path, "--json", *flags, env={LIMIT: str(limit)}, status=None)
    report = json.loads(done.stdout)
    assert done.returncode == ["identical", "diverged", "inconclusive"].index(report["verdict"])
    return report | {"messages": done.stderr}


def both_ways(nd, a, b, *flags, limit=1, streams=True, paired=True):
    whole, parts = diff(nd, a, b, *flags, limit=1e6), diff(nd, a, b, *flags, limit=limit)
    assert whole["streamed"] is None
    assert streams in (None, parts["streamed"] is not None), parts["messages"]
    for report in whole, parts:
        (report["first"] or {}).pop("recurrences", None)
    for key in "verdict", "first", "cause", "fix", "steps", "finished_steps", "reasons", "warnings":
        assert parts[key] == whole[key], key
    for key in ("reach", "weights_step", "loss_step", "last_loss") if whole["spread"] else ():
        assert parts["spread"].get(key) == whole["spread"].get(key), key
    paired = paired and not (
        parts["streamed"] and (parts["streamed"]["unpaired_from"] or parts["streamed"]["unpaired_rest"])
    )
    for key in whole["ops"] if paired else ("a", "b", "uncovered"):
        assert parts["ops"][key] == whole["ops"][key], key
    return parts


@pytest.mark.parametrize(
    ("common", "of_b", "verdict", "step", "op"),
    [
        ({}, {}, "identical", None, None),
        ({"threads": 3}, {"extra": 10}, "identical", None, None),
        ({}, {"computed": STEPS - 1}, "diverged", STEPS - 1, "aten::mm_backward"),
        ({}, {"computed": 0}, "diverged", 0, "aten::mm_backward"),
        ({}, {"computed": 30, "logged": 8, "extra": 10}, "diverged", 30, "aten::mm_backward"),
        ({}, {"logged": 20}, "diverged", 20, "aten::sum"),
        ({}, {"data": 20}, "diverged", 20, "aten::mm"),
        ({}, {"decayed": 20}, "diverged", 20, "aten::mul_"),
        ({}, {"decayed": STEPS - 1}, "diverged", STEPS - 1, "aten::mul_"),
        ({"averaged": 1}, {"nudged": 20}, "diverged", 20, "aten::mul_"),
        ({}, {"steps": STEPS + 20}, "diverged", STEPS, "aten::mm"),
        ({"stored": 10, "fetched": 30}, {"corrupted": 1}, "diverged", 30, "aten::add_"),
        ({"ranks": 3, "steps": 20}, {"computed": 15, "rank": 2}, "diverged", 15, "aten::mm_backward"),
        ({"uncovered": 20}, {}, "inconclusive", None, None),
        ({"killed": 1}, {"steps": 25}, "inconclusive", None, None),
        ({"stepless": 1}, {}, "identical", None, None),
        ({"stepless": 1}, {"computed": 35}, "diverged", None, "aten::mm_backward"),
        ({"stepless": 1}, {"steps": 2 * STEPS}, "diverged", None, "aten::mm"),
        ({"stepless": 1}, {"extra": 10}, "identical", None, None),
        ({"stepless": 1}, {"extra": 10, "computed": 30}, "diverged", None, "aten::mm_backward"),
        ({"stepless": 1}, {"again": 10}, "identical", None, None),
        ({"stepless": 1}, {"again": 10, "computed": 30}, "diverged", None, "aten::mm_backward"),
        (
            {"stepless": 1, "stored": 5, "fetched": 35},
            {"extra": 10, "corrupted": 1},
            "diverged",
            None,
            "aten::add_",
        ),
        ({"stepless": 1}, {"logged": 5, "computed": 35}, "diverged", None, "aten::mm_backward"),
        ({"stepless": 1, "threads": 3}, {"computed": 2}, "diverged", None, "aten::mm_backward"),
    ],
    ids=str,
)
def test_windows_give_the_answer_of_the_whole(nd, common, of_b, verdict, step, op):
    a, b = generate(nd, **common), generate(nd, seed=1, **common | of_b)
    # With no memory to spare, a section has several steps, and a window takes a part of it.
    for limit in 1, 0:
        report = both_ways(nd, a, b, limit=limit)
        first = report["first"] or {}
        assert (report["verdict"], first.get("step"), first.get("op")) == (verdict, step, op)


def test_the_order_of_logged_values_is_in_the_fingerprint(nd):
    both_ways(nd, generate(nd), generate(nd, swapped=20))


@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(n, marks=pytest.mark.long) for n in range(6, 100))]
)
def test_random_edits(nd, seed):
    chance = random.Random(seed)
    common = {
        "threads": chance.choice([1, 3]),
        "ranks": chance.choice([1, 1, 2]),
        "killed": int(seed % 7 == 3),
    }
    common["stepless"] = int(seed % 5 == 4 and seed % 3 != 2)
    faults = chance.sample(["computed", "data", "logged", "swapped", "decayed"], chance.randrange(3))
    edits = {fault: chance.randrange(STEPS) for fault in faults}
    edits |= {"seed": seed + 1, "layer": chance.randrange(32), "rank": chance.randrange(common["ranks"])}
    extras = [chance.choice([0, 1])]
    place = chance.randrange(2)
    extras.append(chance.choice([0, 1, 20]))
    traces = [generate(nd, extra=extras[0], **common)]
    traces.insert(place, generate(nd, extra=extras[1], **common | edits))
    flags = ["--steps", chance.randrange(1, STEPS)] if seed % 3 == 2 else []
    # Without steps, which extra op of one run is taken for which of the other depends on the window.
    paired = not (common["stepless"] and all(extras))
    both_ways(nd, *traces, *flags, limit=chance.choice([0, 1, 3]), paired=paired)


@pytest.mark.parametrize("harm", ["flipped", "truncated", "missing"])
def test_damage_is_found_where_fingerprints_agree(nd, harm):
    a, b = generate(nd, steps=100), generate(nd, steps=100)
    file = next(b.path.glob("*+*"))
    data = bytearray(file.read_bytes())
    data[-1000] ^= 1
    file.write_bytes(data[:-999] if harm == "truncated" else data)
    if harm == "missing":
        file.unlink()
    assert both_ways(nd, a, b, streams=harm != "missing")["verdict"] == "inconclusive"


def test_a_difference_that_lies_unread_for_long_is_named_with_a_caution(nd):
    table = {"stored": 10, "fetched": 30}
    a, b = generate(nd, **table), generate(nd, misstored=1, **table)
    report = diff(nd, a, b, limit=1)
    assert (report["verdict"], report["first"]["op"], report["first"]["step"]) == (
        "diverged",
        "aten::sort",
        10,
    )
    (reason,) = report["reasons"]
    whole = diff(nd, a, b, limit=reason.partition(LIMIT + "=")[2])
    assert (whole["streamed"], whole["first"], whole["spread"]["reach"]) == (None, report["first"], "weights")


def test_the_report_says_what_was_left_out(nd):
    a, b = generate(nd), generate(nd, logged=1, computed=20)
    text = " ".join(nd.run("diff", a.path, b.path, env={LIMIT: "1"}, status=1).stdout.split())
    streamed = diff(nd, a, b, limit=1)["streamed"]
    first, last = streamed["origins_of_steps"]
    assert streamed["earlier_origin"] == {"step": 1} and "step 1 has an earlier origin" in text
    assert first <= 20 <= last < streamed["unpaired_from"] < STEPS
    assert f"steps {first} to {last}, and ops from step {last + 1} on were not paired" in text


@pytest.mark.parametrize("stepless", [0, 1])
def test_the_page_has_the_whole_run_and_maps_the_part_with_the_origin(nd, stepless):
    a, b = (generate(nd, steps=200, stepless=stepless, **edits) for edits in ({}, {"computed": 100}))
    assert both_ways(nd, a, b, "--html", "page.html")["verdict"] == "diverged"
    course, _, rest = (nd.folder / "page.html").read_text().partition('<section id="map">')
    fault = 10058 if stepless else 100

    def spans(text, state):
        found = re.findall(rf"<title>\w+ ([\d,]+)(?: to ([\d,]+))?: [^<]*{state}", text)
        return [[int(n.replace(",", "")) for n in (first, last or first)] for first, last in found]

    (agreeing,), (differing,), (unpaired,) = (spans(course, s) for s in ("agree", "differ", "not all"))
    assert agreeing[0] == 0 and agreeing[1] < differing[0] <= fault <= differing[1] < unpaired[0]
    assert unpaired[1] == (19999 if stepless else 199)
    assert 0 < min(spans(rest, "agreeing"))[0] < fault
    first, last = min(spans(rest, "differing"))
    assert first <= fault <= last and rest.count('<i class="origin" style') == 1


@pytest.fixture(scope="module")
def programs(nd_module):
    for name in "descent", "stepless":
        compile_with(nd_module, "cc", "-g", PROGRAMS / "long_runs" / f"{name}.c", "-lblas", "-o", name)
    return SimpleNamespace(descent=nd_module.folder / "descent", stepless=nd_module.folder / "stepless")


@pytest.mark.parametrize("same", ["0", "1"], ids=["changing", "periodic"])
@pytest.mark.parametrize(
    ("rounds", "env", "verdict"),
    [
        (3000, {"EXTRA": "50"}, "identical"),
        (3000, {"FAULT": "100"}, "diverged"),
        (3000, {"EXTRA": "50", "FAULT": "2000"}, "diverged"),
        (3000, {"EXTRA": "7", "FAULT": "2999"}, "diverged"),
        (6000, {"EXTRA": "50"}, "diverged"),
    ],
    ids=str,
)
def test_a_program_without_steps(nd, programs, same, rounds, env, verdict):
    a = nd.trace(programs.stepless, 3000, env={"SAME": same})
    b = nd.trace(programs.stepless, rounds, env=env | {"SAME": same})
    assert both_ways(nd, a, b)["verdict"] == verdict


@pytest.mark.parametrize(
    ("common", "of_b", "op"),
    [({}, {"BURST": "1500"}, None), ({"CHILD": "1"}, {"FAULT": "1500"}, "cblas_daxpy")],
    ids=str,
)
def test_what_sliding_windows_cannot_pair_gets_a_caution(nd, programs, common, of_b, op):
    a, b = (nd.trace(programs.stepless, 3000, env=env) for env in (common, common | of_b))
    (reason,) = diff(nd, a, b, limit=0)["reasons"]
    whole = diff(nd, a, b, limit=reason.partition(LIMIT + "=")[2])
    assert not whole["streamed"] and (whole["first"] or {}).get("op") == op


def test_a_file_that_was_read_long_before_the_origin_is_blamed(nd, programs):
    traces = []
    for text in "1", "22":
        nd.write("factor.dat", text)
        traces.append(nd.trace(programs.stepless, 3000, env={"READ": "1000"}))
    assert "factor.dat" in str(both_ways(nd, *traces, limit=0)["cause"]["evidence"])


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("--detail step", "--detail step"),
        ("--detail step --every 7", "--detail step --every 7"),
        ("", "--window 300-450"),
        ("--window 100-", "--window 200-"),
        ("--ops gemv", "--ops gemv"),
        ("--detail step", ""),
    ],
)
def test_parts_of_runs(nd, programs, left, right):
    a = nd.trace(programs.descent, 600, flags=left.split())
    for fault in "01":
        b = nd.trace(programs.descent, 600, flags=right.split(), env={"FROM": "400", "FAULT": fault})
        both_ways(nd, a, b, limit=0)


@pytest.mark.parametrize("flags", [[], ["--detail", "step"]], ids=str)
def test_a_resumed_run(nd, programs, flags):
    original = nd.trace(programs.descent, 600, flags=flags, env={"SAVE": "250"})
    for fault, verdict in ("0", "identical"), ("1", "diverged"):
        resumed = nd.trace(
            programs.descent, 600, flags=flags, env={"RESUME": "250", "FROM": "400", "FAULT": fault}
        )
        report = both_ways(nd, original, resumed, "--resumed", limit=0)
        assert (report["verdict"], report["extent"]["first_step"]) == (verdict, 250)


def test_only_another_command_is_taken_to_resume_unasked(nd):
    original, meant, accident = (
        generate(nd, **s) for s in ({}, {"resumed": 20, "flagged": 1}, {"resumed": 20})
    )
    for pair in (original, meant), (meant, original), (original, accident, "--resumed"):
        report = both_ways(nd, *pair)
        assert (report["verdict"], report["extent"]["first_step"]) == ("identical", 20)
    for limit in 1, 1000:
        report = diff(nd, original, accident, limit=limit)
        assert (report["verdict"], report["first"]["step"]) == ("diverged", 0)
        assert "--resumed" in report["first_words"][0]


def test_recorded_arrays_alone_do_not_show_a_resumed_run(nd, programs):
    original = nd.trace(programs.descent, 10, env={"SAVE": "4"})
    assert (
        nd.diff(original, nd.trace(programs.descent, 10, "other", env={"RESUME": "4"}))["verdict"]
        == "diverged"
    )


@pytest.mark.parametrize(
    ("every", "step"), [((0, 10), None), ((10, 20), 9), ((10, 30), 9), ((25, 35), 24)], ids=str
)
def test_arrays_in_a_few_digested_steps(nd, every, step):
    a, b = (generate(nd, digests=1, recorded=n) for n in every)
    whole, parts = (diff(nd, a, b, limit=limit) for limit in (1000, 0))
    assert parts["streamed"] and parts["first"] == whole["first"]
    assert (parts["first"] or {}).get("step") == step


def test_a_child_that_dies_after_the_steps_asked_for(nd, programs):
    a, b = (
        nd.trace("sh", "-c", f"{programs.descent} 20; sh -c '{last}'; true")
        for last in (f"{programs.stepless} 5", "kill -9 $$")
    )
    assert both_ways(nd, a, b, limit=0)["verdict"] == "inconclusive"
    assert both_ways(nd, a, b, "--steps", 10, limit=0)["verdict"] == "identical"


@pytest.mark.parametrize(("rounds", "verdict"), [(3000, "identical"), (2000, "inconclusive")])
def test_a_dead_child_in_a_run_without_steps(nd, programs, rounds, verdict):
    a = nd.trace(programs.stepless, 3000)
    b = nd.trace("sh", "-c", f"{programs.stepless} {rounds}; sh -c 'kill -9 $$'; true")
    assert [diff(nd, a, b, limit=limit)["verdict"] for limit in (0, 1000)] == [verdict] * 2


@pytest.mark.parametrize("flags", ["", "--step 17", "--op sum --rank 1", "--ops"])
def test_show(nd, flags):
    trace = generate(nd, ranks=2, threads=2, steps=20, uncovered=5)
    for form in [], ["--json"]:
        whole, parts = (
            nd.run("show", trace.path, *flags.split(), *form, env={LIMIT: limit}).stdout
            for limit in ("1e6", "0")
        )
        assert parts == whole


def test_experiments_on_traces_that_are_not_held(nd, programs):
    a, b = (nd.trace(programs.descent, 600, env={"FROM": "400", "FAULT": fault}) for fault in "01")
    env = {LIMIT: "0", "TMPDIR": str(nd.folder)}
    report = json.loads(nd.run("explain", a.path, b.path, "--json", env=env, status=1).stdout)
    assert report["streamed"] and (report["first"]["step"], report["fix"]["verified"]) == (400, True)
    command = "sh", "-c", f"FROM=400 FAULT=1 {programs.descent} 600; exec sleep 1000"
    done = nd.run("trace", "--against", a.path, "--", *command, env=env, status=1)
    assert "diverge at step 400" in done.stderr and "captured the op's tensors" in done.stderr


@pytest.mark.parametrize("limit", ["much", "-1", "1G", "nan"])
def test_a_bad_limit_is_named(nd, limit):
    trace = generate(nd, steps=1)
    assert LIMIT in nd.run("diff", trace.path, trace.path, env={LIMIT: limit}, status=2).stderr


# A process's peak includes its parent's at the fork, so the parent must be small.
PEAK = """
import resource, subprocess, sys
assert subprocess.run(sys.argv[2:], stdout=subprocess.DEVNULL).returncode == int(sys.argv[1])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def peak(nd, pair, limit, status=1):
    sanitizer = os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=0"
    env = {LIMIT: limit, "ASAN_OPTIONS": sanitizer}
    return int(nd.execute(sys.executable, "-c", PEAK, status, NDBISECT, "diff", *pair, env=env).stdout)


@pytest.mark.parametrize("stepless", [0, 1])
def test_memory_does_not_grow_with_the_run(nd, stepless):
    short, long = (
        [
            generate(nd, steps=steps, stepless=stepless, **edits).path
            for edits in ({}, {"extra": 10, "computed": steps - 1})
        ]
        for steps in (150, 600)
    )
    assert 3 * (peak(nd, long, "8") - peak(nd, short, "8")) < peak(nd, long, "1e6") - peak(nd, short, "1e6")


def test_memory_does_not_grow_with_the_gaps_between_ops(nd):
    near, far = (generate(nd, steps=200, spacing=spacing) for spacing in (2, 1 << 20))
    assert both_ways(nd, far, far)["verdict"] == "inconclusive"
    assert peak(nd, [far.path] * 2, "1", 2) < peak(nd, [near.path] * 2, "1", 2) + 20_000


def test_more_ranks_than_open_files(nd):
    a, b = generate(nd, ranks=64, steps=2), generate(nd, ranks=64, steps=2, rank=50, computed=1)
    done = nd.run(
        *("diff", a.path, b.path, "--json"),
        env={LIMIT: "0"},
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32)),
    )
    report = json.loads(done.stdout)
    assert report["streamed"] and report["first"]["rank"] == 50


@pytest.mark.parametrize("pair", ["pytorch", "blas", "ranks"])
def test_released_traces_stream(nd, pair):
    with tarfile.open(Path(__file__).parent / "format1.tar.xz") as archive:
        for member in archive:
            (nd.folder / member.name).parent.mkdir(exist_ok=True)
            (nd.folder / member.name).write_bytes(archive.extractfile(member).read())
    a, b = (SimpleNamespace(path=nd.folder / f"{pair}-{side}") for side in "ab")
    assert both_ways(nd, a, b, limit=0)["verdict"] == "diverged"
    assert both_ways(nd, a, a, limit=0)["verdict"] == "identical"


def test_a_compiled_program_keeps_its_lines(nd):
    program = build(nd, "solver.c", "-g")
    good, late = (nd.trace(program, env={"FAULT": fault}) for fault in "93")
    assert both_ways(nd, good, late, limit=0)["first"]["location"]["file"].endswith("solver.c")


TRAINING = """
    import sys, torch
    torch.manual_seed(0)
    torch.set_num_threads(1)
    fault = sys.argv[1]

    class Data(torch.utils.data.Dataset):
        def __len__(self):
            return 32

        def __getitem__(self, index):
            late = fault == "worker" and epoch == 1 and index == 21
            return torch.full((8,), index / 32) * (1.5 if late else 1.25)

    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Dropout(0.1), torch.nn.Linear(8, 1))
    optimizer = torch.optim.AdamW(model.parameters())
    for epoch in range(3):
        for index, batch in enumerate(torch.utils.data.DataLoader(Data(), 2, num_workers=2)):
            if fault == "draw" and (epoch, index) == (1, 7):
                torch.rand(3)
            loss = model(batch).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if fault == "logs" and index % 5 == 0:
                model[0].weight.norm().item()
            if fault == "rounding" and (epoch, index) == (1, 3):
                model[0].weight.data.mul_(1 + 1e-6)
"""


@pytest.mark.long
def test_training_with_workers_and_a_tolerance(nd, torch_python):
    script = nd.write("train.py", TRAINING)
    good, *others = (
        nd.trace(torch_python, script, fault, flags=["--sketch"])
        for fault in ("none", "logs", "draw", "worker", "rounding")
    )
    reports = [both_ways(nd, good, other, limit=0) for other in others]
    assert [report["verdict"] for report in reports] == ["identical", "diverged", "diverged", "diverged"]
    assert reports[2]["first"]["in_worker"]
    assert both_ways(nd, good, others[-1], "--tolerance", "1e-3", limit=0)["verdict"] == "identical"
