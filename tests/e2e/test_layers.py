"""Data flows one way, and so do the includes."""

import re

import pytest
from harness import ROOT

# What each part may include, besides itself and util. Where a name ends in .h, only that header.
WRITING = "trace/op.h trace/inflow.h trace/names.h trace/mpi_names.h"
ALLOWED = {
    "src/util": "",
    "src/digest": "",
    "src/trace": "digest",
    "src/job": "digest trace",
    "src/runtime": "digest trace job",
    "probes": f"digest runtime job/variables.h include {WRITING}",
    "bisect": "digest trace job/pins.h",
    "src/lines": "trace notebook",
    "src/notebook": "trace job launcher report/terminal.h report/json.h",
    "src/launcher": "trace job lines notebook packaging report/terminal.h",
    "src/noise": "digest trace bisect launcher",
    "src/explain": "digest trace job bisect lines launcher report/terminal.h",
    "src/report": "digest trace bisect lines noise notebook",
}
# Frameworks' probes share these, and know no other probe.
SHARED_PROBES = {"python", "native", "system", "pins"}


def includes(part):
    sources = [path for path in (ROOT / part).rglob("*") if path.suffix in (".c", ".h", ".cu", ".cuh")]
    assert sources
    for path in sources:
        for header in re.findall(r'^#include "(.*/.*)"', path.read_text(), re.MULTILINE):
            yield path.relative_to(ROOT), header


@pytest.mark.parametrize("part", ALLOWED)
def test_a_part_includes_only_what_comes_before_it(part):
    allowed = {*ALLOWED[part].split(), "util", part.removeprefix("src/")}
    assert [each for each in includes(part) if not {each[1], each[1].split("/")[0]} & allowed] == []


def test_a_probe_knows_no_other_framework():
    named = [(path, header.split("/")) for path, header in includes("probes")]
    foreign = [
        (path, parts[1]) for path, parts in named if parts[0] == "probes" and parts[1] != path.parts[1]
    ]
    assert [each for each in foreign if each[1] not in SHARED_PROBES] == []


def test_the_bisector_does_no_input_or_output():
    calls = re.compile(r"\b(f?open|f?printf|f?puts|getenv|stat|opendir)\(")
    assert [path.name for path in (ROOT / "bisect").iterdir() if calls.search(path.read_text())] == []
