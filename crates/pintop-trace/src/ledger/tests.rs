use pintop_abi::event::What;
use pintop_core::drivers::Mtt;

use super::*;

fn make(ledger: &mut Ledger, call: Call, handle: u32, access: u32, address: u64, length: u64) {
    let site = Kind::of(call)
        .listed_as()
        .map(|object| ledger.sites.find(object, &[], Vec::new));
    let action = Action {
        handle,
        access,
        values: [address, length, NEW_RANGE, 0, 0],
        ..Action::new(What::Made, call)
    };
    if call == Call::ReregMr {
        ledger.changed(3, &action, site, 0.0)
    } else {
        ledger.made(3, 1, &action, site, 0.0)
    }
}

#[test]
fn only_pinned_regions_are_charged_and_by_the_nodes_page_size() {
    let mut ledger = Ledger::new(Bytes::kib(64));
    make(&mut ledger, Call::RegMr, 0, 1, 0x10_0640, 128 << 10);
    make(
        &mut ledger,
        Call::RegMr,
        1,
        1 | Request::ON_DEMAND,
        0,
        u64::MAX,
    );
    make(&mut ledger, Call::RegDmabufMr, 2, 1, 0x7000_0000, 1 << 30);
    make(&mut ledger, Call::DevxUmem, 3, 1, 0x10_0000, 4096);
    make(&mut ledger, Call::DevxQp, 4, 0, 0, 0);
    assert_eq!(
        (ledger.charged, ledger.unique()),
        (Bytes::kib(256), Bytes::kib(192))
    );
    assert_eq!((ledger.objects.mr, ledger.holdings[&1].devx.qp), (3, 1));
}

#[test]
fn a_region_registered_anew_is_charged_for_its_new_range() {
    let mut ledger = Ledger::new(Bytes(4096));
    make(&mut ledger, Call::RegMr, 0, 1, 0x1000, 4096);
    make(&mut ledger, Call::ReregMr, 0, 1, 0x8000, 8192);
    assert_eq!((ledger.objects.mr, ledger.charged), (1, Bytes(8192)));
}

#[test]
fn a_handle_reused_before_its_destroy_is_reported_stays_counted() {
    let mut ledger = Ledger::new(Bytes(4096));
    make(&mut ledger, Call::RegMr, 7, 1, 0x1000, 4096);
    make(&mut ledger, Call::RegMr, 7, 1, 0x8000, 8192);
    ledger.destroyed(3, 7);
    assert_eq!((ledger.objects.mr, ledger.charged), (1, Bytes(8192)));
    ledger.destroyed(3, 7);
    assert_eq!((ledger.objects.mr, ledger.charged), (0, Bytes(0)));
}

#[test]
fn mlx4s_translation_entries_round_up_as_its_allocator_does() {
    let mut ledger = Ledger::new(Bytes(4096));
    make(&mut ledger, Call::RegMr, 0, 1, 0x640, 128 << 10);
    make(&mut ledger, Call::RegMr, 1, 1, 0x10_0000, 100);
    make(&mut ledger, Call::CreateQp, 2, 0, 0, 0);
    assert_eq!(
        ledger.holdings[&1].mtt_entries(Mtt {
            entries: 1 << 23,
            segment: 8
        }),
        64 + 8 + 8
    );
}
