//! Starts the command, and waits for it.

use std::{ffi::OsString, io, os::fd::AsFd, process::Command};

use pintop_core::{
    evidence::Ending,
    launch::Identity,
    units::{Bytes, Pid},
};
use pintop_node::Root;
use rustix::event::{PollFd, PollFlags, poll};

use super::{child, connection::Connection, preparation, signals::Relay, stderr::Stderr};
use crate::{
    library::{self, Installed},
    protocol::{Hello, Settings, Word},
    shrink,
};

pub struct Options {
    pub command: Vec<OsString>,
    pub identity: Identity,
    pub settings: Settings,
    /// Variables to add for the command.
    pub variables: Vec<(String, String)>,
    /// A soft memlock limit to give the command; `Some(None)` for unlimited.
    pub memlock: Option<Option<Bytes>>,
    /// Whether stderr takes colours.
    pub is_coloured: bool,
}

struct Tracer {
    relay: Relay,
    library: Installed,
    connection: Connection,
}

/// Call it before the program has any other thread. `warn` prints one line.
pub fn run(options: &Options, warn: impl Fn(&str)) -> Ending {
    let program = &options.command[0];
    let plain = || {
        let mut command = Command::new(program);
        command
            .args(&options.command[1..])
            .envs(options.variables.iter().cloned());
        child::limit_memlock(&mut command, options.memlock);
        command
    };
    let unstarted = |error: io::Error| {
        warn(&format!("cannot run {}: {error}", program.display()));
        // As a shell does.
        Ending::Exit(if error.kind() == io::ErrorKind::NotFound {
            127
        } else {
            126
        })
    };
    let step_aside = |error: io::Error| {
        warn(&format!("running untraced: {error}"));
        unstarted(child::become_command(plain()))
    };
    let root = Root::live();
    let inherited = root
        .names("/proc/self/fd")
        .into_iter()
        .filter_map(|name| name.parse().ok());
    // The listing had a descriptor of its own, whose number will be used again.
    let is_open = |fd: &i32| root.link(&format!("/proc/self/fd/{fd}")).is_some();
    let inherited: Vec<i32> = inherited.filter(|fd| *fd != 2).filter(is_open).collect();
    let Tracer {
        mut relay,
        library,
        mut connection,
    } = match start_tracer(options, &inherited) {
        Ok(tracer) => tracer,
        Err(error) => return step_aside(error),
    };
    let mut command = plain();
    preparation::preload(&mut command, &library.path, connection.name());
    let mut stderr = Stderr::new();
    let ending = match child::spawn(&mut command) {
        Ok(child) => {
            let pid = Pid(child.id());
            child::close_all(&inherited);
            connection.send(Word::Started(pid));
            drop(command);
            shrink::heap();
            shrink::program();
            wait(pid, &mut relay, &mut connection, &mut stderr)
        }
        // We may have taken what the command needed to start.
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::WouldBlock | io::ErrorKind::OutOfMemory
            ) =>
        {
            drop((relay, connection));
            return step_aside(error);
        }
        Err(error) => unstarted(error),
    };
    drop(relay);
    connection.finish(ending, &mut stderr);
    drop(library.descriptor);
    ending
}

fn start_tracer(options: &Options, inherited: &[i32]) -> io::Result<Tracer> {
    crate::room::check_room()?;
    let relay = Relay::start(inherited)?;
    let hello = Hello {
        program: options.command[0].clone(),
        identity: options.identity.clone(),
        lacks_library: preparation::lacks_library(&options.command[0]),
        is_coloured: options.is_coloured,
    };
    Ok(Tracer {
        relay,
        library: library::install()?,
        connection: Connection::open(&options.settings, &hello)?,
    })
}

fn wait(child: Pid, relay: &mut Relay, connection: &mut Connection, stderr: &mut Stderr) -> Ending {
    loop {
        if let Some(ending) = relay.work(child) {
            return ending;
        }
        let signals = relay.signals();
        let all = [
            Some(signals),
            relay.witness(),
            connection.socket().map(AsFd::as_fd),
        ];
        let mut entries =
            all.map(|fd| PollFd::from_borrowed_fd(fd.unwrap_or(signals), PollFlags::IN));
        let timeout = stderr.until_check().and_then(|it| it.try_into().ok());
        let _ = poll(&mut entries, timeout.as_ref());
        connection.pass_on(stderr);
        stderr.follow(child);
    }
}
