//! Advice as data.

use pintop_core::{Cause, platform::Platform, remedy::Action};
use serde_json::json;

use crate::{KIB, MIB, Seen, measured, region};

#[test]
fn json_has_each_action_both_in_words_and_as_data() {
    let limit = |bytes| json!({"limit": measured(bytes)});
    let memlock = json!({"soft": limit(64 * KIB), "hard": limit(64 * MIB), "vantage": "rank"});
    let seen = region(MIB, "ENOMEM", "mlx5_0").with("process.memlock", memlock);
    let findings = json!(seen.judged().findings);
    let remedy = &findings[0]["remedies"][0];
    assert_eq!(remedy["action"], "ulimit -l 65536");
    assert_eq!(
        remedy["action_data"],
        json!({"kind": "raise", "limit": "memlock", "place": {"in": "shell", "to": 64 * MIB}})
    );

    let open = json!(region(MIB, "ENOMEM", "mlx5_0").judged().findings);
    assert!(
        open[0]["decide"]
            .as_str()
            .unwrap()
            .starts_with("mpirun pintop check  ")
    );
    assert_eq!(
        open[0]["decide_data"],
        json!({"kind": "check", "launcher": "mpirun"})
    );
}

#[test]
fn an_argument_that_looks_like_a_placeholder_stays_text() {
    let task = Action::task("swap", "swap {a} and {b}")
        .with("a", "{b}")
        .with("b", 2);
    assert_eq!(task.to_string(), "swap {b} and 2");
    assert_eq!(
        json!(task),
        json!({"kind": "task", "task": "swap", "arguments": {"a": "{b}", "b": "2"}})
    );
}

#[test]
fn all_advice_for_one_setting_names_one_launcher() {
    for names in [
        "shell",
        "slurm",
        "pbs",
        "docker",
        "slurm,docker",
        "slurm,mpirun",
        "srun",
        "torchrun",
        "slurm,torchrun",
        "ray",
    ] {
        let platform: Platform = names.parse().unwrap();
        let evidence =
            Seen(json!({"process": {"platform": platform, "stacks": [{"id": "ucx"}]}})).evidence();
        let steps = Cause::ALL.iter().flat_map(|cause| {
            let rule = cause.rule();
            (rule.log.next)(&evidence)
                .into_iter()
                .chain([(rule.decide)(&evidence)])
        });
        let text: String = steps.map(|step| format!("{step}\n")).collect();
        let named = ["mpirun", "srun", "pdsh"]
            .into_iter()
            .filter(|it| text.contains(it));
        assert!(
            named.count() <= 1 && text.contains("--via"),
            "{names}:\n{text}"
        );
    }
}
