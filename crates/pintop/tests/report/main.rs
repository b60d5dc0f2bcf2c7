//! `report` and `jobs`, on records that are made from that of a rank that failed in the lab.

mod jobs;
mod page;
mod ranks;
mod site;
mod slurm;
mod steps;
