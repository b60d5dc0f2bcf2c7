//! One user can neither hold up another, nor read or replace their records.

use pintop_lab::Scratch;

const OTHER: &str = "other() { setpriv --reuid 4343 --regid 4343 --clear-groups \"$@\"; }";

#[test]
fn a_directory_that_another_user_made_first_gets_no_record_and_no_record_is_theirs_to_read() {
    let lab = Scratch::new();
    let ran = lab.run(&format!(
        "{OTHER}; other mkdir -m 777 pintop-7
         for job in 7 8; do as env SLURM_JOB_ID=$job pintop run -- exhaust regions 3; done"
    ));
    assert!(
        ran.stderr
            .contains("pintop-7 is another user's, so the record goes to pintop-7.4242")
    );
    assert_eq!(
        lab.ok("ls -A pintop-7; stat -c %a pintop-7.4242 pintop-8 pintop-8/*"),
        "700\n700\n600\n"
    );
    let report = lab.run("as pintop report --job 7 --json").json();
    assert_eq!(report["processes"][0]["peak_mr_count"], 3);
}

#[test]
fn nor_does_it_get_one_if_that_user_has_taken_the_second_name_too() {
    let lab = Scratch::new();
    let theirs = lab.ok(&format!(
        "{OTHER}; other mkdir -m 777 out; other touch out.4242
         as pintop run --out out -- true; ls -A out; ls out.4242.* | wc -l"
    ));
    assert_eq!(theirs, "1\n");
}

#[test]
fn a_collector_that_trickles_or_floods_neither_stalls_nor_fills_roots_ps() {
    for (how, name) in [("trickle", "slow"), ("flood", "large")] {
        let lab = Scratch::new();
        // `timeout` and `ulimit -v` would end a `ps` that takes the whole answer.
        let counts = lab.ok(&format!(
            "{OTHER}; other impostor {how} {name} >listening & await 'test -s listening'
             other env HOLD=1 PINTOP_COLLECTOR='{name} 1 0' exhaust regions 5 >said & await 'grep -q holding said'
             ulimit -v 400000; timeout 20 pintop ps --json | jq '.processes[0].mr_count'; await 'grep -q asked listening'"
        ));
        assert_eq!(counts, "5\n");
    }
}

#[test]
fn a_socket_of_another_user_under_the_collectors_name_is_told_nothing_and_delays_nobody() {
    let lab = Scratch::new();
    lab.ok(&format!(
        "{OTHER}; other impostor trickle taken >listening & await 'test -s listening'
         mkdir -m 1777 spool; pintop site library libpintop.so; export PINTOP_SPOOL=$PWD/spool
         as env SLURM_JOB_ID=9 LD_PRELOAD=$PWD/libpintop.so PINTOP_COLLECTOR='taken /run/lab/bin/pintop' exhaust regions 4
         as pintop site flush taken"
    ));
    let report = lab
        .run("as env PINTOP_SPOOL=spool pintop report --job 9 --json")
        .json();
    assert_eq!(report["processes"][0]["peak_mr_count"], 4);
    assert_eq!(lab.read("listening"), "listening\n");
}

#[test]
fn a_spool_that_root_cannot_read_is_an_error() {
    let lab = Scratch::new();
    lab.ok("mkdir -m 1777 spool; as many-records --spool spool 1");
    // So NFS treats root, by default.
    let squashed =
        "PINTOP_SPOOL=spool setpriv --bounding-set -dac_override,-dac_read_search pintop";
    for command in ["jobs", "jobs --prune 1d", "report --job 0"] {
        let ran = lab.run(&format!("{squashed} {command}"));
        assert!(ran.status == 2 && ran.stderr.contains("no_root_squash"));
    }
}

#[test]
fn a_library_that_another_user_has_put_in_the_place_of_ours_is_not_passed_on() {
    let lab = Scratch::new();
    let preloaded = lab.ok(&format!(
        "{OTHER}; mkfifo -m 666 go; trap 'rm -rf /dev/shm/pintop-4242' EXIT
         as pintop run --out out -- sh -c 'echo $LD_PRELOAD >ours; read line <go; env | grep -c ^LD_PRELOAD; true' &
         await 'test -s ours'; library=$(<ours); mv ${{library%/*}} cleaned
         other mkdir -m 755 ${{library%/*}}; other cp /run/lab/bin/idle.so $library; echo >go; wait"
    ));
    assert_eq!(preloaded, "0\n");
}
