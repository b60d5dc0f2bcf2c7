//! Advice fits the setting, and the message.

use pintop_core::{
    Cause,
    judge::log::{Conclusion, Explanation},
};
use pintop_logs::Given;

use crate::{explain, sample, with};

fn remedies(answer: &Explanation) -> String {
    let each = answer.diagnosis.findings[0].remedies.iter();
    each.map(|remedy| format!("{}\n", remedy.action)).collect()
}

#[test]
fn the_log_shows_its_setting() {
    for (line, names) in [
        ("slurmstepd: job 7 starts", "slurm"),
        ("#PBS -l select=2", "pbs"),
        ("$ docker run image", "docker"),
        ("root@3fa85f64b7e1:/work# ./app", "docker"),
        ("$ podman run image", "podman"),
        ("$ kubectl logs trainer-0", "kubernetes"),
        (
            "2024-05-01T12:00:00.123456789Z stderr F step 1",
            "kubernetes",
        ),
        (
            "+ srun -n 4 apptainer exec image.sif ./app",
            "slurm apptainer srun",
        ),
        ("  File \"torch/distributed/elastic/agent.py\"", "torchrun"),
        ("(Trainer pid=90, ip=192.0.2.4) step 1", "ray"),
        ("step 1 on docker0", ""),
    ] {
        assert_eq!(
            explain(line).evidence.process.platform.names().join(" "),
            names,
            "{line}"
        );
    }
}

#[test]
fn a_remedy_is_worded_for_the_setting_and_the_flag_overrides_the_log() {
    let log = format!(
        "$ kubectl logs trainer-0\n{}",
        sample("NCCL in a small container")
    );
    let in_a_pod = remedies(&explain(&log));
    assert!(in_a_pod.contains("emptyDir") && !in_a_pod.contains("--shm-size"));
    let given = Given {
        platform: "docker".parse().unwrap(),
        ..Given::default()
    };
    let in_docker = remedies(&with(&given, log));
    assert!(in_docker.contains("--shm-size") && !in_docker.contains("emptyDir"));
}

#[test]
fn slingshots_remedy_is_for_what_ran_out_and_goes_further_once_it_is_in_force() {
    let entries = sample("Slingshot's list entries");
    assert_eq!(
        remedies(&explain(entries)),
        "export FI_CXI_RX_MATCH_MODE=hybrid\n"
    );
    assert!(
        remedies(&explain(sample("Slingshot's event queue")))
            .starts_with("export FI_CXI_DEFAULT_CQ_SIZE=")
    );
    let again = explain(format!("+ export FI_CXI_RX_MATCH_MODE=hybrid\n{entries}"));
    assert!(remedies(&again).starts_with("export FI_CXI_RX_MATCH_MODE=software"));
}

#[test]
fn causes_that_print_the_same_line_are_listed_with_the_one_command_that_decides() {
    use Cause::*;
    for (about, causes, command) in [
        (
            "an empty list",
            vec![NoDevice, DeviceAccess, Provider, LinkDown],
            "mpirun pintop check",
        ),
        (
            "status 12 proves",
            vec![Addressing, PeerDied, LinkDown],
            "pintop check --via 'pdsh -w HOSTS' --pairs",
        ),
    ] {
        let answer = explain(sample(about));
        assert_eq!(answer.conclusion, Some(Conclusion::SeveralCauses(causes)));
        assert_eq!(
            Vec::from_iter(answer.next.iter().map(|it| it.action.to_string())),
            [command]
        );
    }
}

#[test]
fn each_librarys_completion_gives_its_status_and_the_vendors_code() {
    for (line, status, vendor) in [
        (
            "NCCL WARN NET/IB : Got completion with error 12, opcode 0, len 0, vendor err 129",
            12,
            Some(0x81),
        ),
        (
            "NCCL WARN NET/IB: Got completion from peer 192.0.2.9<1> with status=IBV_WC_WR_FLUSH_ERR(5) opcode=0 vendor_err=249",
            5,
            Some(0xf9),
        ),
        (
            "Local protection on mlx5_0:1/IB (synd 0x4 vend 0x51 hw_synd 0/4)",
            4,
            Some(0x51),
        ),
        (
            "UCX ERROR send completion with error: remote access error",
            10,
            None,
        ),
        (
            " Completion with error at client\n Failed status 11: wr_id 0 syndrom 0x89",
            11,
            Some(0x89),
        ),
        (
            "Failed status transport retry counter exceeded (12) for wr_id 2",
            12,
            None,
        ),
        (
            "error polling LP CQ with status RECEIVER NOT READY RETRY EXCEEDED ERROR status number 13",
            13,
            None,
        ),
        (
            "Got completion with error 12, vendor code=0x81, dest rank=4",
            12,
            Some(0x81),
        ),
        ("ibv_poll_cq failed, status 12", 12, None),
    ] {
        let failure = explain(line).evidence.failure.expect(line);
        let completion = failure.completion.expect(line);
        assert_eq!(
            (completion.status, completion.vendor_error, failure.errno),
            (status, vendor, None),
            "{line}"
        );
    }
}

#[test]
fn a_bound_that_is_lower_already_is_not_raised() {
    let failure = "n1:5:9 [0] misc/ibvwrap.cc:262 NCCL WARN Call to ibv_reg_mr failed with error Cannot allocate memory\n";
    let advises = |channels: u32| {
        let log = format!(
            "n1:5:5 [0] NCCL INFO NCCL_MAX_NCHANNELS set by environment to {channels}.\n{failure}"
        );
        let findings = super::explain(log).diagnosis.findings;
        let mut remedies = findings.iter().flat_map(|finding| &finding.remedies);
        remedies.any(|remedy| remedy.action.to_string().contains("NCCL_MAX_NCHANNELS"))
    };
    assert!(advises(16) && !advises(2));
}
