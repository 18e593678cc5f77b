"""What must hold of an installation, however it was made."""

import json
import shlex
from pathlib import Path

from conftest import program

UNSEEDED = """
    import torch
    x = torch.ones(8) * 2
    print((x + torch.rand(8)).sum())
"""

MARKED = """
    #include <ndbisect.h>
    int main(int count, char **words)
    {
        ndbisect_record("count", &count, NDBISECT_INT32, 1);
        return !words;
    }
"""


def check_pytorch(nd, command, python, inside=(), **options):
    script = nd.write("train.py", UNSEEDED)
    words = command, "check", "--json", "--max-runs", "0", "--", python, script
    report = json.loads(nd.execute(*inside, *words, status=1, **options).stdout)
    first = report["first"]
    assert (first["op"], first["location"]["line"], report["cause"]["kind"]) == ("aten::rand", 3, "rng")


def check_parts(nd, prefix, command=None):
    """Builds a program with the header, records it with the library alone, and reads a manual page."""
    command = command or prefix / "bin/ndbisect"
    asked = nd.execute(command, "--library-path")
    preload = asked.stdout.rstrip("\n")
    library = str(Path(preload).resolve())
    assert library.startswith(f"{prefix}/")
    assert (asked.stderr, preload == library) == ("", " " not in library)
    assert nd.execute(command, "--include-path").stdout == f"{prefix}/include\n"
    assert nd.execute(command, "--python-path").stdout == f"{prefix}/share/ndbisect/python\n"

    def ask(option):
        path = {"PKG_CONFIG_PATH": str(prefix / "share/pkgconfig")}
        return shlex.split(nd.execute("pkg-config", option, "ndbisect", env=path).stdout)

    assert ask("--modversion") == nd.execute(command, "--version").stdout.split()[1:2]
    assert ask("--libs") == []
    nd.execute("cc", "-g", *ask("--cflags"), nd.write("marked.c", MARKED), "-o", "marked")
    assert str(Path(*ask("--variable=preload")).resolve()) == library
    nd.execute("./marked", env={"LD_PRELOAD": preload, "NDBISECT_OUT": "a"})
    nd.execute(command, "trace", "-o", "b", "./marked", "more")
    assert "marked.c:4" in nd.execute(command, "diff", "a", "b", status=1).stdout
    page = nd.execute(program("man", "check"), "-w", "ndbisect-check", env={"MANPATH": f"{prefix}/share/man"})
    assert page.stdout.startswith(f"{prefix}/")
