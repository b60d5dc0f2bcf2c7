//! A word that is mentioned is not an event.

use pintop_core::{
    Cause,
    finding::{Confidence, Severity},
    judge::log::{Conclusion, Relation},
};

use crate::{explain, gist, sample};

pub fn healthy() -> impl Iterator<Item = &'static str> {
    include_str!("healthy.txt").split("\n===\n").skip(1)
}

#[test]
fn healthy_output_raises_nothing() {
    let raised = healthy()
        .map(|log| (log, explain(log)))
        .filter(|(_, answer)| answer.has_error() || !answer.diagnosis.findings.is_empty());
    let raised: Vec<_> = raised
        .map(|(log, answer)| (log, gist(&answer), answer.errors))
        .collect();
    assert!(raised.is_empty(), "{raised:#?}");
}

#[test]
fn an_error_is_found_after_any_healthy_line() {
    for log in healthy() {
        let answer = explain(format!("{log}\n{}", sample("UCX asks for more")));
        assert_eq!(
            gist(&answer),
            "memlock confirmed ibv_reg_mr ENOMEM",
            "{log}"
        );
    }
}

#[test]
fn a_banners_advice_is_not_the_jobs_setting() {
    let banner = "NOTE: for this image we recommend the following flags:\n   \
        docker run --gpus all --ulimit memlock=-1 -e NCCL_SHM_DISABLE=1 ...\n\n";
    let error = sample("nobody has seen");
    let process = explain(format!("{banner}{error}")).evidence.process;
    assert!(process.memlock.is_none() && process.settings.is_empty());
    let run = explain(format!("$ docker run --ulimit memlock=-1 image\n{error}"));
    assert!(run.evidence.process.memlock.is_some());
}

#[test]
fn a_variable_that_is_advised_or_commented_out_is_not_set() {
    for line in [
        "# export UCX_TLS=tcp",
        "Try UCX_TLS=tcp if it hangs",
        "(set UCX_TLS=tcp to avoid this)",
    ] {
        assert!(explain(line).evidence.process.settings.is_empty(), "{line}");
    }
    for line in [
        "+ export UCX_TLS=tcp",
        "UCX_TLS=tcp",
        "mpirun -x UCX_TLS=tcp ./app",
    ] {
        assert_eq!(
            explain(line).evidence.process.settings["UCX_TLS"],
            "tcp",
            "{line}"
        );
    }
}

const OWN: &str = "\
pintop: error[max-mr]: mlx4_0 on cn14 ran out of memory regions (confirmed)
  call       ibv_reg_mr of 128 KiB failed in rank 3 after 44m 51s: Cannot allocate memory
  in use     524,272 of 524,272 on the device
  you can    export UCX_RCACHE_MAX_REGIONS=200000  # large messages may slow down
             docker run --ulimit memlock=-1 ...
  an admin   options mlx4_core log_num_mpt=21
  whole job  pintop report out/records
";

#[test]
fn pintops_own_verdict_is_used_and_its_advice_is_not_taken_for_a_setting() {
    for prefix in [
        "",
        " 3: ",
        "[1,3]<stderr>:",
        "2024-05-01 12:00:00,123 - job - INFO - ",
    ] {
        let log: String = OWN
            .lines()
            .map(|line| format!("{prefix}{line}\n"))
            .collect();
        let answer = explain(log);
        let best = &answer.diagnosis.findings[0];
        assert_eq!(
            (best.cause, best.confidence),
            (Cause::MaxMr, Confidence::Confirmed)
        );
        assert_eq!(best.summary(), "mlx4_0 on cn14 ran out of memory regions");
        assert_eq!(
            answer.next[0].action.to_string(),
            "pintop report out/records"
        );
        let process = answer.evidence.process;
        assert!(
            process.settings.is_empty() && process.memlock.is_none() && process.rank == Some(3)
        );
    }
}

#[test]
fn an_rdma_failure_that_no_table_knows_is_quoted() {
    for line in [
        "transport: could not arm the RDMA doorbell ring",
        "[1700000000.000001] [cn2:700:0] wireup.c:10 UCX ERROR lane 3 was reconfigured",
    ] {
        let answer = explain(format!("step 1\n{line}\nstep 2\n"));
        let seen = &answer.errors[0];
        assert_eq!(
            (seen.bearing, seen.known, seen.first.line),
            (Relation::Cause, false, 2)
        );
        assert!(line.ends_with(&seen.first.text) && seen.first.text.len() > 20);
        assert!(matches!(
            answer.conclusion,
            Some(Conclusion::UnknownFailure(_))
        ));
    }
}

#[test]
fn a_port_that_came_back_is_a_warning_and_one_that_stayed_down_an_error() {
    let event = |what| {
        format!(
            "gpu4:100:200 [1] net_ib.cc:100 NCCL WARN NET/IB : mlx5_3:1 Got async event : port {what}\n"
        )
    };
    let (down, up) = (event("error"), event("active"));
    let recovered = explain(format!("{down}{up}step 9\n"));
    assert!(!recovered.has_error());
    assert_eq!(recovered.diagnosis.findings[0].cause, Cause::LinkDown);
    let filler = "step 9, loss 0.5\n".repeat(60_000);
    assert!(!explain(format!("{filler}{down}{filler}{up}{filler}")).has_error());
    let elsewhere = up.replace("gpu4", "gpu5");
    let timed_out = "Watchdog caught collective operation timeout: WorkNCCL(SeqNum=1)\n";
    for log in [
        [&down, &up, &down[..]],
        [&down, &elsewhere, ""],
        [&down, timed_out, &up],
    ] {
        let best = &explain(log.concat()).diagnosis.findings[0];
        assert_eq!(
            (best.cause, best.severity),
            (Cause::LinkDown, Severity::Error)
        );
    }
}

#[test]
fn a_programs_own_fault_is_said_plainly_with_no_tests_of_the_fabric() {
    for log in [
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB. Try reducing the batch.",
        "RuntimeError: CUDA out of memory, try reducing the batch size",
        "not retrying: CUDA out of memory while reducing gradients",
        "Traceback (most recent call last):\n  File \"a.py\", line 3, in <module>\n    x[k]\nKeyError: 'lr'",
    ] {
        let answer = explain(log);
        assert!(
            matches!(answer.conclusion, Some(Conclusion::Fault(_))),
            "{log}"
        );
        assert!(answer.has_error() && answer.next.is_empty(), "{log}");
    }
}

#[test]
fn the_ports_that_ucx_lists_are_the_advice() {
    let answer = explain(sample("UCX has other devices"));
    let remedy = &answer.diagnosis.findings[0].remedies[0];
    assert_eq!(remedy.action.to_string(), "export UCX_NET_DEVICES=mlx5_0:1");
}

#[test]
fn a_process_that_two_layers_name_differently_counts_once() {
    let answer = explain(
        "libfabric:7001:1700000000::verbs:mr:reg():100<warn> ibv_reg_mr failed: Cannot allocate memory\n\
         [cn2:07001] ibv_reg_mr failed: Cannot allocate memory\n",
    );
    assert_eq!(answer.errors[0].processes, 1);
}

#[test]
fn a_crash_that_nothing_led_to_is_the_first_error_and_counts_once() {
    let answer = explain(
        "[cn3:40121:0:40121] Caught signal 11 (Segmentation fault: address not mapped to object at address 0x18)\n\
         mpirun noticed that process rank 17 with PID 40121 on node cn3 exited on signal 11 (Segmentation fault).\n",
    );
    assert_eq!(
        (answer.errors[0].bearing, answer.errors[0].count),
        (Relation::Cause, 1)
    );
}

#[test]
fn a_device_that_mooncake_leaves_out_is_no_error() {
    let log = "W0611 08:00:01.120018 771 rdma_context.cpp:400] Device mlx5_4 port not active\n\
               W0611 08:00:01.120090 771 rdma_transport.cpp:440] Disable device mlx5_4\n";
    assert!(!explain(log).has_error());
}

#[test]
fn sruns_word_that_a_task_was_killed_is_an_error_and_no_sign_of_an_oom() {
    let answer = explain("srun: error: cn2: task 0: Killed\n");
    assert!(answer.has_error() && answer.diagnosis.findings.is_empty());
}

#[test]
fn a_kill_does_not_lead_over_an_earlier_error() {
    let kills = [
        "srun: error: cn2: task 0: Killed",
        "mpirun noticed that process rank 0 with PID 800 on node cn2 exited on signal 9 (Killed).",
        "job.sh: line 12: 4410 Killed ./solver",
    ];
    for error in [
        "srun: error: cn1: task 3: Segmentation fault (core dumped)",
        "srun: error: cn1: task 3: Bus error",
        "transport: could not arm the RDMA doorbell ring",
        "MPI_ABORT was invoked on rank 3 in communicator MPI_COMM_WORLD",
    ] {
        let alone = explain(error);
        for kill in kills {
            let answer = explain(format!("{error}\n{kill}\n"));
            assert_eq!(
                (gist(&answer), &answer.conclusion),
                (gist(&alone), &alone.conclusion),
                "{error}\n{kill}"
            );
        }
    }
    let first = explain(format!("{}\nSegmentation fault\n", kills[2]));
    assert_eq!(first.diagnosis.findings[0].cause, Cause::HostOom);
}
