//! Intel E810 and X722. From `drivers/infiniband/hw/irdma/main.h` in Linux; a profile sets the sizes.

use super::driver::{Card, Driver};
use crate::evidence::Errno;

pub static DRIVER: Driver = Driver {
    name: "irdma",
    cards: &[Card::named(&["e810", "x722"])],
    modules: &["irdma", "ice", "i40e"],
    uverbs_id: 9,
    table_full: &[Errno::ENOMEM, Errno::EOVERFLOW],
    pins_queues: Some(true),
    ..Driver::PLAIN
};
