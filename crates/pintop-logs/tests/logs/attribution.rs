//! Every host, rank, count and device in an answer is in the log, and belongs to that line.

use pintop_core::{Cause, finding::Confidence, judge, judge::log::Conclusion};
use pintop_logs::{Given, Logs};

use crate::{explain, gist, sample};

const ERROR: &str = "ibv_reg_mr failed: Cannot allocate memory";

fn who(log: &str) -> String {
    explain(log).evidence.who()
}

#[test]
fn a_prefix_that_names_nobody_gives_no_host_and_no_rank() {
    for prefix in [
        "[2025-06-22T16:38:50Z ERROR app] ",
        "note [2025-06-22T16:38:50Z ERROR app] ",
        "Epoch 3: ",
        "[epoch:12] ",
        "[step:12000] ",
        "[store.rs:12345] ",
        "python3: ",
        "namd2: ",
        "worker1: ",
        "mlx5_0: ",
        "recv from rank 4: ",
        "[3] NCCL WARN Call to ",
        "[3] misc/ibvwrap.cc:100 NCCL WARN Call to ",
        "[cn9:12345] all is well with cn9:12345:1\n",
        "    12\t",
    ] {
        assert_eq!(who(&format!("{prefix}{ERROR}")), "a rank", "{prefix}");
    }
}

#[test]
fn a_prefix_that_names_the_process_is_believed() {
    for (prefix, expected) in [
        ("node7: 12: ", "rank 12 on node7"),
        ("[alpha:00412] ", "pid 412 on alpha"),
        ("[Rank 5] ", "rank 5"),
        ("solver: rank 5: ", "rank 5"),
        ("(Worker rank=2 pid=90) ", "rank 2"),
        ("alpha:70:81 [3] NCCL WARN Call to ", "pid 70 on alpha"),
    ] {
        assert_eq!(who(&format!("{prefix}{ERROR}")), expected);
    }
}

#[test]
fn only_a_name_that_is_a_ranks_gives_the_rank() {
    for (name, rank) in [
        ("lora_rank16/train.log", None),
        ("rank16/train.log", None),
        ("lora_rank16.log", None),
        ("out/rank.16/stderr", Some(16)),
        ("logs/job.rank16.err", Some(16)),
    ] {
        let mut logs = Logs::default();
        logs.read(name, ERROR.as_bytes());
        assert_eq!(
            judge(&logs.finish(&Given::default())).evidence.process.rank,
            rank,
            "{name}"
        );
    }
}

#[test]
fn a_limit_counts_for_its_own_rank_only() {
    let limits =
        "0: max locked memory (kbytes, -l) 64\n1: max locked memory (kbytes, -l) unlimited\n";
    let failed = |rank| {
        explain(format!(
            "{limits}{rank}: ibv_reg_mr(length=1048576) failed: Cannot allocate memory"
        ))
    };
    assert_eq!(gist(&failed(0)), "memlock confirmed ibv_reg_mr ENOMEM");
    assert!(
        failed(1)
            .diagnosis
            .ruled_out
            .iter()
            .any(|it| it.cause == Cause::Memlock)
    );
    let unknown = failed(2).diagnosis;
    assert!(unknown.ruled_out.is_empty() && unknown.findings[0].confidence < Confidence::Confirmed);
}

#[test]
fn a_limit_counts_for_its_own_host_only() {
    let other = sample("UCX asks for more").replace("1700000000", "1700000009");
    let first = format!(
        "[1700000000.000001] [cn1:900:0] ib_md.c:1 UCX ERROR ibv_create_cq() failed: Cannot allocate memory\n{other}"
    );
    let answer = explain(first);
    assert_eq!(answer.evidence.who(), "pid 900 on cn1");
    assert!(answer.diagnosis.findings[0].confidence < Confidence::Confirmed);
}

#[test]
fn one_failure_that_three_layers_log_is_one() {
    let layers = format!(
        "{ERROR}\nstore: Failed to register memory: Cannot allocate memory\nRuntimeError: {ERROR}\n"
    );
    assert_eq!(explain(&layers).errors[0].count, 1);
    assert_eq!(explain(layers.repeat(4)).errors[0].count, 4);
}

#[test]
fn one_of_several_devices_is_not_blamed_unless_the_failure_names_it() {
    let device = |log: String| explain(log).evidence.device_name().map(str::to_owned);
    assert_eq!(device(format!("using mlx5_0 and mlx5_1\n{ERROR}")), None);
    assert_eq!(
        device(format!("using mlx5_0 and mlx5_1\nmlx5_1: {ERROR}")).unwrap(),
        "mlx5_1"
    );
}

#[test]
fn nothing_fits_best_when_no_limit_gives_the_errno() {
    let verdict = explain("ibv_create_cq failed: Input/output error").conclusion;
    assert!(
        matches!(verdict, Some(Conclusion::OddErrno(_))),
        "{verdict:?}"
    );
}

#[test]
fn debugging_is_advised_only_where_it_is_off() {
    let advises = |log: &str| {
        explain(log)
            .next
            .iter()
            .any(|it| it.action.to_string().contains("NCCL_DEBUG"))
    };
    let torch =
        "RuntimeError: NCCL error: unhandled system error (run with NCCL_DEBUG=INFO for details)\n";
    assert!(advises(torch));
    assert!(!advises(&format!("export NCCL_DEBUG=WARN\n{torch}")));
    assert!(!advises(&format!(
        "gpu4:1:2 [0] proxy.cc:1 NCCL WARN Failed to execute operation Setup\n{torch}"
    )));
}
