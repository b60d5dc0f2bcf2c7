//! The first byte is the errno, and the rest is the job's memory, with the command at its start.
#![no_main]

use pintop_abi::{
    decode::{self, Memory},
    event::What,
};

struct FromAddressOne<'a>(&'a [u8]);

impl Memory for FromAddressOne<'_> {
    fn bytes<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        self.0
            .get(usize::try_from(address).ok()?.checked_sub(1)?..)?
            .first_chunk()
            .copied()
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((&errno, bytes)) = data.split_first() else {
        return;
    };
    let (memory, count, errno) = (FromAddressOne(bytes), bytes.len() as u64, u16::from(errno));
    let written = decode::write(&memory, 1, count, errno);
    assert!(
        written.is_none() || decode::is_tracked_write(&memory, 1, count),
        "the library would miss it"
    );
    for action in [decode::ioctl(&memory, 1, errno), written]
        .into_iter()
        .flatten()
    {
        assert_eq!(action.what == What::Failed, errno != 0);
    }
});
