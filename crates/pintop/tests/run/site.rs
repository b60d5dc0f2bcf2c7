//! A site that traces every job, with its task prolog followed as Slurm would.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    process::{Command, Output},
};

use serde_json::Value;

use crate::{Job, PINTOP, commands, stand_in, stderr, stdout};

const PROLOG: &str = include_str!("../../../../packaging/slurm/task-prolog");

struct Site(Job);

impl Site {
    fn new() -> Self {
        let site = Self(Job::new());
        let (library, spool) = (site.path("libpintop.so"), site.path("spool"));
        let written = site.0.pintop(&["site", "library", &library]).status();
        assert!(written.unwrap().success());
        let prolog = PROLOG
            .replace("/usr/bin/pintop", PINTOP)
            .replace("/usr/lib/pintop/libpintop.so", &library);
        fs::write(site.path("prolog"), prolog).unwrap();
        fs::create_dir(&spool).unwrap();
        fs::set_permissions(&spool, fs::Permissions::from_mode(0o1777)).unwrap();
        site
    }

    fn path(&self, name: &str) -> String {
        self.0.0.path().join(name).display().to_string()
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        // The node's name keeps the collectors of these tests apart.
        let node = self.0.0.path().file_name().unwrap();
        (command.current_dir(self.0.0.path()).env_clear())
            .envs([
                ("PATH", std::env::var("PATH").unwrap()),
                ("COMMANDS", commands()),
            ])
            .envs([
                ("PINTOP_SPOOL", self.path("spool")),
                ("SLURM_JOB_ID", "42".into()),
            ])
            .env("SLURMD_NODENAME", node)
            .env("LD_PRELOAD", stand_in());
        command
    }

    fn task(&self, script: &str) -> Output {
        let added = stdout(&self.command("sh").arg("prolog").output().unwrap());
        let variables = added.lines().map(|line| {
            line.strip_prefix("export ")
                .unwrap()
                .split_once('=')
                .unwrap()
        });
        self.command("sh")
            .args(["-c", script])
            .envs(variables)
            .output()
            .unwrap()
    }

    fn report(&self) -> Value {
        let output = self
            .command(PINTOP)
            .args(["report", "--job", "42", "--json"])
            .output()
            .unwrap();
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
    }

    fn is_spool_empty(&self) -> bool {
        fs::read_dir(self.path("spool")).unwrap().next().is_none()
    }
}

#[test]
fn a_job_without_rdma_or_one_that_opts_out_leaves_nothing() {
    let site = Site::new();
    let output = site.task("ls / >/dev/null; PINTOP=off $COMMANDS firmware-limit; exit 3");
    assert_eq!(
        (output.status.code(), stderr(&output).as_str()),
        (Some(3), "")
    );
    assert!(site.is_spool_empty());
    let opted_out = site
        .command("sh")
        .arg("prolog")
        .env("PINTOP", "off")
        .output();
    assert_eq!(stdout(&opted_out.unwrap()), "");
}

#[test]
fn a_healthy_job_prints_nothing_and_is_on_record() {
    let site = Site::new();
    let output = site.task("$COMMANDS forked 4");
    assert_eq!(
        (output.status.code(), stderr(&output).as_str()),
        (Some(0), "")
    );
    let report = site.report();
    assert_eq!(report["state"], "finished");
    assert_eq!(report["processes"].as_array().unwrap().len(), 2);
}

#[test]
fn a_failing_job_gets_its_diagnosis_in_its_own_output_and_later_by_its_id() {
    let site = Site::new();
    let said = stderr(&site.task("$COMMANDS firmware-limit"));
    assert_eq!(said.matches("error[max-qp]").count(), 1, "{said}");
    assert!(said.contains("pintop report --job 42"), "{said}");
    assert_eq!(site.report()["findings"][0]["cause"], "max-qp");
}

#[test]
fn a_diagnosis_that_nobody_reads_does_not_kill_the_job() {
    let output =
        Site::new().task("{ sleep .2; $COMMANDS firmware-limit; echo $? >&3; } 3>&2 2>&1 | true");
    assert_eq!(stderr(&output), "1\n");
}

#[test]
fn pintop_run_inside_such_a_job_traces_once_and_the_site_keeps_the_record_too() {
    let site = Site::new();
    site.task(&format!("{PINTOP} run --out records -- $COMMANDS hold 5"));
    for report in [site.0.report(), site.report()] {
        let processes = report["processes"].as_array().unwrap();
        assert_eq!(
            (processes.len(), &processes[0]["peak_mr_count"]),
            (1, &5.into())
        );
    }
}

#[test]
fn a_crash_in_a_later_exit_handler_is_not_called_finished() {
    let site = Site::new();
    site.task("ABORT_AT_EXIT=1 $COMMANDS hold 1");
    assert_eq!(site.report()["silent_death"]["ending"]["signal"], 6);
}

#[test]
fn a_process_that_adopts_orphans_and_waits_for_them_all_gets_no_collector_as_a_child() {
    let output = Site::new().task("SUBREAPER=1 $COMMANDS forked 0");
    assert_eq!(output.status.code(), Some(0), "{output:?}");
}

#[test]
fn a_socket_that_has_the_collectors_name_and_never_answers_blocks_neither_tracing_nor_the_epilog() {
    use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketType};
    let site = Site::new();
    let name = format!(
        "job.42.batch.{}",
        site.0.0.path().file_name().unwrap().display()
    );
    let whole = format!("{}{name}", pintop_abi::link::SOCKET_PREFIX);
    let address = SocketAddrUnix::new_abstract_name(whole.as_bytes()).unwrap();
    let [listener, filler] =
        [(); 2].map(|()| net::socket(AddressFamily::UNIX, SocketType::STREAM, None).unwrap());
    net::bind(&listener, &address)
        .and_then(|()| net::listen(&listener, 0))
        .unwrap();
    net::connect(&filler, &address).unwrap();
    let output = site.task(&format!(
        "$COMMANDS hold 5 && timeout 20 {PINTOP} site flush {name}"
    ));
    assert!(output.status.success(), "{output:?}");
    assert_eq!(site.report()["processes"][0]["peak_mr_count"], 5);
}

#[test]
fn a_task_in_a_container_neither_inherits_the_library_nor_is_given_it() {
    let site = Site::new();
    let inherited = site.task("cp $(which env) srun; ./srun | grep -E '^(LD_PRELOAD|PINTOP_COLL)'");
    assert_eq!(
        stdout(&inherited),
        format!("LD_PRELOAD={}\n", stand_in().display())
    );
    let pyxis = "SLURM_SPANK__SLURM_SPANK_OPTION_pyxis_container_";
    for request in [
        &format!("{pyxis}image"),
        &format!("{pyxis}name"),
        "SLURM_CONTAINER",
    ] {
        let output = site.command("sh").arg("prolog").env(request, "a").output();
        assert_eq!(stdout(&output.unwrap()), "");
    }
}

#[test]
fn threads_that_make_their_first_calls_at_once_are_all_counted() {
    for _ in 0..10 {
        let site = Site::new();
        site.task("$COMMANDS at-once");
        assert_eq!(site.report()["processes"][0]["peak_mr_count"], 8);
    }
}

#[test]
fn a_first_call_from_a_thread_that_dlopen_waits_for_does_not_deadlock() {
    let library = crate::hazards("hazards.so", &["-shared", "-fPIC"]);
    let output = Site::new().task(&format!(
        "{} dlopen {library}",
        crate::hazards("hazards", &[])
    ));
    assert_eq!(stdout(&output), "1\n");
}

/// The bytes that the collector has written after so many short processes beside a long one.
fn written_for(count: u32, variables: &str) -> u64 {
    let site = Site::new();
    let output = site.task(&format!(
        "mkfifo in; AWAIT=1 $COMMANDS hold 1 <in >said & exec 9>in; until test -s said; do sleep .01; done
         for n in $(seq {count}); do env {variables} $COMMANDS hold 1 >/dev/null; done
         {PINTOP} report --job 42 >/dev/null
         awk '/^wchar/ {{ print $2 }}' /proc/$(cat spool/*/42/* | grep -om1 '\"collector\":[0-9]*' | cut -d: -f2)/io"
    ));
    stdout(&output).trim().parse().unwrap()
}

#[test]
fn what_the_collector_writes_for_short_processes_stays_in_proportion_to_their_number() {
    // Of the same rank as the long one, and each a launch of its own.
    for variables in ["", "PMIX_RANK=0 PMIX_NAMESPACE=$n"] {
        // A process has about 5 KiB in a record, and a file has 32 ranks or 48 processes.
        assert!(written_for(300, variables) < 300 * (150 << 10));
    }
}

#[test]
fn a_crash_is_the_ranks_ending_beside_a_process_that_ends_well() {
    let site = Site::new();
    site.task(
        "mkfifo in; AWAIT=1 $COMMANDS hold 1 <in >said & exec 9>in; until test -s said; do sleep .01; done
         $COMMANDS segfault; exec 9>&-; wait",
    );
    assert_eq!(site.report()["silent_death"]["ending"]["signal"], 11);
}
