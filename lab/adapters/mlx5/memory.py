"""Guest memory as the adapter reaches it: by page list and by memory key."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from mlx5.layout import MKEY, unpack
from ram import Span, number

PHYSICAL, PAGES, KEY_LIST, FIXED_KEY_LIST = range(4)


class AccessError(Exception):
    """A key that is unknown, free, or does not cover the range."""


class Segment(NamedTuple):
    size: int
    key: int
    address: int

    @staticmethod
    def parse(data: bytes | bytearray, at: int) -> "Segment":
        return Segment(*struct.unpack_from(">IIQ", data, at))


@dataclass
class Buffer:
    """Bytes that start `offset` into a list of page addresses."""

    pages: bytes | bytearray
    log_page: int
    offset: int = 0

    def at(self, offset: int) -> "Buffer":
        return Buffer(self.pages, self.log_page, self.offset + offset)

    def address(self, offset: int = 0) -> int:
        index, within = divmod(self.offset + offset, 1 << self.log_page)
        return (number(self.pages, index * 8, 8) & ~7) + within

    def spans(self, offset: int, size: int) -> Iterator[Span]:
        page = 1 << self.log_page
        while size:
            step = min(size, page - (self.offset + offset) % page)
            yield Span(self.address(offset), step)
            offset, size = offset + step, size - step


@dataclass
class Key:
    fields: dict[str, int]
    entries: bytearray
    umem: Buffer | None

    def is_region(self) -> bool:
        """False for the spare keys of the kernel's cache, and for its keys to physical memory."""
        return not self.fields["free"] and self.fields["access_mode_1_0"] != PHYSICAL

    def update(self, mask: int, context: bytes) -> None:
        """Applies the fields that a UMR work request selects."""
        new = unpack(MKEY, context)
        for bit, name in ((0, "len"), (1, "log_page_size"), (6, "start_addr"), (29, "free")):
            if mask >> bit & 1:
                self.fields[name] = new[name]


def translate(keys: dict[int, Key], segment: Segment) -> list[Span]:
    size, key = segment.size, keys.get(segment.key >> 8)
    if not size:
        return []
    if key is None or key.fields["free"]:
        raise AccessError
    mode, log_page = key.fields["access_mode_1_0"], key.fields["log_page_size"]
    if mode == PHYSICAL:
        return [Span(segment.address, size)]
    start = key.fields["start_addr"]
    offset = segment.address - start
    if offset < 0 or offset + size > key.fields["len"]:
        raise AccessError
    if mode == PAGES:
        pages = key.umem or Buffer(key.entries, log_page, start % (1 << log_page))
        return list(pages.spans(offset, size))
    spans: list[Span] = []
    for at in range(0, len(key.entries) - 15, 16):
        entry = Segment.parse(key.entries, at)
        length = 1 << log_page if mode == FIXED_KEY_LIST else entry.size
        step = max(0, min(size, length - offset))
        spans += translate(keys, Segment(step, entry.key, entry.address + offset))
        offset, size = max(0, offset - length), size - step
    return spans
