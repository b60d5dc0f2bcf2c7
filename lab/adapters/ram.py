"""The guest's physical memory."""

import mmap
from typing import NamedTuple

GIB = 1 << 30


class Span(NamedTuple):
    address: int
    size: int


def number(data: bytes | bytearray, offset: int, size: int) -> int:
    """The big-endian number of `size` bytes at `offset`."""
    return int.from_bytes(data[offset : offset + size], "big")


class Ram:
    """The file that backs the guest. QEMU maps 2 GiB of it at 0 and the rest at 4 GiB."""

    def __init__(self, path: str) -> None:
        with open(path, "r+b") as file:
            self.mapped = mmap.mmap(file.fileno(), 0)

    def read(self, address: int, size: int) -> bytes:
        at = address - 2 * GIB * (address >= 4 * GIB)
        return self.mapped[at : at + size]

    def write(self, address: int, data: bytes) -> None:
        at = address - 2 * GIB * (address >= 4 * GIB)
        self.mapped[at : at + len(data)] = data

    def gather(self, spans: list[Span]) -> bytes:
        return b"".join(self.read(*span) for span in spans)

    def scatter(self, spans: list[Span], data: bytes) -> None:
        at = 0
        for address, size in spans:
            self.write(address, data[at : at + size])
            at += size
