"""The rings that the adapter shares with its driver: events, completions and posted receives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from mlx5.memory import Buffer, Segment
from ram import Ram, number

END_OF_LIST = 0x100


class Receive(NamedTuple):
    """A posted receive, and its place in the queue."""

    slot: int
    segments: list[Segment]


@dataclass
class Ring:
    """Entries that the adapter writes. The last byte hands one over, so it is written last."""

    ram: Ram
    buffer: Buffer
    log_size: int
    stride: int = 64
    produced: int = 0

    def push(self, entry: bytearray) -> None:
        lap, index = divmod(self.produced, 1 << self.log_size)
        address = self.buffer.address((index + 1) * self.stride - 64)
        self.ram.write(address, bytes(entry[:63]))
        self.ram.write(address + 63, bytes([entry[63] | lap & 1]))
        self.produced += 1


@dataclass
class EventQueue:
    ring: Ring
    kinds: int
    interrupt: Callable[[], None]

    def post(self, kind: int, offset: int, value: int, subtype: int = 0) -> None:
        entry = bytearray(64)
        entry[1], entry[3], entry[offset : offset + 4] = kind, subtype, value.to_bytes(4, "big")
        self.ring.push(entry)
        self.interrupt()


@dataclass
class CompletionQueue:
    id: int
    ring: Ring
    events: EventQueue | None
    armed: bool = False

    def post(self, entry: bytearray) -> None:
        self.ring.push(entry)
        self.notify()

    def arm(self, consumed: int) -> None:
        self.armed = True
        if consumed != self.ring.produced & 0xFFFFFF:
            self.notify()

    def notify(self) -> None:
        if self.armed and self.events:
            self.armed = False
            self.events.post(0, 56, self.id)


@dataclass
class ReceiveQueue:
    """A QP's own receives, or shared ones, whose entries begin with a link to the next."""

    ram: Ram
    buffer: Buffer
    doorbell: int
    log_size: int
    log_stride: int
    shared: bool = False
    linked: bool = False
    taken: int = 0
    head: int = 0

    def take(self) -> Receive | None:
        if number(self.ram.read(self.doorbell, 4), 2, 2) == self.taken & 0xFFFF:
            return None
        index, self.taken = self.head, self.taken + 1
        entry = self.ram.read(
            self.buffer.address(index % (1 << self.log_size) << self.log_stride),
            1 << self.log_stride,
        )
        self.head = number(entry, 2, 2) if self.linked else self.taken & 0xFFFF
        segments = []
        for at in range(16 * self.shared, len(entry), 16):
            segment = Segment.parse(entry, at)
            if segment.key == END_OF_LIST:
                break
            segments.append(segment)
        return Receive(index, segments)
