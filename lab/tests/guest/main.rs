//! Tests that run as root in the guest, one at a time. Each module is one boot on Linux 6.12, and
//! tests with `both_kernels` in their names also run on 6.1. Ignored tests belong to `cargo xtask
//! stress`.

mod check;
mod containers;
mod explain;
mod export;
mod faults;
mod fit;
mod inspect;
mod limits;
mod manual;
mod mlx4;
mod mlx5;
mod own_line;
mod plan;
mod remedies;
mod report;
mod site;
mod stress;
mod tracer;
