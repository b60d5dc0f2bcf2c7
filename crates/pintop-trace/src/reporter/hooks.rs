//! Runs the user's `--on-warning` and `--on-error` commands.

use std::{
    ffi::OsStr,
    io::{self, Read},
    process::{Command, Stdio},
    sync::mpsc::Sender,
};

use pintop_abi::link::VARIABLE;
use pintop_core::finding::Finding;

use super::request::{Audience, Message};
use crate::threads;

/// Of what a command prints, the job's stderr gets this much.
const MOST_OUTPUT: u64 = 4096;

/// It runs beside the job, which does not wait for it.
pub fn run(
    flag: &'static str,
    script: &OsStr,
    finding: &Finding,
    audience: &Audience,
    results: &Sender<Message>,
) {
    let mut command = Command::new("/bin/sh");
    command
        .arg("-c")
        .arg(script)
        .env("PINTOP_CAUSE", finding.cause.id())
        .env("PINTOP_MESSAGE", finding.summary())
        .env(&*VARIABLE.to_string_lossy(), "")
        .env_remove(crate::protocol::Settings::VARIABLE)
        .stdin(Stdio::null());
    let (audience, results) = (audience.clone(), results.clone());
    let cannot = move |error| format!("pintop: cannot run the {flag} command: {error}\n");
    // It is started here, since the collector may end before another thread has had its turn.
    let started = start(command);
    let _ = threads::spawn("pintop-hook", move || {
        let finish = |Started {
                          mut child,
                          mut output,
                      }| {
            let mut printed = Vec::new();
            output
                .by_ref()
                .take(MOST_OUTPUT)
                .read_to_end(&mut printed)?;
            io::copy(&mut output, &mut io::sink())?;
            let (status, mut text) = (
                child.wait()?,
                String::from_utf8_lossy(&printed).into_owned(),
            );
            if !status.success() {
                text += &format!("pintop: the {flag} command ended with {status}\n");
            }
            Ok(text)
        };
        let text = started.and_then(finish).unwrap_or_else(cannot);
        let _ = results.send(Message::HookOutput(audience, text));
    });
}

struct Started {
    child: std::process::Child,
    output: io::PipeReader,
}

fn start(mut command: Command) -> io::Result<Started> {
    let (output, input) = io::pipe()?;
    let child = command.stdout(input.try_clone()?).stderr(input).spawn()?;
    Ok(Started { child, output })
}
