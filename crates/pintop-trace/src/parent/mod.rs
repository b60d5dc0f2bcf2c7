//! Runs a command as its parent, like `time`. Whatever of ours fails, the command runs on.

mod child;
mod signals;

use std::{
    ffi::{OsStr, OsString},
    io,
    os::unix::ffi::OsStrExt,
    path::PathBuf,
    process::Command,
    sync::{Arc, Mutex, atomic::Ordering, mpsc},
    time::Duration,
};

pub use child::{end_as, restore_inherited};
use pintop_core::{
    evidence::Ending,
    launch::{Environment, Identity},
    units::{Bytes, Pid},
};
use pintop_node::Root;
use pintop_record::{Header, Record};

use crate::{
    Notice, live,
    neighbours::Table,
    scribe::Scribe,
    shared::{self, Shared},
    spawn,
    symbols::Symbols,
    watcher::{Finish, Watcher},
};

/// How long the job waits for our last record, should the file system hang.
const LINGER: Duration = Duration::from_secs(10);

pub struct Options {
    pub command: Vec<OsString>,
    pub identity: Identity,
    /// Where the job's records go.
    pub directory: PathBuf,
    /// Seconds that use must keep growing before a warning.
    pub warn_after: f64,
    /// Variables to add for the command.
    pub variables: Vec<(String, String)>,
    /// A soft memlock limit to give the command; `Some(None)` for unlimited.
    pub memlock: Option<Option<Bytes>>,
    /// The argument that makes this program run [`crate::symbols::serve`].
    pub symbolizer: &'static str,
}

/// Hydra gives a launch no id in the environment, but tells all its proxies the same port of
/// mpiexec.
pub fn identify(environment: &Environment) -> Identity {
    let mut identity = Identity::from_environment(environment);
    if identity.launch.is_none() && identity.rank.is_some() {
        let root = Root::live();
        let parent = |pid: &Pid| Some(root.process(*pid).status().ok()?.parent);
        identity.launch = std::iter::successors(Some(Pid(std::process::id())), parent)
            .skip(1)
            .take(4)
            .find_map(|pid| {
                let words = root.process(pid).arguments().ok()?;
                words
                    .iter()
                    .skip_while(|word| *word != "--control-port")
                    .nth(1)
                    .cloned()
            });
    }
    identity
}

/// Call it before the program has any other thread.
pub fn run(options: Options, announce: impl Fn(Notice) + Send + Sync + 'static) -> Ending {
    let announce = Arc::new(announce);
    let untraced = |error: io::Error| Notice::Trouble(format!("running untraced: {error}"));
    let unstarted = |error: io::Error| {
        announce(Notice::Trouble(format!(
            "cannot run {}: {error}",
            options.command[0].display()
        )));
        // As a shell does.
        let ending = Ending::Exit(if error.kind() == io::ErrorKind::NotFound {
            127
        } else {
            126
        });
        let node = Root::live().node();
        let header = Header::new(
            &options.command[0],
            &options.identity,
            &node,
            crate::wall_clock(),
        );
        let (record, directory) = (
            Record::unstarted(header, node, ending),
            options.directory.clone(),
        );
        let (saved, is_saved) = mpsc::channel();
        let _ = spawn("pintop-record", move || {
            _ = saved.send(record.save(&directory))
        });
        let _ = is_saved.recv_timeout(LINGER);
        ending
    };
    let plain = || {
        let mut command = Command::new(&options.command[0]);
        command
            .args(&options.command[1..])
            .envs(options.variables.iter().cloned());
        child::limit_memlock(&mut command, options.memlock);
        command
    };
    let step_aside = |error: io::Error| {
        announce(untraced(error));
        unstarted(child::become_command(plain()))
    };
    let (relay, shared) =
        match signals::Relay::start().and_then(|relay| Ok((relay, Shared::new()?))) {
            Ok(parts) => parts,
            Err(error) => return step_aside(error),
        };
    let mut command = plain();
    preload(&mut command, &shared);
    let (ring, library) = (shared.ring, shared.library_path.clone());
    let baseline = crate::traced::OomKills::now();
    let pid = match child::spawn(&mut command) {
        Ok(child) => Pid(child.id()),
        // We or the witness may have taken what the command needed to start.
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::WouldBlock | io::ErrorKind::OutOfMemory
            ) =>
        {
            drop(relay);
            return step_aside(error);
        }
        Err(error) => return unstarted(error),
    };

    let (finish, (done, is_done)) = (Arc::new(Finish::default()), mpsc::channel::<()>());
    let (for_watcher, for_scribe) = (finish.clone(), announce.clone());
    // This thread only relays signals, so that nothing slow or broken can keep them from the
    // command.
    let started = spawn("pintop-watch", move || {
        let _stop_tracing = StopTracing(ring);
        let table = Table::join(&options.directory, &options.identity);
        let symbols = Arc::new(Symbols::new(options.symbolizer));
        let scribe = Scribe::new(
            options.directory.clone(),
            table.clone(),
            symbols.clone(),
            for_scribe.clone(),
        );
        let (drafts, inbox) = mpsc::channel();
        let watcher = Arc::new(Mutex::new(Watcher::new(
            (ring, &library),
            pid,
            &options,
            table,
            baseline,
            drafts,
        )));
        let for_live = watcher.clone();
        let _ = spawn("pintop-live", move || live::serve(&for_live, &symbols));
        match scribe
            .and_then(|scribe| spawn("pintop-scribe", move || scribe.work(ring, &inbox, done)))
        {
            Ok(()) => Watcher::work(&watcher, &for_watcher),
            Err(error) => for_scribe(untraced(error)),
        }
    });
    if let Err(error) = started {
        ring.stopped.store(1, Ordering::Relaxed);
        announce(untraced(error));
    }

    let ending = relay.until_end_of(pid);
    let _ = finish.set(ending);
    shared::wake(ring);
    let _ = is_done.recv_timeout(LINGER);
    // Processes that outlive the command must not wait for us.
    ring.stopped.store(1, Ordering::Relaxed);
    ending
}

/// Lets the job run on at full speed if the watcher ends, however it does.
struct StopTracing(&'static pintop_abi::ring::Ring);

impl Drop for StopTracing {
    fn drop(&mut self) {
        self.0.stopped.store(1, Ordering::Relaxed);
    }
}

fn preload(command: &mut Command, shared: &Shared) {
    let ring_variable = OsStr::from_bytes(pintop_abi::RING_VARIABLE.to_bytes());
    let before = |name: &OsStr| std::env::var_os(name).unwrap_or_default();
    // Under another `pintop run`, two copies of the library would report every object twice.
    let outer = PathBuf::from(before(ring_variable));
    let is_outer = |library: &OsStr| {
        outer
            .parent()
            .is_some_and(|directory| std::path::Path::new(library).parent() == Some(directory))
    };
    let inherited = before("LD_PRELOAD".as_ref());
    let others = inherited
        .as_bytes()
        .split(|byte| b": ".contains(byte))
        .map(OsStr::from_bytes);
    let others = others.filter(|library| !library.is_empty() && !is_outer(library));
    let libraries: Vec<&OsStr> = std::iter::once(shared.library_path.as_ref())
        .chain(others)
        .collect();
    // AddressSanitizer refuses to start unless it is the first library.
    let mut sanitizer = OsString::from("verify_asan_link_order=0:");
    sanitizer.push(before("ASAN_OPTIONS".as_ref()));
    command
        .env("LD_PRELOAD", libraries.join(OsStr::new(":")))
        .env(ring_variable, &shared.ring_path)
        .env("ASAN_OPTIONS", sanitizer);
}
