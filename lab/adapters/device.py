"""What the models share: interrupts, a port's state, counts of objects, and ordered refusals."""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass
from enum import Enum

from ram import Ram


class Link(Enum):
    UP = "up"
    DOWN = "down"
    # The cable is in, but no subnet manager has configured the port.
    INIT = "init"
    # The port says that it is active, but reaches no other adapter.
    ISOLATED = "isolated"

    def is_active(self) -> bool:
        return self in (Link.UP, Link.ISOLATED)

    def logical_state(self) -> int:
        """InfiniBand's PortState."""
        return {Link.DOWN: 1, Link.INIT: 2}.get(self, 4)

    def physical_state(self) -> int:
        """InfiniBand's PortPhysicalState: polling, or link up."""
        return 2 if self is Link.DOWN else 5


@dataclass
class Refusal:
    """An order to answer a command with `status`, after letting `skip` of them through."""

    status: int
    skip: int
    times: int | None


class Device(ABC):
    # The commands that can be refused by name. Any other can be by number.
    OPCODES: dict[str, int]

    def __init__(self, ram: Ram, name: str, lid: int) -> None:
        self.ram, self.name, self.lid = ram, name, lid
        self.guid = 0x0200_0000_0000_0000 | lid
        self.raised = 0
        self.started = False
        self.link = Link.UP
        self.refusals: dict[int, Refusal] = {}
        self.held: Counter[str] = Counter()
        self.peak: Counter[str] = Counter()

    @abstractmethod
    def read(self, offset: int) -> int:
        """The 32-bit register at `offset`."""

    @abstractmethod
    def write(self, offset: int, data: bytes) -> None: ...

    @abstractmethod
    def announce_link(self) -> None:
        """Tells the driver that the port's state changed."""

    def configure(self, name: str, value: str) -> None:
        raise ValueError(f"{self.name} has no setting {name}")

    def reset_settings(self) -> None:
        self.refusals.clear()
        self.peak = self.held.copy()
        self.set_link(Link.UP)

    def set_link(self, link: Link) -> None:
        changed = link.logical_state() != self.link.logical_state()
        self.link = link
        if changed:
            self.announce_link()

    def interrupt(self, vector: int) -> None:
        self.raised |= 1 << vector

    def count(self, kind: str, change: int) -> None:
        self.held[kind] += change
        self.peak[kind] = max(self.peak[kind], self.held[kind])

    def ordered_status(self, opcode: int) -> int:
        """The status that this command is to be refused with, or zero."""
        refusal = self.refusals.get(opcode)
        if refusal is None or refusal.times == 0:
            return 0
        if refusal.skip:
            refusal.skip -= 1
            return 0
        if refusal.times is not None:
            refusal.times -= 1
        return refusal.status
