//! Tests that run as root in a guest, one at a time. Tests with `both_kernels` in their names also
//! run on Linux 6.1. Ignored tests run live only in `cargo xtask stress`; those that have a file in
//! `lab/recordings` are also replayed on the host.

#[cfg(target_arch = "aarch64")]
mod arm;
mod check;
mod containers;
mod explain;
mod export;
mod faults;
mod fit;
mod hosts;
mod inspect;
mod limits;
mod manual;
mod mlx4;
mod mlx5;
mod nccl;
mod own_line;
mod plan;
mod remedies;
mod report;
mod slow;
mod slurm;
mod stress;
mod stuck;
mod torch;
mod tracer;
mod two_users;
