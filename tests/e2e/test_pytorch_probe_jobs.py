"""The PyTorch probe on compiled regions, ranks, and programs that it reaches by other ways or not at all."""

import os
import socket

import pytest
from harness import PROGRAMS

HERE = PROGRAMS / "pytorch_probe"
REGION = "inductor::CompiledFxGraph"


def digests(ops):
    return [(op["op"], [each["digest"] for each in op["inputs"] + op["outputs"]]) for op in ops]


@pytest.mark.long("old", "conda")
def test_compiled_regions(nd, any_torch_python):
    env = {
        "TORCHINDUCTOR_CACHE_DIR": str(nd.folder / "cache"),
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
        "TORCHINDUCTOR_CPP_CACHE_PRECOMPILE_HEADERS": "0",
    }
    cold, warm = (nd.trace(any_torch_python, HERE / "compiled.py", env=env) for _ in range(2))
    assert cold.stdout == warm.stdout == nd.execute(any_torch_python, HERE / "compiled.py", env=env).stdout
    ops = nd.ops(cold)
    assert digests(ops) == digests(nd.ops(warm))
    assert nd.diff(cold, warm)["first"] is None
    report = nd.diff(nd.trace(any_torch_python, HERE / "compiled.py", env={"TORCHDYNAMO_DISABLE": "1"}), cold)
    assert (report["cause"]["kind"], report["first"]["layer"].split(".")[-1]) == ("rng", "2")
    assert "dropout" in report["first"]["kernel"] and "fallback_random" in report["fix"]["text"]

    regions = [op for op in ops if op["op"] == REGION]
    assert [(op["step"], op["phase"], op["gap"]) for op in regions] == [
        (step, phase, None) for step in (0, 1) for phase in ("forward", "backward")
    ]
    forward, backward, later, _ = regions
    assert backward["location"] == forward["location"]
    assert "generator" in [each["role"] for each in forward["inputs"]]
    written = {each["digest"] for each in forward["outputs"]}
    assert next(op for op in ops if op["op"] == "aten::pow")["inputs"][0]["digest"] in written
    statistics = {each["digest"] for each in forward["outputs"] if each["name"] == "input"}
    assert len(statistics) == 3 and statistics <= {each["digest"] for each in later["inputs"]}
    assert {op["gap"] for op in ops if op["op"] == "prim::TensorExprGroup"} == {
        "a kernel fused by TorchScript"
    }


def test_a_packaged_model_is_one_op(nd, torch_python):
    """The loader stands in for a real package, which takes most of a minute to compile."""
    program = """
        import torch
        from torch.export.pt2_archive._package import AOTICompiledModel
        from torch.utils import _pytree as pytree

        class Loader:
            def get_call_spec(self):
                shapes = (((0,), {"cache": [0]}), {"logits": 0})
                return [pytree.treespec_dumps(pytree.tree_structure(shape)) for shape in shapes]

            def boxed_run(self, inputs):
                return [inputs[1].add_(inputs[0]).neg()]

        AOTICompiledModel(Loader())(torch.full((1,), 2.0), cache=[torch.full((1,), 3.0)])
    """
    *_, op = nd.ops(nd.trace(torch_python, nd.write("program.py", program)))
    assert (op["op"], op["gap"]) == ("inductor::AOTICompiledModel", None)
    assert [[each["value"] for each in op[side]] for side in ("inputs", "outputs")] == [[2, 3], [2, 5, -5]]


@pytest.mark.long("conda")
def test_ranks(nd, any_torch_python):
    trace = nd.trace(any_torch_python, HERE / "ranks.py")
    assert trace.stdout == nd.execute(any_torch_python, HERE / "ranks.py").stdout
    ops = nd.ops(trace)
    assert {(op["rank"], op["thread"], op["gap"]) for op in ops} == {(0, 0, None), (1, 0, None)}

    def first(rank, name):
        return next(op for op in ops if (op["rank"], op["op"]) == (rank, name))

    def read(op):
        return [each["digest"] for each in op["inputs"] if each["role"] == "tensor"]

    reduce = first(1, "c10d::allreduce_")
    assert (reduce["kind"], read(reduce)) == ("collective", [first(1, "aten::full")["outputs"][0]["digest"]])
    assert reduce["outputs"][0]["flags"] == ["pending"]
    assert reduce["outputs"][0]["storage"] == reduce["inputs"][0]["storage"]
    assert read(first(0, "aten::neg")) == read(first(1, "aten::neg")) != read(reduce)
    assert [len(read(first(rank, "c10d::broadcast_"))) for rank in (0, 1)] == [1, 0]
    assert (len(read(first(0, "c10d::send"))), read(first(1, "c10d::recv_"))) == (1, [])
    assert first(0, "_c10d_functional::all_reduce")["outputs"][0]["flags"] == ["fresh", "pending"]
    assert first(0, "c10d::_reduce_scatter_base_")["phase"] == "backward"
    assert [process["steps"] for process in nd.show(trace)["processes"] if process["ops"]] == [4, 4]


def test_torchrun_with_ddp_and_both_fsdps_raises_no_false_alarm(nd, torch_python):
    def trace(fill):
        with socket.create_server(("127.0.0.1", 0)) as server:
            port = server.getsockname()[1]
        env = {"MALLOC_PERTURB_": fill, "PET_MASTER_ADDR": "127.0.0.1", "PET_MASTER_PORT": str(port)}
        return nd.trace(torch_python.with_name("torchrun"), "--nproc-per-node=2", HERE / "ranks.py", env=env)

    a, b = trace("85"), trace("170")
    report = nd.diff(a, b)
    assert (report["verdict"], report["ops"]["uncovered"]) == ("identical", 0)
    updates = {(op["rank"], op["step"]) for op in nd.ops(a) if op["phase"] == "optimizer"}
    assert updates == {(rank, step) for rank in (0, 1) for step in range(6)}


def build_native(nd, python, *flags):
    find = "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
    folder = nd.execute(python, "-c", find).stdout.strip() + "/lib"
    link = [f"-L{folder}", f"-Wl,-rpath,{folder}", "-ltorch_cpu", "-Wl,--allow-shlib-undefined", "-rdynamic"]
    nd.execute("cc", *flags, "-o", "native", HERE / "native.c", *link)
    return "./native"


def test_a_program_linked_to_libtorch(nd, torch_python):
    trace = nd.trace(build_native(nd, torch_python))
    (op,) = nd.ops(trace)
    assert (trace.stdout, op["op"], op["outputs"][0]["value"]) == ("9\n", "aten::mm", 9)


def test_a_build_of_unknown_layout_runs_on(nd, torch_python):
    trace = nd.trace(build_native(nd, torch_python, "-DMISREPORT"))
    assert trace.stdout == "9\n"
    assert "RecordFunction has an unknown layout" in trace.stderr
    assert "unknown layout" in nd.show(trace)["problems"][0]


def test_a_build_that_lacks_symbols_runs_on(nd):
    nd.write("library.c", 'const char *initModule(void) { return "imported"; }')
    nd.write(
        "main.c", "#include <stdio.h>\nconst char *initModule(void);\nint main(void) { puts(initModule()); }"
    )
    nd.execute("cc", "-shared", "-fPIC", "-o", "libtorch_python.so", "library.c")
    nd.execute("cc", "-o", "main", "main.c", "-L.", "-ltorch_python", "-Wl,-rpath,$ORIGIN")
    trace = nd.trace("./main")
    assert trace.stdout == "imported\n"
    assert "this build of PyTorch lacks" in trace.stderr
    assert "lacks" in nd.show(trace)["problems"][0]


def test_other_libraries_keep_their_own_init_module(nd, torch_python):
    nd.write(
        "other.c",
        """
        long initModule(long a, double b) { return OWN + a * b; }
        long by_call(void) { return initModule(2, 3.5) + 1; }
        long by_jump(void) { return initModule(2, 3.5); }
        """,
    )
    for own in (100, 200):
        nd.execute("cc", "-O2", "-shared", "-fPIC", f"-DOWN={own}", "-o", f"other{own}.so", "other.c")
    program = """
        import ctypes
        early = ctypes.CDLL("./other100.so")
        print(early.by_jump())
        import torch
        late = ctypes.CDLL("./other200.so")
        print(late.by_jump(), early.by_call(), late.by_call(), torch.ones(2).sum().item())
    """
    trace = nd.trace(torch_python, nd.write("program.py", program))
    assert trace.stdout.split() == ["107", "207", "108", "208", "2.0"]
    assert "aten::sum" in [op["op"] for op in nd.ops(trace)]


def test_threads_keep_their_ops_apart(nd, torch_python):
    program = """
        import threading
        import torch

        def train(width):
            weight = torch.ones(width, requires_grad=True)
            for _ in range(200):
                (weight.sin() if width % 2 else weight.exp()).sum().backward()

        threads = [threading.Thread(target=train, args=(width,)) for width in range(2, 6)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    """
    ops = nd.ops(nd.trace(torch_python, nd.write("program.py", program)))
    products = [(op["outputs"][0]["shape"][0], op["forward"]) for op in ops if op["op"] == "aten::mul"]
    assert sorted(products) == [
        (width, "aten::sin" if width % 2 else "aten::exp") for width in range(2, 6) for _ in range(200)
    ]


def test_a_race_still_races(nd, torch_python):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("a race needs two cores")
    program = """
        import torch

        torch.set_num_threads(2)
        rows, values = torch.randint(50, (200_000,)), torch.randn(200_000, 16)
        results = set()
        for _ in range(1000):
            results.add(torch.zeros(50, 16).index_put_((rows,), values, accumulate=True).numpy().tobytes())
            if len(results) > 1:
                break
    """
    ops = nd.ops(nd.trace(torch_python, nd.write("program.py", program)), "--op", "index_put_")
    (_, first), (_, last) = digests([ops[0], ops[-1]])
    assert first[:-1] == last[:-1] and first[-1] != last[-1]


def test_memory_does_not_grow_with_the_run(nd, torch_python):
    program = """
        import torch

        model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.SiLU(inplace=True))
        optimizer = torch.optim.Adam(model.parameters())
        for steps in (1000, 8000):
            for _ in range(steps):
                model(torch.randn(2, 4)).sum().backward()
                optimizer.step()
            with open("/proc/self/statm") as sizes:
                print(sizes.read().split()[1])
    """
    trace = nd.trace(torch_python, nd.write("program.py", program), env={"OMP_NUM_THREADS": "1"})
    early, late = (int(pages) * os.sysconf("SC_PAGE_SIZE") for pages in trace.stdout.split())
    # Less than the smallest block that malloc could keep for each op.
    assert late - early < 8 * nd.show(trace)["ops"]


def test_keras_has_layers_and_steps(nd, torch_python):
    program = """
        import keras
        import numpy as np

        model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3, name="hidden")], name="net")
        model.compile("adam", "mse")
        model.fit(np.ones((6, 4), "f"), np.ones((6, 3), "f"), batch_size=2, verbose=0)
    """
    trace = nd.trace(torch_python, nd.write("program.py", program), env={"KERAS_BACKEND": "torch"})
    ops = nd.ops(trace)
    assert {op["step"] for op in ops if op["phase"] == "optimizer"} == {0, 1, 2}
    products = [(op["phase"], op["layer"]) for op in ops if (op["step"], op["op"]) == (1, "aten::mm")]
    assert products == [("forward", "net/hidden"), ("backward", "net/hidden")]
