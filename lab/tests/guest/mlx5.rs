//! Real libraries on a ConnectX-5 whose firmware runs out.

use pintop_core::units::Pid;
use pintop_lab::{
    Scratch,
    advice::{Diagnosis, Job},
};
use pintop_trace::live::{self, DeviceCounts};
use serde_json::Value;

const OPENIB: [&str; 3] = [
    "OMPI_MCA_pml=ob1",
    "OMPI_MCA_btl=openib,self",
    "OMPI_MCA_btl_openib_allow_ib=1",
];

#[test]
#[ignore = "replayed"]
fn openib_fills_the_qp_table_at_the_rank_count_that_plan_predicts() {
    let lab = Scratch::recorded("mlx5 log_max_qp=6");
    lab.run("pintop check --save node.json");
    let settings = OPENIB.join(" --set ");
    let fits = |ranks: &u32| {
        let job = format!("--stack openib@4.1 --set {settings} --nodes 1 --ppn {ranks}");
        let status = lab.pintop(&format!("plan {job} --device node.json")).status;
        assert!(status <= 1);
        status == 0
    };
    let too_many = (2..8).find(|ranks| !fits(ranks)).unwrap();

    let site = &format!("export {}", OPENIB.join(" "));
    let script = |ranks: u32| format!("timeout 200 mpirun -n {ranks} RUN exchange all");
    let largest = Job {
        site,
        script: &script(too_many - 1),
    };
    assert_eq!(largest.run(&lab).status, 0);
    let job = Job {
        site,
        script: &script(too_many),
    };
    let diagnosis = job.fails_of(&lab, "max-qp", "confirmed");
    let from = |row: &&str| row.trim_start().starts_with("from");
    let from = diagnosis.stderr.lines().find(from).unwrap();
    assert!(from.contains("(exchange.c:") && from.ends_with("> openib"));
    job.finishes_with_each_remedy(&lab, &diagnosis);
}

/// A ConnectX-5 whose kernel has made the queue that it needs from the first registration on.
fn warmed_up(lab: Scratch) -> Scratch {
    lab.ok("exhaust regions 1; firmware reset");
    lab
}

/// Two ranks over UCX's DEVX transports run into a quota, and each remedy gets them within it.
fn ucx_runs_out(site: &str, program: &str, cause: &str, confidence: &str) -> Diagnosis {
    let lab = warmed_up(Scratch::recorded("mlx5"));
    let job = Job {
        site,
        script: &format!("timeout 200 mpirun -n 2 RUN {program}"),
    };
    let diagnosis = job.fails_of(&lab, cause, confidence);
    job.finishes_with_each_remedy(&lab, &diagnosis);
    diagnosis
}

#[test]
fn ucx_runs_out_of_queue_pairs() {
    let site = "firmware set qp=+6";
    let said = ucx_runs_out(site, "exchange all", "max-qp", "confirmed").stderr;
    assert!(said.contains("Remote I/O error") && said.contains("0x10500"));
}

#[test]
#[ignore = "replayed"]
fn ucx_runs_out_of_completion_queues() {
    ucx_runs_out("firmware set cq=+12", "exchange all", "max-cq", "likely");
}

#[test]
#[ignore = "replayed"]
fn ucx_runs_out_of_memory_keys() {
    // The driver keeps the keys that a job frees for minutes, so each run gets a new adapter.
    let site = "use_adapters rxe; use_adapters mlx5; exhaust regions 1; firmware set mkey=+150";
    ucx_runs_out(site, "blocks 300 32", "max-mr", "likely");
}

#[test]
#[ignore = "replayed"]
fn ucx_runs_out_of_doorbell_pages() {
    let lab = warmed_up(Scratch::recorded("mlx5"));
    lab.ok("firmware set uar=+2");
    let job = |script| Job { site: "", script };
    let diagnosis =
        job("timeout 200 mpirun -n 3 RUN exchange all").fails_of(&lab, "hw-contexts", "likely");
    assert!(diagnosis.stderr.contains("doorbell pages"));
    assert!(diagnosis.stderr.contains("PF_LOG_BAR_SIZE"));
    let remedies = diagnosis.remedies("user");
    assert!(remedies.len() == 1 && remedies[0]["action"] == "run fewer ranks on each node");
    let fewer = job("timeout 200 mpirun -n 2 RUN exchange all");
    assert_eq!(fewer.run(&lab).status, 0);
}

#[test]
#[ignore = "replayed"]
fn ucx_runs_out_of_locked_memory() {
    // The first fails on a queue's buffer, and the second on a user's.
    ucx_runs_out("ulimit -Sl 256", "exchange all", "memlock", "likely");
    ucx_runs_out("ulimit -l 102400", "blocks 60 1024", "memlock", "confirmed");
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
#[ignore = "slow"]
fn lammps_is_counted_as_by_the_firmware() {
    let input = concat!(env!("CARGO_MANIFEST_DIR"), "/programs/melt.lammps");
    // After the input, it waits for more.
    let start = format!(
        r#"mkfifo -m 666 input; {{ cat {input}; echo 'print done file rested'; sleep 900; }} >input &
        as $IDLY mpirun -n 2 pintop run --out out -- lmp -log none -in input &
        await 'test -s rested'"#
    );
    counts_equal_the_firmwares(&warmed_up(Scratch::on("mlx5")), &start);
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
    counts_equal_the_firmwares(&warmed_up(Scratch::on("mlx5")), transfer);
}
