//! The decoder against the kernel's headers, and against noise.

use pintop_abi::{
    decode::{self, Memory},
    event::Maxima,
};
use proptest::{prelude::*, test_runner::RngSeed};

/// Addresses from 1 are the bytes.
struct Bytes(Vec<u8>);

impl Memory for Bytes {
    fn bytes<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        self.0
            .get(usize::try_from(address).ok()?.checked_sub(1)?..)?
            .first_chunk()
            .copied()
    }
}

#[test]
fn the_devices_answer_is_read_at_the_headers_offsets() {
    // A plain `write` of QUERY_DEVICE whose response, at address 17, holds its own offsets.
    let mut memory = [
        1u32.to_ne_bytes().as_slice(),
        &4u16.to_ne_bytes(),
        &44u16.to_ne_bytes(),
        &17u64.to_ne_bytes(),
    ]
    .concat();
    memory.extend((0..176u32).step_by(4).flat_map(u32::to_ne_bytes));
    let Maxima { tables, queues, .. } = decode::write(&Bytes(memory), 1, 16, 0).unwrap().maxima();
    let fields = "mr qp cq srq qp_wr sge cqe srq_wr srq_sge"
        .split(' ')
        .zip(tables.into_iter().chain(queues));
    let claims = fields.map(|(name, offset)| {
        format!("offsetof(struct ib_uverbs_query_device_resp, max_{name}) == {offset}")
    });
    assert_in_c(claims);
}

/// A plain `write` of that command, each of whose further bytes holds its offset in the body.
fn numbered_body(command: u32, length: u8) -> Vec<u8> {
    let header = [command.to_ne_bytes(), [0; 4]].concat();
    header.into_iter().chain(0..length).collect()
}

#[test]
fn a_peer_is_read_at_the_headers_offsets() {
    let peer = |bytes: Vec<u8>| {
        let count = bytes.len() as u64;
        decode::write(&Bytes(bytes), 1, count, 0).unwrap().peer()
    };
    let mut modify = numbered_body(26, 112);
    modify[8 + 68..][..4].fill(0xff);
    let (qp, ah) = (peer(modify), peer(numbered_body(5, 56)));
    let fields = [
        ("modify_qp, dest.dgid", qp.address[0]),
        ("modify_qp, dest.dlid", qp.lid_or_port as u8),
        ("modify_qp, dest.port_num", qp.local_port),
        ("modify_qp, dest.sgid_index", qp.gid_index),
        ("modify_qp, path_mtu", qp.mtu),
        ("modify_qp, dest_qp_num", qp.qp_number as u8),
        ("modify_qp, attr_mask", 68),
        ("modify_qp, port_num", 104),
        ("create_ah, attr.grh.dgid", ah.address[0]),
        ("create_ah, attr.dlid", ah.lid_or_port as u8),
        ("create_ah, attr.port_num", ah.local_port),
        ("create_ah, attr.grh.sgid_index", ah.gid_index),
    ];
    let verbs = fields.map(|(field, at)| format!("offsetof(struct ib_uverbs_{field}) == {at}"));
    let cm = [
        ("resolve_ip, dst_addr", 28),
        ("resolve_ip, id", 56),
        ("resolve_addr, dst_addr", 144),
        ("event_resp, id", 8),
        ("event_resp, event", 12),
        ("event_resp, status", 16),
    ];
    let cm = cm.map(|(field, at)| format!("offsetof(struct rdma_ucm_{field}) == {at}"));
    assert_in_c(verbs.into_iter().chain(cm));
}

#[test]
fn every_number_is_the_one_in_the_systems_headers() {
    let numbers = pintop_abi::uverbs::NUMBERS
        .iter()
        .map(|(name, value)| format!("{name} == {value}"));
    assert_in_c(numbers.chain([
        format!("RDMA_VERBS_IOCTL == {}", pintop_abi::uverbs::VERBS_IOCTL),
        format!(
            "sizeof(struct ib_uverbs_ioctl_hdr) == {}",
            size_of::<pintop_abi::uverbs::Header>()
        ),
        format!(
            "sizeof(struct ib_uverbs_attr) == {}",
            size_of::<pintop_abi::uverbs::Attr>()
        ),
    ]));
}

fn assert_in_c(claims: impl Iterator<Item = String>) {
    let headers =
        "ib_user_verbs ib_user_ioctl_cmds rdma_user_ioctl_cmds mlx5_user_ioctl_cmds rdma_user_cm"
            .split(' ');
    let lines = headers
        .map(|name| format!("#include <rdma/{name}.h>\n"))
        .chain(claims.map(|claim| format!("_Static_assert({claim}, \"{claim}\");\n")));
    let source = tempfile::NamedTempFile::with_suffix(".c").unwrap();
    std::fs::write(&source, lines.collect::<String>()).unwrap();
    let output = std::process::Command::new("cc")
        .args(["-fsyntax-only", "-include", "stddef.h"])
        .arg(source.path())
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_failed_call_never_decodes_as_a_made_or_destroyed_object(
        bytes in prop::collection::vec(prop_oneof![3 => Just(0), 2 => 0..40u8, 1 => any::<u8>()], 0..160),
        errno in 1..130u16,
    ) {
        let (count, memory) = (bytes.len() as u64, Bytes(bytes));
        for action in [decode::ioctl(&memory, 1, errno), decode::write(&memory, 1, count, errno)].into_iter().flatten() {
            prop_assert_eq!(action.what, pintop_abi::event::What::Failed);
        }
    }
}

#[test]
fn a_connection_that_the_peer_declines_is_no_failure_and_one_that_nobody_takes_is() {
    let rejected = |status: i32| {
        // GET_EVENT, whose response at address 17 is the event RDMA_CM_EVENT_REJECTED.
        let command = u32::from(pintop_abi::uverbs::CM_CMD_GET_EVENT).to_ne_bytes();
        let memory = [
            command.as_slice(),
            &8u16.to_ne_bytes(),
            &20u16.to_ne_bytes(),
            &17u64.to_ne_bytes(),
            &[0; 12],
            &8u32.to_ne_bytes(),
            &status.to_ne_bytes(),
        ];
        decode::cm_write(&Bytes(memory.concat()), 1, 16, 0).map(|action| action.errno)
    };
    let (by_the_program, on_iwarp, no_listener) = (28, -111, 8);
    assert_eq!(
        [by_the_program, on_iwarp, no_listener].map(rejected),
        [None, None, Some(111)]
    );
}

#[test]
fn the_commands_of_mlnx_ofed_4_are_read() {
    use pintop_abi::event::Call;
    // The body has its 32-bit words at these offsets. Each word of the response is 100 + its offset.
    let decoded = |number: u32, words: &[(usize, u32)]| {
        let mut memory = [
            number.to_ne_bytes().as_slice(),
            &[16, 0, 8, 0],
            &153u64.to_ne_bytes(),
        ]
        .concat();
        memory.resize(152, 0);
        for (offset, word) in words {
            memory[24 + offset..][..4].copy_from_slice(&word.to_ne_bytes());
        }
        memory.extend((100..164u32).step_by(4).flat_map(u32::to_ne_bytes));
        let memory = Bytes(memory);
        assert!(decode::is_tracked_write(&memory, 1, 152));
        decode::write(&memory, 1, 152, 0).unwrap()
    };
    let region = decoded(75, &[(0, 0x7000), (8, 131_072), (32, 7), (36, 1 << 14)]);
    assert_eq!(
        (region.call, region.handle, region.access),
        (Call::RegMr, 100, 0x47)
    );
    assert_eq!(region.values[..2], [0x7000, 131_072]);
    let pair = decoded(64, &[(32, 256), (40, 3), (48, 64)]);
    assert_eq!(
        (pair.call, pair.handle, &pair.values[..4]),
        (Call::CreateQp, 108, &[256, 3, 64, 112][..])
    );
    let queue = decoded(67, &[(16, 4096)]);
    assert_eq!(
        (queue.call, queue.handle, queue.values[0]),
        (Call::CreateCq, 100, 4096)
    );
}
