use pintop_core::{causes::memlock::remedies_for, evidence::Origin, remedy::Who};

use crate::machine::{LOW, Machine, NONE};

const LIMITS_CONF: &str = "/etc/security/limits.conf";

#[track_caller]
fn is(origin: Origin, kind: &str, inferred: bool, says: &[&str]) {
    let notes = origin.notes.iter().map(|note| note.text.clone());
    let remedies = remedies_for(&origin)
        .into_iter()
        .map(|remedy| format!("{} # {}", remedy.action, remedy.cost));
    let text = [origin.description.clone()]
        .into_iter()
        .chain(notes)
        .chain(remedies)
        .collect::<Vec<_>>()
        .join("\n");
    assert_eq!(
        (serde_json::json!(origin.kind), origin.inferred),
        (serde_json::json!(kind), inferred),
        "{text}"
    );
    says.iter()
        .for_each(|words| assert!(text.contains(words), "`{words}` is not in:\n{text}"));
}

fn login(limits: &str, memlock: &str) -> Machine {
    let mut machine = Machine::with_systemd();
    machine
        .service("sshd", LOW)
        .child("sshd: me [priv]", memlock)
        .child("bash", memlock);
    machine
        .file(
            "/etc/ssh/sshd_config",
            "Include sshd_config.d/*.conf\nUsePAM no\n",
        )
        .file("/etc/ssh/sshd_config.d/50-site.conf", "usepam=yes\n")
        .file("/etc/pam.d/sshd", "session include system-auth\n")
        .file("/etc/pam.d/system-auth", "session required pam_limits.so\n")
        .file(LIMITS_CONF, limits);
    machine
}

#[test]
fn a_units_line_is_named_and_drop_ins_win_in_the_order_of_their_names() {
    let mut machine = Machine::with_systemd();
    machine.service("trainer", LOW).child("python", LOW);
    machine.file(
        "/usr/lib/systemd/system/trainer.service",
        "[Service]\nLimitMEMLOCK=64K\n",
    );
    let drop_in = "LimitMEMLOCK=infinity # under [Service] in /etc/systemd/system/trainer.service.d/memlock.conf";
    is(
        machine.origin(),
        "systemd",
        false,
        &["/usr/lib/systemd/system/trainer.service:2", drop_in],
    );
    machine
        .file(
            "/run/systemd/system/trainer.service.d/10-a.conf",
            "[Service]\nLimitMEMLOCK=infinity\n",
        )
        .file(
            "/etc/systemd/system/trainer.service.d/20-b.conf",
            "[Service]\n#\nLimitMEMLOCK = 65536\n",
        );
    is(
        machine.origin(),
        "systemd",
        false,
        &["in place of /etc/systemd/system/trainer.service.d/20-b.conf:3"],
    );
}

#[test]
fn a_daemon_that_was_not_restarted_is_told_from_one_that_was_never_fixed() {
    let mut machine = Machine::with_systemd();
    machine
        .service("slurmd", LOW)
        .start(1, "slurmstepd", LOW)
        .child("app", LOW);
    machine.file(LIMITS_CONF, "* - memlock unlimited\n");
    let never = "limits.conf:1 says unlimited, but never reaches the rank";
    is(
        machine.origin(),
        "slurmd",
        true,
        &["systemd's default", never, "slurmd.service.d/memlock.conf"],
    );
    machine.edit(
        "/etc/systemd/system/slurmd.service.d/memlock.conf",
        "[Service]\nLimitMEMLOCK=infinity\n",
    );
    let restart = "systemctl daemon-reload && systemctl restart slurmd.service # the file is right";
    is(
        machine.origin(),
        "slurmd",
        true,
        &["has not been restarted", restart],
    );
}

#[test]
fn each_schedulers_daemon_is_found_above_the_job() {
    for (kind, chain, also) in [
        (
            "pbs-mom",
            &["pbs_mom", "bash"][..],
            "restart pbs_mom.service",
        ),
        (
            "sge-execd",
            &["sge_execd", "sge_shepherd", "bash"],
            "H_MEMORYLOCKED=infinity",
        ),
        ("lsf", &["sbatchd", "res", "sh"], "restart sbatchd.service"),
    ] {
        let mut machine = Machine::with_systemd();
        machine.service(chain[0], LOW);
        chain[1..]
            .iter()
            .chain(&["mpirun", "app"])
            .for_each(|name| _ = machine.child(name, LOW));
        is(
            machine.origin(),
            kind,
            true,
            &[chain[0], "LimitMEMLOCK=infinity", also],
        );
    }
    let mut machine = Machine::with_systemd();
    machine
        .service("sge_execd", NONE)
        .child("sge_shepherd", NONE)
        .child("app", LOW);
    is(
        machine.origin(),
        "sge-execd",
        true,
        &["from its configuration", "qconf -mconf"],
    );
}

#[test]
fn hidden_ancestors_leave_only_the_environment_to_go_by() {
    let mut machine = Machine::with_systemd();
    machine
        .start(999, "app", LOW)
        .own("environ", "PBS_JOBID=7.head\0");
    is(machine.origin(), "pbs-mom", true, &["cannot see pbs_mom"]);
    is(
        machine.own("environ", "").origin(),
        "unknown",
        true,
        &["* - memlock unlimited"],
    );
}

#[test]
fn containers_are_recognised_from_outside_and_inside() {
    let under = |namespace: &str, daemon: &str| {
        let mut machine = Machine::with_systemd();
        machine.service("containerd", daemon).start(
            1,
            &format!("containerd-shim-runc-v2 -namespace {namespace}"),
            daemon,
        );
        machine.child("app", LOW).origin()
    };
    is(
        under("moby", NONE),
        "docker",
        true,
        &["docker run --ulimit memlock=-1:-1"],
    );
    is(
        under("moby", LOW),
        "docker",
        true,
        &["containerd.service.d/memlock.conf", "docker run --ulimit"],
    );
    is(
        under("k8s.io", LOW),
        "containerd",
        true,
        &["restart containerd.service", "IPC_LOCK"],
    );

    let mut inside = Machine::new("bash", LOW);
    inside
        .child("mpirun", LOW)
        .child("app", LOW)
        .file("/.dockerenv", "");
    is(
        inside.origin(),
        "docker",
        true,
        &["docker run --ulimit memlock=-1:-1"],
    );
    is(
        inside
            .own("environ", "KUBERNETES_SERVICE_HOST=x\0")
            .origin(),
        "containerd",
        true,
        &["IPC_LOCK"],
    );
}

#[test]
fn limits_conf_is_read_as_pam_reads_it() {
    let closer = login(
        "54321:54321 - memlock 64\n@:600 - memlock unlimited\n* - memlock unlimited\n",
        LOW,
    );
    let replace = "54321:54321 - memlock unlimited # in place of /etc/security/limits.conf:1";
    is(
        closer.origin(),
        "pam-limits",
        false,
        &[replace, "overrides /etc/security/limits.conf:3"],
    );
    let later = login("* - memlock unlimited\n", "4096 4096");
    later.file(
        "/etc/security/limits.d/z.conf",
        "*\tsoft\tmemlock\t4G # plenty\r\n* hard memlock 4G\r\n",
    );
    is(
        later.origin(),
        "pam-limits",
        false,
        &[
            "ignores the letters in `4G`",
            "z.conf:1 and /etc/security/limits.d/z.conf:2",
        ],
    );
    let hard_only = login("* hard memlock unlimited\n", "65536 unlimited");
    is(
        hard_only.origin(),
        "sshd",
        true,
        &[
            "sets only the hard limit",
            "* - memlock unlimited # in place of",
        ],
    );
    is(
        login(":7 - memlock 64\n", LOW).origin(),
        "sshd",
        true,
        &["no memlock line", "in /etc/security/limits.d/99-rdma.conf"],
    );
}

#[test]
fn a_limits_conf_that_does_not_reach_the_rank_is_explained() {
    let machine = login("* - memlock unlimited\n", LOW);
    machine.edit(LIMITS_CONF, "* - memlock unlimited\n");
    is(
        machine.origin(),
        "sshd",
        true,
        &["began before", "log in again"],
    );
    machine.file(
        "/etc/pam.d/system-auth",
        "#session required pam_limits.so\n",
    );
    is(
        machine.origin(),
        "sshd",
        true,
        &[
            "never reaches the rank",
            "session required pam_limits.so # at the end",
        ],
    );

    let mut by_profile = login("* - memlock unlimited\n", NONE);
    by_profile
        .child("bash", LOW)
        .file("/etc/profile.d/site.sh", "ulimit -c 0\nulimit -l 64\n");
    is(
        by_profile.origin(),
        "shell",
        true,
        &["delete the line at /etc/profile.d/site.sh:2"],
    );
}

#[test]
fn slurms_propagation_is_blamed_only_where_it_is_on() {
    let task = |slurmd: &str, own: &str, configuration: &str| {
        let mut machine = Machine::with_systemd();
        machine
            .service("slurmd", slurmd)
            .start(1, "slurmstepd", slurmd)
            .child("app", own);
        machine
            .file("/etc/slurm/slurm.conf", configuration)
            .origin()
    };
    let except = |list| {
        task(
            NONE,
            "65536 unlimited",
            &format!("PropagateResourceLimitsExcept={list}\n"),
        )
    };
    is(
        except("CORE"),
        "slurm-propagation",
        true,
        &["Except=CORE,MEMLOCK # in place of /etc/slurm/slurm.conf:1"],
    );
    is(
        except("CORE,MEMLOCK"),
        "shell",
        true,
        &["ulimit -l unlimited"],
    );
    let both = task("8388608 8388608", "65536 8388608", "");
    is(
        both,
        "slurm-propagation",
        true,
        &["the hard limit comes from slurmd", "LimitMEMLOCK=infinity"],
    );
}

#[test]
fn a_ulimit_that_raises_the_limit_is_not_to_be_deleted() {
    for (after, advice) in [
        ("4194304 4194304", None),
        ("1048576 4194304", Some("ulimit -l 4096")),
    ] {
        let mut machine = login("* soft memlock 64\n* hard memlock 4096\n", "65536 4194304");
        let kib = after.split(' ').next().unwrap().parse::<u64>().unwrap() / 1024;
        machine.file("/job.sh", &format!("ulimit -S -l {kib}\n"));
        let origin = machine
            .child("bash /job.sh", after)
            .child("app", after)
            .origin();
        let remedies = remedies_for(&origin);
        let (own, admins): (Vec<_>, Vec<_>) = remedies.iter().partition(|it| it.who == Who::User);
        let own: Vec<String> = own.iter().map(|it| it.action.to_string()).collect();
        assert_eq!(own, Vec::from_iter(advice));
        assert!(!admins.is_empty(), "only an admin can lift the hard limit");
    }
}
