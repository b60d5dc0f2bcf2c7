"""One adapter's firmware: its registers, its capabilities, and the commands that it answers."""

import struct
import time

from device import Device
from mlx5 import layout, transport
from mlx5.addressing import Port
from mlx5.layout import pack, unpack
from mlx5.objects import Objects, table_of
from mlx5.transport import Endpoint, Fabric
from ram import Ram, Span, number

# fmt: off
CAPABILITIES = dict(
    log_max_qp=18, log_max_qp_sz=15, log_max_srq=23, log_max_srq_sz=15, log_max_rmp=23,
    log_max_wq_sz=15, log_max_cq=24, log_max_cq_sz=22, log_max_eq=7, log_max_eq_sz=22,
    log_max_mkey=24, log_max_mrw_sz=64, log_max_pd=23, log_max_xrcd=24, log_max_uctx=16,
    log_max_umem=24, log_max_klm_list_size=16, log_max_msg=30, log_max_ra_req_qp=4,
    log_max_ra_res_qp=4, log_max_ra_req_dc=4, log_max_ra_res_dc=4, max_indirection=4,
    max_wqe_sz_sq=1024, max_wqe_sz_sq_dc=1024, max_wqe_sz_rq=512, fixed_buffer_size=1, null_mkey=1,
    umr_extended_translation_offset=1, ib_virt=1, num_ports=1, cqe_version=1,
    compact_address_vector=1, rc=1, uc=1, ud=1, xrc=1, dct=1, atomic=1, uar_sz=5, log_pg_sz=12,
    bf=1, log_bf_reg_size=9, num_of_uars_per_page=1, device_frequency_mhz=156,
    device_frequency_khz=156250, vport_counters=1,
)
CREATE = {
    0x200: "mkey", 0x301: "eq", 0x400: "cq", 0x500: "qp", 0x705: "xrc_srq", 0x710: "dct",
    0x771: "counter", 0x800: "pd", 0x802: "uar", 0x80E: "xrcd", 0x90C: "rmp", 0xA04: "uctx",
    0xA08: "umem",
}
DESTROY = {
    0x202: "mkey", 0x302: "eq", 0x401: "cq", 0x501: "qp", 0x706: "xrc_srq", 0x711: "dct",
    0x772: "counter", 0x801: "pd", 0x803: "uar", 0x80F: "xrcd", 0x90E: "rmp", 0xA06: "uctx",
    0xA0A: "umem",
}
NEXT_STATE = {
    0x502: transport.INIT, 0x503: transport.READY_TO_RECEIVE, 0x504: transport.READY_TO_SEND,
    0x507: transport.ERROR, 0x50A: transport.RESET,
}
# What the command that leads to each state sets.
SET_ON_ENTERING = {
    transport.INIT: ["pkey_index"],
    transport.READY_TO_RECEIVE: ["rlid", "remote_qpn", "mtu", "grh", "src_addr_index", "rgid_rip"],
}
# fmt: on
ENABLE_HCA, DISABLE_HCA, DRAIN_DCT = 0x104, 0x105, 0x712
BAD_RESOURCE, LIMITS_EXCEEDED = 0x05, 0x08
PORT_CHANGED, COMMAND_DONE, DCT_DRAINED = 0x09, 0x0A, 0x1C
# The subtype of PORT_CHANGED for each logical state: down, initialized, active.
PORT_EVENTS = {1: 1, 2: 5, 4: 4}
# The size of a table that has no capability of its own: the 32 MiB BAR has this many UAR pages.
DEFAULT_LOG_SIZE = 13

# Firmware 16.35.1000, command interface 5, and 32 command slots of 64 bytes.
CONSTANT_REGISTERS = {0x00: 35 << 16 | 16, 0x04: 5 << 16 | 1000, 0x14: 0x56}
# The timer and the health counter, which only have to move.
CLOCKS = (0x1004, 0x1010)
QUEUE_HIGH, QUEUE_LOW, COMMAND_DOORBELL, FIRST_UAR = 0x10, 0x14, 0x18, 16 << 12
CQ_DOORBELL, SEND_DOORBELL = 0x20, 0x800

# The answers to ACCESS_REG: a 4X EDR link.
MTU_REGISTER = 0x5003
PORT_REGISTERS = {
    0x5004: struct.pack(">40xHH", 4, 32),
    0x500F: struct.pack(">4xIII", 4, 4, 4),
}


def refusal(status: int, opcode: int) -> bytes:
    """Real syndromes are undocumented, so the model's is 0x10000 plus the opcode."""
    return struct.pack(">B3xI", status, 0x10000 | opcode)


class ConnectX5(Device):
    OPCODES = {f"CREATE_{kind.upper()}": opcode for opcode, kind in CREATE.items()} | {
        "ALLOC_PD": 0x800,
        "ALLOC_UAR": 0x802,
        "RST2INIT_QP": 0x502,
        "INIT2RTR_QP": 0x503,
        "RTR2RTS_QP": 0x504,
    }

    def __init__(self, ram: Ram, index: int, fabric: Fabric) -> None:
        super().__init__(ram, f"mlx5_{index}", lid=index + 1)
        self.fabric = fabric
        # The driver gives up at once on an adapter whose registers read zero.
        self.answers = True
        self.registers: dict[int, int] = {}
        self.capabilities = dict(CAPABILITIES)
        self.quotas: dict[str, int] = {}
        self.port = Port(self.guid)
        self.clear_tables()

    def clear_tables(self) -> None:
        self.home = self.fabric.endpoints[self.lid] = Endpoint(self, self.port)
        self.objects = Objects(self.fabric, self.home)
        self.held.clear()
        self.peak.clear()

    def configure(self, name: str, value: str) -> None:
        if name == "adapters":
            self.answers = self.lid <= int(value)
        elif name in ("mtu", "pkey", "guid", "grh_required"):
            setattr(self.port, name, int(value, 0))
        elif name in layout.CAP:
            self.capabilities[name] = int(value)
        elif name in map(table_of, CREATE.values()):
            self.quotas[name] = int(value) + self.held[name] * value.startswith("+")
        else:
            super().configure(name, value)

    def reset_settings(self) -> None:
        super().reset_settings()
        self.capabilities = dict(CAPABILITIES)
        self.quotas.clear()
        self.port = self.home.port = Port(self.guid)

    def announce_link(self) -> None:
        first_port = 1 << 28
        self.home.announce(PORT_CHANGED, 40, first_port, PORT_EVENTS[self.link.logical_state()])

    def read(self, offset: int) -> int:
        if not self.answers:
            return 0
        if offset in CLOCKS:
            return time.monotonic_ns() >> 10 & 0xFFFFFFFF
        return CONSTANT_REGISTERS.get(offset, 0)

    def write(self, offset: int, data: bytes) -> None:
        if offset == COMMAND_DOORBELL:
            queue = self.registers[QUEUE_HIGH] << 32 | self.registers[QUEUE_LOW] & ~0xFFF
            slots = number(data, 0, 4)
            for slot in range(slots.bit_length()):
                if slots >> slot & 1:
                    self.serve(queue + slot * 64, slot)
        elif offset < FIRST_UAR:
            self.registers[offset] = number(data, 0, 4)
        elif offset % 4096 == CQ_DOORBELL and (cq := self.home.cqs.get(number(data, 4, 4))):
            cq.arm(number(data, 1, 3))
        elif offset % 4096 >= SEND_DOORBELL and (qp := self.home.qps.get(number(data, 4, 3))):
            self.fabric.ring(qp)

    def mailbox(self, block: int, size: int) -> list[Span]:
        """The chain of blocks that holds a message, but for its first 16 bytes."""
        spans = []
        for left in range(size - 16, 0, -512):
            spans.append(Span(block, min(left, 512)))
            block = number(self.ram.read(block + 560, 8), 0, 8)
        return spans

    def serve(self, entry: int, slot: int) -> None:
        fields = struct.unpack(">4xIQ16s16xQI4x", self.ram.read(entry, 64))
        in_size, in_block, head, out_block, out_size = fields
        # The driver polls for the command that creates its event queue, and expects no event.
        listeners = self.home.listeners(COMMAND_DONE)
        request = head + self.ram.gather(self.mailbox(in_block, in_size))
        try:
            reply = self.command(request)
        except KeyError:
            reply = refusal(BAD_RESOURCE, number(request, 0, 2))
        spans = [Span(entry + 32, 16), *self.mailbox(out_block, out_size)]
        self.ram.scatter(spans, reply.ljust(out_size, b"\0"))
        self.ram.write(entry + 63, b"\0")
        for queue in listeners:
            queue.post(COMMAND_DONE, 32, 1 << slot)

    def command(self, request: bytes) -> bytes:
        """Returns the reply. A command that is not modelled succeeds and answers zeros."""
        opcode, target = number(request, 0, 2), number(request, 9, 3)
        if status := self.ordered_status(opcode):
            return refusal(status, opcode)
        if opcode in CREATE:
            table = table_of(CREATE[opcode])
            size = 1 << self.capabilities.get(f"log_max_{table}", DEFAULT_LOG_SIZE)
            if self.held[table] >= self.quotas.get(table, size):
                return refusal(LIMITS_EXCEEDED, opcode)
            return struct.pack(">8xI", self.objects.create(CREATE[opcode], request))
        if opcode in DESTROY:
            self.objects.destroy(DESTROY[opcode], target)
        elif opcode in NEXT_STATE:
            qp = self.home.qps[target]
            new = unpack(layout.QP, request[24:])
            qp.fields |= {name: new[name] for name in SET_ON_ENTERING.get(NEXT_STATE[opcode], [])}
            qp.enter(NEXT_STATE[opcode])
        elif opcode == DRAIN_DCT:
            self.home.announce(DCT_DRAINED, 56, target)
        elif opcode in (ENABLE_HCA, DISABLE_HCA):
            self.started = opcode == ENABLE_HCA
            self.clear_tables()
        return self.query(opcode, number(request, 6, 2), target, number(request, 14, 2))

    def query(self, opcode: int, modifier: int, target: int, index: int) -> bytes:
        header = bytes(16)
        match opcode:
            case 0x100 if modifier >> 1 == 0:  # QUERY_HCA_CAP
                return header + pack(layout.CAP, **self.capabilities)
            case 0x100 if modifier >> 1 == 3:
                return header + pack(
                    layout.ATOMIC_CAP,
                    atomic_req_8B_endianness_mode=1,
                    atomic_operations=3,
                    atomic_size_qp=8,
                    atomic_size_dc=8,
                )
            case 0x101:  # QUERY_ADAPTER
                return header + struct.pack(">24xI212x16s", 0x02C9, b"MODEL")
            case 0x10A:  # QUERY_ISSI
                return struct.pack(">108xI", 2)
            case 0x203:  # QUERY_SPECIAL_CONTEXTS
                return struct.pack(">8xIII", 0x700, 0x200, 0x300)
            case 0x50B:  # QUERY_QP
                return bytes(24) + pack(layout.QP, **self.home.qps[target].fields)
            case 0x762:  # QUERY_HCA_VPORT_CONTEXT
                return header + pack(
                    layout.PORT,
                    port_physical_state=self.link.physical_state(),
                    port_state=self.link.logical_state(),
                    vport_state=self.link.logical_state(),
                    system_image_guid=self.guid,
                    port_guid=self.guid,
                    node_guid=self.guid,
                    lid=self.lid if self.link.is_active() else 0xFFFF,
                    sm_lid=self.link.is_active(),
                    grh_required=self.port.grh_required,
                )
            case 0x764:  # QUERY_HCA_VPORT_GID
                return struct.pack(">12xH2x", 1) + self.port.gid_at(index).to_bytes(16, "big")
            case 0x765:  # QUERY_HCA_VPORT_PKEY
                return header + struct.pack(">2xH", self.port.pkey_at(index))
            case 0x770:  # QUERY_VPORT_COUNTER
                return header + struct.pack(">32x4Q", *self.home.counters)
            case 0x805 if target & 0xFFFF == MTU_REGISTER:  # ACCESS_REG
                return header + struct.pack(">4x" + "H2x" * 3, 4096, 4096, self.port.mtu)
            case 0x805:
                return header + PORT_REGISTERS.get(target & 0xFFFF, b"")
        return b""
