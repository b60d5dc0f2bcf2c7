//! Links the program at a fixed address.
//!
//! A position-independent program gets a private copy of all its tables of pointers, about 500 KiB,
//! and `pintop run` is started once for each rank of a node. The libraries, heap and stack keep
//! their random addresses.

fn main() {
    println!("cargo::rustc-link-arg-bins=-no-pie");
    println!("cargo::rerun-if-changed=build.rs");
}
