//! `report` on real jobs. Their records are left in /run/out/report, for the tests in
//! `lab/browser`.

use pintop_lab::Scratch;
use serde_json::Value;

/// Markup, and characters that drive a terminal or turn a line round.
const HOSTILE: &str = "<img src=x onerror=alert(1)>\"'&amp;<!--<script>\x1b]0;x\x07\u{202e}";

fn keep(lab: &Scratch, records: &str) -> Value {
    lab.ok(&format!(
        "mkdir -p /run/out/report && rm -rf /run/out/report/{records} && cp -r {records} /run/out/report"
    ));
    lab.run(&format!("pintop report {records} --json")).json()
}

#[test]
fn a_job_that_is_heading_for_a_limit_and_then_dies_of_it_gets_a_page_each_time() {
    let lab = Scratch::new();
    // UCX retries for ever if what it cannot register is a buffer of its own, so the job may need
    // ending.
    lab.ok("in_cgroup rdma.max 'rxe0 hca_object=400'
            as PBS_JOBID=4711 timeout 600 mpirun -n 4 pintop run --out failed --warn-after 4 -- blocks 400 128 150 >log 2>&1 &
            mkdir growing; until cp failed/* growing && grep -q seconds_left growing/* || ! kill -0 $!; do sleep 1; done 2>/dev/null
            until grep -q 'pintop: error' log || ! kill -0 $!; do sleep 1; done
            await '! pgrep -x mpirun' >/dev/null || kill $(pgrep -x mpirun); wait $!; status=$?; head -n 60 log; ((status != 0))");
    let (growing, failed) = (keep(&lab, "growing"), keep(&lab, "failed"));
    assert!(
        growing["findings"][0]["summary"]
            .as_str()
            .unwrap()
            .starts_with("at this rate")
    );
    assert_eq!(
        (&failed["findings"][0]["cause"], &failed["state"]),
        (&"rdma-cgroup".into(), &"failed".into())
    );

    assert_eq!(
        lab.run("as pintop report failed --html page.html").status,
        1
    );
    let page = lab.read("page.html");
    assert!(
        page.replace("&#39;", "'")
            .contains(failed["findings"][0]["summary"].as_str().unwrap())
            && page.contains("send_blocks (blocks.c:")
    );
}

#[test]
fn a_job_whose_cache_is_too_small_is_told_where_the_time_goes() {
    let lab = Scratch::on("mlx5");
    lab.ok("export UCX_IB_RCACHE_MAX_REGIONS=4; as mpirun -n 2 pintop run --out slow -- rounds 8 30 4096");
    assert_eq!(
        keep(&lab, "slow")["findings"][0]["cause"],
        "re-registration"
    );
    let text = lab.ok("pintop report -v slow");
    assert!(text.contains("the costliest call site is main (rounds.c:"));
}

#[test]
fn hostile_names_of_commands_hosts_jobs_and_functions_stay_text() {
    let lab = Scratch::new();
    std::fs::write(lab.path("name"), HOSTILE).unwrap();
    lab.ok(r#"name=$(<name)
        symbol=$(nm /run/lab/bin/exhaust | grep -o 'keep_regions.*' | head -n 1)
        objcopy --strip-debug --redefine-sym "$symbol=</script>${name//=/ }" /run/lab/bin/exhaust "./$name"
        mv "./$name" "./${name//=/ }"; touch "$name.txt"; mkdir -m 777 hostile; cp "$name.txt" hostile; ulimit -l 1024
        unshare --uts bash -c 'printf %s "$0" >/proc/sys/kernel/hostname; exec "$@"' "$name" \
          setpriv --reuid tester env PBS_JOBID="$name" pintop run --out hostile -- "./${name//=/ }" regions 500 2>said
        test $? = 3"#);
    let report = keep(&lab, "hostile");
    assert_eq!(
        (&report["job"], &report["processes"][0]["host"]),
        (&HOSTILE.into(), &HOSTILE.into())
    );
    let text = lab
        .run("pintop report hostile --html page.html; CLICOLOR_FORCE=1 pintop report hostile; cat said")
        .stdout;
    let page = lab.read("page.html");
    assert!(text.contains("</script><img src x") && page.contains("onerror"));
    assert!(!page.contains("<img") && !page.contains("<!--"));
    for driver in ["\x1b]", "\x07", "\u{202e}"] {
        assert!(
            !text.contains(driver) && !page.contains(driver),
            "{driver:?}"
        );
    }
}

#[test]
fn in_the_spool_users_cannot_read_replace_or_block_each_other_nor_lead_root_astray() {
    let lab = Scratch::new();
    let run = |script: &str| {
        lab.run(&format!(
            r#"export PINTOP_SPOOL=$PWD/spool
               other() {{ setpriv --reuid 4343 --regid 4343 --clear-groups "$@"; }}
               jobs_of() {{ "$@" --json | jq -r '[.jobs[] | .user + ":" + .job] | sort | join(" ")'; }}
               {script}"#
        ))
    };
    // Before the victim's first job, the other user takes its name and root's, and plants a job.
    let set_up = run("set -e; mkdir -m 1777 spool; mkdir -p secret/old; many-records secret/old 1 1
         other mkdir -m 777 spool/4242 spool/4242.a; other ln -s $PWD/secret spool/0
         other many-records spool/4242/7 1 1; other many-records --spool spool 1
         as many-records --spool spool 2
         other ln -s $PWD/secret/old spool/4343/linked; other ln -s $PWD/secret/old/* spool/4343/0/link.pintop
         other mkfifo spool/4343/0/pipe.pintop; ln secret/old/* spool/4343/0/hard.pintop");
    assert_eq!(set_up.status, 0);
    for (who, listed) in [
        ("as", "tester:0 tester:1"),
        ("other", "4343:0"),
        ("env", "4343:0 tester:0 tester:1"),
    ] {
        assert_eq!(
            run(&format!("jobs_of {who} pintop jobs")).stdout.trim(),
            listed
        );
    }
    let victim =
        "victim=$(find spool -maxdepth 1 -user tester); test -f $victim/1/node.pintop || exit 0";
    for attempt in [
        "cat $victim/1/node.pintop",
        "mv $victim spool/moved",
        "mkdir $victim/2",
        "pintop report --job 1",
    ] {
        assert_ne!(
            run(&format!("{victim}; other {attempt}")).status,
            0,
            "{attempt}"
        );
    }
    let ambiguous = run("pintop report --job 0");
    assert!(ambiguous.status == 2 && ambiguous.stderr.contains("tester, 4343; name its owner"));
    let planted = run("pintop report --job 0 --user 4343 --json").json();
    assert_eq!(planted["runs"].as_array().unwrap().len(), 1);
    assert_eq!(
        planted["skipped"][0]["reason"],
        "it belongs to another user"
    );

    let pruned = run(
        "touch -d 2020-01-01 secret/old spool/*/0; pintop jobs --prune 30d; jobs_of pintop jobs; ls secret/old | wc -l",
    );
    assert_eq!(
        pruned.stdout,
        "removed the records of 2 jobs\ntester:1\n1\n"
    );
}

#[test]
#[ignore = "two MPI jobs"]
fn a_rank_that_leaves_mpi_early_is_named_and_a_crash_gets_its_line() {
    let lab = Scratch::new();
    for (how, said) in [
        (
            "return",
            "rank 1 on node01 exited without calling MPI_Finalize",
        ),
        ("crash", "it crashed in main (leaving.c:14)"),
    ] {
        let job = "mpirun -n 2 pintop run --out out -- $(which leaving)";
        lab.run(&format!("rm -rf out; as {job} {how} 2>&1 | tee log"));
        let report = lab.pintop("report out --log log").stdout;
        assert!(report.contains(said), "{report}");
    }
}
