//! What Soft-RoCE cannot do, on commands built from the kernel's UAPI headers.

use serde_json::json;

use crate::{Job, commands, stderr};

#[test]
fn devx_dmabuf_on_demand_and_reregistered_objects_are_counted_and_probes_are_nothing() {
    let job = Job::new();
    let output = job
        .run_on_stand_in(&[&commands(), "everything"])
        .output()
        .unwrap();
    assert!(
        output.status.success() && stderr(&output).lines().count() == 1,
        "{output:?}"
    );
    let report = job.report();
    let peaks = [
        "mr_count",
        "qp_count",
        "cq_count",
        "srq_count",
        "pinned_bytes",
    ]
    .map(|name| &report["processes"][0][format!("peak_{name}")]);
    assert_eq!(peaks, [4, 3, 1, 1, 3 << 20].map(|n| json!(n)).each_ref());
    assert_eq!(
        (&report["findings"], &report["first_failure"]),
        (&json!([]), &json!(null))
    );
}

#[test]
fn the_firmwares_own_refusal_confirms_a_full_table() {
    let job = Job::new();
    let output = job
        .run_on_stand_in(&[&commands(), "firmware-limit"])
        .output()
        .unwrap();
    assert_eq!(
        stderr(&output).matches("error[max-qp]").count(),
        1,
        "{output:?}"
    );
    let report = job.report();
    assert_eq!(report["findings"][0]["confidence"], "confirmed");
    assert_eq!(report["first_failure"]["errno"], "EREMOTEIO");
    assert!(stderr(&output).contains("0x12345678"), "{output:?}");
}

#[test]
fn a_dmabuf_that_the_driver_refuses_is_gpu_memory_although_other_buffers_follow() {
    let job = Job::new();
    job.run_on_stand_in(&[&commands(), "no-dmabuf"])
        .output()
        .unwrap();
    assert_eq!(job.report()["findings"][0]["cause"], "gpu-memory");
}

#[test]
fn what_a_library_tries_and_falls_back_from_is_no_finding_however_the_job_ends() {
    for status in ["0", "1"] {
        let job = Job::new();
        let output = job
            .run_on_stand_in(&[&commands(), "fall-back", status])
            .output()
            .unwrap();
        assert_eq!(stderr(&output).matches("pintop: ").count(), 1, "{output:?}");
        let report = job.report();
        assert_eq!(
            (&report["findings"], &report["first_failure"]),
            (&json!([]), &json!(null))
        );
    }
}

#[test]
fn a_rank_that_retries_for_ever_is_ended_only_on_request_and_the_hook_runs_once() {
    let job = Job::new();
    let hook = "echo $PINTOP_CAUSE >>causes";
    let flags = [
        "run",
        "--out",
        "records",
        "--abort-on-error",
        "--on-error",
        hook,
        "--",
    ];
    let mut command = job.pintop(&[&flags[..], &[&commands(), "endless"]].concat());
    let output = command
        .env("LD_PRELOAD", crate::stand_in())
        .output()
        .unwrap();
    assert_eq!(
        std::os::unix::process::ExitStatusExt::signal(&output.status),
        Some(15)
    );
    assert!(
        stderr(&output).contains("--abort-on-error: ending"),
        "{output:?}"
    );
    assert_eq!(
        std::fs::read_to_string(job.0.path().join("causes")).unwrap(),
        "max-qp\n"
    );
    assert_eq!(job.report()["findings"][0]["cause"], "max-qp");
}

#[test]
fn call_sites_have_function_file_and_line_on_any_thread() {
    for place in ["pairs", "thread"] {
        let job = Job::new();
        job.run_on_stand_in(&[&commands(), place, "10"])
            .output()
            .unwrap();
        let report = job.report();
        let stack = report["sites"][0]["stack"].as_array().unwrap();
        let frame = stack
            .iter()
            .find(|frame| frame["function"] == "pairs")
            .unwrap_or_else(|| panic!("{stack:?}"));
        let source = std::fs::read_to_string(frame["file"].as_str().unwrap()).unwrap();
        assert!(
            source
                .lines()
                .nth(frame["line"].as_u64().unwrap() as usize - 1)
                .unwrap()
                .contains("region("),
            "{frame}"
        );
    }
}

#[test]
fn callers_that_differ_only_in_a_return_address_are_told_apart() {
    let job = Job::new();
    job.run_on_stand_in(&[&commands(), "twins", "20"])
        .output()
        .unwrap();
    let report = job.report();
    let regions = report["sites"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|site| site["object"] == "mr");
    assert_eq!(
        regions
            .map(|site| site["made"].as_u64().unwrap())
            .collect::<Vec<_>>(),
        [20, 20]
    );
}

#[test]
fn many_threads_lose_no_event() {
    let job = Job::new();
    assert!(
        job.run_on_stand_in(&[&commands(), "threads", "2000"])
            .output()
            .unwrap()
            .status
            .success()
    );
    let report = job.report();
    let regions = report["sites"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|site| site["object"] == "mr");
    assert_eq!(
        regions
            .map(|site| site["made"].as_u64().unwrap())
            .sum::<u64>(),
        16 * 2000
    );
    assert_eq!(report["caveats"], json!([]));
}
