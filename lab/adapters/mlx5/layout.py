"""Where the fields of the firmware's structures lie, as (first bit, width). From mlx5_ifc.h."""

Layout = dict[str, tuple[int, int]]

# fmt: off
CAP: Layout = {
    "log_max_srq_sz": (128, 8), "log_max_qp_sz": (136, 8), "log_max_qp": (155, 5),
    "log_max_srq": (171, 5), "log_max_cq_sz": (200, 8), "log_max_cq": (219, 5),
    "log_max_eq_sz": (224, 8), "relaxed_ordering_write": (232, 1),
    "relaxed_ordering_write_umr": (208, 1), "log_max_mkey": (234, 6), "log_max_eq": (252, 4),
    "max_indirection": (256, 8), "fixed_buffer_size": (264, 1), "log_max_mrw_sz": (265, 7),
    "umr_extended_translation_offset": (280, 1), "null_mkey": (281, 1),
    "log_max_klm_list_size": (282, 6), "log_max_ra_req_dc": (298, 6),
    "log_max_ra_res_dc": (314, 6), "log_max_ra_req_qp": (330, 6), "log_max_ra_res_qp": (346, 6),
    "vport_counters": (385, 1),
    "ib_virt": (418, 1), "num_ports": (440, 8), "log_max_msg": (451, 5), "cqe_version": (508, 4),
    "compact_address_vector": (512, 1), "dct": (538, 1), "atomic": (542, 1), "xrc": (572, 1),
    "ud": (573, 1), "uc": (574, 1), "rc": (575, 1), "uar_sz": (586, 6), "log_pg_sz": (600, 8),
    "bf": (608, 1), "log_bf_reg_size": (619, 5), "max_wqe_sz_sq": (656, 16),
    "max_wqe_sz_rq": (688, 16), "max_wqe_sz_sq_dc": (720, 16), "log_max_pd": (811, 5),
    "log_max_xrcd": (827, 5), "log_max_rmp": (899, 5), "log_max_wq_sz": (987, 5),
    "log_max_uctx": (1123, 5), "log_max_umem": (1131, 5), "device_frequency_mhz": (1216, 32),
    "device_frequency_khz": (1248, 32), "num_of_uars_per_page": (1312, 32),
}
ATOMIC_CAP: Layout = {
    "atomic_req_8B_endianness_mode": (64, 2), "atomic_operations": (144, 16),
    "atomic_size_qp": (176, 16), "atomic_size_dc": (208, 16),
}
PORT: Layout = {
    "port_physical_state": (272, 4), "port_state": (280, 4), "vport_state": (284, 4),
    "system_image_guid": (320, 64), "port_guid": (384, 64), "node_guid": (448, 64),
    "lid": (768, 16), "sm_lid": (800, 16), "grh_required": (259, 1),
}
EQ: Layout = {
    "page_offset": (84, 6), "log_eq_size": (99, 5), "intr": (180, 12), "log_page_size": (195, 5),
}
CQ: Layout = {
    "dbr_umem_valid": (6, 1), "cqe_sz": (8, 3), "page_offset": (84, 6), "log_cq_size": (99, 5),
    "c_eqn_or_apu_element": (160, 32), "log_page_size": (195, 5), "dbr_addr": (448, 64),
    "dbr_umem_id": (32, 32),
}
QP: Layout = {
    "state": (0, 4), "st": (8, 8), "log_rq_size": (73, 4), "log_rq_stride": (77, 3),
    "log_sq_size": (81, 4), "user_index": (136, 24), "log_page_size": (163, 5),
    "remote_qpn": (168, 24), "cqn_snd": (1000, 24), "page_offset": (1172, 6),
    "cqn_rcv": (1256, 24), "dbr_addr": (1280, 64), "rq_type": (1381, 3),
    "srqn_rmpn_xrqn": (1384, 24), "dbr_umem_valid": (1667, 1), "rlid": (240, 16),
    "dbr_umem_id": (1824, 32), "mtu": (64, 3), "pkey_index": (208, 16), "grh": (232, 1),
    "src_addr_index": (264, 8), "rgid_rip": (320, 128),
}
WQ: Layout = {
    "wq_type": (0, 4), "page_offset": (43, 5), "dbr_addr": (128, 64), "log_wq_stride": (268, 4),
    "log_wq_pg_sz": (275, 5), "log_wq_sz": (283, 5), "dbr_umem_valid": (288, 1),
    "wq_umem_valid": (289, 1), "dbr_umem_id": (320, 32), "wq_umem_id": (352, 32),
    "wq_umem_offset": (384, 64),
}
DCT: Layout = {
    "user_index": (40, 24), "cqn": (72, 24), "srqn_xrqn": (168, 24),
}
MKEY: Layout = {
    "free": (1, 1), "access_mode_1_0": (22, 2), "start_addr": (128, 64), "len": (192, 64),
    "log_page_size": (474, 6),
}
UMEM: Layout = {
    "log_page_size": (155, 5), "page_offset": (160, 32), "num_of_mtt": (192, 64),
}
# fmt: on


def unpack(layout: Layout, data: bytes) -> dict[str, int]:
    whole, bits = int.from_bytes(data[:256].ljust(256, b"\0"), "big"), 2048
    return {
        name: whole >> (bits - first - width) & ((1 << width) - 1)
        for name, (first, width) in layout.items()
    }


def pack(layout: Layout, **values: int) -> bytes:
    whole = sum(value << (2048 - sum(layout[name])) for name, value in values.items())
    return whole.to_bytes(256, "big")
