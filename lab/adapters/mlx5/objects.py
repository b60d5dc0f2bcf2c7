"""Builds the objects that the data path uses from the commands that create them."""

from collections import defaultdict, deque
from typing import NamedTuple

from mlx5 import layout, transport
from mlx5.layout import unpack
from mlx5.memory import Buffer, Key
from mlx5.queues import CompletionQueue, EventQueue, ReceiveQueue, Ring
from mlx5.transport import Endpoint, Fabric, QueuePair
from ram import number

FIRST_ID = 16
# Numbers are reused late, as on a card, so that a stale one does not name a new object at once.
IDS_HELD_BACK = 64


class InUmem(NamedTuple):
    """Where a DEVX object lies in memory that its owner registered."""

    umem: int
    offset: int


class Objects:
    """Raises KeyError for a command that names an object that does not exist."""

    def __init__(self, fabric: Fabric, home: Endpoint) -> None:
        self.fabric, self.home, self.ram = fabric, home, home.device.ram
        self.ids: dict[str, set[int]] = defaultdict(set)
        self.freed: dict[str, deque[int]] = defaultdict(deque)
        self.umems: dict[int, Buffer] = {}
        self.rmps: dict[int, ReceiveQueue] = {}

    def create(self, kind: str, request: bytes) -> int:
        table = table_of(kind)
        ids, freed = self.ids[table], self.freed[table]
        id = freed.popleft() if len(freed) > IDS_HELD_BACK else FIRST_ID + len(ids) + len(freed)
        match kind:
            case "umem":
                self.umems[id] = self.new_umem(request)
            case "mkey":
                self.home.keys[id] = self.new_mkey(request)
                self.home.device.count("mr", self.home.keys[id].is_region())
            case "eq":
                self.home.eqs[id] = self.new_eq(request)
            case "cq":
                self.home.cqs[id] = self.new_cq(id, request)
            case "rmp":
                self.rmps[id] = self.new_rmp(request)
            case "qp":
                self.home.qps[id] = self.new_qp(id, request)
            case "dct":
                self.home.qps[id] = self.new_dct(id, request)
        ids.add(id)
        self.home.device.count(table, 1)
        return id

    def destroy(self, kind: str, id: int) -> None:
        table = table_of(kind)
        self.ids[table].remove(id)
        self.freed[table].append(id)
        self.home.device.count(table, -1)
        match table:
            case "umem":
                del self.umems[id]
            case "mkey":
                self.home.device.count("mr", -self.home.keys.pop(id).is_region())
            case "eq":
                del self.home.eqs[id]
            case "cq":
                del self.home.cqs[id]
            case "rmp":
                self.rmps.pop(id, None)
            case "qp":
                del self.home.qps[id]

    def ring_memory(
        self, request: bytes, log_page: int, offset: int, umem: InUmem | None
    ) -> Buffer:
        """A queue lies in the pages that end the command or, under DEVX, in a umem."""
        if umem:
            return self.umems[umem.umem].at(umem.offset)
        return Buffer(request[272:], log_page + 12, offset << (log_page + 6))

    def doorbell(self, fields: dict[str, int]) -> int:
        if fields["dbr_umem_valid"]:
            return self.umems[fields["dbr_umem_id"]].address(fields["dbr_addr"])
        return fields["dbr_addr"]

    def new_umem(self, request: bytes) -> Buffer:
        fields = unpack(layout.UMEM, request[16:])
        return Buffer(request[48:], fields["log_page_size"] + 12, fields["page_offset"])

    def new_mkey(self, request: bytes) -> Key:
        umem = None
        if request[12] & 0x40:
            umem = self.umems[number(request, 100, 4)].at(number(request, 104, 8))
        return Key(unpack(layout.MKEY, request[16:]), bytearray(request[272:]), umem)

    def new_eq(self, request: bytes) -> EventQueue:
        fields, device = unpack(layout.EQ, request[16:]), self.home.device
        memory = self.ring_memory(request, fields["log_page_size"], fields["page_offset"], None)
        ring = Ring(self.ram, memory, fields["log_eq_size"])
        return EventQueue(ring, number(request, 88, 8), lambda: device.interrupt(fields["intr"]))

    def new_cq(self, id: int, request: bytes) -> CompletionQueue:
        fields = unpack(layout.CQ, request[16:])
        umem = (
            InUmem(number(request, 88, 4), number(request, 80, 8)) if request[92] & 0x80 else None
        )
        memory = self.ring_memory(request, fields["log_page_size"], fields["page_offset"], umem)
        ring = Ring(self.ram, memory, fields["log_cq_size"], 128 if fields["cqe_sz"] else 64)
        return CompletionQueue(id, ring, self.home.eqs.get(fields["c_eqn_or_apu_element"]))

    def new_rmp(self, request: bytes) -> ReceiveQueue:
        fields, umem = unpack(layout.WQ, request[80:]), None
        if fields["wq_umem_valid"]:
            umem = InUmem(fields["wq_umem_id"], fields["wq_umem_offset"])
        return ReceiveQueue(
            self.ram,
            self.ring_memory(request, fields["log_wq_pg_sz"], fields["page_offset"], umem),
            self.doorbell(fields),
            fields["log_wq_sz"],
            fields["log_wq_stride"],
            shared=True,
            linked=fields["wq_type"] == 0,
        )

    def new_qp(self, id: int, request: bytes) -> QueuePair:
        fields, umem = unpack(layout.QP, request[24:]) | {"state": transport.RESET}, None
        if request[268] & 0x80:
            umem = InUmem(number(request, 264, 4), number(request, 256, 8))
        memory = self.ring_memory(request, fields["log_page_size"], fields["page_offset"], umem)
        doorbell, receives = self.doorbell(fields), None
        if fields["rq_type"] == 0:
            log_size, log_stride = fields["log_rq_size"], fields["log_rq_stride"] + 4
            receives = ReceiveQueue(self.ram, memory, doorbell, log_size, log_stride)
            memory = memory.at(1 << (log_size + log_stride))
        elif fields["rq_type"] == 1:
            receives = self.rmps.get(fields["srqn_rmpn_xrqn"])
        return QueuePair(self.fabric, self.home, id, fields, receives, memory, doorbell)

    def new_dct(self, id: int, request: bytes) -> QueuePair:
        dct = unpack(layout.DCT, request[16:])
        fields = {
            "state": transport.READY_TO_RECEIVE,
            "user_index": dct["user_index"],
            "cqn_rcv": dct["cqn"],
        }
        return QueuePair(self.fabric, self.home, id, fields, self.rmps[dct["srqn_xrqn"]])


def table_of(kind: str) -> str:
    """DC targets are numbered as queue pairs, and all shared receive queues alike."""
    return {"dct": "qp", "xrc_srq": "rmp"}.get(kind, kind)
