//! A site that traces every job, under real Slurm and with the files that pintop ships.

use pintop_lab::Scratch;

const SET_UP: &str = r#"
    set -e
    grep -q n1 /etc/hosts || for i in 1 2; do echo "127.0.1.$i n$i"; done >>/etc/hosts
    on() { unshare --uts sh -c 'hostname $0; exec "$@"' "$@"; }
    mkdir -p /run/munge /run/slurm/n{1,2} /sys/fs/cgroup/system.slice /usr/lib/pintop
    install -d -m 1777 /var/spool/pintop
    ln -sf "$(command -v pintop)" /usr/bin/pintop; pintop site library /usr/lib/pintop/libpintop.so
    install task-prolog task-epilog /usr/lib/pintop
    echo IgnoreSystemd=yes >/etc/slurm/cgroup.conf
    mungekey -cf -k /run/munge/key; munged -f --key-file /run/munge/key
    printf '%s\n' ClusterName=lab SlurmctldHost=node01 StateSaveLocation=/run/slurm TmpFS=/run/slurm/%n \
      SlurmdSpoolDir=/run/slurm/%n SlurmdPidFile=/run/slurm/%n.pid SlurmdLogFile=/run/slurm/%n.log \
      ProctrackType=proctrack/linuxproc SlurmdParameters=config_overrides ReturnToService=2 \
      TaskProlog=/usr/lib/pintop/task-prolog TaskEpilog=/usr/lib/pintop/task-epilog \
      'NodeName=n[1-2] Port=[7001-7002] CPUs=2 RealMemory=1000' 'PartitionName=p Nodes=ALL Default=YES' >/etc/slurm/slurm.conf
    slurmctld; on n1 slurmd -N n1; on n2 slurmd -N n2
    await '[ "$(sinfo -h -o %t,%D)" = idle,2 ]'
"#;

/// Submits a script for two nodes, and returns the job's id and its output.
fn submit(lab: &Scratch, before: &str, script: &str) -> (String, String) {
    std::fs::write(
        lab.path("script"),
        format!("#!/bin/sh\n{script}\necho over\n"),
    )
    .unwrap();
    let id = lab.ok(&format!(
        "{before}\nas sbatch --parsable -N2 -o out.%j script"
    ));
    let id = id.trim().to_owned();
    lab.ok(&format!("until grep -qs ^over out.{id}; do sleep .5; done"));
    (id.clone(), lab.ok(&format!("cat out.{id}")))
}

#[test]
fn an_unchanged_batch_script_is_diagnosed_in_its_output_and_later_by_its_id() {
    let lab = Scratch::new();
    std::fs::write(
        lab.path("task-prolog"),
        include_str!("../../../packaging/slurm/task-prolog"),
    )
    .unwrap();
    std::fs::write(
        lab.path("task-epilog"),
        include_str!("../../../packaging/slurm/task-epilog"),
    )
    .unwrap();
    lab.ok(SET_UP);

    let failing = "srun -K --mpi=pmix blocks 400 128; srun hostname";
    let (id, output) = submit(&lab, "ulimit -l 102400", failing);
    assert!(
        output.contains("error[memlock]") && output.contains(&format!("pintop report --job {id}")),
        "{output}"
    );
    let report = lab.run(&format!("as pintop report --job {id} --json"));
    assert_eq!(
        (report.status, &report.json()["findings"][0]["cause"]),
        (1, &"memlock".into())
    );
    assert_eq!(
        lab.ok(&format!("ls /var/spool/pintop/*/{id} | cut -d- -f1")),
        "n1\nn2\n"
    );

    // Under `pintop run`, with no witness, a signal to the step still reaches each rank once.
    // scancel complains of a step that is on only one of the job's nodes, but signals it.
    let others = "srun exhaust regions 3; PINTOP=off srun exhaust regions 5; touch heard
        srun -N1 pintop run --out mine -- signals >heard 2>/dev/null &
        until test $(wc -l <heard) = 2; do sleep .2; done; step=$(squeue -hs -o '%i %j' | awk '$2 == \"pintop\" { print $1 }')
        send() { scancel -s $1 $step 2>/dev/null; }
        send USR1; until grep -qx 10 heard; do sleep .2; done
        send USR2; until grep -qx 12 heard; do sleep .2; done
        pgrep signal-witness; send TERM; wait 2>/dev/null";
    let (id, output) = submit(&lab, "", others);
    assert_eq!(
        output
            .lines()
            .filter(|line| !line.starts_with("srun"))
            .collect::<Vec<_>>(),
        ["over"]
    );
    assert_eq!(lab.ok("tail -n +3 heard"), "10\n12\n");
    let healthy = lab
        .run(&format!("as pintop report --job {id} --run 1 --json"))
        .json();
    assert_eq!(
        (&healthy["state"], &healthy["processes"][1]["peak_mr_count"]),
        (&"finished".into(), &3.into())
    );

    let (id, output) = submit(&lab, "", "srun true");
    assert_eq!(output, "over\n");
    lab.ok(&format!(
        "! ls -d /var/spool/pintop/*/{id} && await '! pgrep -x pintop-collect'"
    ));
}
