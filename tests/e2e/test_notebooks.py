"""Notebooks as commands, under Jupyter's own tools, and with the cell magic in a real kernel."""

import json
import os
import sys
import textwrap
from pathlib import Path

import pytest
from conftest import interpreter
from faults import ROW_WISE_KERNELS
from harness import BUILD, PROGRAMS, ROOT

DRIVER = PROGRAMS / "notebooks" / "drive_kernel.py"
NO_RERUNS = ("--max-runs", "0")
IMPORTS = "import random\nimport ndbisect"
FAULT = "\n\nndbisect.record('same', 1)\nndbisect.record('drawn', random.random())"
UNDER_MAGICS = (
    "%%time\n\nx = 1\nndbisect.record('timed', x)\ny = 2",
    "%%capture\nx = 2\nndbisect.record('captured', x)",
    "x = 3\n%time ndbisect.record('line', x)",
)


@pytest.fixture(scope="module")
def jupyter():
    return interpreter("jupyter")


@pytest.fixture(autouse=True)
def own_jupyter_files(tmp_path, monkeypatch):
    for name in "IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "TMPDIR":
        (tmp_path / f".{name}").mkdir()
        monkeypatch.setenv(name, str(tmp_path / f".{name}"))


def on_path(python):
    return {"PATH": f"{python.parent}:{BUILD}:{os.environ['PATH']}"}


def write_notebook(nd, *cells, name="nb.ipynb", kernel="python3", language="python"):
    """Cell 1 is a heading. A cell is its text, or that and its tags."""
    entries = [{"cell_type": "markdown", "metadata": {}, "source": "# A title"}]
    for text, *tags in ((cell,) if isinstance(cell, str) else cell for cell in cells):
        entries.append(
            {"cell_type": "code", "metadata": {"tags": tags}, "source": text.splitlines(True)}
            | {"outputs": [], "execution_count": None}
        )
    spec = {"name": kernel, "display_name": kernel, "language": language}
    path = nd.folder / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(
        json.dumps({"nbformat": 4, "nbformat_minor": 4, "metadata": {"kernelspec": spec}, "cells": entries})
    )
    return path


def install_kernel(name, python, *wrapper, **env):
    folder = Path(os.environ["JUPYTER_DATA_DIR"]) / "kernels" / name
    folder.mkdir(parents=True)
    argv = [*wrapper, str(python), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    (folder / "kernel.json").write_text(
        json.dumps({"argv": argv, "display_name": name, "language": "python", "env": env})
    )


def places(nd, trace):
    return [(op["location"]["cell"], op["location"]["line"]) for op in nd.ops(trace)]


def drive(nd, jupyter, *words, env=None):
    """What each code cell put out, in a real kernel."""
    return json.loads(nd.execute(jupyter, DRIVER, *words, env=on_path(jupyter) | (env or {})).stdout)


def one_line(text):
    return " ".join(text.split())


def test_check_names_cell_and_line_and_leaves_the_file_alone(nd):
    """With a Python that has no IPython."""
    path, env = write_notebook(nd, IMPORTS, FAULT), on_path(interpreter("scipy"))
    before = path.read_bytes(), path.stat().st_mtime_ns
    report = json.loads(
        nd.run("check", "nb.ipynb", "--json", "-o", "t", *NO_RERUNS, env=env, status=1).stdout
    )
    assert report["first"]["location"] == {"file": "nb.ipynb", "cell": 3, "line": 4}
    assert [frame["cell"] for frame in report["first"]["stack"] if frame["user"]] == [3]
    assert report["cause"]["kind"] == "rng"
    assert before == (path.read_bytes(), path.stat().st_mtime_ns)

    quoted = "nb.ipynb, cell 3, line 4    ndbisect.record('drawn', random.random())"
    assert quoted in nd.run("diff", "t/run1", "t/run2", status=1).stdout
    write_notebook(nd, IMPORTS, FAULT.replace("drawn", "edited"))
    assert "edited" not in nd.run("diff", "t/run1", "t/run2", status=1).stdout


def test_magics_and_shell_lines_run_and_keep_the_numbers_of_lines(nd, jupyter):
    install_kernel("mine", jupyter, GREETING="hello ${WHO}")
    write_notebook(
        nd,
        "import asyncio, ndbisect, beside\n!echo $$GREETING \\\n  again\nndbisect.record('a', 1)",
        "%%time\n\ndef f():\n    ndbisect.record('b', 2)\nf()",
        "x = 3\n%time ndbisect.record('c', x)\nawait asyncio.sleep(0)",
        "%%capture\nndbisect.record('d', 4)",
        ("1 / 0", "raises-exception"),
        ("1 / 0", "skip-execution"),
        "names = !ls\nndbisect.record('e', 5)\nnames",
        name="deep er/nb.ipynb",
        kernel="mine",
    )
    nd.write("deep er/beside.py", "")
    trace = nd.trace("deep er/nb.ipynb", env={"WHO": "you"})
    assert places(nd, trace) == [(2, 4), (3, 4), (4, 2), (5, 2), (8, 2)]
    assert nd.ops(trace)[0]["location"]["file"] == "deep er/nb.ipynb"
    assert "hello you again" in trace.stdout and "'beside.py'" in trace.stdout


def test_parameters_are_no_change_of_code_but_an_edited_cell_is(nd, monkeypatch):
    monkeypatch.setenv("NDBISECT_PYTHON", str(interpreter("scipy")))
    write_notebook(nd, IMPORTS, "rate, size = 0.5, 2\nsize = size * 2", "ndbisect.record('x', [rate] * size)")
    plain, same, other = (nd.trace("nb.ipynb", *words) for words in ([], ["size=2"], ["size=3"]))
    assert nd.diff(plain, same)["verdict"] == "identical"
    assert nd.ops(other)[0]["inputs"][0]["shape"] == [6]
    assert nd.diff(plain, other)["settings"] == []
    assert "no cell uses the parameter 'sise'" in nd.trace("nb.ipynb", "sise=3", status=1).stderr

    write_notebook(
        nd, IMPORTS, "rate, size = 0.25, 2\nsize = size * 2", "ndbisect.record('x', [rate] * size)"
    )
    report = nd.diff(plain, nd.trace("nb.ipynb"))
    assert [setting["key"] for setting in report["settings"]] == ["source.nb.ipynb, cell 3"]


def test_a_parameter_holds_however_the_cell_sets_it(nd):
    cells = (
        "if True:\n    device = 'gpu'\nelse:\n    device = 'tpu'",
        "try:\n    seed = 1 / 0\nexcept ZeroDivisionError:\n    seed = 0",
        "rows, columns = divmod(7, 2)\nwidth = depth = 4",
        "size = 2\nif size > 10:\n    size = 10",
        "print(device, seed, rows, columns, width, depth, size)",
    )
    words = "device=cpu seed=5 rows=6 width=7 depth=8 size=99".split()
    done = nd.trace(write_notebook(nd, *cells), *words, env=on_path(interpreter("scipy")))
    assert done.stdout == "cpu 5 6 1 7 8 10\n"


def test_a_kernel_s_own_wrapper_runs_and_a_cell_s_text_stays_as_it_is(nd, jupyter):
    install_kernel("site", jupyter, "{resource_dir}/helper.sh")
    helper = Path(os.environ["JUPYTER_DATA_DIR"]) / "kernels/site/helper.sh"
    helper.write_text('#!/bin/sh\nWRAPPED=yes exec "$@"\n')
    helper.chmod(0o755)
    cell = "import os\nprint(os.environ['WRAPPED'], ascii('a\u2028b\x0cc'))"
    path = write_notebook(nd, cell, kernel="site")
    # A browser that cuts an output short may leave half of a character.
    path.write_text(path.read_text().replace("# A title", r"\ud83d\ude00 \\ud83d \ude00 \ud83d"))
    assert nd.trace(path).stdout == "yes 'a\\u2028b\\x0cc'\n"


@pytest.mark.parametrize("environment", ["scipy", "jupyter"])
def test_a_failing_cell_is_named_and_its_traces_are_kept(nd, environment):
    write_notebook(
        nd, IMPORTS + "\nndbisect.record('x', 1)", "x = 1\nraise KeyError('private')", "print('never')"
    )
    done = nd.run("check", "--json", "nb.ipynb", env=on_path(interpreter(environment)), status=2)
    report = json.loads(done.stdout)
    assert report["reasons"] == ["in both runs, nb.ipynb, cell 3, line 2 raised KeyError"]
    assert "raised KeyError: 'private'" in done.stderr and "never" not in done.stderr
    assert "private" not in nd.run("show", report["traces"]["a"], "--json").stdout


def test_an_exit_that_leaves_cells_out_is_a_failure(nd):
    cells = IMPORTS, "ndbisect.record('x', 1)", "raise SystemExit"
    env = {"NDBISECT_PYTHON": sys.executable}
    nd.run("trace", "-o", "last", "--", write_notebook(nd, *cells), env=env, status=0)
    done = nd.run("trace", "-o", "early", "--", write_notebook(nd, *cells, FAULT), env=env, status=1)
    assert "cell 4, line 1 raised SystemExit" in done.stderr


def test_what_is_missing_is_named(nd):
    python = interpreter("scipy")
    write_notebook(nd, "print('ran')", "%time 1", kernel="elsewhere")
    done = nd.run("check", "nb.ipynb", "--json", env=on_path(python), status=2)
    assert f"the kernel 'elsewhere' is not installed; using {python.parent}/python3" in done.stderr
    assert "cell 3, line 1 is not plain Python" in done.stderr and "pip install ipython" in done.stderr
    assert Path(json.loads(done.stdout)["traces"]["a"]).is_dir()
    assert "nor a python3 on PATH" in nd.trace("nb.ipynb", env={"PATH": "/nowhere"}, status=125).stderr
    write_notebook(nd, "1", kernel="ir", language="R")
    assert "nb.ipynb is in R" in nd.trace("nb.ipynb", status=125).stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "No such file"),
        ("", "its JSON breaks"),
        ('{"cells": [\n<<<<<<< HEAD', "its JSON breaks at line 2"),
        ("[]", "no list of cells"),
        ('{"worksheets": []}', "convert it"),
        ('{"cells": [], "metadata": {"loss": [NaN, -Infinity]}}', "no code cells"),
        ('{"cells": [7]}', "cell 1 has no cell_type"),
        ('{"cells": [{"cell_type": "code", "source": [1]}]}', "cell 1 is not text"),
    ],
)
def test_a_malformed_notebook_is_refused(nd, text, message):
    if text is not None:
        nd.write("nb.ipynb", text)
    refused = nd.trace("nb.ipynb", status=125)
    assert message in refused.stderr and not refused.path.exists()
    assert message in json.loads(nd.run("check", "--json", "nb.ipynb", status=2).stdout)["error"]


TOOLS = {
    "execute": ["jupyter", "execute", "nb.ipynb"],
    "nbconvert": ["sh", "-c", "jupyter nbconvert --to notebook --execute nb.ipynb"],
    "papermill": ["papermill", "nb.ipynb", "out.ipynb"],
}


@pytest.mark.long("nbconvert", "papermill")
@pytest.mark.parametrize("tool", TOOLS)
def test_jupyters_own_tools_get_the_same_places(nd, jupyter, tool):
    write_notebook(nd, IMPORTS, FAULT + "  # é", *UNDER_MAGICS)
    direct = nd.trace("nb.ipynb", env=on_path(jupyter))
    through = nd.trace(*TOOLS[tool], env=on_path(jupyter))
    assert (
        "nb.ipynb, cell 3, line 4    ndbisect.record("
        in nd.run("diff", through.path, direct.path, status=1).stdout
    )
    (nd.folder / "nb.ipynb").unlink()
    assert places(nd, through) == places(nd, direct) == [(3, 3), (3, 4), (4, 4), (5, 3), (6, 2)]
    assert nd.show(through)["problems"] == []


def test_the_cell_magic_in_a_kernel(nd, jupyter):
    write_notebook(
        nd,
        f"import sys\nsys.path.append({str(ROOT / 'python')!r})\n!echo once >> shell.log\nundefined",
        IMPORTS + "\ndef draw():\n    ndbisect.record('drawn', random.random())\n!echo once >> shell.log",
        "%load_ext ndbisect",
        "%%ndbisect --max-runs 0\nleaked = 1\ndraw()",
        "%%ndbisect --name a --alone size=2\nimport ndbisect\nndbisect.record('x', [1.0] * size)",
        "%%ndbisect --name b --after 2\n\nndbisect.record('x', [1.0, 2.0])",
        "%ndbisect diff b a",
        "%%ndbisect --alone\nassert False, 'broken'",
        "%%ndbisect --stpes 3\npass",
        "%%ndbisect --alone size=1,1\nimport ndbisect, random\nndbisect.record('x', size * random.random())",
        "print('leaked' in dir())",
    )
    _, _, _, twice, _, _, named, failing, misused, alike, after = drive(nd, jupyter, "nb.ipynb")
    assert "nb.ipynb, cell 3, line 4    ndbisect.record('drawn', random.random())" in twice["text"]
    assert "<iframe sandbox" in twice["html"] and "cell 3, line 4" in twice["html"]
    assert "called from nb.ipynb, cell 5, line 3" in twice["text"]
    assert "nb.ipynb, cell 7, line 3    ndbisect.record('x', [1.0, 2.0])" in named["text"]
    assert (
        "cell 9, line 2 raised AssertionError: broken" in failing["text"]
        and "Inconclusive" in failing["text"]
    )
    assert "does not take '--stpes'" in misused["text"]
    assert "The runs diverge" in alike["text"]
    assert after["text"] == "False\n"
    assert (nd.folder / "shell.log").read_text() == "once\n" * 2


def test_interrupting_the_kernel_leaves_no_child(nd, jupyter):
    """The notebook is not saved where the kernel could find it. Its children ignore what they can."""
    stubborn = """
        %%ndbisect --name stubborn
        import os, signal, time
        for number in signal.SIGINT, signal.SIGTERM:
            signal.signal(number, signal.SIG_IGN)
        if (child := os.fork()) == 0:
            os.setsid()
        else:
            open("pids.part", "w").write(f"{os.getppid()} {os.getpid()} {child}")
            os.rename("pids.part", "pids")
        time.sleep(120)
        """
    cells = (
        "%load_ext ndbisect",
        textwrap.dedent(stubborn).strip(),
        "%%ndbisect --max-runs 0\n" + IMPORTS + FAULT,
    )
    write_notebook(nd, *cells, name="unsaved.json")
    _, interrupted, later = drive(
        nd, jupyter, "unsaved.json", "pids", env={"PYTHONPATH": str(BUILD / "python")}
    )
    assert "KeyboardInterrupt" in interrupted["text"]
    assert len(interrupted["pids"]) == 3 and interrupted["alive"] == []
    assert "In [3], line 6    ndbisect.record('drawn', random.random())" in later["text"]


def test_both_world_sizes_from_one_notebook(nd, jupyter, tensorflow_python):
    packages = next(jupyter.parents[1].glob("lib/python*/site-packages"))
    install_kernel("tensorflow", tensorflow_python, PYTHONPATH=str(packages))
    notebook = json.loads((ROOT / "examples/separable_conv.ipynb").read_text())
    notebook["metadata"]["kernelspec"]["name"] = "tensorflow"
    nd.write("separable_conv.ipynb", json.dumps(notebook))
    *_, compared, tolerated = drive(nd, jupyter, "separable_conv.ipynb", env=ROW_WISE_KERNELS)
    report = one_line(compared["text"])
    assert "The runs diverge at step 0" in report and "backward of MatMul" in report
    assert "separable_conv.ipynb, cell 4, line 3 logits = model(x, training=True)" in report
    assert "world-size" in report and "1 replica against 2" in report
    assert "The runs agree to within 0.0001" in tolerated["text"]
