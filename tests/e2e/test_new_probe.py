"""Follows docs/probes.md: its probe, built into the library, records the calls of a toy library."""

import json
import re
import shlex
import shutil

from harness import BUILD, NDBISECT, ROOT
from manual import FENCE, shown_in
from native import compile_with

PAGE = "docs/probes.md"

TOY = """
    #include <stdlib.h>
    void toy_smooth(float *out, const float *in, int count, float weight)
    {
        for (int i = 0; i < count; i++)
            out[i] = in[i] + weight * in[(i + 1) % count] + (getenv("FAULTY") && in[0] > 1);
    }
"""

SMOOTHER = """
    void toy_smooth(float *out, const float *in, int count, float weight);
    int main(void)
    {
        float a[4] = {1, 2, 3, 4}, b[4];
        toy_smooth(0, 0, -1, 0);
        toy_smooth(b, a, 4, 0.5f);
        toy_smooth(a, b, 4, 0.5f);
        return b[0] != 2;
    }
"""


def build_library(nd):
    """Links the build's objects and one more, where meson would compile them all again."""
    page = (ROOT / PAGE).read_text()
    (source,) = (block for language, block in FENCE.findall(page) if language == "c")
    exports, row = re.search(r"\| `(\S+\.map)`, under `global:` \| `(.*)` \|", page).groups()
    nd.write("exports.map", (ROOT / exports).read_text().replace("global:", f"global: {row}"))
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    (entry,) = (entry for entry in entries if entry["file"].endswith("probes/probes.c"))
    flags = entry["command"].split(" -MD ")[0]
    link = nd.execute("ninja", "-C", BUILD, "-t", "commands", "-s", "libndbisect.so").stdout.strip()
    link = re.sub(r"--version-script=[^\s']+", f"--version-script={nd.folder}/exports.map", link)
    link, outputs = re.subn(
        r"-o libndbisect\.so ", f"-o {nd.folder}/libndbisect.so {nd.folder}/probe.o ", link
    )
    assert outputs == 1
    compile_it = f"{flags} -Werror -c {nd.folder / nd.write('probe.c', source)} -o {nd.folder}/probe.o"
    nd.execute("sh", "-c", f"cd {shlex.quote(str(BUILD))} && {compile_it} && {link}")


def test_the_probe_of_the_manual_records_its_library(nd):
    build_library(nd)
    shutil.copy(NDBISECT, nd.folder)
    compile_with(nd, "cc", "-shared", "-fPIC", nd.write("toy.c", TOY), "-o", "libtoy.so")
    compile_with(nd, "cc", "-g", nd.write("smoother.c", SMOOTHER), "./libtoy.so", "-o", "smoother")

    def run(text, **options):
        return nd.execute("sh", "-c", f"PATH=$PWD:$PATH; {text}", **options).stdout

    for shown in shown_in(PAGE):
        if shown.text.startswith("ndbisect"):
            assert run(shown.text) == shown.output
    assert run("ndbisect check -- ./smoother").startswith("The runs are identical: 2 ops")
    run("FAULTY=1 ndbisect trace -o faulty -- ./smoother")
    first = json.loads(run("ndbisect diff toy faulty --json", status=1))["first"]
    assert (first["op"], first["kind"]) == ("toy_smooth", "computed")
    assert first["location"] == {"file": "smoother.c", "line": 7}
