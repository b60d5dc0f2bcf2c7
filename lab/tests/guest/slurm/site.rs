//! A site that traces every job, with the files that pintop ships.

use super::Cluster;

/// The tasks that have broken at such a site, each of which prints 0.
const HAZARDS: &str =
    "srun hazards-asan; ASAN_OPTIONS=verbosity=0 hazards-asan; hazards-32; env hazards-32
    srun hazards no-sockets hazards; srun true";

fn a_failure_is_diagnosed_and_other_jobs_see_nothing(cluster: &Cluster) {
    let failing = "ulimit -l 1024; srun -K exhaust regions 100 128; srun true";
    let job = cluster.submit("site", "-N2", failing);
    let output = cluster.output_of(&job);
    let hint = format!("pintop report --job {job}");
    assert!(output.contains("error[memlock]") && output.contains(&hint));
    assert!(!output.to_lowercase().contains("epilog"));
    let report = cluster.run(&format!("as {hint} --json"));
    assert_eq!(
        (report.status, &report.json()["findings"][0]["cause"]),
        (1, &"memlock".into())
    );

    let healthy = "srun exhaust regions 3; PINTOP=off srun exhaust regions 5";
    let [healthy, plain] =
        [("-N2", healthy), ("", HAZARDS)].map(|it| cluster.submit("site", it.0, it.1));
    assert_eq!(cluster.output_of(&healthy), "");
    assert_eq!(cluster.output_of(&plain), "0\n".repeat(5));
    let report = cluster
        .run(&format!("as pintop report --job {healthy} --json"))
        .json();
    assert_eq!(
        (&report["state"], &report["processes"][1]["peak_mr_count"]),
        (&"finished".into(), &3.into())
    );
    let hosts = cluster.ok(&format!("ls /var/spool/pintop/*/{healthy} | cut -d- -f1"));
    assert_eq!(hosts, "n1\nn2\n");
    cluster.ok(&format!(
        "! ls -d /var/spool/pintop/*/{plain} && await '! pgrep -x pintop-collect'"
    ));
}

#[test]
fn the_plugin_diagnoses_a_failure_and_breaks_no_task_not_even_in_a_container() {
    let cluster = Cluster::new(
        r#"mkdir -p bundle/rootfs/{usr,proc,dev,tmp} && cd bundle && ln -s usr/{bin,lib,lib64} rootfs
           printf '%s\n' RunTimeQuery=true RunTimeKill=true RunTimeDelete=true \
             'RunTimeRun="crun --rootless=true --cgroup-manager=disabled --root=/tmp/crun run --bundle %b %n.%j.%s.%t"' >/etc/slurm/oci.conf
           crun spec --rootless
           jq '.mounts = [{destination: "/proc", type: "proc", source: "proc"}, {destination: "/usr", source: "/usr", options: ["rbind"]},
                          {destination: "/usr/lib/pintop", type: "tmpfs", source: "tmpfs"}, {destination: "/dev", type: "tmpfs", source: "tmpfs"}]
               | .linux.uidMappings = [{containerID: 0, hostID: 4242, size: 1}] | .linux.gidMappings = .linux.uidMappings' config.json >edited
           mv edited config.json; chown -R tester .; cd ..; start_site"#,
    );
    a_failure_is_diagnosed_and_other_jobs_see_nothing(&cluster);

    let job = cluster.submit(
        "site",
        "",
        "srun hazards-32; srun --container $PWD/bundle /bin/echo inside",
    );
    assert_eq!(cluster.output_of(&job), "0\ninside\n");
    // After pyxis, the plugin finds itself in the container. Before it, it goes by pyxis's options.
    let [ours, theirs] = [
        "/usr/lib/pintop/spank.so",
        "/run/lab/bin/container-plugin.so",
    ];
    for (first, second, option) in [(theirs, ours, ""), (ours, theirs, "PYXIS_CONTAINER_NAME=a")] {
        cluster.ok(&format!(
            "printf 'required %s\\n' {first} {second} >/etc/slurm/plugstack.conf"
        ));
        let script = format!("IN_CONTAINER=1 {option} srun ls /usr/lib/pintop /dev/null");
        let job = cluster.submit("site", "", &script);
        assert_eq!(cluster.output_of(&job), "/dev/null\n\n/usr/lib/pintop:\n");
    }
}

#[test]
fn the_two_released_lines_of_slurm_conf_still_trace_every_job() {
    let cluster = Cluster::new(
        "install_pintop
         start_controller 2 TaskProlog=/usr/lib/pintop/task-prolog TaskEpilog=/usr/lib/pintop/task-epilog
         on n1 slurmd -N n1; on n2 slurmd -N n2; idle 2",
    );
    let job = cluster.submit(
        "site",
        "-N2",
        "ulimit -l 1024; srun exhaust regions 100 128; srun hazards-asan",
    );
    let output = cluster.output_of(&job);
    assert!(output.contains("error[memlock]") && output.ends_with("0\n0\n"));
    let report = cluster.run(&format!("as pintop report --job {job} --json"));
    assert_eq!(report.json()["findings"][0]["cause"], "memlock");
}

#[test]
#[ignore = "stress"]
fn an_mpi_job_that_runs_out_of_locked_memory_is_diagnosed_on_both_its_nodes() {
    let cluster = Cluster::new("start_site");
    let job = cluster.submit(
        "site",
        "-N2",
        "ulimit -l 102400; srun -K --mpi=pmix blocks 400 128",
    );
    assert!(cluster.output_of(&job).contains("error[memlock]"));
    let report = cluster.run(&format!("as pintop report --job {job} --json"));
    assert_eq!(
        (report.status, &report.json()["findings"][0]["cause"]),
        (1, &"memlock".into())
    );
    assert_eq!(report.json()["missing_ranks"], serde_json::json!([]));
}
