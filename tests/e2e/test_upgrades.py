"""A trace from before an upgrade or a refactor, against one from after."""

import json
import shutil
import sys

import pytest
from conftest import interpreter, program
from harness import PROGRAMS
from native import compile_with

HERE = PROGRAMS / "upgrades"


def changed_ops(old, new):
    """The ops to which both versions give the same tensors, and from which they get others; in order."""
    results = {}
    for name, inputs, outputs in new["ops"]:
        results.setdefault((name, *inputs), []).append(outputs)
    return [
        name
        for name, inputs, outputs in old["ops"]
        if inputs and outputs not in results.get((name, *inputs), [outputs])
    ]


@pytest.mark.long("mlp", "transformer")
@pytest.mark.parametrize("model", ["cnn", "mlp", "transformer"])
def test_two_versions_of_pytorch(nd, model):
    pythons = interpreter("torch-old"), interpreter("torch")
    traces = [nd.trace(python, HERE / "train.py", model) for python in pythons]
    printed = [nd.execute(python, HERE / "dump.py", HERE / "train.py", model).stdout for python in pythons]
    assert all(text.startswith(trace.stdout) for text, trace in zip(printed, traces, strict=True))
    old, new = (json.loads(text.splitlines()[-1]) for text in printed)

    report = nd.diff(*traces)
    if report["verdict"] == "identical":
        assert old["weights"] == new["weights"] and traces[0].stdout == traces[1].stdout
        return
    changed = changed_ops(old, new)
    assert report["first"]["op"] in changed and report["first"]["inputs"] == "identical"
    # One that does not reach the weights is listed after one that does.
    assert changed[0] in [origin["first"]["op"] for origin in [report, *report["others"]]]
    assert report["cause"]["kind"] == "code-change"
    assert "torch 2.4.1" in report["cause"]["evidence"][0]


@pytest.mark.long
def test_two_versions_of_keras(nd):
    source = """
        import numpy as np
        from tensorflow import keras
        rng = np.random.default_rng(0)
        x, y = rng.random((24, 8), dtype="float32"), rng.integers(4, size=24)
        layers = keras.layers.Dense(16, activation="relu"), keras.layers.Dense(4)
        model = keras.Sequential([keras.Input((8,)), *layers])
        model.set_weights([rng.normal(size=w.shape).astype("float32") for w in model.get_weights()])
        model.compile(keras.optimizers.SGD(0.1), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
        model.fit(x, y, batch_size=8, shuffle=False, verbose=0)
        print([w.tobytes().hex() for w in model.get_weights()])
    """
    script = nd.write("fit.py", source)
    old, new = (nd.trace(interpreter(name), script) for name in ("tensorflow-old", "tensorflow"))
    assert nd.diff(old, new)["verdict"] == ("identical" if old.stdout == new.stdout else "diverged")


@pytest.fixture(scope="module")
def refactor(nd_module, torch_python):
    shutil.copytree(HERE, nd_module.folder, dirs_exist_ok=True)
    before = nd_module.trace(torch_python, "before.py")
    return lambda change: (
        before,
        nd_module.trace(torch_python, "refactored/main.py", env={"CHANGE": change}),
    )


def test_a_pure_refactor_is_identical(nd_module, refactor):
    assert nd_module.diff(*refactor("none"))["verdict"] == "identical"


CHANGES = {
    "eps": ("aten::native_layer_norm", ["model.norm", "network.0.1"]),
    "residual": ("aten::add", ["model"]),
    "activation": ("aten::relu", ["model", "network.0.2"]),
    "order": ("aten::uniform_", [None, None]),
}


@pytest.mark.long("residual", "activation", "order")
@pytest.mark.parametrize("change", CHANGES)
def test_a_change_within_a_refactor(nd_module, refactor, change):
    op, layers = CHANGES[change]
    before, after = refactor(change)
    report = nd_module.diff(before, after)
    first, other = report["first"], report["first"]["counterpart"]
    assert (first["op"], first["location"]["file"], report["cause"]["kind"]) == (
        op,
        "before.py",
        "code-change",
    )
    assert [place["layer"] for place in (first, other) if place] == layers
    assert "refactored/layers.py" in report["cause"]["evidence"][-1] and report["others"] == []
    if other:
        text = nd_module.run("diff", before.path, after.path, status=1).stdout
        assert "{file}:{line}".format(**other["location"]) in text


def test_the_commit_stands_beside_the_op(nd):
    source = """
        #include <ndbisect.h>
        int main(void) {
            double values[] = {1, %d};
            ndbisect_record("values", values, NDBISECT_FLOAT64, 2);
        }
    """
    git = program("git", "tests"), "-c", "user.name=a", "-c", "user.email=a@example.com"
    nd.execute(*git, "init")
    traces, commits = [], []
    for value in 2, 3:
        compile_with(nd, "cc", "-g", nd.write("main.c", source % value), "-o", "main")
        nd.execute(*git, "commit", "--allow-empty", "-m", "change")
        commits.append(nd.execute(*git, "rev-parse", "HEAD").stdout[:7])
        traces.append(nd.trace("./main"))
    cause = nd.diff(*traces)["cause"]
    assert cause["kind"] == "code-change" and all(commit in " ".join(cause["evidence"]) for commit in commits)


def test_a_file_of_constants_shows_as_its_commit(nd):
    nd.write("main.py", "import constants, ndbisect\nndbisect.record('scale', constants.SCALE)")
    git = program("git", "tests"), "-c", "user.name=a", "-c", "user.email=a@example.com"
    nd.execute(*git, "init")
    traces = []
    for value in 2, 30:
        nd.write("constants.py", f"SCALE = {value}")
        nd.execute(*git, "commit", "--allow-empty", "-m", "change")
        traces.append(nd.trace(sys.executable, "-BS", "main.py"))
    assert nd.diff(*traces)["cause"]["kind"] == "code-change"
