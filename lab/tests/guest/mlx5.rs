//! Programs that are not ours, on a ConnectX-5.

use pintop_core::units::Pid;
use pintop_lab::Scratch;
use pintop_trace::live::{self, DeviceCounts};
use serde_json::Value;

/// A ConnectX-5 whose kernel has made the queue that it needs from the first registration on.
fn warmed_up() -> Scratch {
    let lab = Scratch::on("mlx5");
    lab.ok("exhaust regions 1; firmware reset");
    lab
}

/// While a program rests, the tracer counts just what the firmware has been asked for.
fn counts_equal_the_firmwares(lab: &Scratch, until_at_rest: &str) {
    let before = lab.firmware("held");
    lab.ok(until_at_rest);
    let (ps, after) = (lab.run("pintop ps --json").json(), lab.firmware("held"));
    let traced = |process: &Value| {
        let pid = Pid(process["pid"].as_u64().unwrap() as u32);
        // A collector that is busy does not answer in time.
        let counts = (0..100).find_map(|_| live::counts(pid)).unwrap();
        counts.devices["mlx5_0"]
    };
    let processes: Vec<_> = ps["processes"]
        .as_array()
        .unwrap()
        .iter()
        .map(traced)
        .collect();
    assert!(!processes.is_empty());
    let sum = |count: fn(&DeviceCounts) -> u64| processes.iter().map(count).sum::<u64>();
    for (kind, counted) in [
        ("qp", sum(|it| it.objects.qp)),
        ("cq", sum(|it| it.objects.cq)),
        ("rmp", sum(|it| it.objects.srq)),
        ("mr", sum(|it| it.objects.mr)),
        ("umem", sum(|it| it.umems)),
        ("pd", sum(|it| it.pds)),
    ] {
        let held = |all: &Value| all["mlx5_0"][kind].as_u64().unwrap_or_default();
        println!("{kind}: {counted}");
        assert_eq!(counted, held(&after) - held(&before), "{kind}");
    }
}

#[test]
fn lammps_is_counted_as_by_the_firmware() {
    let input = concat!(env!("CARGO_MANIFEST_DIR"), "/programs/melt.lammps");
    // After the input, it waits for more.
    let start = format!(
        r#"mkfifo -m 666 input; {{ cat {input}; echo 'print done file rested'; sleep 900; }} >input &
        as mpirun -n 2 pintop run --out out -- lmp -log none -in input &
        await 'test -s rested'"#
    );
    counts_equal_the_firmwares(&warmed_up(), &start);
}

#[test]
fn mooncakes_transfer_engine_is_counted_as_by_the_firmware() {
    // The target keeps its connection after the initiator has read from it and ended.
    let transfer = r#"
        bench=("$LAB_STACKS"/mooncake/lib/python3*/site-packages/mooncake/transfer_engine_bench
          --metadata_server=P2PHANDSHAKE --local_server_name=127.0.0.1:12345 --device_name=mlx5_0
          --threads=1 --batch_size=4 --buffer_size=8388608)
        as pintop run --out out -- "${bench[@]}" --mode=target >target 2>&1 &
        await 'pintop ps --json | jq -e ".processes[0].mr_count > 0" >/dev/null'
        target=$(grep -o 'listening on [0-9.:]*' target | cut -d' ' -f3)
        as "${bench[@]}" --mode=initiator --segment_id="$target" --duration=1"#;
    counts_equal_the_firmwares(&warmed_up(), transfer);
}
