"""Two requests to one running llama-server, marked from outside and checked against its own logprobs."""

import json
import os
import socket
import subprocess
import time
import urllib.request

import pytest
from conftest import interpreter
from harness import NDBISECT, PROGRAMS

# From 32 tokens on, a product goes to the BLAS backend.
LONG = "the-river-rose-overnight-and-the-ferry-stayed-at-its-mooring"
SHORT = "abcdef"
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Server:
    def __init__(self, nd, port):
        self.nd, self.url = nd, f"http://127.0.0.1:{port}"

    def is_ready(self):
        try:
            OPENER.open(f"{self.url}/health").close()
        except OSError:
            return False
        return True

    def ask(self, *prompts, cache=False, **options):
        """The logprobs of every candidate for each token of the first prompt's answer."""
        body = {"prompt": prompts, "n_predict": 3, "temperature": 0, "seed": 1, "n_probs": 20}
        body |= {"cache_prompt": cache, "ignore_eos": True, "grammar": "root ::= [a-z]+"} | options
        with OPENER.open(f"{self.url}/completion", json.dumps(body).encode()) as response:
            answers = json.loads(response.read().decode(errors="replace"))
        answer = answers[0] if isinstance(answers, list) else answers
        self.computed = answer["timings"]["prompt_n"]
        return [
            [top["logprob"] for top in token["top_logprobs"]] for token in answer["completion_probabilities"]
        ]

    def region(self, name, *prompts, **options):
        self.nd.run("mark", "t", name)
        logprobs = self.ask(*prompts, **options)
        self.nd.run("mark", "t", name, "--end")
        return logprobs

    def diff(self, a, b):
        return json.loads(self.nd.run("diff", f"t:{a}", f"t:{b}", "--json", status=None).stdout)


@pytest.fixture(scope="module")
def server(nd_module):
    python = interpreter("llama")
    nd_module.execute(python, PROGRAMS / "ggml" / "make_model.py", "tiny.gguf")
    with socket.socket() as reserved, open(nd_module.folder / "server.log", "w") as log:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        options = "-m tiny.gguf -c 1024 -t 1 -ngl 0 -np 2 -kvu --cache-ram 0 --host 127.0.0.1".split()
        process = subprocess.Popen(
            [
                NDBISECT,
                "trace",
                "--paused",
                "-o",
                "t",
                "--",
                python.parent / "llama-server",
                *options,
                "--port",
                str(port),
            ],
            cwd=nd_module.folder,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        try:
            server = Server(nd_module, port)
            while not server.is_ready():
                assert process.poll() is None
                time.sleep(0.05)
            yield server
        finally:
            process.terminate()
            process.wait()


def origin(report):
    assert report["verdict"] == "diverged", report
    return report["first"]["op"], report["first"]["node"], report["cause"]["kind"]


def assert_true_to(report, a, b):
    """Whether small batches change the bits depends on the CPU."""
    if report["verdict"] == "identical":
        assert a == b
    else:
        assert (report["first"]["kind"], origin(report)[2]) == ("computed", "batch-shape")
        assert a != b or report["spread"]["reach"] != "result"


def test_a_cold_and_a_warm_cache(server):
    cold = server.region("cold", LONG, cache=True, id_slot=0)
    assert server.computed > len(LONG)
    warm = server.region("warm", LONG, cache=True, id_slot=0)
    assert server.computed == 1 and cold != warm
    report = server.diff("cold", "warm")
    assert origin(report) == ("MUL_MAT", "Qcur-0", "batch-shape")
    assert "cache_prompt" in report["fix"]["text"] and "cached" in " ".join(report["cause"]["evidence"])

    assert server.region("warm again", LONG, cache=True, id_slot=0) == warm
    assert server.diff("warm", "warm again")["verdict"] == "identical"
    assert server.region("uncached", LONG, id_slot=0) == cold
    assert server.diff("cold", "uncached")["verdict"] == "identical"


def test_a_cache_that_changes_nothing(server):
    cold = server.region("short cold", SHORT, id_slot=1)
    warm = server.region("short warm", SHORT, cache=True, id_slot=1)
    assert server.computed == 1
    assert_true_to(server.diff("short cold", "short warm"), cold, warm)


def test_a_cache_that_was_filled_in_other_ways_before_the_regions(server):
    server.ask(LONG, id_slot=0)
    at_once = server.region("at once", LONG, cache=True, id_slot=0)
    server.ask(LONG[:20], id_slot=0)
    server.ask(LONG[:40], cache=True, id_slot=0)
    server.ask(LONG, cache=True, id_slot=0)
    assert server.region("in parts", LONG, cache=True, id_slot=0) != at_once
    report = server.diff("at once", "in parts")
    assert (report["first"]["kind"], report["cause"]["kind"]) == ("entered", "state")
    assert "filled before the region" in report["cause"]["evidence"][0]


def test_a_request_alone_and_beside_others(server):
    alone = server.region("alone", SHORT)
    assert server.region("crowded", SHORT, LONG) != alone
    report = server.diff("alone", "crowded")
    assert origin(report) == ("MUL_MAT", "Qcur-0", "batch-shape")
    assert "B also serves 1 other request" in report["cause"]["evidence"]
    assert "--parallel 1" in report["fix"]["text"]

    # These have tokens of the first at the same positions, after another start.
    answers = {other: server.region(other, SHORT, other) for other in ("xbcdef", "abxdef")} | {"alone": alone}
    for a, b in ("alone", "xbcdef"), ("alone", "abxdef"), ("xbcdef", "abxdef"):
        assert_true_to(server.diff(a, b), answers[a], answers[b])


def test_another_prompt_is_named(server):
    server.region("one", SHORT)
    server.region("another", "abcxef")
    assert origin(server.diff("one", "another")) == ("GET_ROWS", "embd", "input-data")


def test_nothing_is_recorded_between_regions(server):
    server.region("before", SHORT)
    before = json.loads(server.nd.run("show", "t", "--json").stdout)
    server.ask(LONG)
    after = json.loads(server.nd.run("show", "t", "--json").stdout)
    assert before["ops"] == after["ops"] == sum(region["ops"] for region in after["regions"])
