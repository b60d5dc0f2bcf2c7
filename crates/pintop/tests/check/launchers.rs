use std::fs;

use pintop::fleet::{AbsenceKind, Hello, Message, Replies};

use crate::{check, node};

fn hello(host: &str) -> Hello {
    Hello {
        host: host.into(),
        checks_node: true,
        ..Hello::default()
    }
}

fn lines(hello: Hello) -> Vec<String> {
    let snapshot = Message::Snapshot(Box::new(node(&hello.host)));
    [Message::Hello(hello).lines(), snapshot.lines()].concat()
}

fn absent(launcher: &str, lines: impl IntoIterator<Item = String>) -> Vec<(AbsenceKind, String)> {
    let mut replies = Replies::new(launcher, None);
    lines
        .into_iter()
        .for_each(|line| _ = replies.read_line(&line));
    replies
        .absences()
        .into_iter()
        .map(|it| (it.kind, it.hosts.join(" ") + &it.detail.unwrap_or_default()))
        .collect()
}

#[test]
fn a_node_that_answers_under_another_name_is_not_missing() {
    let both = || [lines(hello("a.cluster")), lines(hello("b.cluster"))].concat();
    assert_eq!(absent("mpirun -H a,b", both()), []);
    assert_eq!(absent("mpirun -H a-ib,b-ib", both()), []);
    assert_eq!(
        absent("mpirun -H a-ib,b-ib,c-ib", both()),
        [(AbsenceKind::SomeOf, "a-ib b-ib c-ib".into())]
    );
    let labelled = lines(hello("a"))
        .into_iter()
        .map(|line| format!("192.0.2.1: {line}"));
    assert_eq!(
        absent("pdsh -w 192.0.2.[1-2]", labelled),
        [(AbsenceKind::NoAnswer, "192.0.2.2".into())]
    );
}

#[test]
fn missing_ranks_count_and_hosts_without_a_rank_do_not() {
    let rank = |ranks| {
        lines(Hello {
            rank: Some(0),
            ranks: Some(ranks),
            ..hello("a")
        })
    };
    assert_eq!(absent("mpirun -H a,b -n 1", rank(1)), []);
    assert_eq!(
        absent("mpirun -n 3", rank(3)),
        [(
            AbsenceKind::NoAnswer,
            "2 ranks of 3 never started: 1-2".into()
        )]
    );
}

#[test]
fn a_healthy_host_is_not_blamed_because_the_launcher_names_it() {
    let refused = "ssh: connect to host c port 22: Connection refused";
    let said = [
        "Warning: Permanently added 'a' (ED25519) to the list of known hosts.",
        refused,
        "target node:  b",
    ];
    assert_eq!(
        absent("mpirun -H a,b,c", said.map(String::from)),
        [
            (AbsenceKind::NoAnswer, format!("c{refused}")),
            (AbsenceKind::NotChecked, "a b".into())
        ]
    );
}

/// Through a launcher that prints this and then hangs.
fn through_a_hung_launcher(printed: &str, options: &[&str]) -> (i32, String) {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("out"), printed).unwrap();
    let launcher = format!(
        "cd {}; cat out; sleep 600 & echo $! >pid; wait; :",
        directory.path().display()
    );
    let (status, text, _) = check(&[&["--via", &launcher], options].concat());
    let pid = fs::read_to_string(directory.path().join("pid")).unwrap();
    assert_eq!(
        fs::read(format!("/proc/{}/cmdline", pid.trim())).unwrap_or_default(),
        b"",
        "it was left running"
    );
    (status, text)
}

#[test]
fn nodes_that_hang_do_not_hang_the_rest() {
    let printed = [
        lines(hello("n1")),
        lines(hello("n2")),
        Message::Hello(hello("n3")).lines(),
    ]
    .concat()
    .concat();
    let (status, text) =
        through_a_hung_launcher(&printed, &["--timeout", "2s", "--nodes", "n[1-4]"]);
    let verdict = "2 of 4 nodes fit and alike; n4 did not answer; n3 started, but did not finish";
    assert_eq!((status, text.lines().next().unwrap()), (1, verdict));
}

#[test]
fn a_launcher_in_the_queue_is_no_nodes_fault() {
    let printed = "srun: job 7 queued and waiting for resources\n";
    let (status, text) =
        through_a_hung_launcher(printed, &["--queue-timeout", "1s", "--nodes", "n[1-4]"]);
    assert!(
        status == 2 && text.contains("still queued") && !text.contains("did not answer"),
        "{text}"
    );
}

#[test]
fn this_machine_gives_the_same_verdict_by_itself_and_through_a_launcher() {
    let ((status, direct, _), (through_status, through, _)) =
        (check(&[]), check(&["--via", "env"]));
    assert!(status < 2 && direct.contains("RDMA"), "{direct}");
    assert_eq!(
        (status, direct.lines().next()),
        (through_status, through.lines().next())
    );
}

#[test]
fn a_drained_node_is_given_as_the_reason_for_waiting() {
    let printed = "srun: job 7 queued and waiting for resources\n\
                   srun: Required node not available (down, drained or reserved)\n";
    let (status, text) = through_a_hung_launcher(printed, &["--queue-timeout", "1s"]);
    let verdict = text.lines().next().unwrap();
    assert!(status == 2 && verdict.contains("drained"), "{text}");
    assert!(text.contains("sinfo -R"), "{text}");
}
