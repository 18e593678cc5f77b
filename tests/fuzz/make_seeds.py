"""Makes the fuzzer's scripts (see script.h) from pairs of traces that lie side by side.

Usage: make_seeds.py OUT FOLDER...

A run of the tests leaves traces of every kind under pytest's --basetemp. seeds.tar.xz holds those of their
scripts that `fuzz_reader -merge=1` kept.
"""

import difflib
import hashlib
import io
import itertools
import struct
import sys
import tarfile
import zlib
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "e2e"))
import trace_bytes as tb

SIDES, FILE, BLOCK_TYPE, RAW_FILE, RAW, ARCHIVE = range(0x70, 0x76)
COMMANDS = 16
LARGEST_SCRIPT = 40_000
MOST_OPS = 150
NO_DIGEST = 4 | 8 | 16 | 32


def small_keys(fields, definitions, keys):
    """An op whose storage keys count from 1, so that both runs have the same bytes for it."""
    at = 0
    for _ in range(5):
        count, at = tb.take_number(fields, at)
    out = fields[:at]
    for _ in range(count):
        values = []
        for _ in range(4):
            value, at = tb.take_number(fields, at)
            values.append(value)
        values[2] = keys.setdefault(values[2], len(keys))
        flags, _ = tb.take_number(definitions[values[0] - 1], 1)
        size = 0 if flags & NO_DIGEST else 16
        out += tb.numbers(*values) + fields[at : at + size]
        at += size
    return out + fields[at:]


def file_items(name, data):
    yield FILE, bytes([data[12], data[24], data[25], data[40]]) + data[32:38] + name.encode()
    keys = {0: 0}
    for block in tb.blocks(data):
        definitions, order = [], 0
        yield BLOCK_TYPE, bytes([block.kind])
        for kind, fields in tb.records(block.data()):
            if kind <= tb.SKETCH:
                definitions.append(fields)
            if kind == tb.OP:
                order += tb.take_number(fields, tb.take_number(fields, 0)[1])[0]
                if order >= MOST_OPS and len(data) > 4 * LARGEST_SCRIPT:
                    break
                fields = small_keys(fields, definitions, keys)
            if kind != tb.NOTE or not fields.startswith((b"package.", b"launch.recipe")):
                yield kind, fields[:2000]


def trace_items(folder):
    items = []
    for path in sorted(folder.glob("*.ndt")):
        items += file_items(path.name, path.read_bytes())
    for path in sorted(folder.glob("capture/*/*")):
        items += [(RAW_FILE, bytes(path.relative_to(folder))), (RAW, path.read_bytes()[:0xFFFF])]
    return items


def encode(items):
    return b"".join(struct.pack("<BH", kind, len(fields)) + fields for kind, fields in items)


def merged(a, b):
    """What both traces have stands once, so that a mutation can change both alike."""
    items = []
    for tag, a_start, a_end, b_start, b_end in difflib.SequenceMatcher(None, a, b).get_opcodes():
        if tag == "equal":
            items += a[a_start:a_end]
        else:
            items += [(SIDES, b"\1"), *a[a_start:a_end], (SIDES, b"\2"), *b[b_start:b_end], (SIDES, b"\3")]
    return items


def odd_members(style):
    """Items for the headers of long names and links, as each style of tar writes them."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=style) as archive:
        for kind in tarfile.DIRTYPE, tarfile.REGTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE:
            member = tarfile.TarInfo(f"./capture/{'é' * 50}/{kind.decode() * 20}.npy")
            member.type, member.linkname = kind, f"./capture/{'é' * 20}/0.npy"
            archive.addfile(member)
        size = packed.tell()
    return [(RAW, packed.getvalue()[at : at + 512]) for at in range(0, size, 512)]


def scripts(folders):
    traces = sorted({path.parent for folder in folders for path in Path(folder).rglob("*.ndt")})
    styles = itertools.cycle([tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
    for _, siblings in itertools.groupby(traces, lambda trace: trace.parent):
        for number, pair in enumerate(itertools.pairwise(itertools.islice(siblings, 5))):
            try:
                a, b = map(trace_items, pair)
            except (IndexError, OSError, struct.error, zlib.error):
                continue
            if max(len(encode(a)), len(encode(b))) > LARGEST_SCRIPT:
                continue
            script = encode(merged(a, b))
            yield script
            if len(script) < 3000 and number == 0:
                yield (
                    encode([(SIDES, b"\1"), (ARCHIVE, b""), *odd_members(next(styles)), (SIDES, b"\3")])
                    + script
                )


def main():
    out, *folders = sys.argv[1:]
    Path(out).mkdir(parents=True, exist_ok=True)
    for number, script in enumerate(scripts(folders)):
        for command in number % 3, 3 + number % (COMMANDS - 3):
            seed = bytes([command]) + script
            if len(seed) <= LARGEST_SCRIPT:
                (Path(out) / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


if __name__ == "__main__":
    main()
