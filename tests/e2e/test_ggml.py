"""The probe of ggml, on conda-forge's llama.cpp."""

import pytest
from conftest import ENVS, interpreter, program
from harness import PROGRAMS, ROOT

HERE = PROGRAMS / "ggml"
# More than the 32 tokens from which a product goes to the BLAS backend.
PROMPT = "the-river-rose-overnight-and-the-ferry-stayed-at-its-mooring"
OPTIONS = "-c 1024 -t 1 -ngl 0".split()
GENERATION = "-n 6 -s 1 -no-cnv --ignore-eos".split()
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


class Llama:
    def __init__(self, nd):
        self.nd, self.python, self.made = nd, interpreter("llama"), {}
        self.programs, self.libraries = self.python.parent, self.python.parents[1] / "lib"
        nd.execute(self.python, HERE / "make_model.py", "tiny.gguf")

    def command(self, *options, program="llama-completion"):
        return self.programs / program, "-m", "tiny.gguf", "-p", PROMPT, *OPTIONS, *options

    def generate(self, options="", flags=()):
        if (options, flags) not in self.made:
            command = self.command(*GENERATION, *options.split())
            self.made[options, flags] = self.nd.trace(*command, flags=flags, env=ONE_THREAD)
        return self.made[options, flags]

    def compare(self, a, b):
        return self.nd.diff(self.generate(a), self.generate(b))

    def serve(self, prompts, *options):
        server = self.programs / "llama-server", "-m", "tiny.gguf", *OPTIONS, *options
        return self.nd.trace(self.python, HERE / "serve.py", prompts, *server, env=ONE_THREAD)

    def graph(self, *words):
        libraries = self.libraries / "libggml-base.so", self.libraries / "libggml-cpu.so"
        return self.python, HERE / "graph.py", *libraries, *words


@pytest.fixture(scope="module")
def llama(nd_module):
    return Llama(nd_module)


def origin(report):
    assert report["verdict"] == "diverged", report["reasons"]
    return report["first"]["op"], report["cause"]["kind"]


def assert_identical(report):
    assert (report["verdict"], report["ops"]["uncovered"]) == ("identical", 0), report
    assert report["ops"]["agreeing"] == report["ops"]["a"] == report["ops"]["b"]


def test_nodes_have_their_op_name_layer_and_settings(llama):
    trace = llama.generate()
    ops = {op["node"]: op for op in reversed(llama.nd.ops(trace)) if op["node"]}
    described = {name: (op["op"], op["layer"]) for name, op in ops.items()}
    assert described["embd"] == ("GET_ROWS", None)
    assert described["Qcur-1"] == ("MUL_MAT", "blk.1")
    assert described["Qcur-1#2"] == ("ROPE", "blk.1")
    assert described["cache_k_l0 (view)"] == ("SET_ROWS", "blk.0")
    assert described["ffn_swiglu-0"] == ("SWIGLU", "blk.0")
    assert ops["attn_norm-0"]["kernel"] == "RMS_NORM+MUL"
    assert ops["Qcur-1"]["inputs"][0]["name"] == "blk.1.attn_q.weight"
    text = llama.nd.run("show", trace.path, "--ops", "--json").stdout
    assert "rows=64 ggml_backend=BLAS threads=1" in text and "cblas_sgemm" in text
    assert "ggml.cpu_variant" in llama.nd.run("show", trace.path, "--json").stdout


@pytest.mark.parametrize("options", ["-t 2", "-t 2 -fa off -ub 8", "-ctk q8_0 -ctv q4_0"])
def test_the_logits_are_those_of_an_untraced_run(llama, options):
    def command(name):
        return llama.command("-fit", "off", "-o", name, *options.split(), program="llama-results")

    llama.nd.execute(*command("plain.gguf"))
    trace = llama.nd.trace(*command("traced.gguf"))
    assert (llama.nd.folder / "plain.gguf").read_bytes() == (llama.nd.folder / "traced.gguf").read_bytes()
    assert_identical(llama.nd.diff(trace, llama.nd.trace(*command("again.gguf"))))


def test_the_programs_own_callback_sees_what_it_would(llama):
    text = llama.nd.write("text.txt", PROMPT * 3)
    command = llama.command("-f", text, "-c", "64", "-o", "sums.gguf", program="llama-imatrix")
    llama.nd.execute(*command)
    plain = (llama.nd.folder / "sums.gguf").rename(llama.nd.folder / "plain-sums.gguf")
    traced = llama.nd.trace(*command)
    assert (llama.nd.folder / "sums.gguf").read_bytes() == plain.read_bytes()
    assert_identical(llama.nd.diff(traced, traced))


@pytest.mark.parametrize("options", ["-fa on", "-fa off", "-ctk q8_0 -ctv q8_0"])
def test_rows_that_agree_are_identical_in_any_batch(llama, options):
    assert_identical(llama.compare(f"{options} -ub 1", f"{options} -ub 3"))


def test_rows_are_followed_through_experts(llama):
    llama.nd.execute(llama.python, HERE / "make_model.py", "experts.gguf", 4)
    assert_identical(llama.compare("-m experts.gguf -ub 1", "-m experts.gguf -ub 7"))


@pytest.mark.parametrize(("a", "b"), [("-ub 1", ""), ("", "-ub 7"), ("-fa off -ub 1", "-fa off")])
def test_micro_batches_are_traced_to_the_first_node(llama, a, b):
    report = llama.compare(a, b)
    assert origin(report) == ("MUL_MAT", "batch-shape")
    assert (report["first"]["node"], report["first"]["layer"]) == ("Qcur-0", "blk.0")
    assert "--ubatch-size" in report["fix"]["text"]
    assert {other["first"]["node"] for other in report["others"]} == {"Kcur-0", "Vcur-0"}


def test_a_tolerance_tells_that_batches_differ_by_rounding(llama):
    a, b = (llama.generate(f"-fa off -ctk f32 -ctv f32 -ub {size}", ("--sketch",)) for size in (1, 64))
    assert 0 < llama.nd.diff(a, b)["first"]["distance"] < 1e-5
    assert llama.nd.diff(a, b, "--tolerance", "1e-3")["verdict"] == "identical"


@pytest.mark.parametrize(
    ("options", "op", "cause", "fix"),
    [
        ("-fa off", "FLASH_ATTN_EXT", "algorithm-choice", "--flash-attn"),
        ("-s 2", "llama_sampler_apply", "rng", "--seed"),
        (f"-p {PROMPT.replace('river', 'water')}", "GET_ROWS", "input-data", "prompt"),
        (f"-p {PROMPT}s", "GET_ROWS", "input-data", "prompt"),
        ("-n 7", "GET_ROWS", "input-data", "number of tokens"),
        ("-ctv bf16", "SET_ROWS", "precision", "--cache-type-v"),
    ],
)
def test_each_setting_gets_its_op_and_cause(llama, options, op, cause, fix):
    report = llama.compare("", options)
    assert origin(report) == (op, cause)
    assert fix in report["fix"]["text"]


def test_a_longer_prompt_is_a_difference_though_all_common_rows_agree(llama):
    a, b = (
        llama.nd.trace(*llama.command("-fit", "off", "-o", "out.gguf", "-p", prompt, program="llama-results"))
        for prompt in ("abcd", "abcdefgh")
    )
    report = llama.nd.diff(a, b)
    assert (*origin(report), report["first"]["kind"]) == ("GET_ROWS", "input-data", "structure")


def test_a_seed_that_nothing_uses_is_no_difference(llama):
    assert llama.compare("--temp 0", "--temp 0 -s 2")["verdict"] == "identical"


def test_threads_divide_a_long_attention(llama):
    report = llama.compare(f"-p {'x' * 520}", f"-p {'x' * 520} -t 2")
    assert origin(report) == ("FLASH_ATTN_EXT", "reduction-order")
    assert "--threads" in report["fix"]["text"]


def test_whole_nodes_can_be_asked_for(llama):
    a, b = (llama.nd.trace(*llama.command(*GENERATION), env={"NDBISECT_GGML_ROWS": "0"}) for _ in range(2))
    assert_identical(llama.nd.diff(a, b))
    assert llama.nd.show(a)["ops"] < llama.nd.show(llama.generate())["ops"] / 4


def test_a_request_to_the_server_alone_and_in_company(llama):
    alone = llama.serve("abcdef")
    assert llama.nd.diff(alone, llama.serve("uvwxyz,abcdef"))["verdict"] == "identical"
    assert_identical(llama.nd.diff(alone, llama.serve("abcdef")))
    report = llama.nd.diff(alone, llama.serve(f"abcdef,{PROMPT}"))
    assert (*origin(report), report["first"]["node"]) == ("MUL_MAT", "batch-shape", "Qcur-0")


def test_sequences_agree_in_one_cache_and_in_two(llama):
    a, b = (llama.serve("abcdef,uvwxyz", "-np", "2", "-fa", "on", *unified) for unified in ([], ["-kvu"]))
    assert_identical(llama.nd.diff(a, b))


def test_another_program_with_private_libraries(llama):
    trace = llama.nd.trace(*llama.graph())
    assert trace.stdout == llama.nd.execute(*llama.graph()).stdout
    assert [op["op"] for op in llama.nd.ops(trace)] == ["MUL_MAT", "CONT", "SQR", "RELU", "MAP_CUSTOM1"] * 2
    assert_identical(llama.nd.diff(trace, llama.nd.trace(*llama.graph("direct"))))
    report = llama.nd.diff(trace, llama.nd.trace(*llama.graph("reload")))
    assert (*origin(report), report["first"]["agreeing_before"]) == ("MUL_MAT", "rng", 5)
    assert "another seed: 2 in A and 3 in B" in report["cause"]["evidence"][-1]


def test_the_waiting_threads_share_the_hashing(llama):
    nd, libraries = llama.nd, llama.libraries
    flags = f"-I{libraries.parent}/include", f"-L{libraries}", f"-Wl,-rpath,{libraries}"
    nd.execute("cc", HERE / "team.c", "-o", "team", *flags, "-lggml-base", "-lggml-cpu")
    one, three = (nd.trace("./team", threads) for threads in (1, 3))
    assert (one.stdout, three.stdout) == ("readers 1\n", "readers 3\n")
    assert_identical(nd.diff(one, three))
    assert len(nd.ops(three, "--op", "SQR")) == 67


def test_another_backend_is_not_covered(llama):
    trace = llama.nd.trace(*llama.graph("device"))
    report = llama.nd.diff(trace, trace)
    assert report["verdict"] == "inconclusive"
    assert "a backend other than the CPU" in report["reasons"][0]


@pytest.mark.parametrize(
    ("linked", "reason"), [(True, "unknown layout"), (False, "does not export ggml_op_name")]
)
def test_an_unknown_build_switches_the_probe_off(llama, linked, reason):
    source = llama.nd.write(
        "other.c",
        """
        int ggml_graph_compute(void *graph, void *plan) { return 7; }
        char *ggml_get_name(char *tensor) { return tensor + 8; }
        """,
    )
    base = llama.libraries / "libggml-base.so"
    link = ["-Wl,--no-as-needed", base, f"-Wl,-rpath,{llama.libraries}"] if linked else []
    llama.nd.execute("cc", "-shared", "-fPIC", source, "-o", "other.so", *link)
    program = "import ctypes; print(ctypes.CDLL('./other.so').ggml_graph_compute(None, None))"
    trace = llama.nd.trace(llama.python, "-c", program)
    assert trace.stdout == "7\n" and reason in trace.stderr
    assert llama.nd.diff(trace, trace)["verdict"] == "inconclusive"


def test_a_real_model(llama):
    nd = llama.nd
    nd.execute(
        llama.python, ROOT / "examples/make_gguf.py", "HuggingFaceTB/SmolLM2-135M-Instruct", "f16.gguf"
    )
    nd.execute(llama.programs / "llama-quantize", "f16.gguf", "smol.gguf", "Q4_0")
    (nd.folder / "f16.gguf").unlink()
    chat = "-m smol.gguf -n 4 -s 1 --temp 0 --single-turn --no-warmup -p".split()
    command = llama.command(*chat, "What is the capital of France?", program="llama-cli")
    a, b, smaller = (nd.trace(*command, "-ub", size, env=ONE_THREAD) for size in (64, 64, 16))
    (nd.folder / "smol.gguf").unlink()
    assert "The capital of France" in a.stdout
    assert_identical(nd.diff(a, b))
    report = nd.diff(a, smaller)
    assert (*origin(report), report["first"]["node"]) == ("MUL_MAT", "batch-shape", "Qcur-0")


@pytest.mark.long
def test_an_old_build(llama):
    _, *options = llama.command(*GENERATION)
    one, seven, all_at_once = (
        llama.nd.trace(ENVS / "llama-old/bin/llama-cli", *options, "-ub", size) for size in (1, 7, 64)
    )
    assert_identical(llama.nd.diff(one, seven))
    report = llama.nd.diff(one, all_at_once)
    assert (*origin(report), report["first"]["node"]) == ("MUL_MAT", "batch-shape", "Qcur-0")


def test_the_ops_of_a_long_batch_make_no_system_calls(llama):
    """Each allocation blocks signals first."""
    strace = program("strace", "hosts"), "-o", "masks", "-e", "rt_sigprocmask"
    trace = llama.nd.trace(*strace, *llama.command(*GENERATION), env=ONE_THREAD)
    calls = (llama.nd.folder / "masks").read_text().count("rt_sigprocmask(")
    assert 0 < calls < len(llama.nd.ops(trace)) / 2
