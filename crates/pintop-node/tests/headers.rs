//! The kernel's numbers, against the system's headers.

use std::{fs, process::Command};

#[test]
fn every_netlink_number_is_the_one_in_the_systems_header() {
    let claims = pintop_node::netlink::NUMBERS.iter().map(|(name, value)| {
        format!("_Static_assert(RDMA_NLDEV_{name} == {value}, \"{name}\");\n")
    });
    let source = tempfile::NamedTempFile::with_suffix(".c").unwrap();
    fs::write(&source, claims.collect::<String>()).unwrap();
    let mut compiler = Command::new("cc");
    let output = compiler
        .args(["-fsyntax-only", "-include", "rdma/rdma_netlink.h"])
        .arg(source.path())
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}
