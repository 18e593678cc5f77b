"""Short, seeded parts of tools/corrupt.py and tools/fuzz."""

import os
import re
import sys
import tarfile

import pytest
import trace_bytes as tb
from harness import BUILD, ROOT

FUZZ = ROOT / "tests" / "fuzz"

TRAINING = """
    import sys, torch
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.ReLU(), torch.nn.Linear(16, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    data = torch.utils.data.DataLoader(torch.randn(800, 8), batch_size=2, num_workers=1)
    for step, batch in enumerate(data):
        optimizer.zero_grad()
        (model(batch).square().mean() * (float(sys.argv[1]) if step == 399 else 1.0)).backward()
        optimizer.step()
"""


def test_no_corruption_gives_a_false_identical(nd, torch_python):
    """The runs part in their last step, so that nearly any loss of ops would hide it."""
    nd.write("train.py", TRAINING)
    trace, other = (nd.trace(torch_python, "train.py", scale).path for scale in (1, 2))
    kinds = [[block.kind for block in tb.blocks(path.read_bytes())] for path in trace.glob("*+*.ndt")]
    assert len(kinds) == 2 and max(file.count(tb.DEFLATED) for file in kinds) >= 1
    tool = sys.executable, ROOT / "tools" / "corrupt.py", trace, trace, other
    assert "45 corruptions: 0 false" in nd.execute(*tool, "--count", 45, "--build", BUILD).stdout


@pytest.fixture
def fuzzer():
    path = BUILD / "tests" / "fuzz" / "fuzz_reader"
    if not path.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "no fuzz_reader: run tools/setup check, and build"
        )
    return path


def test_seeds_and_some_mutations(nd, fuzzer):
    corpus = nd.folder / "corpus"
    corpus.mkdir()
    with tarfile.open(FUZZ / "seeds.tar.xz") as archive:
        for member in archive:
            (corpus / member.name).write_bytes(archive.extractfile(member).read())
    runs = len(list(corpus.iterdir())) + 500
    # Without coverage to guide it, the seed alone decides what is tried.
    options = "-seed=1", f"-runs={runs}", "-keep_seed=1", "-entropic=0", "-reload=0", "-max_len=65536"
    done = nd.execute(fuzzer, *options, corpus, env={"TMPDIR": str(nd.folder)})
    assert int(re.search(r"Done (\d+) runs", done.stderr)[1]) >= runs
