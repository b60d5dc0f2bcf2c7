//! Prepares a rank's environment and its collector, and then becomes its command. Nothing of ours is
//! left between the launcher and the rank, so signals, process groups, the terminal and the exit
//! status are the command's own. Whatever of ours fails, the command runs all the same.

mod connection;
mod inherited;
mod orphan;
mod preparation;

use std::{ffi::OsString, io, process::Command};

use connection::Connection;
use pintop_core::{launch::Identity, units::Bytes};
use pintop_record::Tracing;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::{
    library,
    protocol::{Hello, Settings},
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

/// Returns only if the command cannot be started, with the status that a shell would give. Call it
/// before the program has any other thread. `warn` prints one line.
pub fn exec(options: &Options, warn: impl Fn(&str)) -> u8 {
    let program = &options.command[0];
    let mut command = Command::new(program);
    command
        .args(&options.command[1..])
        .envs(options.variables.iter().cloned());
    if let Some(soft) = options.memlock {
        let limit = Rlimit {
            current: soft.map(|bytes| bytes.0),
            ..getrlimit(Resource::Memlock)
        };
        // If it is refused, the command runs under the limit that it had.
        let _ = setrlimit(Resource::Memlock, limit);
    }
    let connection = trace(&mut command, options, &warn)
        .inspect_err(|error| warn(&format!("running untraced: {error}")));
    let error = inherited::become_command(command);
    warn(&format!("cannot run {}: {error}", program.display()));
    let status = match error.kind() {
        io::ErrorKind::NotFound => 127,
        _ => 126,
    };
    connection.iter().for_each(|it| it.report_unstarted(status));
    status
}

fn trace(command: &mut Command, options: &Options, warn: &impl Fn(&str)) -> io::Result<Connection> {
    crate::room::check_room()?;
    let (kind, file) = (
        preparation::kind_of(&options.command[0]),
        library::as_file(),
    );
    let hello = Hello {
        program: options.command[0].clone(),
        identity: options.identity.clone(),
        lacks_library: kind != preparation::Kind::Dynamic,
        needs_library: file.is_none(),
        is_coloured: options.is_coloured,
    };
    let connection = Connection::open(&options.settings, &hello)?;
    let library = file.or(connection.welcome.library.clone());
    let library = library.ok_or(io::Error::other("there is no place for the library"))?;
    if hello.lacks_library && options.identity.rank.is_none_or(|rank| rank == 0) {
        Tracing::SamplesOnly.caveat().into_iter().for_each(warn);
    }
    // The programs that a static one starts can still be traced.
    let library = (kind != preparation::Kind::Foreign).then_some(&*library);
    preparation::preload(command, library, &connection.name);
    Ok(connection)
}
