//! `export`, scraped by a real Prometheus and started by a real systemd.

use pintop_lab::Scratch;
use serde_json::{Value, json};

const OBJECTS: [&str; 5] = ["mr", "qp", "cq", "srq", "context"];

/// What Prometheus answers to a query: each sample's labels and value.
fn query(lab: &Scratch, expression: &str) -> Vec<(Value, f64)> {
    let answer = lab
        .run(&format!(
            "curl -sS 127.0.0.1:9090/api/v1/query --data-urlencode 'query={expression}'"
        ))
        .json();
    let sample = |sample: &Value| {
        (
            sample["metric"].clone(),
            sample["value"][1].as_str().unwrap().parse().unwrap(),
        )
    };
    answer["data"]["result"]
        .as_array()
        .unwrap()
        .iter()
        .map(sample)
        .collect()
}

#[test]
fn prometheus_gets_the_figures_that_ps_shows_during_an_mpi_job() {
    let lab = Scratch::new();
    let hostile = "7\"} 1\n\x1b[2J\\";
    let configuration = json!({
        "global": {"scrape_interval": "5s", "scrape_timeout": "5s", "evaluation_interval": "5s"},
        "rule_files": [std::path::absolute("packaging/alerts.yml").unwrap()],
        "scrape_configs": [{"job_name": "pintop", "static_configs": [{"targets": ["127.0.0.1:9746"]}]}],
    });
    std::fs::write(lab.path("hostile"), hostile).unwrap();
    std::fs::write(lab.path("prometheus.yml"), configuration.to_string()).unwrap();
    lab.ok(r#"pintop export 2>export.log &
        (ulimit -l 262144; as PBS_JOBID=4711 mpirun -n 2 resting; echo $? >status) >log 2>&1 &
        (ulimit -l 4096; as PBS_JOBID="$(<hostile)" regions plain 1000) >>log 2>&1 &
        until [[ -e resting.0 && -e resting.1 && -s ready || -s status ]]; do nap; done
        prometheus --config.file prometheus.yml --storage.tsdb.path data --web.listen-address 127.0.0.1:9090 2>prometheus.log &
        alerts() { sleep 1; curl -s 127.0.0.1:9090/api/v1/query?query=ALERTS | grep -q PintopLimitNear; }
        await alerts || await alerts || await alerts || { cat ./*log; exit 1; }
        curl -sS 127.0.0.1:9746/metrics >metrics && promtool check metrics <metrics"#);
    let ps = lab.run("pintop ps --json").json();
    // The last that was seen, since a scrape of a busy guest can time out.
    let all = query(
        &lab,
        r#"last_over_time({__name__=~"pintop.*|ALERTS",alertstate!="firing"}[5m])"#,
    );
    let figure = |name: &str, labels: &[(&str, &str)]| {
        let matches = |sample: &&(Value, f64)| {
            sample.0["__name__"] == name
                && labels
                    .iter()
                    .all(|(label, value)| sample.0[label] == *value)
        };
        let found: Vec<_> = all.iter().filter(matches).collect();
        assert!(found.len() <= 1, "{name} {labels:?}");
        found.first().map(|sample| sample.1)
    };

    let (jobs, device) = (ps["jobs"].as_array().unwrap(), &ps["devices"][0]);
    assert_eq!(jobs.len(), 2);
    for job in jobs {
        let id = pintop_core::text::printable(job["job"].as_str().unwrap());
        let labels = [("job_id", &*id), ("user", "tester")];
        assert_eq!(
            figure("pintop_job_pinned_bytes", &labels),
            job["pinned_bytes"].as_f64()
        );
        assert_eq!(
            figure("pintop_job_processes", &labels),
            job["process_count"].as_f64()
        );
        assert!(
            job["pinned_bytes"].as_u64() > Some(0)
                && ["4711", hostile].contains(&job["job"].as_str().unwrap())
        );
        for object in OBJECTS {
            let count = figure("pintop_job_objects", &[labels[0], ("object", object)]);
            assert_eq!(count, job[format!("{object}_count")].as_f64(), "{object}");
        }
        let (nearest, memlock) = (&job["nearest_limit"], [labels[0], ("limit", "memlock")]);
        assert_eq!(
            figure("pintop_limit_used", &memlock),
            nearest["used"]["value"].as_f64()
        );
        assert_eq!(
            figure("pintop_limit_capacity", &memlock),
            nearest["cap"]["limit"]["value"].as_f64()
        );
    }
    for object in OBJECTS {
        let count = figure(
            "pintop_device_objects",
            &[("device", "rxe0"), ("object", object)],
        );
        assert_eq!(
            count,
            device[format!("{object}_count")].as_f64(),
            "{object}"
        );
    }
    assert!(device["limits"].as_array().unwrap().len() >= 3);
    for limit in device["limits"].as_array().unwrap() {
        let labels = [
            ("device", "rxe0"),
            ("limit", limit["cause"].as_str().unwrap()),
        ];
        assert_eq!(
            figure("pintop_limit_used", &labels),
            limit["used"]["value"].as_f64()
        );
        assert_eq!(
            figure("pintop_limit_capacity", &labels),
            limit["cap"]["limit"]["value"].as_f64()
        );
    }
    assert_eq!(
        figure("pintop_node_pinned_bytes", &[]),
        ps["total"]["pinned_bytes"].as_f64()
    );
    let crowded = pintop_core::text::printable(hostile);
    assert_eq!(
        figure("ALERTS", &[("limit", "memlock"), ("job_id", &crowded)]),
        Some(1.0)
    );
    assert!(all.iter().all(|(labels, _)| labels["pid"].is_null()));

    let ending = lab.ok("touch stop; until [[ -s status ]]; do nap; done; cat log >&2; cat status");
    assert_eq!(ending.trim(), "0");
}

#[test]
fn a_hostile_command_name_stays_in_its_label() {
    let lab = Scratch::new();
    let text =
        lab.ok(r#"name=$'a"} 1\n\e[2J\\'; cp /run/lab/bin/regions "$name"; "./$name" plain 10 >log 2>&1 &
        await 'test -s ready'; pintop export --per-process --textfile pintop.prom
        promtool check metrics <pintop.prom && grep "^pintop_process_pinned_bytes.*pid=\"$!\"" pintop.prom"#);
    assert!(
        text.lines().count() == 1
            && text.contains(r#"command="a\"} 1"#)
            && text.ends_with("} 40960\n")
    );
    assert!(!lab.read("pintop.prom").contains('\x1b'));
}

#[test]
fn idle_clients_cannot_take_the_descriptors_that_it_needs_to_read_the_node() {
    let lab = Scratch::new();
    let text = lab.ok(r#"PBS_JOBID=5 regions plain 10 >log 2>&1 &
        (ulimit -n 64; exec pintop export --listen 9747 2>export.log) &
        await 'test -s ready && grep -q serving export.log'
        for _ in $(seq 100); do exec {silent}<>/dev/tcp/127.0.0.1/9747; done
        curl -sS 127.0.0.1:9747/metrics"#);
    assert!(
        text.contains(
            r#"pintop_job_objects{job_id="5",job_kind="pbs",user="root",object="mr"} 10"#
        )
    );
}

#[test]
fn under_its_unit_it_is_not_root_and_still_sees_jobs_and_devices() {
    let lab = Scratch::new();
    let text = lab.ok(r#"install /run/lab/bin/pintop /usr/local/bin
        mkdir -p units /run/systemd && cp "$(</run/job/cwd)/packaging/pintop-export.service" units
        for target in sysinit basic; do printf '[Unit]\nDefaultDependencies=no\n' >units/$target.target; done
        (in_cgroup pids.max max; exec unshare --fork --kill-child --pid --uts --cgroup --mount-proc sh -c '
            umount /sys/fs/cgroup && mount -t cgroup2 cgroup2 /sys/fs/cgroup && mount -t tmpfs tmpfs /run/systemd
            setpriv --reuid tester env PBS_JOBID=812 regions plain 10 &
            container=lab SYSTEMD_UNIT_PATH=$PWD/units exec /lib/systemd/systemd --unit pintop-export.service') >log 2>&1 &
        await 'test -s ready && curl -s 127.0.0.1:9746 >/dev/null' || { cat log; dmesg | tail -n 30; exit 1; }
        grep -E '^(Uid|CapEff|Seccomp|NoNewPrivs):' /proc/$(pgrep -nx pintop)/status
        curl -sS 127.0.0.1:9746/metrics"#);
    for expected in [
        "CapEff:\t0000000000080004\n",
        "NoNewPrivs:\t1\nSeccomp:\t2\n",
        r#"pintop_job_pinned_bytes{job_id="812",job_kind="pbs",user="tester"} 40960"#,
        r#"pintop_job_objects{job_id="812",job_kind="pbs",user="tester",object="mr"} 10"#,
        r#"pintop_limit_used{job_id="812",job_kind="pbs",user="tester",limit="nofile""#,
        r#"pintop_limit_capacity{device="rxe0",limit="max-mr""#,
    ] {
        assert!(text.contains(expected), "{expected}");
    }
    assert!(!text.contains("Uid:\t0\t"));
}
