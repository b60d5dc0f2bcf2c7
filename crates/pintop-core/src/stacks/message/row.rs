//! One row of a table.

use crate::{
    cause::Cause,
    evidence::{CallKind, Errno, ReadFrom, Strength},
    mark::{Mark, Reporter},
    platform::Platform,
    remedy::Who,
    stack_id::StackId,
};

/// Text is matched in any case, and with each run of white space, line breaks included, as one
/// space.
#[derive(Clone, Copy, Debug)]
pub struct Message {
    /// Literal alternatives, separated by `|`. Each must begin a word, and have five bytes or more: a
    /// shorter one, which only a setting may have, is not looked for in the middle of a long log.
    pub text: &'static str,
    /// A regular expression that must match from where the text ends. The groups `host`, `rank`,
    /// `device`, `call`, `errno` and `more` (further processes that said the same) add to an
    /// error; a fact takes `name` and `value`.
    pub then: Option<&'static str>,
    /// A regular expression that must match up to where the text begins, with the same groups.
    pub after: Option<&'static str>,
    pub role: Role,
    /// A made-up line, or a few, that this row matches.
    pub example: &'static str,
    /// The library that prints it, for a row that stands outside that library's own table.
    pub stack: Option<StackId>,
    /// The errno, where only one makes the library print this.
    pub errno: Option<Errno>,
    /// It opens a block of Open MPI's help, whose fields (`Local host:`) come further down.
    pub block: bool,
    /// Libraries print it only among their debugging output, and it counts there too.
    pub counts_in_debugging: bool,
    /// The text names a signal, as healthy programs do when they set handlers. It counts only where
    /// the words around it say that a process got the signal.
    pub is_a_signal: bool,
    /// It tells of a SIGKILL, which a launcher sends to all ranks after any failure. So it does not
    /// count after another error.
    pub is_a_kill: bool,
    /// The program itself ended the job.
    pub is_an_abort: bool,
    /// A fault that has nothing to do with RDMA, so no test of limits or of the fabric is advised.
    pub is_outside_rdma: bool,
    /// Any program may print it, so it counts only on a line of a communication library.
    pub needs_a_library: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Role {
    /// This call failed, and an errno that follows is the call's.
    Fails(&'static str),
    /// The text begins a function's name; it failed if the words around it say so.
    Names,
    /// A later error of the same process, which shows which call failed. Its error text is the
    /// library's own status and no errno.
    Implies(&'static str),
    /// A transfer failed. The words that follow may give its completion's status.
    Transfer,
    Sign(Meaning),
    /// What follows from a failure elsewhere. Its symptom is all there is to go on when the log
    /// does not show that failure.
    Follows {
        what: &'static str,
        symptom: Option<Symptom>,
    },
    /// Ranks wait in a collective. The groups `group`, `member` (the rank within that group),
    /// `sequence`, `operation`, `size` and `ranks` say in which, and for whom.
    Wait(Stall),
    /// A headline of pintop's own. Its `name` is the cause, and its `value` the confidence.
    Verdict {
        is_warning: bool,
    },
    /// How a library marks its errors or warnings, matched in this very case. The message is what
    /// follows a text that ends in a space, and otherwise the whole line.
    Mark(Mark),
    /// A word of failure. It counts on a line that is about RDMA and has no other message.
    Unknown,
    /// A fault that no limit causes.
    Fault(&'static str),
    /// It looks alarming, and healthy jobs print it too.
    Noise(&'static str),
    Fact(Fact),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symptom {
    Crash,
    /// The peer's end closed the connection.
    PeerLeft,
    /// The peer did not answer, which a fault of the fabric also causes.
    PeerSilent,
    /// A collective did not end in time, which says nothing of why.
    TimedOut,
}

/// What a line says of a stalled collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stall {
    /// The rank is in this collective, and has given up.
    In,
    /// The last collective that the rank started.
    Started,
    /// The rank has launched so many collectives of one kind, at one look. It may still be running.
    Counted,
    /// These ranks have called it, and wait for the others.
    Ready,
    /// These ranks have not called it.
    Missing,
}

#[derive(Clone, Copy, Debug)]
pub struct Meaning {
    pub cause: Cause,
    /// Causes that print the same line less often.
    pub rivals: &'static [Cause],
    pub strength: Strength,
    pub clause: &'static str,
    pub advisory: bool,
    pub holds: Holds,
    /// The remedy that this very message calls for, where the cause has several.
    pub fix: Option<Fix>,
}

#[derive(Clone, Copy, Debug)]
pub struct Fix {
    pub action: FixAction,
    pub cost: &'static str,
    pub who: Who,
}

#[derive(Clone, Copy, Debug)]
pub enum FixAction {
    /// `NAME=VALUE NAME=VALUE`
    Set(&'static str),
    Run(&'static str),
    /// Its id, and its wording.
    Task(&'static str, &'static str),
}

/// What else leaves a library with no device to use, beside there being none.
pub const HIDES_A_DEVICE: &[Cause] = &[Cause::DeviceAccess, Cause::Provider, Cause::LinkDown];
/// The errnos of a device that may not be opened. libibverbs' second try turns the others to ENOENT.
pub const REFUSALS: &[Errno] = &[Errno::EACCES, Errno::EPERM, Errno::ENOENT];

/// When a sign counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holds {
    Always,
    /// Only if nothing else explains the job's end.
    Alone,
    /// In full unless the job's first error is a call that makes something else. The kernel's log,
    /// for one, also tells of other jobs.
    For(&'static [CallKind]),
    /// Only if the log does not state a rank's memlock limit.
    WithoutLimit,
    /// Only if the first error is a call of one of these kinds.
    Beside(&'static [CallKind]),
    /// Only if no call failed with an errno other than these.
    WithErrno(&'static [Errno]),
    /// Jobs print it harmlessly on one node, or on nodes with no adapter. In full only if the log
    /// shows an adapter or several nodes.
    WhereRdmaIsNeeded,
}

/// What the `value` of a fact is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fact {
    /// In units of so many bytes, with the hard limit as `hard`. Where it is not said whose limit
    /// this is, the text before it tells.
    Memlock(u64, Option<ReadFrom>),
    /// A rank has some limit, though a line that is cut off may not say which.
    MemlockIsFinite,
    Nofile(Option<ReadFrom>),
    /// The library's version.
    Version,
    /// A wording that the library dropped after this release.
    VersionUpTo(u32, u32),
    /// The text begins a device's name.
    Device,
    /// The job uses this driver.
    Driver(&'static str),
    /// A module parameter.
    Parameter,
    /// A line of `ibv_devinfo -v`.
    Capability,
    /// A line of `rdma resource`.
    Resources,
    /// `hca_object` in `rdma.max`.
    RdmaCgroup,
    MaxMapCount,
    /// `wc -l` of a process's `maps`.
    Mappings,
    /// In units of so many bytes.
    Ram(u64),
    /// The text begins an environment variable's name.
    Variable,
    /// An MCA parameter.
    Mca,
    /// A launcher's options.
    Launch,
    /// The job uses this vendor's GPUs.
    Gpu(&'static str),
    /// The address of a buffer on a GPU.
    GpuAddress,
    /// A peer-memory module is loaded.
    PeerMemory,
    /// The job runs in this container, under this scheduler, or by this launcher.
    Platform(Platform),
    /// Where `pintop run` left its records.
    Records,
    /// The state of a port, whose number is the `name`.
    PortState,
    /// A port has come up.
    PortCameUp,
    /// The ports that UCX says it could use, as it quotes them.
    UsablePorts,
    /// How many ranks a communicator has.
    Ranks,
    /// How many nodes a communicator spans.
    Nodes,
    /// The nodes are set up for RDMA, or the job spans several.
    NeedsRdma,
    /// The library found an adapter that works.
    UsesRdma,
    /// The library's warnings are switched on.
    Warnings,
    /// The job has this library, which marks no lines.
    Uses(Reporter),
    /// The network is Slingshot, which has no verbs device.
    Slingshot,
    /// libfabric has tried its providers, and one works.
    ChoseProvider,
    /// A channel sends straight from a GPU's memory.
    GpuDirect,
    /// The job, or its step, came to a good end.
    Succeeded,
}
