"""Traces that release 0.1.0 recorded still open whole, and give all that they gave then.

format1.tar.xz holds pairs of them, their programs, and in answers.json what that release said of them.
format1-more.tar.xz adds what those lack: deflated blocks, regions, captures, attempts, other endings and a
simulated GPU. They are records of the past, so they are never made again.
"""

import json
import tarfile
from pathlib import Path

import pytest
import trace_bytes as tb

FILES, ANSWERS = {}, {}
for name in "format1.tar.xz", "format1-more.tar.xz":
    with tarfile.open(Path(__file__).parent / name) as archive:
        FILES |= {member.name: archive.extractfile(member).read() for member in archive}
    ANSWERS |= json.loads(FILES["answers.json"])


@pytest.fixture(scope="module")
def nd(nd_module):
    for name, content in FILES.items():
        path = nd_module.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return nd_module


def losses(then, now, where=""):
    """Where a key has gone or a value has changed. New keys are allowed."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key, value in then.items():
            yield from losses(value, now[key], f"{where}.{key}") if key in now else [f"{where}.{key} is gone"]
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for index, pair in enumerate(zip(then, now, strict=True)):
            yield from losses(*pair, f"{where}[{index}]")
    elif type(then) is not type(now) or now != (
        pytest.approx(then, 1e-9, 0) if type(then) is float else then
    ):
        yield f"{where} was {then!r}, and is {now!r}"


@pytest.mark.parametrize("command", ANSWERS)
def test_every_key_and_value_stands(nd, command):
    answer = ANSWERS[command]
    done = nd.run(*command.split(), "--json", status=answer["status"])
    assert list(losses(answer["json"], json.loads(done.stdout))) == []
    assert done.stderr == ""


@pytest.mark.parametrize("pair", ["pytorch", "blas", "ranks"])
def test_the_text_names_the_same_origin(nd, pair):
    first = ANSWERS[f"diff {pair}-a {pair}-b"]["json"]["first"]
    text = nd.run("diff", f"{pair}-a", f"{pair}-b", status=1).stdout
    assert first["op"] in text and "{file}:{line}".format(**first["location"]) in text


def test_they_hold_every_type_of_block_and_record():
    blocks = [block for name, data in FILES.items() if name.endswith(".ndt") for block in tb.blocks(data)]
    assert {block.kind for block in blocks} == {tb.DEFLATED, tb.TAIL, tb.PLAIN}
    assert {kind for block in blocks for kind, _ in tb.records(block.data())} == set(range(1, tb.ROWS + 1))
