//! A datagram of any dump.
#![no_main]

use pintop_core::evidence::Object;
use pintop_node::netlink::{Table, entries, messages};

libfuzzer_sys::fuzz_target!(|datagram: &[u8]| {
    for table in Object::ALL
        .iter()
        .copied()
        .map(Table::Of)
        .chain([Table::ProtectionDomains])
    {
        let found = messages(datagram)
            .map(|message| entries(message.payload(), table).count())
            .sum::<usize>();
        assert!(
            found <= datagram.len() / 4,
            "each entry has a header of its own"
        );
    }
});
