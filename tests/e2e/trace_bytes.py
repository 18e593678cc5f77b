"""Takes trace files apart and puts them together, from docs/trace-format.md alone."""

import struct
import zlib
from dataclasses import dataclass

DEFLATED, TAIL, PLAIN = 1, 2, 3
TEXT, STACK, SITE, FORM, SKETCH, BEGIN, NOTE, OP, INFLOW, ROWS = range(1, 11)
LAUNCH, PROCESS = 1, 2
FILE_HEADER, BLOCK_HEADER = 48, 32


def crc(data):
    return zlib.crc32(data, 0x6E646269)


def seal(value):
    six = value.to_bytes(6, "little")
    return six + struct.pack("<H", crc(six) & 0xFFFF)


def numbers(*values):
    out = bytearray()
    for value in values:
        while value >= 0x80:
            out.append(value & 0x7F | 0x80)
            value >>= 7
        out.append(value)
    return bytes(out)


def take_number(data, at):
    """The number, and where the next field starts."""
    value = shift = 0
    while True:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return value, at


def record(kind, fields):
    return numbers(kind, len(fields)) + fields


def note(key, value):
    return record(NOTE, f"{key}\0{value}".encode(errors="surrogateescape"))


def records(data):
    at = 0
    while at < len(data):
        kind, at = take_number(data, at)
        size, at = take_number(data, at)
        yield kind, data[at : at + size]
        at += size


def framed(kind, body, raw_size=0):
    head = struct.pack("<5I", kind, len(body), raw_size, 0, 0xFFFFFFFF)
    return head + struct.pack("<3I", crc(head), len(body), crc(body)) + body + bytes(-len(body) % 8)


def block(kind, data, level=1):
    return framed(kind, zlib.compress(data, level) if kind == DEFLATED else data, len(data))


def trace_file(role, body, ending=1, progress=0, length=None):
    words = length or FILE_HEADER + len(body), ending, progress, 0
    return b"NDBISECT" + struct.pack("<2I", 1, role) + b"".join(map(seal, words)) + body


def with_body(data, body):
    """The same file header over other blocks."""
    return data[:16] + seal(FILE_HEADER + len(body)) + data[24:FILE_HEADER] + body


@dataclass
class Block:
    kind: int
    start: int
    end: int
    body: bytes  # the valid part

    def data(self):
        return zlib.decompress(self.body) if self.kind == DEFLATED else self.body


def blocks(data):
    at = FILE_HEADER
    while at < int.from_bytes(data[16:22], "little"):
        kind, size, *_, valid, _ = struct.unpack_from("<8I", data, at)
        end = at + BLOCK_HEADER + size + -size % 8
        yield Block(kind, at, end, data[at + BLOCK_HEADER : at + BLOCK_HEADER + valid])
        at = end
