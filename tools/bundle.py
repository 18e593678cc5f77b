"""Makes a manylinux wheel of a plain one, for tools/wheel: bundle.py WHEEL CONDA-ENVIRONMENT DIRECTORY

`auditwheel repair` would put a Python script in the place of the command, so auditwheel only checks.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

GLIBC = (2, 28)
# Apart from libndbisect.so, whose folder may be on a traced program's LD_LIBRARY_PATH.
BUNDLED = "libexec/ndbisect/bundled"
NOTICE = """The command loads these libraries from {bundled}. They are conda-forge's builds, unchanged,
and you may replace them with your own. zlib is also linked into libndbisect.so. The folders here have their
licences, and conda-forge's recipes, which give the address of the source and hold any patches to it.
"""


def output(*words: str | Path) -> str:
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


def is_elf(path: Path) -> bool:
    return path.is_file() and path.read_bytes().startswith(b"\x7fELF")


def copy_needed(binary: Path, source: Path, target: Path) -> None:
    """glibc's own libraries are not in `source`."""
    for name in output("patchelf", "--print-needed", binary).split():
        if (source / name).exists() and not (target / name).exists():
            shutil.copy(source / name, target)
            copy_needed(target / name, source, target)


def package_of(environment: Path, file: str) -> tuple[dict[str, Any], Path]:
    """Its record, and its folder of licences and recipe."""
    records = (json.loads(path.read_bytes()) for path in environment.glob("conda-meta/*.json"))
    record = next(record for record in records if file in record["files"])
    info = Path(record["extracted_package_dir"]) / "info"
    if not info.is_dir():
        sys.exit(f"tools/wheel: the licences in {info} are gone; remove {environment}, and try again")
    return record, info


def copy_licences(environment: Path, libraries: list[str], target: Path) -> None:
    lines = [NOTICE.format(bundled=BUNDLED)]
    for library in libraries:
        package, info = package_of(environment, f"lib/{library}")
        for folder in "licenses", "recipe":
            shutil.copytree(info / folder, target / package["name"] / folder, dirs_exist_ok=True)
        lines.append(f"{library}: {package['name']} {package['version']}, {package['license']}")
    (target / "NOTICE").write_text("\n".join(lines) + "\n")
    # The LGPL must come with the text of the GPL, which elfutils' package lacks.
    _, info = package_of(environment, "bin/bash")
    shutil.copy(info / "licenses/COPYING", target / "elfutils/licenses/COPYING")


def bundle(tree: Path, environment: Path) -> None:
    (data,), (info,) = tree.glob("*.data"), tree.glob("*.dist-info")
    # Where it will lie among the other files, so that auditwheel can follow its path to them.
    command = (data / "scripts").rename(data / "data/bin") / "ndbisect"
    for binary in filter(is_elf, data.rglob("*")):
        output("patchelf", "--remove-rpath", binary)
    bundled = data / "data" / BUNDLED
    bundled.mkdir()
    copy_needed(command, environment / "lib", bundled)
    # Unlike a RUNPATH, an RPATH comes before the older copies that modules put on LD_LIBRARY_PATH.
    output("patchelf", "--force-rpath", "--set-rpath", f"$ORIGIN/../{BUNDLED}", command)
    copy_licences(environment, sorted(path.name for path in bundled.iterdir()), info / "licenses/bundled")


def audit(wheel: Path) -> None:
    report = " ".join(output("auditwheel", "show", wheel).split())
    found = re.search(r'consistent with the following platform tag: "manylinux_(\d+)_(\d+)_x86_64"', report)
    if not found or (int(found[1]), int(found[2])) > GLIBC:
        sys.exit(f"tools/wheel: the wheel needs more than its tag allows. auditwheel says: {report}")


def main() -> None:
    plain, environment, directory = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory() as work:
        output("wheel", "unpack", "-d", work, plain)
        (tree,) = Path(work).iterdir()
        bundle(tree, environment)
        (header,) = tree.glob("*.dist-info/WHEEL")
        header.write_text(header.read_text().replace("-linux_", "-manylinux_{}_{}_".format(*GLIBC)))
        output("wheel", "pack", "-d", work, tree)
        (wheel,) = Path(work).glob("*.whl")
        audit(wheel)
        directory.mkdir(parents=True, exist_ok=True)
        print(shutil.move(wheel, directory / wheel.name))


if __name__ == "__main__":
    main()
