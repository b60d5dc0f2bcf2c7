//! `stuck`, and what a record keeps of a hang.

mod harmless;
mod slurm;
mod two_hosts;
mod yama;

use pintop_lab::Ran;
use serde_json::{Value, json};

/// The place of the line in `lab/programs/hanging.c` that ends with this comment.
fn line(comment: &str) -> String {
    let mut lines = include_str!("../../../programs/hanging.c").lines();
    let index = lines.position(|it| it.ends_with(&format!("// {comment}")));
    format!("hanging.c:{}", index.unwrap() + 1)
}

/// The exit status, the cause, and each group's ranks, line and call.
fn gist(ran: &Ran) -> Value {
    let answer = ran.json();
    let groups = answer["groups"].as_array().unwrap().iter();
    let groups = Vec::from_iter(groups.map(|it| json!([it["ranks"], it["line"], it["call"]])));
    json!([ran.status, answer["findings"][0]["cause"], groups])
}

/// That of `hanging read` with two ranks.
fn blocked_in_a_read() -> Value {
    json!([
        1,
        "rank-behind",
        [
            [[1], line("READ"), "read"],
            [[0], line("REDUCE"), "MPI_Allreduce"]
        ]
    ])
}
