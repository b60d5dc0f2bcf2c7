"""The data path: carries out work requests between queue pairs, on one adapter or two."""

from __future__ import annotations

import struct
from dataclasses import dataclass, field

from device import Device, Link
from mlx5.addressing import Path, Port, share_a_partition
from mlx5.memory import AccessError, Buffer, Key, Segment, translate
from mlx5.queues import CompletionQueue, EventQueue, ReceiveQueue
from ram import Span, number

UD, DC_INITIATOR, QP1 = 2, 5, 8
RESET, INIT, READY_TO_RECEIVE, READY_TO_SEND, ERROR = 0, 1, 2, 3, 6
NOP, WRITE, WRITE_IMM, SEND, SEND_IMM = 0, 8, 9, 10, 11
READ, COMPARE_SWAP, FETCH_ADD, UMR = 16, 17, 18, 37
RECEIVED = {WRITE_IMM: 1, SEND: 2, SEND_IMM: 3}
SENT, SEND_FAILED, RECEIVE_FAILED = 0, 13, 14
LOCAL_PROTECTION, FLUSHED, REMOTE_ACCESS, RETRIES_EXCEEDED = 0x04, 0x05, 0x13, 0x15
REMOTE_INVALID_REQUEST = 0x12
LAST_WQE_REACHED = 0x13
ROUTING_HEADER_BYTES = 40
COMPLETION = struct.Struct(">22x6s4xI4s4xI7xBIHxB")


class NotReady(Exception):
    """The receiver has nothing posted; the sender tries again."""


class Failed(Exception):
    def __init__(self, syndrome: int) -> None:
        self.syndrome = syndrome


@dataclass
class Endpoint:
    """What the data path needs of one adapter: its objects, by number."""

    device: Device
    port: Port
    qps: dict[int, QueuePair] = field(default_factory=dict)
    cqs: dict[int, CompletionQueue] = field(default_factory=dict)
    eqs: dict[int, EventQueue] = field(default_factory=dict)
    keys: dict[int, Key] = field(default_factory=dict)
    # Packets and bytes received, and then those sent.
    counters: list[int] = field(default_factory=lambda: [0] * 4)

    def count(self, receiver: Endpoint, length: int) -> int:
        packets = max(1, -(-length // self.port.mtu))
        for counters, at in ((receiver.counters, 0), (self.counters, 2)):
            counters[at] += packets
            counters[at + 1] += length
        return length

    def listeners(self, kind: int) -> list[EventQueue]:
        return [queue for queue in self.eqs.values() if queue.kinds >> kind & 1]

    def announce(self, kind: int, offset: int, value: int, subtype: int = 0) -> None:
        for queue in self.listeners(kind):
            queue.post(kind, offset, value, subtype)


@dataclass
class Fabric:
    """One InfiniBand subnet."""

    endpoints: dict[int, Endpoint] = field(default_factory=dict)
    # The queue pairs with work posted.
    busy: list[QueuePair] = field(default_factory=list)

    def reach(self, source: Endpoint, lid: int, qp: int) -> QueuePair | None:
        target = self.endpoints.get(lid)
        if target is source and source.device.link.is_active():
            return source.qps.get(qp)
        if target and source.device.link is target.device.link is Link.UP:
            return target.qps.get(qp)
        return None

    def ring(self, qp: QueuePair) -> None:
        if qp not in self.busy:
            self.busy.append(qp)

    def run(self) -> None:
        self.busy = [qp for qp in self.busy if qp.home.qps.get(qp.id) is qp and not qp.run()]


@dataclass(eq=False)
class QueuePair:
    fabric: Fabric
    home: Endpoint
    id: int
    fields: dict[str, int]
    receives: ReceiveQueue | None
    sends: Buffer | None = None
    doorbell: int = 0
    done: int = 0

    def run(self) -> bool:
        """Carries out what is posted. False when it has to wait for a receiver."""
        while self.sends and self.fields["state"] >= READY_TO_SEND:
            if number(self.home.device.ram.read(self.doorbell + 4, 4), 2, 2) == self.done & 0xFFFF:
                break
            size = (self.block(self.sends, 0)[7] & 0x3F) * 16
            blocks = max(1, -(-size // 64))
            request = b"".join(self.block(self.sends, ahead) for ahead in range(blocks))[:size]
            syndrome = length = 0
            try:
                length = self.execute(request)
            except NotReady:
                return False
            except AccessError:
                syndrome = LOCAL_PROTECTION
            except Failed as failure:
                syndrome = failure.syndrome
            if syndrome or request[11] & 8:
                kind = SEND_FAILED if syndrome else SENT
                self.complete("cqn_snd", kind, self.done, length, syndrome, request[3])
            self.done += blocks
            if syndrome:
                self.enter(ERROR)
        return True

    def block(self, sends: Buffer, ahead: int) -> bytes:
        index = (self.done + ahead) % (1 << self.fields["log_sq_size"])
        return self.home.device.ram.read(sends.address(index * 64), 64)

    def execute(self, request: bytes) -> int:
        """Returns the number of bytes moved."""
        opcode, at = request[3], 16
        if self.fields["state"] == ERROR:
            raise Failed(FLUSHED)
        if opcode == UMR:
            self.update_key(request)
        if opcode in (NOP, UMR):
            return 0
        path = Path.of_connection(self.fields)
        datagram = self.fields["st"] in (UD, QP1)
        if datagram or self.fields["st"] == DC_INITIATOR:
            path = Path.of_request(request)
            at = 64 if request[24] & 0x80 else 32
        peer = self.peer_at(path)
        if peer is None or not READY_TO_RECEIVE <= peer.fields["state"] < ERROR:
            if datagram:
                return 0
            raise NotReady if peer and peer.fields["state"] != ERROR else Failed(RETRIES_EXCEEDED)
        if opcode not in (SEND, SEND_IMM):
            length = self.access_remote(peer, request, at)
            sender, receiver = (peer, self) if opcode == READ else (self, peer)
            return sender.home.count(receiver.home, length)
        data = self.payload(request[at:])
        if not datagram:
            self.check_packets(peer, len(data))
        elif len(data) > min(self.home.port.mtu, peer.home.port.mtu):
            return 0
        data = bytes(ROUTING_HEADER_BYTES * datagram) + data
        if not peer.receive(self, request, data, len(data)) and not datagram:
            raise NotReady
        return self.home.count(peer.home, len(data))

    def peer_at(self, path: Path) -> QueuePair | None:
        """None if the packet is dropped, which no port tells its sender."""
        peer = self.fabric.reach(self.home, path.lid, path.qp)
        if peer and peer.home.port.takes(path, self.home.port):
            return peer if share_a_partition(self.pkey(), peer.pkey()) else None
        return None

    def pkey(self) -> int:
        return self.home.port.pkey_at(self.fields.get("pkey_index", 0))

    def check_packets(self, peer: QueuePair, length: int) -> None:
        """A port drops a packet above its MTU, and a receiver refuses one cut to another MTU."""
        ours, theirs = (128 << qp.fields.get("mtu", self.fields["mtu"]) for qp in (self, peer))
        if min(length, ours) > min(self.home.port.mtu, peer.home.port.mtu):
            raise Failed(RETRIES_EXCEEDED)
        if ours != theirs and length > min(ours, theirs):
            raise Failed(REMOTE_INVALID_REQUEST)

    def access_remote(self, peer: QueuePair, request: bytes, at: int) -> int:
        """A write, a read or an atomic operation, whose remote address is at `at`."""
        opcode, ram = request[3], self.home.device.ram
        address, key = struct.unpack_from(">QI", request, at)
        local = request[at + (32 if opcode in (COMPARE_SWAP, FETCH_ADD) else 16) :]
        data = self.payload(local)
        self.check_packets(peer, len(data))
        try:
            remote = translate(peer.home.keys, Segment(len(data), key, address))
        except AccessError:
            raise Failed(REMOTE_ACCESS) from None
        if opcode in (WRITE, WRITE_IMM):
            ram.scatter(remote, data)
            if opcode == WRITE_IMM and not peer.receive(self, request, b"", len(data)):
                raise NotReady
            return len(data)
        before = ram.gather(remote)
        segments = [Segment.parse(local, start) for start in range(0, len(local), 16)]
        ram.scatter(self.spans(segments), before)
        if opcode != READ:
            operand, expected = struct.unpack_from(">QQ", request, at + 16)
            old = int.from_bytes(before, "little")
            new = old + operand if opcode == FETCH_ADD else operand if old == expected else old
            ram.scatter(remote, (new % 2**64).to_bytes(8, "little"))
        return len(data)

    def update_key(self, request: bytes) -> None:
        key = self.home.keys.get(number(request, 12, 3))
        if key is None:
            raise AccessError
        was_region = key.is_region()
        key.update(number(request, 24, 8), request[64:128])
        self.home.device.count("mr", key.is_region() - was_region)
        is_inline, has_offset = request[16] & 0x80, request[16] & 0x10
        entries = request[128:] if is_inline else self.payload(request[128:144])
        at = 16 * (number(request, 22, 2) | number(request, 32, 4) << 16) if has_offset else 0
        key.entries.extend(bytes(max(0, at - len(key.entries))))
        key.entries[at : at + len(entries)] = entries

    def payload(self, segments: bytes) -> bytes:
        data = b""
        while segments:
            segment = Segment.parse(segments, 0)
            if segment.size >> 31:  # The data follows inline.
                size = segment.size & 0x3FF
                data, segments = data + segments[4 : 4 + size], segments[(size + 19) // 16 * 16 :]
            else:
                data += self.home.device.ram.gather(self.spans([segment]))
                segments = segments[16:]
        return data

    def spans(self, segments: list[Segment]) -> list[Span]:
        return [span for segment in segments for span in translate(self.home.keys, segment)]

    def receive(self, sender: QueuePair, request: bytes, data: bytes, length: int) -> bool:
        posted = self.receives.take() if self.receives else None
        if posted:
            self.home.device.ram.scatter(self.spans(posted.segments), data)
            source = struct.pack(">HI", sender.home.device.lid, sender.id)
            kind, immediate = RECEIVED[request[3]], request[12:16]
            self.complete("cqn_rcv", kind, posted.slot, length, source=source, immediate=immediate)
        return posted is not None

    def complete(
        self,
        cq: str,
        kind: int,
        slot: int,
        length: int = 0,
        syndrome: int = 0,
        opcode: int = 0,
        source: bytes = b"",
        immediate: bytes = b"",
    ) -> None:
        user, qp = self.fields["user_index"], opcode << 24 | self.id
        entry = COMPLETION.pack(
            source, user, immediate, length, syndrome, qp, slot & 0xFFFF, kind << 4
        )
        if queue := self.home.cqs.get(self.fields[cq]):
            queue.post(bytearray(entry))

    def enter(self, state: int) -> None:
        before, self.fields["state"] = self.fields["state"], state
        own = self.receives if self.receives and not self.receives.shared else None
        if state == RESET:
            self.done = 0
            if own:
                own.taken = own.head = 0
        elif state == ERROR != before:
            self.run()
            while own and (posted := own.take()):
                self.complete("cqn_rcv", RECEIVE_FAILED, posted.slot, syndrome=FLUSHED)
            if self.receives and not own:
                self.home.announce(LAST_WQE_REACHED, 56, self.id)
