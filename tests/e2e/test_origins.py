"""Faults in a PyTorch run are traced to their op, step, line and cause; harmless changes raise no alarm."""

import re

import pytest
from faults import ONE_THREAD, TORCH_TRAINING, Variants
from forks import Forks


@pytest.fixture(scope="module")
def runs(nd_module, torch_python):
    with Variants(nd_module, torch_python, "train.py", preload=TORCH_TRAINING) as variants:
        yield variants


def result(run):
    return re.search(r"^result (\w+)", run.stdout, re.MULTILINE)[1]


@pytest.mark.parametrize("words", ["again", "log", "recompute", "foreach", "resume", "buffer"])
def test_other_work_that_reaches_the_same_bits_is_identical(runs, words):
    a, b = runs.trace(), runs.trace(words, MALLOC_PERTURB_="77")
    assert result(a) == result(b)
    for pair in (a, b), (b, a):
        report = runs.nd.diff(*pair)
        assert report["verdict"] == "identical", report
        assert (report["first"], report["cause"], report["fix"], report["others"]) == (None, None, None, [])
        assert report["ops"]["matched"] > 300 and report["ops"]["uncovered"] == 0


def test_tracing_changes_no_bit(runs):
    assert result(runs.trace()) == result(runs.nd.execute(runs.python, "train.py", env=ONE_THREAD))


FAULTS = [
    ("seed", "aten::(randn|normal_)", 0, "entered", "rng", "manual_seed"),
    ("draw", "aten::(rand|uniform_)", 3, "structure", "rng", "fork_rng"),
    ("data", "aten::convolution", 3, "entered", "input-data", "seed"),
    ("slice", "aten::convolution", 3, "entered", "input-data", "seed"),
    ("labels", "aten::nll_loss_forward", 3, "entered", "input-data", "seed"),
    ("flip", "aten::addmm", 3, "entered", "corruption", "hardware"),
    ("rate", "aten::mul_", 3, "entered", "input-data", "options"),
    ("autocast", "aten::_to_copy", 3, "structure", "precision", "autocast"),
    ("mkldnn", "aten::convolution", 3, "computed", "algorithm-choice", "mkldnn"),
    ("layout", "aten::(convolution|mean)", 3, "computed", "algorithm-choice", "contiguous"),
    ("fused", "aten::(_fused_adamw_|mul_)", 0, "structure", "algorithm-choice", "fused"),
    ("clip", "aten::clamp_", 3, "structure", "op-order", "options"),
    ("stale-gradient", "aten::add_", 3, "structure", "op-order", "options"),
    ("order", "aten::add", 3, "structure", "op-order", "options"),
    ("resume resume-without-rng", "aten::bernoulli_", 3, "entered", "rng", "set_rng_state"),
    ("resume resume-without-optimizer", "aten::add_", 3, "entered", "state", "state_dict"),
]


@pytest.mark.parametrize("words, op, step, kind, cause, fix", FAULTS, ids=[row[0] for row in FAULTS])
def test_fault_is_named_whichever_run_comes_first(runs, words, op, step, kind, cause, fix):
    a, b = runs.trace(), runs.trace(words)
    if result(a) == result(b) and kind == "computed":
        pytest.skip("both kernels round alike on this CPU")
    for pair in (a, b), (b, a):
        report = runs.nd.diff(*pair)
        runs.assert_origin(report, words.split()[-1], op, step, cause)
        assert report["first"]["kind"] == kind
        assert report["cause"]["confidence"] == "likely" and report["cause"]["evidence"]
        assert fix in report["fix"]["text"] and report["fix"]["verified"] is None
        assert report["spread"]["reach"] == "weights"


def test_one_fault_is_one_origin(runs):
    for words in "data", "labels", "flip", "draw":
        assert runs.nd.diff(runs.trace(), runs.trace(words))["others"] == []


def test_corruption_names_the_run_the_writer_and_the_element(runs):
    report = runs.nd.diff(runs.trace(), runs.trace("flip"))
    assert report["first"]["layer"].endswith("head")
    assert re.search("run B.*addcdiv_.*step 2", report["cause"]["evidence"][0])
    assert "one element" in report["first"]["inputs"] and "4,096 ulp" in report["first"]["inputs"]


def test_uninitialized_memory_names_its_allocation(runs):
    a, b = (runs.trace("buffer uninitialized", MALLOC_PERTURB_=fill) for fill in ("193", "194"))
    report = runs.nd.diff(a, b)
    runs.assert_origin(report, "uninitialized", "aten::convolution", 3, "uninitialized")
    assert f"train.py:{runs.lines('allocation')[0]}" in report["cause"]["evidence"][0]


def test_thread_count(runs):
    report = runs.nd.diff(runs.trace("scale"), runs.trace("scale", OMP_NUM_THREADS="2"))
    assert report["first"]["kind"] == "computed" and report["cause"]["kind"] == "reduction-order"
    assert "OMP_NUM_THREADS" in report["fix"]["text"]
    assert {"key": "env.OMP_NUM_THREADS", "a": "1", "b": "2"} in report["settings"]


def test_a_race_still_races_and_points_at_its_forward_line(runs):
    first = runs.trace("large", OMP_NUM_THREADS="2")
    reports = (runs.nd.diff(first, runs.trace("large", attempt=n, OMP_NUM_THREADS="2")) for n in range(1, 12))
    report = next(report for report in reports if report["verdict"] == "diverged")
    runs.assert_origin(report, "race", "aten::_index_put_impl_", report["first"]["step"], "race")
    assert report["first"]["step"] >= 3
    assert (report["first"]["phase"], report["first"]["forward"]) == ("backward", "aten::index")
    assert "use_deterministic_algorithms" in report["fix"]["text"]


def test_what_reaches_the_weights_ranks_before_an_earlier_logged_value(runs):
    report = runs.nd.diff(runs.trace(), runs.trace("gauge data"))
    runs.assert_origin(report, "data", "aten::convolution", 3, "input-data")
    assert (report["spread"]["weights_step"], report["spread"]["loss_step"]) == (3, 3)
    (other,) = report["others"]
    runs.assert_origin(other, "gauge", "aten::sum", 1, "input-data")
    assert other["spread"]["reach"] == "logged"


@pytest.mark.parametrize(
    "words, op", [("statistics", "aten::(add_|native_batch_norm)"), ("halve", "aten::div")]
)
def test_state_that_only_a_checkpoint_would_show(runs, words, op):
    runs.assert_origin(runs.nd.diff(runs.trace(), runs.trace(words)), words, op, 6, "op-order")


def test_a_run_with_fewer_steps_diverges_where_it_ends(runs):
    report = runs.nd.diff(runs.trace(), runs.trace("fewer-steps"))
    assert (report["verdict"], report["first"]["kind"], report["first"]["step"]) == (
        "diverged",
        "structure",
        4,
    )


@pytest.mark.parametrize("words, verdict", [("", "identical"), ("resume-without-optimizer", "diverged")])
def test_a_job_resumed_in_a_second_process(runs, words, verdict):
    script = f'"$0" train.py first-half && "$0" train.py second-half {words}'
    report = runs.nd.diff(runs.trace(), runs.nd.trace("sh", "-c", script, runs.python, env=ONE_THREAD))
    assert report["verdict"] == verdict, report
    if words:
        runs.assert_origin(report, words, "aten::add_", 3, "state")


@pytest.mark.parametrize("words, status, reason", [("crash", 1, "status 1"), ("kill", -9, "signal 9")])
def test_a_failed_run_is_inconclusive_unless_it_diverged_first(runs, words, status, reason):
    failed = runs.trace(words, status=status)
    report = runs.nd.diff(runs.trace(), failed)
    assert report["verdict"] == "inconclusive" and reason in report["reasons"][0]
    assert report["steps"] == 4 and report["ops"]["matched"] > 300
    runs.assert_origin(runs.nd.diff(runs.trace("data"), failed), "data", "aten::convolution", 3, "input-data")


def test_a_run_stopped_by_steps_is_compared_as_far_as_it_went(runs):
    short = runs.nd.trace(runs.python, "train.py", "data", flags=["--steps", "3"], env=ONE_THREAD)
    report = runs.nd.diff(runs.trace(), short)
    assert (report["verdict"], report["steps"]) == ("identical", 3)


@pytest.mark.parametrize(
    "old, new, verdict", [("import io", "import io\n\n", "identical"), ("nn.GELU", "nn.SiLU", "diverged")]
)
def test_an_edit_counts_only_if_it_changes_the_work(runs, old, new, verdict):
    edited = runs.nd.folder / f"edit-{verdict}"
    edited.mkdir()
    (edited / "train.py").write_text(
        "# a new line\n" + (runs.nd.folder / "train.py").read_text().replace(old, new)
    )
    trace = runs.nd.trace("env", "-C", edited, runs.python, "train.py", env=ONE_THREAD)
    report = runs.nd.diff(runs.trace(), trace)
    assert report["verdict"] == verdict
    if verdict == "diverged":
        assert report["first"]["op"] in ("aten::gelu", "aten::silu") and report["first"]["step"] == 0
        assert report["cause"]["kind"] == "code-change"


def test_loader_workers(nd, torch_python):
    loads = Variants(nd, torch_python, "loader.py")
    assert nd.diff(loads.trace(), loads.trace(attempt=1))["verdict"] == "identical"
    report = nd.diff(loads.trace(), loads.trace("worker-seed"))
    loads.assert_origin(report, "worker-seed", "aten::(randn|normal_)", 3, "rng")
    assert report["first"]["in_worker"] and report["others"] == []


def test_a_seed_that_nothing_uses_and_the_number_of_workers_do_not_matter(nd, torch_python):
    program = nd.write(
        "infer.py",
        """
        import sys, torch
        model = torch.nn.Linear(4, 2)
        model.load_state_dict({"weight": torch.ones(2, 4), "bias": torch.zeros(2)})
        for x in torch.utils.data.DataLoader(torch.arange(64.0).view(16, 4), 4, num_workers=int(sys.argv[1])):
            print(model(x + int(sys.argv[2])).sum().item())
        """,
    )
    plain = nd.trace(torch_python, program, 0, 0)
    assert nd.diff(plain, nd.trace(torch_python, program, 2, 0))["verdict"] == "identical"
    assert nd.diff(plain, nd.trace(torch_python, program, 0, 1))["first"]["op"] == "aten::add"


def test_unrelated_programs_are_called_that(runs):
    other = Variants(runs.nd, runs.python, "ranks.py").trace()
    report = runs.nd.diff(runs.trace(), other)
    assert report["verdict"] == "inconclusive" and "unrelated" in report["reasons"][0]


def test_tolerance_without_sketches_says_how_to_record_them(runs):
    report = runs.nd.diff(runs.trace(), runs.trace("data"), "--tolerance", "1e-4")
    assert report["verdict"] == "inconclusive" and "--sketch" in report["reasons"][0]


def test_the_text_fits_a_screen_and_quotes_only_the_file_that_ran(runs, tmp_path):
    paths = runs.trace().path, runs.trace("gauge data").path
    text = runs.nd.run("diff", *paths, status=1).stdout
    assert text.startswith("The runs diverge at step 3, after ") and "\x1b" not in text
    assert len(text.splitlines()) <= 24 and "h = self.conv(x)" in text
    (tmp_path / "train.py").write_text("another file\n" * 200)
    elsewhere = type(runs.nd)(tmp_path).run("diff", *paths, status=1).stdout
    assert f"train.py:{runs.lines('data')[0]}\n" in elsewhere and "another file" not in elsewhere


LOOSE_ENDS = """
    import io, sys, threading, torch
    torch.manual_seed(0)
    model, x = torch.nn.Linear(4, 4), torch.ones(2, 4)
    mode, extra = sys.argv[1], int(sys.argv[2])
    if mode == "thread":
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        model(x).sum().backward()
        optimizer.step()
        data = torch.tensor([[1.0, 2.0, 3.0, 4.0 + extra]])
        threading.Thread(target=lambda: print(model(data).sum().item())).start()
    for _ in range(2 + extra if mode == "loop" else 1):
        x = model(x)
    if mode == "save":
        torch.save(x.relu() if extra else x, io.BytesIO())
"""


@pytest.fixture(scope="module")
def ends(nd_module, torch_python):
    nd_module.write("ends.py", LOOSE_ENDS)
    with Forks(nd_module, torch_python, TORCH_TRAINING) as forks:
        yield forks


@pytest.mark.parametrize(
    "mode, op", [("thread", "aten::addmm"), ("loop", "aten::addmm"), ("save", "aten::relu")]
)
def test_a_difference_that_no_later_op_of_the_main_thread_shows(ends, mode, op):
    report = ends.nd.diff(*(ends.trace("ends.py", mode, extra) for extra in (0, 1)))
    assert report["verdict"] == "diverged" and report["first"]["op"] == op
