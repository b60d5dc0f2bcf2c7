//! Results go to stdout, and everything else to stderr.

use std::io::{self, BufWriter, Write};

use anyhow::{Context, Result};
use pintop_core::text::printable;
use schemars::JsonSchema;
use serde::Serialize;

/// What `--json` prints: an answer's own fields beside the schema's number.
#[derive(Serialize, JsonSchema)]
pub struct Versioned<T> {
    schema: u32,
    #[serde(flatten)]
    answer: T,
}

/// Prints a view's text, without its colours where they are unwanted.
pub fn print(text: &str) -> Result<()> {
    written(anstream::stdout().lock().write_all(text.as_bytes()))
}

pub fn print_json(answer: &impl Serialize) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    let json =
        serde_json::to_writer(&mut out, &Versioned { schema: 1, answer }).map_err(io::Error::from);
    written(json.and_then(|()| writeln!(out)).and_then(|()| out.flush()))
}

/// A reader that has seen enough and closed the pipe is no error.
fn written(result: io::Result<()>) -> Result<()> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write the answer"),
    }
}

/// One line on stderr, in one write so that the lines of many ranks do not mix.
pub fn warn(message: &str) {
    let _ = io::stderr().write_all(format!("pintop: {}\n", printable(message)).as_bytes());
}
