//! `plan` against what real MPI jobs hold. Each comparison prints its row of a table in
//! docs/plan.md.

mod connectx;
pub mod figures;
mod soft_roce;
