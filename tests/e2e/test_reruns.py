"""The runs that ndbisect starts do no harm to the job's files."""

import json
import os
import pty
import resource
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from harness import NDBISECT, PROGRAMS, ROOT
from native import compile_with

FILES = PROGRAMS / "files"
LONG_AGO = 1_500_000_000_123_456_789
RESUMES = "mkdir -p out; ../measure out/state; echo trained >> out/state"


@pytest.fixture(scope="module")
def measure(nd_module):
    compile_with(nd_module, "cc", FILES / "measure.c", "-o", "measure")
    return nd_module.folder / "measure"


@pytest.fixture
def job(nd, measure, monkeypatch):
    """The product, working in a folder that holds nothing of ndbisect's."""
    shutil.copy(measure, nd.folder)
    for name, variable in ("state", "XDG_STATE_HOME"), ("tmp", "TMPDIR"):
        (nd.folder / name).mkdir()
        monkeypatch.setenv(variable, str(nd.folder / name))
    nd.folder /= "job"
    nd.folder.mkdir()
    return nd


@pytest.fixture(params=["same", "other"])
def file_system(request, job, monkeypatch):
    """Where the journal is, as the job's files see it."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other:
        if request.param == "other":
            monkeypatch.setenv("XDG_STATE_HOME", other)
        yield
        assert journals() == []


def journals():
    return list(Path(os.environ["XDG_STATE_HOME"]).glob("ndbisect/journals/*"))


def populate(job, *names):
    for name in names:
        path = job.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"the old {name}\n")
    for path in job.folder.rglob("*"):
        os.utime(path, ns=(LONG_AGO, LONG_AGO), follow_symlinks=False)


def snapshot(folder):
    def describe(path):
        status = path.lstat()
        contents = path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()
        return contents, status.st_mode, status.st_mtime_ns

    return {str(path.relative_to(folder)): describe(path) for path in folder.rglob("*")}


def check(job, script, *flags, status=0, **options):
    return json.loads(
        job.run("check", "--json", *flags, "--", "sh", "-c", script, status=status, **options).stdout
    )


def trace_twice(job, script, **options):
    for name in "ab":
        job.run("trace", "-o", f"../{name}", "--", "sh", "-c", script, **options)


def explain(job, *flags, status=1, **options):
    return job.run("explain", "../a", "../b", *flags, status=status, **options)


def flat(text):
    return " ".join(text.split())


def tally(job):
    """A shell command that counts the runs, where no journal looks; and the file that it counts in."""
    path = job.folder.parent / ".cache" / "runs"
    path.parent.mkdir()
    path.touch()
    return f"printf . >> {path}", path


def wait_for(path, process):
    while not path.read_text() and process.poll() is None:
        time.sleep(0.01)


@pytest.mark.parametrize("flags", ["-O0", "-O2 -D_FORTIFY_SOURCE=2 -D_FILE_OFFSET_BITS=64"])
def test_every_call_is_undone(job, file_system, flags):
    compile_with(job, "cc", FILES / "changes.c", *flags.split(), "-o", "../changes")
    names = """open open_2 openat openat_2 creat fopen freopen mmap truncate unlink unlinkat remove
        rename replaced renameat left right link symlink chmod utime spawn bystander"""
    unseen = "unseen.safetensors", "unseen_then_removed.safetensors"
    populate(job, *names.split(), *unseen)
    before = snapshot(job.folder)
    report = check(job, "../changes && ../measure open")
    assert snapshot(job.folder) == before
    assert (Path(report["files"]["output"]) / "open").read_text() == "new"


def test_what_a_shell_does_is_undone(job, file_system):
    (job.folder / "latest").symlink_to("old/1")
    (job.folder / "empty").mkdir(0o750)
    populate(
        job, "log", "old/1/weights", "old/2/deep/weights", "best/weights", "data/rows", "two\nlines", "same"
    )
    os.link(job.folder / "log", job.folder / "log too")
    before = snapshot(job.folder)
    script = """set -e
        echo more >> log; sed -i s/old/new/ log; rm -r old/1 two*; rmdir empty; echo file > empty
        mv old new; echo x > new/2/deep/weights; mkdir old; ln -sfn new latest; chmod 500 new/2
        rm -r best; ln -s data best; cp -p same time; printf 'THE' 1<> same; touch -r time same
        env -i /bin/sh -c 'echo x > data/rows'; ../measure log"""
    check(job, script, "-n", "3")
    assert snapshot(job.folder) == before
    assert (job.folder / "log").samefile(job.folder / "log too")


def test_a_large_file_is_not_copied_to_another_file_system(job, file_system):
    populate(job, "out/large")
    os.truncate(job.folder / "out/large", 20 << 20)
    inode = (job.folder / "out/large").stat().st_ino
    check(job, "rm -r out; ../measure none", preexec_fn=limit_files(16 << 20))
    assert (job.folder / "out/large").stat().st_ino == inode
    assert not [each for folder in job.folder.parents for each in folder.glob(".ndbisect-*")]


def test_check_leaves_new_files_and_never_changes_old_ones(job):
    script = "../measure none; echo $$ > model.pt"
    assert check(job, script)["files"] == {"undone": None, "output": None}
    assert list((job.folder.parent / "tmp").iterdir()) == []
    before = snapshot(job.folder)
    assert list(before) == ["model.pt"]
    for flags in [], ["--yes"]:
        report = flat(job.run("check", *flags, "--", "sh", "-c", script).stdout)
        assert report.startswith("The runs are identical") and "changed or removed model.pt" in report
        assert snapshot(job.folder) == before


def test_caches_are_left_alone(job):
    populate(job, "model.pt", "__pycache__/a.pyc")
    check(job, "echo x | tee model.pt __pycache__/a.pyc /dev/null /dev/stderr; ../measure none")
    assert (job.folder / "__pycache__/a.pyc").read_text() == "x\n"
    assert (job.folder / "model.pt").read_text() == "the old model.pt\n"


def test_the_work_of_other_processes_stands(job):
    populate(job, "model.pt", "notes")
    count, runs = tally(job)
    script = (
        f"mkdir -p out; echo x | tee model.pt out/new; {count}; until [ -e out/theirs ]; do sleep .01; done"
    )
    with subprocess.Popen(
        [NDBISECT, "check", "sh", "-c", script], cwd=job.folder, stdin=subprocess.DEVNULL
    ) as run:
        wait_for(runs, run)
        (job.folder / "notes").write_text("edited")
        (job.folder / "out/theirs").touch()
    assert sorted(snapshot(job.folder)) == ["model.pt", "notes", "out", "out/theirs"]
    assert (job.folder / "notes").read_text() == "edited"


@pytest.mark.parametrize("way", ["replaces", "appends"])
def test_what_another_process_wrote_to_the_same_file_is_saved(job, way):
    populate(job, "log")
    count, runs = tally(job)
    script = f"echo run >> log; {count}; until [ -e ../go ]; do sleep .01; done"
    with (
        (job.folder / ("log" if way == "appends" else "draft")).open("a") as file,
        subprocess.Popen(
            [NDBISECT, "check", "sh", "-c", script],
            cwd=job.folder,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        ) as run,
    ):
        wait_for(runs, run)
        print("mine", file=file, flush=True)
        if way == "replaces":
            file.close()
            (job.folder / "draft").rename(job.folder / "log")
        (job.folder / "../go").touch()
        said = run.communicate()[1]
    assert "mine" in Path(said.split("is saved as ")[1].split()[0]).read_text()


def limit_files(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def test_a_file_that_cannot_be_kept_is_not_written(job):
    populate(job, "large")
    os.truncate(job.folder / "large", 9 << 20)
    before = snapshot(job.folder)
    done = job.run("check", "sh", "-c", "echo x > large; true", status=2, preexec_fn=limit_files(8 << 20))
    assert "large could not be kept (File too large)" in done.stderr
    assert snapshot(job.folder) == before


def start_harm(job):
    populate(job, "model.pt", "old/weights")
    count, runs = tally(job)
    before = snapshot(job.folder)
    script = f"echo x > model.pt; rm -r old; echo $$ > ../.cache/pid; {count}; exec sleep 600"
    run = subprocess.Popen([NDBISECT, "check", "sh", "-c", script], cwd=job.folder, stdin=subprocess.DEVNULL)
    wait_for(runs, run)
    return run, before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_is_undone(job, number):
    run, before = start_harm(job)
    run.send_signal(number)
    assert run.wait() == -number
    assert snapshot(job.folder) == before and journals() == []


def test_the_next_ndbisect_recovers_from_a_kill(job):
    run, before = start_harm(job)
    assert job.run("trace", "-o", "../live", "../measure", "none").stderr == ""
    run.kill()
    run.wait()
    orphan = int((job.folder.parent / ".cache/pid").read_text())
    try:
        assert f"goes on as process {orphan}" in job.run("trace", "-o", "../a", "true").stderr
    finally:
        os.kill(orphan, signal.SIGKILL)
    while "goes on" in (said := job.run("check", "../measure", "none").stderr):
        time.sleep(0.01)
    assert "was killed" in said and "model.pt" in said
    assert snapshot(job.folder) == before
    (displaced,) = journals()
    assert (displaced / "model.pt").read_text() == "x\n" and str(displaced) in said


def test_paths_stay_out_of_the_trace(job):
    job.run(
        "trace", "-o", "../a", "--", "sh", "-c", '../measure none; echo x > "$NAME"', env={"NAME": "private"}
    )
    assert "private" not in job.run("show", "../a", "--json", "--ops").stdout
    (record,) = Path(os.environ["XDG_STATE_HOME"]).rglob("*.files")
    assert b"job/private" in record.read_bytes() and stat.S_IMODE(record.stat().st_mode) == 0o600
    assert journals() == []


def test_explain_needs_consent_and_undoes_each_rerun(job):
    count, runs = tally(job)
    populate(job, "old")
    trace_twice(job, f"{count}; ../measure -; echo $$ > 'model\x1b.pt'; rm -f old")
    populate(job, "old")
    before = snapshot(job.folder)
    report = flat(explain(job).stdout)
    assert report.startswith("The runs diverge") and "overwrite or remove model\\x1b.pt, old" in report
    assert all(way in report for way in ("--yes", "{run}", "--reset")) and runs.read_text() == ".."
    explain(job, "--yes")
    assert len(runs.read_text()) > 2 and snapshot(job.folder) == before


@pytest.mark.parametrize("answer", ["y", "n"])
def test_explain_asks_on_a_terminal(job, answer):
    count, runs = tally(job)
    trace_twice(job, f"{count}; ../measure -; echo $$ > model.pt")
    pid, terminal = pty.fork()
    if pid == 0:
        os.chdir(job.folder)
        os.execv(NDBISECT, [NDBISECT, "explain", "../a", "../b", "--max-runs", "1"])
    said = b""
    while b"[y/N]" not in said:
        said += os.read(terminal, 1000)
    os.write(terminal, f"{answer}\n".encode())
    with pytest.raises(OSError, match="Input/output"):
        while True:
            os.read(terminal, 1000)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 1
    os.close(terminal)
    assert b"model.pt" in said and len(runs.read_text()) == 2 + (answer == "y")


def test_a_rerun_that_times_out_is_undone(job):
    trace_twice(job, "echo $$ > model.pt; [ -e ../slow ] && sleep 600; ../measure -")
    (job.folder.parent / "slow").touch()
    before = snapshot(job.folder)
    assert "--timeout" in explain(job, "--yes", "--timeout", "1").stdout
    assert snapshot(job.folder) == before


def test_check_reruns_over_its_own_files_but_not_over_older_ones(job):
    count, runs = tally(job)
    script = f"{count}; ../measure -; echo $$ > model.pt"
    check(job, script, "--max-runs", "1", status=1)
    assert runs.read_text() == "..."
    assert "--yes" in job.run("check", "sh", "-c", script, status=1).stdout and runs.read_text() == "....."


def test_temporary_files_need_no_consent(job):
    trace_twice(job, '../measure -; mktemp; echo x > "$(mktemp -d)/log"')
    assert "--yes" not in explain(job, "--max-runs", "1").stdout


def test_a_resume_is_said_first_and_proved(job):
    trace_twice(job, RESUMES)
    before = snapshot(job.folder)
    for command in "diff", "explain":
        report = job.run(command, "../a", "../b", status=1).stdout
        assert report.startswith("Run B read out/state, which run A wrote") and "{run}" in report
    assert job.run("diff", "../b", "../a", status=1).stdout.startswith("Run A read out/state")
    report = json.loads(explain(job, "--yes", "--json").stdout)
    assert "out/state" in report["first_words"][0]
    assert (report["cause"]["kind"], report["cause"]["confidence"]) == ("state", "confirmed")
    assert report["fix"]["verified"]
    assert snapshot(job.folder) == before


def test_a_start_that_is_lost_is_not_rerun(job):
    populate(job, "out/state")
    trace_twice(job, RESUMES)
    report = flat(explain(job, "--yes").stdout)
    assert "state (likely)" in report and "run A began from out/state" in report


def test_a_run_that_finds_the_work_done_is_told_apart(job):
    report = check(job, "[ -e done ] || { ../measure none; touch done; }", status=2)
    assert report["first_words"] == ["Run B found done, which run A wrote: the runs did not start alike."]


def test_a_listing_that_held_the_other_runs_file_is_named(job):
    program = """
        import array, os, ndbisect
        os.makedirs("out", exist_ok=True)
        count = len(os.listdir("out"))
        ndbisect.record("count", array.array("d", [count]))
        open(f"out/{count}", "w").close()
    """
    done = job.run(
        "check",
        sys.executable,
        job.write("job.py", program),
        env={"PYTHONPATH": str(ROOT / "python")},
        status=1,
    )
    assert done.stdout.startswith("Run B listed a folder that held out/0") and "state (" in done.stdout


@pytest.mark.parametrize("output", ["report.xml", "reports/last.xml"])
def test_an_output_that_is_only_looked_for_is_no_resume(job, output):
    program = """
        import time, ndbisect
        def test_clock():
            ndbisect.record("now", time.time())
    """
    command = [
        sys.executable,
        "-B",
        "-m",
        "pytest",
        job.write("test_clock.py", program),
        "--junitxml",
        output,
    ]
    for name in "ab":
        job.run("trace", "-o", f"../{name}", "--", *command, env={"PYTHONPATH": str(ROOT / "python")})
    report = json.loads(job.run("diff", "../a", "../b", "--json", status=1).stdout)
    assert report["first_words"] == [] and report["cause"]["kind"] != "state"
    *own, aside = report["cause"]["evidence"]
    assert own and output in aside and "{run}" not in report["fix"]["text"]


def test_a_listing_that_held_only_outputs_is_no_resume(job):
    program = """
        import os, time, ndbisect
        os.listdir()
        ndbisect.record("now", time.time())
        os.makedirs("out", exist_ok=True)
        for name in "log", "out/log":
            open(name, "w").close()
    """
    command = [sys.executable, job.write("job.py", program)]
    for name in "ab":
        job.run("trace", "-o", f"../{name}", "--", *command, env={"PYTHONPATH": str(ROOT / "python")})
    assert json.loads(job.run("diff", "../a", "../b", "--json", status=1).stdout)["first_words"] == []


def test_a_shared_download_is_not_blamed_for_another_fault(job):
    count, downloads = tally(job)
    report = check(job, f"[ -e data ] || {{ {count}; echo rows > data; }}; ../measure data -", status=1)
    assert downloads.read_text() == "." and report["cause"]["confidence"] == "confirmed"
    assert "data" in report["first_words"][0] and report["cause"]["kind"] == "rng"
    assert check(job, "[ -e more ] || echo rows > more; ../measure more")["first_words"] == []


def test_the_placeholder_gives_each_run_its_own_place(job):
    script = RESUMES.replace("out", "out/{run}") + "; run=kept; echo ${run} {{run}} > out/{run}/words"
    check(job, script)
    check(job, script)
    assert [path.read_text() for path in job.folder.glob("out/*/words")] == ["kept {run}\n"] * 4


def test_the_placeholder_is_no_evidence_and_needs_no_consent(job):
    count, runs = tally(job)
    trace_twice(job, count + "; echo rows > {run}.data; ../measure {run}.data -")
    report = json.loads(explain(job, "--json").stdout)
    assert report["cause"]["kind"] == "rng"
    assert not any(path.stem in json.dumps(report) for path in job.folder.iterdir())
    assert len(runs.read_text()) > 2 and len(list(job.folder.iterdir())) == 2


def test_reset_comes_before_each_run(job):
    check(job, RESUMES, "-n", "3", "--reset", "rm -rf out")
    before = snapshot(job.folder)
    check(job, RESUMES, "--reset", "rm -rf out")
    assert snapshot(job.folder) == before and (job.folder / "out/state").read_text() == "trained\n"


def test_a_reset_that_fails_is_reported(job):
    done = job.run("check", "--reset", "echo no way; exit 3", "touch", "ran", status=2)
    assert "--reset" in done.stderr and "status 3" in done.stderr and "| no way" in done.stderr
    trace_twice(job, "../measure -")
    assert "`exit 3` exited with status 3" in flat(explain(job, "--reset", "exit 3").stdout)
    assert snapshot(job.folder) == {}


def test_trackers_are_offline_in_checks_but_not_in_a_trace(job):
    script = (
        'echo "$WANDB_MODE $CLEARML_OFFLINE_MODE $MLFLOW_TRACKING_URI ${MLFLOW_RUN_ID-none}"; ../measure none'
    )
    env = {"WANDB_MODE": "online", "MLFLOW_TRACKING_URI": "databricks", "MLFLOW_RUN_ID": "7"}
    report = check(job, script, "-o", "../kept", env=env)
    kept = job.folder.parent / "kept"
    assert (kept / "run2.log").read_text() == f"offline 1 {kept}/mlflow none\n"
    assert "Weights & Biases" in report["offline"] and "ClearML" not in report["offline"]
    assert job.run("trace", "-o", "../a", "sh", "-c", script, env=env).stdout == "online  databricks 7\n"


@pytest.mark.parametrize("name", ["data", "job.sh", "program"])
def test_a_change_since_the_trace_is_named_and_nothing_is_confirmed(job, name):
    populate(job, "data")
    shutil.copy(job.folder.parent / "measure", job.folder / "program")
    trace_twice(job, "sh " + job.write("job.sh", "./program data -\n"))
    (job.folder / name).touch()
    assert "changed since" not in flat(explain(job, "--max-runs", "1").stdout)
    with open(job.folder / name, "a") as file:
        file.write("\n")
    report = flat(explain(job).stdout)
    assert f"{name} changed since ../a was recorded" in report and "(confirmed)" not in report


def test_a_change_that_shows_only_in_the_rerun_confirms_nothing(job):
    (job.folder / ".bin").mkdir()
    compile_with(job, "cc", FILES / "measure.c", "-Wl,--build-id=0x01", "-o", ".bin/program")
    trace_twice(job, ".bin/program -")
    compile_with(job, "cc", FILES / "measure.c", "-Wl,--build-id=0x02", "-o", ".bin/program")
    report = flat(explain(job).stdout)
    assert "the program changed since ../a was recorded" in report and "rng (likely)" in report


def test_data_that_changes_between_reruns_ends_them(job):
    populate(job, "data")
    trace_twice(job, "../measure data -")
    reset = "LD_PRELOAD= NDBISECT_JOURNAL= NDBISECT_OUT= sh -c 'echo more >> data'"
    report = flat(explain(job, "--reset", reset).stdout)
    assert "data changed since ../a was recorded, so the last rerun confirms nothing" in report


def test_untraced_runs_are_undone_too(job):
    populate(job, "model.pt")
    before = snapshot(job.folder)
    script = "env -i /bin/sh -c 'echo x > model.pt; mkdir out' && echo loss {seed}"
    done = job.run("noise", "--metric", "loss", "--", "sh", "-c", script)
    assert "undone" in done.stderr and snapshot(job.folder) == before


def test_a_changed_module_or_package_is_named(job):
    (job.folder / "site-packages/layers").mkdir(parents=True)
    for name in "site-packages/layers/__init__.py", "model.py":
        job.write(name, "size = 1")
    env = {"PYTHONPATH": "site-packages", "PYTHONDONTWRITEBYTECODE": ""}
    job.execute(sys.executable, "-c", "import layers, model", env=env)
    trace_twice(job, f"{sys.executable} -c 'import layers, model'; ../measure -", env=env)
    for name in "site-packages/layers/__init__.py", "model.py":
        job.write(name, "size = 2")
    assert "model.py, the package layers changed since" in flat(explain(job).stdout)


def train(job, python, *flags, status=0):
    argv = "check", "--json", *flags, "--", python, FILES / "trainer.py", "out"
    return json.loads(job.run(*argv, status=status).stdout)


@pytest.mark.long("reruns")
@pytest.mark.parametrize("way", ["plain", "reruns"])
def test_a_trainer_keeps_the_checkpoints_that_it_had(job, torch_python, monkeypatch, way):
    job.execute(torch_python, FILES / "trainer.py", "out")
    before = snapshot(job.folder)
    assert {"out/checkpoint-1/model.safetensors", "out/checkpoint-2", "out/model.safetensors"} <= set(before)
    if way == "plain":
        report = train(job, torch_python)
    else:
        monkeypatch.setenv("UNSEEDED", "1")
        report = train(job, torch_python, "--yes", "--max-runs", "1", status=1)
        assert report["reruns"] == 1 and report["first_words"] == []
    assert snapshot(job.folder) == before
    output = Path(report["files"]["output"]) / "out"
    assert sorted(path.name for path in output.glob("checkpoint-*")) == ["checkpoint-3", "checkpoint-4"]
    assert (output / "model.safetensors").read_bytes() != before["out/model.safetensors"][0]


@pytest.mark.long
def test_a_trainer_that_resumes_from_the_other_run_is_told_so(job, torch_python):
    report = train(job, torch_python, "--max-runs", "1", status=1)
    assert "out/checkpoint-2/" in report["first_words"][0] and report["cause"]["kind"] == "state"
    assert sorted(path.name for path in job.folder.glob("out/checkpoint-*")) == [
        "checkpoint-3",
        "checkpoint-4",
    ]
