//! Follows pintop's advice as a user would: from its output, word for word.

use serde_json::Value;

use crate::{Ran, Scratch};

/// A job that fails as it stands.
pub struct Job<'a> {
    /// What the site has set, as commands for root's shell.
    pub site: &'a str,
    /// The user's script. `RUN` stands for `pintop run --out out --`.
    pub script: &'a str,
}

/// What pintop said about a failed job.
pub struct Diagnosis {
    /// The job's own output, with pintop's in it.
    pub stderr: String,
    /// From `pintop report --json`.
    pub report: Value,
}

impl Diagnosis {
    pub fn finding(&self) -> &Value {
        &self.report["findings"][0]
    }

    /// The remedies of the first finding for `user` or for `admin`.
    pub fn remedies(&self, who: &str) -> Vec<&Value> {
        let all = self.finding()["remedies"].as_array().unwrap();
        all.iter().filter(|remedy| remedy["who"] == who).collect()
    }
}

impl Job<'_> {
    pub fn run(&self, lab: &Scratch) -> Ran {
        let script = self.script.replace("RUN", "pintop run --out out --");
        // The last command is not the shell's last, so the shell stays among the job's ancestors.
        let write = format!("cat >job.sh <<'END'\n{script}\nexit\nEND");
        let site = self.site;
        // As an orphan, so that the site's limits do not look like the work of the user's shell.
        lab.run(&format!(
            "{write}
            rm -rf out go ended; mkfifo go ended
            {site}
            ({{ read -r <go; as bash job.sh; echo $? >ended; }} &)
            echo >go; exit $(<ended)"
        ))
    }

    /// Runs the job, which must fail, and checks that its output and its report give this cause.
    pub fn fails_of(&self, lab: &Scratch, cause: &str, confidence: &str) -> Diagnosis {
        let ran = self.run(lab);
        assert_ne!(ran.status, 0, "it must fail");
        let diagnosis = Diagnosis {
            stderr: ran.stderr,
            report: lab.pintop("report out --json").json(),
        };
        let finding = diagnosis.finding();
        assert_eq!(
            [&finding["cause"], &finding["confidence"]],
            [cause, confidence]
        );
        let first = diagnosis.stderr.split("pintop: error[").nth(1).unwrap();
        assert!(first.starts_with(&format!("{cause}]")));
        diagnosis
    }

    /// Applies each of the user's remedies by itself, and checks that the job then finishes. There
    /// must be one that can be applied here. Returns those that were.
    pub fn finishes_with_each_remedy(&self, lab: &Scratch, diagnosis: &Diagnosis) -> Vec<String> {
        let mut followed = Vec::new();
        for remedy in diagnosis.remedies("user") {
            let Some(script) = self.changed_by(remedy) else {
                continue;
            };
            let action = remedy["action"].as_str().unwrap();
            let changed = Job {
                script: &script,
                ..*self
            };
            assert_eq!(changed.run(lab).status, 0, "`{action}` did not help");
            followed.push(action.to_owned());
        }
        assert!(!followed.is_empty(), "no remedy could be followed");
        followed
    }

    /// The script after a remedy; `None` for one that takes more nodes or another program.
    fn changed_by(&self, remedy: &Value) -> Option<String> {
        let (action, cost) = (remedy["action"].as_str()?, remedy["cost"].as_str()?);
        if remedy["takes"] == "rebuild" || action.ends_with("on each node") {
            return None;
        }
        let is_command = ["export ", "unset ", "ulimit "].map(|start| action.starts_with(start));
        let command = is_command.contains(&true).then_some(action);
        let mut lines: Vec<&str> = self.script.lines().collect();
        match (line_number(action).or(line_number(cost)), command) {
            (Some(line), Some(command)) => lines[line - 1] = command,
            (Some(line), None) if action.starts_with("delete ") => lines[line - 1] = "",
            (None, Some(command)) => lines.insert(lines.len() - 1, command),
            _ => panic!("a test cannot follow `{action}`"),
        }
        Some(lines.join("\n"))
    }
}

/// The line of the user's script that a remedy names.
fn line_number(text: &str) -> Option<usize> {
    let (_, rest) = text.split_once("job.sh:")?;
    rest.split(|letter: char| !letter.is_ascii_digit())
        .next()?
        .parse()
        .ok()
}
