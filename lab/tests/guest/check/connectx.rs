//! Addresses on the modelled ConnectX.

use pintop_lab::Scratch;

/// `exchange FLAGS FLAGS` sends 4 KiB from mlx5_1 to mlx5_0 and back.
const EXCHANGE: &str = r#"exchange() {
    ibv_rc_pingpong -d mlx5_0 -n 1 -e $1 >/dev/null 2>&1 &
    await 'grep -q ":4853 .* 0A " /proc/net/tcp /proc/net/tcp6'
    ibv_rc_pingpong -d mlx5_1 -n 1 -e $2 localhost 2>&1 | grep -E '^Failed| iters in'
    kill $! 2>/dev/null; wait
}"#;

#[test]
fn a_port_that_requires_a_grh_passes_and_a_wrong_gid_partition_or_mtu_does_not() {
    let lab = Scratch::on("mlx5 adapters=2 grh_required=1");
    assert!(lab.ok("as pintop check").contains("loopback passed"));
    for (fault, server, client, expected) in [
        (":", "-g 0", "-g 0", "1 iters in"),
        (":", "-g 0 -m 4096", "-g 0 -m 1024", "invalid request"),
        (
            "firmware mlx5_0 set mtu=512",
            "-g 0",
            "-g 0",
            "retry counter",
        ),
        (
            "firmware mlx5_0 set pkey=0x8002",
            "-g 0",
            "-g 0",
            "retry counter",
        ),
        (
            "firmware mlx5_0 set guid=9",
            "-g 0",
            "-g 0",
            "retry counter",
        ),
    ] {
        let said = lab.run(&format!(
            "{EXCHANGE}; {fault}; exchange '{server}' '{client}'; firmware reset"
        ));
        assert!(
            said.stdout.contains(expected),
            "{fault} {server}: {}",
            said.stdout
        );
    }
}
