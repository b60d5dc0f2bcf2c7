//! Ubuntu's defaults: no perf, and no process may read another that is not its descendant.

use pintop_lab::Scratch;

use super::{blocked_in_a_read, gist};

const CLOSE: &str = "sysctl -qw kernel.yama.ptrace_scope=1 kernel.perf_event_paranoid=4";

struct Closed(Scratch);

impl Drop for Closed {
    fn drop(&mut self) {
        self.0
            .run("sysctl -qw kernel.yama.ptrace_scope=0 kernel.perf_event_paranoid=3");
    }
}

/// Unlike Open MPI and UCX, the mock does not open its ranks to others.
fn start(command: &str) -> Closed {
    let closed = Closed(Scratch::new());
    closed.0.ok(&format!(
        "{CLOSE}; export MOCK_PRIVATE=1 PMI_SIZE=2
        for rank in 0 1; do PMI_RANK=$rank as {command} & done
        await 'test -e ready.0 -a -e ready.1'"
    ));
    closed
}

#[test]
fn an_untraced_job_cannot_be_read_and_the_answer_says_what_would_help() {
    let lab = start("hanging.mock read");
    let ran = lab.0.run("as pintop stuck --for 1s");
    assert_eq!(ran.status, 2);
    assert!(ran.stdout.contains("ptrace_scope is 1") && ran.stdout.contains("under `pintop run`"));
}

#[test]
fn a_job_under_run_is_read_all_the_same() {
    let lab = start("pintop run -- hanging.mock read");
    assert_eq!(
        gist(&lab.0.run("as pintop stuck --for 2s --json")),
        blocked_in_a_read()
    );
}

#[test]
#[ignore = "stress"]
fn so_are_its_lines_of_python() {
    const SCRIPT: &str = r#"
import ctypes, os, time
mpi = ctypes.CDLL("/run/lab/bin/libmpi.mock.so")
mpi.MPI_Init(None, None)
open("ready." + os.environ["PMI_RANK"], "w").close()
time.sleep(999 * int(os.environ["PMI_RANK"]))
mpi.MPI_Barrier(0)
"#;
    let lab = start(&format!("pintop run -- python3 -c '{SCRIPT}'"));
    let found = gist(&lab.0.run("as pintop stuck --json"));
    assert_eq!(
        [&found[1], &found[2][0][1], &found[2][1][1]],
        ["rank-behind", "<string>:6", "<string>:7"]
    );
}
