//! Remedies are worded for where the job runs, and left out if they cannot help.

use pintop_core::{Cause::*, platform::Platform};
use serde_json::json;

use super::*;

fn in_setting(seen: Seen, setting: &str) -> Seen {
    seen.with(
        "process.platform",
        json!(setting.parse::<Platform>().unwrap()),
    )
}

fn over_memlock() -> Seen {
    let seen = region(MIB, "ENOMEM", "mlx5_0").pinned(measured(0), 64 * KIB);
    seen.with("process.memlock.hard", json!({"limit": measured(64 * KIB)}))
}

#[test]
fn each_setting_gets_its_own_line_and_no_others() {
    let expected = [
        ("docker", "docker run --ulimit memlock=-1 ..."),
        ("podman", "podman run --ulimit memlock=-1 ..."),
        (
            "slurm",
            "set LimitMEMLOCK=infinity in the systemd unit of slurmd",
        ),
        (
            "slurm,apptainer",
            "set LimitMEMLOCK=infinity in the systemd unit of slurmd",
        ),
        (
            "pbs",
            "set LimitMEMLOCK=infinity in the systemd unit of pbs_mom",
        ),
        (
            "shell",
            "add `* - memlock unlimited` to /etc/security/limits.conf",
        ),
    ];
    for (setting, line) in expected {
        assert_eq!(in_setting(over_memlock(), setting).advice(Memlock), [line]);
    }
    let in_a_pod = in_setting(failed("shared-memory", "ENOSPC", ""), "kubernetes").advice(Shm);
    assert!(
        in_a_pod.len() == 1 && in_a_pod[0].contains("emptyDir"),
        "{in_a_pod:?}"
    );
}

#[test]
fn an_unknown_setting_gets_the_likeliest_three() {
    assert_eq!(over_memlock().advice(Memlock).len(), 3);
}

#[test]
fn a_hard_limit_that_cannot_be_enough_is_not_offered() {
    let offers_ulimit = |hard| {
        let seen = over_memlock().with("process.memlock.hard", json!({"limit": measured(hard)}));
        seen.advice(Memlock)
            .iter()
            .any(|line| line.starts_with("ulimit"))
    };
    assert!(offers_ulimit(GIB) && !offers_ulimit(512 * KIB));
    let unknown = over_memlock().with("process.memlock.hard", json!(null));
    assert_eq!(unknown.advice(Memlock)[0], "ulimit -l unlimited");
}
