//! Which processes own a device's objects.

pub mod counts;
pub mod live;
