//! Real torchrun and Gloo, on the host, where PyTorch takes two seconds to import. Its two "hosts" are
//! namespaces with names of their own, in a network that has only them.

use std::{path::Path, process::Command};

use serde_json::{Value, json};
use tempfile::TempDir;

struct Job {
    directory: TempDir,
    output: String,
}

impl Job {
    /// Runs `pintop run -- COMMAND` on each of so many hosts. TRAIN stands for the training script.
    fn run(hosts: u32, command: &str) -> Self {
        let train = Path::new(env!("CARGO_MANIFEST_DIR")).join("torch/train.py");
        let script = format!(
            r#"PATH=$LAB_STACKS/torch-cpu/bin:$PATH:/usr/sbin; ip link set lo up
            export OMP_NUM_THREADS=1 GLOO_SOCKET_IFNAME=lo MASTER_ADDR=127.0.0.1 MASTER_PORT=29500
            for i in $(seq {hosts}); do
              PET_NODE_RANK=$((i - 1)) unshare --uts sh -c 'hostname $0; exec "$@"' n$i pintop run -- {} &
            done 2>&1; wait"#,
            command.replace("TRAIN", train.to_str().unwrap())
        );
        let directory = tempfile::tempdir().unwrap();
        let mut shell = Command::new("unshare");
        shell.args(["--map-root-user", "--net", "bash", "-c", &script]);
        let output = shell.current_dir(&directory).output().unwrap();
        let output = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        println!("{output}");
        Self { directory, output }
    }

    fn report(&self, arguments: &str) -> Value {
        let mut report = Command::new("pintop");
        report
            .args(["report", "--json"])
            .args(arguments.split_whitespace());
        let output = report.current_dir(&self.directory).output().unwrap();
        serde_json::from_slice(&output.stdout).unwrap()
    }
}

const TWO_HOSTS: &str = "torchrun --nnodes 2 --nproc-per-node 2 --local-addr 127.0.0.1";

#[test]
fn the_worker_that_segfaults_is_named_first_and_all_nodes_write_to_one_place() {
    let job = Job::run(
        2,
        &format!("{TWO_HOSTS} TRAIN --loaders 1 --culprit 3 --fault segfault"),
    );
    assert!(
        job.output
            .contains("pintop: rank 3 on n2 was killed by SIGSEGV")
    );
    let report = job.report("pintop-torchrun-29500");
    let first = &report["first_to_fail"];
    assert_eq!([&first["rank"], &first["host"]], [&json!(3), &json!("n2")]);
    let processes = report["processes"].as_array().unwrap().iter();
    let ranks: Vec<_> = processes.map(|it| &it["rank"]).collect();
    assert_eq!(ranks, [0, 1, 2, 3]);
    assert_eq!(report["runs"].as_array().unwrap().len(), 1);
}

#[test]
fn a_failure_from_before_a_restart_is_not_the_jobs() {
    let job = Job::run(
        1,
        "torchrun --max-restarts 1 TRAIN --culprit 0 --fault segfault-at-start raise",
    );
    let ending = |arguments: &str| job.report(arguments)["first_to_fail"]["ending"].clone();
    assert_eq!(ending("--run 1"), json!({"signal": 11}));
    let name = job
        .directory
        .path()
        .read_dir()
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .file_name();
    let id = name.to_str().unwrap().strip_prefix("pintop-").unwrap();
    assert_eq!(ending(&format!("--job {id}")), json!({"exit": 1}));
}

#[test]
fn a_crash_in_a_worker_of_mp_spawn_is_not_taken_for_its_parents_exit() {
    let job = Job::run(1, "python TRAIN --spawn 2 --fault segfault");
    assert_eq!(
        job.report("")["first_to_fail"]["ending"],
        json!({"signal": 11})
    );
}
