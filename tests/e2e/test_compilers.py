"""Runs under torch.compile against eager runs, and against each other."""

import json
import shutil

import pytest
from harness import PROGRAMS

HERE = PROGRAMS / "compilers"


@pytest.fixture(scope="module")
def env(nd_module):
    return {
        "TORCHINDUCTOR_CACHE_DIR": str(nd_module.folder / "cache"),
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
        "TORCHINDUCTOR_CPP_CACHE_PRECOMPILE_HEADERS": "0",
    }


def line_of(name, text):
    lines = (HERE / name).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


@pytest.mark.long("old", "conda")
def test_the_first_differing_kernel_is_tied_to_its_line(nd, any_torch_python, env):
    shutil.copy(HERE / "infer.py", nd.folder)
    eager, compiled = (nd.trace(any_torch_python, "infer.py", how, env=env) for how in ("eager", "compile"))
    watched, result = nd.execute(any_torch_python, "infer.py", "watch", env=env).stdout.splitlines()
    assert compiled.stdout.strip() == result != eager.stdout.strip()
    calls, equal = json.loads(watched)
    assert [call == "extern_kernels.mm" for call in calls] == [True, False, True, False, True]
    assert equal == [[True, True], [True, True], [False, False]]

    for report in nd.diff(eager, compiled), nd.diff(compiled, eager):
        first = report["first"]
        assert (first["kernel"], first["kind"], first["inputs"]) == (calls[3], "computed", "identical")
        assert first["location"] == {"file": "infer.py", "line": line_of("infer.py", "self.norm(h)")}
        assert first["layer"] == "model.norm"
        assert [op["op"] for op in first["compiled"]["eager"]] == ["aten::native_layer_norm"]
        assert (report["cause"]["kind"], report["others"]) == ("algorithm-choice", [])
    text = nd.run("diff", eager.path, compiled.path, status=1).stdout
    assert calls[3] in text and "h = self.norm(h)" in text


@pytest.fixture
def trace(nd, torch_python, env):
    return lambda *words, **options: nd.trace(torch_python, HERE / "models.py", *words, env=env, **options)


@pytest.mark.long
@pytest.mark.parametrize(
    ("case", "phase", "kernel", "text", "cause"),
    [
        ("norm", "forward", "layer_norm", "self.norm(h)", "algorithm-choice"),
        ("broken", "forward", "layer_norm", "self.norm(h)", "algorithm-choice"),
        ("unread", "forward", "layer_norm", "self.norm(h)", "algorithm-choice"),
        ("bias", "backward", "sum", "self.first(x)", "algorithm-choice"),
        # The loss differs earlier, but does not reach the weights.
        ("step", "backward", "sum", "self.first(x)", "algorithm-choice"),
        ("dropout", "forward", "dropout", "self.drop(h)", "rng"),
        ("bfloat16", "forward", "mul", "h.bfloat16()", "precision"),
    ],
)
def test_kinds_of_difference(nd, trace, case, phase, kernel, text, cause):
    report = nd.diff(trace(case), trace(case, "compile"))
    first = report["first"]
    assert (first["phase"], first["location"]["line"]) == (phase, line_of("models.py", text))
    assert kernel in first["kernel"] and report["cause"]["kind"] == cause


@pytest.mark.long
@pytest.mark.parametrize("case", ["exact", "dropout"])
def test_equal_boundaries_are_identical(nd, trace, case):
    eager, compiled = trace(case), trace(case, "compile", "fallback")
    assert eager.stdout == compiled.stdout
    assert nd.diff(eager, compiled)["verdict"] == "identical"


@pytest.mark.long
def test_other_data_is_not_blamed_on_a_kernel(nd, trace):
    report = nd.diff(trace("data"), trace("data", "compile"))
    assert (report["first"]["kind"], report["first"]["compiled"]) == ("entered", None)
    assert [entry["location"]["line"] for entry in report["cause"]["entries"]] == [
        line_of("models.py", "default_rng")
    ]


@pytest.mark.long
def test_two_compiled_runs_and_a_tolerance(nd, trace):
    eager, compiled, other = (
        trace("norm", *words, flags=["--sketch"]) for words in ([], ["compile"], ["compile", "eps"])
    )
    assert nd.diff(eager, compiled, "--tolerance", "1e-4")["verdict"] == "identical"
    for report in nd.diff(compiled, other), nd.diff(eager, other, "--tolerance", "1e-4"):
        assert "layer_norm" in report["first"]["kernel"]
        assert report["first"]["location"]["line"] == line_of("models.py", "self.norm(h)")
