"""What a ConnectX-3 says about itself. The offsets are those of mlx4_core's fw.c."""

import struct

from device import Device

# Firmware 2.42.5000 in 16 pages, command interface 3 with 32 commands at a time, and where in the
# first BAR the register that clears interrupts and the buffer for fatal errors are.
FIRMWARE = struct.pack(">4H2xH3xB16xQ8xQI", 16, 2, 5000, 42, 3, 5, 0xF00D8, 0x1F020, 16)
# InfiniBand only, an MTU of 4096, 4X, 16 GIDs and partition keys, 128 MACs and VLANs, 8 lanes.
PORT = struct.pack(">BB4xBB2xBB", 1, 5, 3, 0x44, 0x77, 8)
ADAPTER = struct.pack(">240x16s", b"EDOM\0\0\0L")  # "MODEL", in words that the driver swaps.

# (offset, size, value). A count is its logarithm; some reserved counts are in the high four bits.
CAPABILITIES = {
    "max_srq_size": (0x10, 1, 14),
    "max_qp_size": (0x11, 1, 14),
    "reserved_qps": (0x12, 1, 6),
    "max_qps": (0x13, 1, 24),
    "reserved_srqs": (0x14, 1, 6 << 4),
    "max_srqs": (0x15, 1, 23),
    "max_cq_size": (0x19, 1, 22),
    "reserved_cqs": (0x1A, 1, 7),
    "max_cqs": (0x1B, 1, 24),
    "max_mpts": (0x1D, 1, 31),
    "reserved_eqs": (0x1E, 1, 2),
    "max_eqs": (0x1F, 1, 6),
    "reserved_mtts": (0x20, 1, 4 << 4),
    "reserved_mrs": (0x22, 1, 4),
    "max_requests_per_qp": (0x29, 1, 7),
    "max_responses_per_qp": (0x2B, 1, 7),
    "ack_delay": (0x35, 1, 15),
    "ports": (0x37, 1, 1),
    "max_message": (0x38, 1, 30),
    # RC, UC, UD, XRC, shared receive queues and atomic operations.
    "flags": (0x44, 4, 0b100_1111 | 1 << 18),
    "reserved_uars": (0x48, 1, 1 << 4),
    "uar_megabytes": (0x49, 1, 2),
    "page_size": (0x4B, 1, 12),
    "blueflame": (0x4C, 1, 0x80),
    "blueflame_size": (0x4D, 1, 9),
    "blueflames_per_page": (0x4E, 1, 3),
    "max_send_segments": (0x51, 1, 62),
    "max_send_request": (0x52, 2, 1008),
    "max_receive_segments": (0x55, 1, 32),
    "max_receive_request": (0x56, 2, 512),
    "max_qps_per_group": (0x61, 1, 7),
    "max_groups": (0x63, 1, 13),
    "reserved_pds": (0x64, 1, 4 << 4),
    "max_pds": (0x65, 1, 23),
    "max_xrcds": (0x67, 1, 16),
    "driver_initializes_cqs": (0x70, 4, 1 << 23),
    "rdma_read_entry": (0x80, 2, 32),
    "qp_entry": (0x82, 2, 256),
    "auxiliary_entry": (0x84, 2, 128),
    "alternate_path_entry": (0x86, 2, 64),
    "eq_entry": (0x88, 2, 128),
    "cq_entry": (0x8A, 2, 128),
    "srq_entry": (0x8C, 2, 128),
    "control_mpt_entry": (0x8E, 2, 64),
    "mtt_entry": (0x90, 2, 8),
    "data_mpt_entry": (0x92, 2, 64),
    "max_context_memory": (0xA0, 8, 1 << 40),
}
NODE_DESCRIPTION, NODE_INFO, GUID_INFO, PORT_INFO, PARTITION_KEYS = 0x10, 0x11, 0x14, 0x15, 0x16
GET_RESPONSE = 0x81


def capabilities() -> bytes:
    answer = bytearray(256)
    for offset, size, value in CAPABILITIES.values():
        answer[offset : offset + size] = value.to_bytes(size, "big")
    return bytes(answer)


def management(device: Device, request: bytes) -> bytes:
    """Answers a subnet management packet, which is how the driver asks about the port."""
    attribute, block = struct.unpack_from(">H2xI", request, 16)
    guid, link, data = device.guid, device.link, bytearray(64)
    if attribute == NODE_DESCRIPTION:
        data[:10] = b"ConnectX-3"
    elif attribute == NODE_INFO:
        struct.pack_into(">4x3Q8xI", data, 0, guid, guid, guid, 0x02C9)
    elif attribute == GUID_INFO and block == 0:
        struct.pack_into(">Q", data, 0, guid)
    elif attribute == PARTITION_KEYS and block == 0:
        data[:2] = b"\xff\xff"
    elif attribute == PORT_INFO:
        lid = device.lid if link.is_active() else 0
        struct.pack_into(">8xQHH", data, 0, 0xFE80 << 48, lid, link.is_active())
        # 4X, the two states, QDR, and an MTU of 4096 in use and at most.
        data[31:37] = [2, link.logical_state(), link.physical_state() << 4, 0, 4 << 4, 5 << 4]
        data[41] = 5
    return (request[:3] + bytes([GET_RESPONSE]) + request[4:64] + data).ljust(256, b"\0")
