"""A port's place on the subnet, and which packets it takes."""

from __future__ import annotations

from dataclasses import dataclass

from ram import number

SUBNET_PREFIX = 0xFE80 << 112
FULL_MEMBER = 0x8000


@dataclass
class Path:
    """Where a packet is sent."""

    lid: int
    qp: int
    # From the global routing header (GRH), if the packet has one.
    gid: int | None
    source_gid_index: int

    @staticmethod
    def of_connection(fields: dict[str, int]) -> Path:
        gid = fields["rgid_rip"] if fields["grh"] else None
        return Path(fields["rlid"], fields["remote_qpn"], gid, fields["src_addr_index"])

    @staticmethod
    def of_request(request: bytes) -> Path:
        """The address vector of a UD or DC work request. Only its long form can have a GRH."""
        header = number(request, 44, 4) if request[24] & 0x80 else 0
        gid = number(request, 48, 16) if header >> 30 & 1 else None
        return Path(number(request, 30, 2), number(request, 25, 3), gid, header >> 20 & 0xFF)


@dataclass
class Port:
    """Only the first entry of its GID table, and of its partition table, is in use."""

    guid: int
    mtu: int = 4096
    pkey: int = 0xFFFF
    grh_required: int = 0

    def gid_at(self, index: int) -> int:
        return SUBNET_PREFIX | (self.guid if index == 0 else 0)

    def pkey_at(self, index: int) -> int:
        return self.pkey if index == 0 else 0

    def takes(self, path: Path, sender: Port) -> bool:
        if path.gid is None:
            return not (self.grh_required or sender.grh_required)
        return path.source_gid_index == 0 and path.gid == self.gid_at(0)


def share_a_partition(first: int, second: int) -> bool:
    """Two limited members of a partition cannot talk to each other."""
    partition = first & ~FULL_MEMBER
    return 0 != partition == second & ~FULL_MEMBER and bool((first | second) & FULL_MEMBER)
