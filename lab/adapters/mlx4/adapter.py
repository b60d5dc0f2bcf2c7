"""The command interface of a ConnectX-3.

The driver keeps the tables of regions, address translations and queues in host memory and hands
out their entries itself, so this firmware has no limits of its own.
"""

import struct
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from device import Device
from mlx4 import answers
from ram import Ram, number

COMMAND_REGISTER, RESET_REGISTER = 0x80680, 0xF0010
WANTS_EVENT, TOGGLE = 1 << 22, 1 << 21
# fmt: off
OPCODES = dict(
    QUERY_DEV_CAP=0x03, QUERY_FW=0x04, QUERY_ADAPTER=0x06, INIT_HCA=0x07, CLOSE_HCA=0x08,
    SW2HW_MPT=0x0D, HW2SW_MPT=0x0F, MAP_EQ=0x12, SW2HW_EQ=0x13, SW2HW_CQ=0x16, HW2SW_CQ=0x17,
    RST2INIT_QP=0x19, INIT2RTR_QP=0x1A, RTR2RTS_QP=0x1B, TO_RESET_QP=0x21, MAD_IFC=0x24,
    SW2HW_SRQ=0x35, HW2SW_SRQ=0x36, QUERY_PORT=0x43, MAP_ICM=0xFFA, SET_ICM_SIZE=0xFFD,
)
# fmt: on
NAMES = {opcode: name for name, opcode in OPCODES.items()}
# Firmware hears of a queue pair only once it leaves the reset state.
CREATE = {"SW2HW_MPT": "mr", "SW2HW_CQ": "cq", "SW2HW_SRQ": "srq", "RST2INIT_QP": "qp"}
DESTROY = {"HW2SW_MPT": "mr", "HW2SW_CQ": "cq", "HW2SW_SRQ": "srq", "TO_RESET_QP": "qp"}
PORT_CHANGED, COMMAND_DONE = 0x09, 0x0A
PAGE, EVENT_BYTES, HARDWARE_OWNS = 4096, 32, 0x80


class Command(NamedTuple):
    input: int
    modifier: int
    output: int
    token: int
    control: int


@dataclass
class EventQueue:
    ram: Ram
    pages: list[int]
    size: int
    vector: int
    produced: int = 0

    def address(self, index: int) -> int:
        page, within = divmod(index * EVENT_BYTES, PAGE)
        return self.pages[page] + within

    def push(self, entry: bytes) -> None:
        lap, index = divmod(self.produced, self.size)
        self.ram.write(self.address(index), entry.ljust(EVENT_BYTES - 1, b"\0"))
        self.ram.write(self.address(index) + EVENT_BYTES - 1, bytes([lap % 2 * HARDWARE_OWNS]))
        self.produced += 1


class ConnectX3(Device):
    OPCODES = OPCODES

    def __init__(self, ram: Ram, lid: int) -> None:
        super().__init__(ram, "mlx4_0", lid)
        self.restart()

    def restart(self) -> None:
        self.registers: dict[int, int] = {}
        # The physical address of each page of the context memory that the driver lends.
        self.context_pages: dict[int, int] = {}
        self.translations_at = 0
        self.queues: dict[int, EventQueue] = {}
        self.events: EventQueue | None = None
        self.objects: dict[str, set[int]] = defaultdict(set)
        self.held.clear()
        self.peak.clear()

    def announce_link(self) -> None:
        subtype = 4 if self.link.is_active() else 1
        self.announce(struct.pack(">xBxB8xI", PORT_CHANGED, subtype, 1 << 28))

    def announce(self, entry: bytes) -> None:
        if self.events:
            self.events.push(entry)
            self.interrupt(self.events.vector)

    def read(self, offset: int) -> int:
        return self.registers.get(offset, 0)

    def write(self, offset: int, data: bytes) -> None:
        if offset == RESET_REGISTER:
            self.restart()
        elif offset == COMMAND_REGISTER:
            self.serve(Command(*struct.unpack(">QIQH2xI", data)))

    def serve(self, command: Command) -> None:
        opcode = command.control & 0xFFF
        status = self.ordered_status(opcode)
        result = 0 if status else self.carry_out(NAMES.get(opcode, ""), command)
        self.registers[COMMAND_REGISTER + 16] = result
        self.registers[COMMAND_REGISTER + 24] = status << 24 | command.control & TOGGLE
        if command.control & WANTS_EVENT:
            self.announce(struct.pack(">xB4xH7xBQ", COMMAND_DONE, command.token, status, result))

    def carry_out(self, name: str, command: Command) -> int:
        """Returns the immediate result. A command that is not modelled succeeds."""
        if kind := CREATE.get(name) or DESTROY.get(name):
            objects, id = self.objects[kind], command.modifier & 0xFFFFFF
            before = len(objects)
            (objects.add if name in CREATE else objects.discard)(id)
            self.count(kind, len(objects) - before)
        match name:
            case "QUERY_FW":
                self.ram.write(command.output, answers.FIRMWARE)
            case "QUERY_DEV_CAP":
                self.ram.write(command.output, answers.capabilities())
            case "QUERY_PORT":
                self.ram.write(command.output, answers.PORT)
            case "QUERY_ADAPTER":
                self.ram.write(command.output, answers.ADAPTER)
            case "MAD_IFC":
                request = self.ram.read(command.input, 256)
                self.ram.write(command.output, answers.management(self, request))
            case "SET_ICM_SIZE":
                return 1  # The pages that firmware wants for itself.
            case "MAP_ICM":
                self.map_context_memory(self.ram.read(command.input, 16 * command.modifier))
            case "INIT_HCA":
                self.started = True
                self.translations_at = number(self.ram.read(command.input + 0x100, 8), 0, 8)
            case "CLOSE_HCA":
                self.started = False
            case "SW2HW_EQ":
                self.queues[command.modifier] = self.new_eq(self.ram.read(command.input, 32))
            case "MAP_EQ":
                # With its top bit set, the number names no queue, and events stop.
                self.events = self.queues.get(command.modifier)
        return 0

    def map_context_memory(self, entries: bytes) -> None:
        for virtual, physical in struct.iter_unpack(">QQ", entries):
            start, log_pages = physical & -PAGE, physical % PAGE
            for page in range(1 << log_pages):
                self.context_pages[virtual // PAGE + page] = start + page * PAGE

    def translation(self, offset: int) -> int:
        """The page that the entry at this offset of the translation table (MTT) points to."""
        page, within = divmod(self.translations_at + offset, PAGE)
        return number(self.ram.read(self.context_pages[page] + within, 8), 0, 8) & -PAGE

    def new_eq(self, context: bytes) -> EventQueue:
        size, first = 1 << context[12], number(context, 27, 5)
        count = max(1, size * EVENT_BYTES // PAGE)
        pages = [self.translation(first + 8 * page) for page in range(count)]
        queue = EventQueue(self.ram, pages, size, vector=context[23])
        for page in pages:
            self.ram.write(page, bytes([HARDWARE_OWNS]) * PAGE)
        return queue
