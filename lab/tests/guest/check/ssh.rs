use pintop_lab::Scratch;
use serde_json::json;

use super::{HOSTS, answer, apply, notes, origin, text};

/// Each sshd has 64 KiB itself. Nothing listens on n4.
const SSHD: &str = r#"
    start() { on $1 prlimit --memlock=65536 /usr/sbin/sshd -f $PWD/$1.conf; await "[ -s $1.pid ]"; }
    stop() { pid=$(<$1.pid); kill -CONT $pid; kill $pid; await "[ ! -e $1.pid ]"; }
"#;
const SET_UP: &str = r#"
    mkdir -p /run/sshd; ssh-keygen -q -t ed25519 -N '' -f hostkey
    as ssh-keygen -q -t ed25519 -N '' -f /home/tester/.ssh/id_ed25519
    as cp /home/tester/.ssh/{id_ed25519.pub,authorized_keys}
    printf '%s\n' 'StrictHostKeyChecking no' 'LogLevel error' 'BatchMode yes' 'KexAlgorithms curve25519-sha256' |
      as tee /home/tester/.ssh/config >/dev/null
    for i in 1 2 3; do
      pam=yes; [ $i = 2 ] && pam=no
      printf '%s\n' "ListenAddress 127.0.1.$i" "HostKey $PWD/hostkey" "UsePAM $pam" "PidFile $PWD/n$i.pid" >n$i.conf
      start n$i
    done
    printf '%s\n' '* - memlock unlimited' 'tester - memlock 128' >/etc/security/limits.d/lab.conf
"#;

struct Servers(Scratch);

impl Servers {
    fn ok(&self, script: &str) {
        self.0.ok(&format!("set -e\n{HOSTS}{SSHD}{script}"));
    }
}

impl Drop for Servers {
    fn drop(&mut self) {
        self.0.run(&format!(
            "{SSHD} stop n1; stop n2; stop n3; rm -r /etc/security/limits.d/lab.conf /home/tester/.ssh"
        ));
    }
}

#[test]
fn through_sshd_the_origin_is_named_and_its_remedy_works() {
    let servers = Servers(Scratch::new());
    let lab = &servers.0;
    servers.ok(SET_UP);

    let by_a_line = answer(lab, "as pintop check --json --via 'ssh n1'", 1);
    assert_eq!(origin(&by_a_line, "n1"), "pam-limits");
    let said = notes(&by_a_line["findings"][0]);
    assert!(
        said.contains("`tester - memlock 128` at /etc/security/limits.d/lab.conf:2\n"),
        "{said}"
    );
    apply(&by_a_line["findings"][0]["remedies"][0]);

    let three = answer(
        lab,
        "as pintop check --json --via 'mpirun -H n1,n2,n3' --timeout 3m",
        1,
    );
    assert_eq!(
        three["nodes"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|node| node["severity"].is_null())
            .count(),
        2
    );
    assert_eq!(
        (&three["findings"][0]["hosts"], origin(&three, "n2")),
        (&json!(["n2"]), "sshd")
    );
    let said = notes(&three["findings"][0]);
    assert!(
        said.contains("n2.conf:3 says `UsePAM no`")
            && said.contains("lab.conf:2 says unlimited, but never reaches"),
        "{said}"
    );
    apply(&three["findings"][0]["remedies"][0]);

    let stale = answer(lab, "as pintop check --json --via 'ssh n2'", 1);
    assert_eq!(
        stale["findings"][0]["remedies"][0]["action"],
        "restart sshd"
    );
    servers.ok("stop n2; start n2");

    let dead = answer(
        lab,
        "as pintop check --json --via 'mpirun -H n1,n2,n4' --timeout 3m",
        1,
    );
    assert_eq!(
        (
            &dead["absent"][0]["hosts"],
            text(&dead["absent"][0]["kind"])
        ),
        (&json!(["n4"]), "no-answer")
    );

    servers.ok("kill -STOP $(<n3.pid)");
    let ran = lab.run("as pintop check --via 'pdsh -R ssh -w n[1-4]' --timeout 30s");
    assert_eq!(ran.status, 1);
    assert!(
        ran.stdout
            .starts_with("2 of 4 nodes fit and alike; n[3-4] did not answer\n")
    );
}
