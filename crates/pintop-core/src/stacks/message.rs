//! What a library prints, and what that means. The tables are plain data; pintop-logs does the
//! matching.

use crate::{
    Cause,
    evidence::{CallKind, Errno, ReadFrom, Strength},
};

/// Text is matched in any case, and with each run of white space, line breaks included, as one
/// space.
#[derive(Clone, Copy, Debug)]
pub struct Message {
    /// Literal alternatives, separated by `|`. Each must begin a word.
    pub text: &'static str,
    /// A regular expression that must match from where the text ends. The groups `host`, `rank`,
    /// `device`, `call` and `more` (further processes that said the same) add to an error; a
    /// fact takes `name` and `value`.
    pub then: Option<&'static str>,
    /// A regular expression that must match up to where the text begins, with the same groups.
    pub after: Option<&'static str>,
    pub role: Role,
    /// The errno, where only one makes the library print this.
    pub errno: Option<Errno>,
    /// It opens a block of Open MPI's help, whose fields (`Local host:`) come further down.
    pub block: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Role {
    /// This call failed, and an errno that follows is the call's.
    Fails(&'static str),
    /// The text begins a function's name; it failed if the words around it say so.
    Names,
    /// A later error of the same process, which betrays the call that failed. Its error text is the
    /// library's own status and no errno.
    Implies(&'static str),
    Sign(Meaning),
    /// What follows from a failure elsewhere; `alone` is what it points to when the log shows none.
    Follows {
        what: &'static str,
        alone: Option<&'static str>,
    },
    /// A fault that no limit causes.
    Fault(&'static str),
    /// It looks alarming, and healthy jobs print it too.
    Noise(&'static str),
    Fact(Fact),
}

#[derive(Clone, Copy, Debug)]
pub struct Meaning {
    pub cause: Cause,
    pub strength: Strength,
    pub clause: &'static str,
    pub advisory: bool,
    pub holds: Holds,
}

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
    /// A peer-memory module is loaded.
    PeerMemory,
}

const fn message(text: &'static str, role: Role) -> Message {
    Message {
        text,
        then: None,
        after: None,
        role,
        errno: None,
        block: false,
    }
}

pub const fn fails(text: &'static str, call: &'static str) -> Message {
    message(text, Role::Fails(call))
}

pub const fn names(text: &'static str) -> Message {
    message(text, Role::Names)
}

pub const fn implies(text: &'static str, call: &'static str) -> Message {
    message(text, Role::Implies(call))
}

pub const fn sign(
    text: &'static str,
    strength: Strength,
    cause: Cause,
    clause: &'static str,
) -> Message {
    message(
        text,
        Role::Sign(Meaning {
            cause,
            strength,
            clause,
            advisory: false,
            holds: Holds::Always,
        }),
    )
}

pub const fn follows(text: &'static str, what: &'static str) -> Message {
    message(text, Role::Follows { what, alone: None })
}

/// What a process sees when its peer has died, and also when the fabric is at fault.
pub const fn lost_peer(text: &'static str, what: &'static str) -> Message {
    let alone =
        "a peer stopped answering: it died first, or the fabric or its settings are at fault";
    message(
        text,
        Role::Follows {
            what,
            alone: Some(alone),
        },
    )
}

pub const fn unready_peer(text: &'static str) -> Message {
    let alone = "a peer that was alive had no receive posted: it fell behind, or could not make more buffers";
    message(
        text,
        Role::Follows {
            what: "a peer was not ready to receive",
            alone: Some(alone),
        },
    )
}

pub const fn dead_firmware(text: &'static str) -> Message {
    fault(text, "the adapter's firmware stopped working")
}

pub const fn crash(text: &'static str) -> Message {
    let alone = "a process crashed, with no failed call before it";
    message(
        text,
        Role::Follows {
            what: "a process crashed",
            alone: Some(alone),
        },
    )
}

pub const fn fault(text: &'static str, what: &'static str) -> Message {
    message(text, Role::Fault(what))
}

pub const fn noise(text: &'static str, what: &'static str) -> Message {
    message(text, Role::Noise(what))
}

pub const fn fact(text: &'static str, fact: Fact, then: &'static str) -> Message {
    message(text, Role::Fact(fact)).then(then)
}

pub const fn mention(text: &'static str, fact: Fact) -> Message {
    message(text, Role::Fact(fact))
}

pub const fn version(text: &'static str) -> Message {
    fact(
        text,
        Fact::Version,
        r"(?: version)?[ :=/@)-]{1,3}v?(?<value>\d{1,2}\.\d{1,2}(?:\.\d{1,2})?)",
    )
}

impl Message {
    pub const fn then(self, pattern: &'static str) -> Self {
        Self {
            then: Some(pattern),
            ..self
        }
    }

    pub const fn after(self, pattern: &'static str) -> Self {
        Self {
            after: Some(pattern),
            ..self
        }
    }

    pub const fn errno(self, errno: Errno) -> Self {
        Self {
            errno: Some(errno),
            ..self
        }
    }

    pub const fn block(self) -> Self {
        Self {
            block: true,
            ..self
        }
    }

    /// Open MPI's count of the further processes that sent one help message.
    pub const fn counted(self) -> Self {
        self.after(r"(?<more>\d+) more process(?:es have| has) ")
    }

    /// A sign after which the job goes on.
    pub const fn advisory(mut self) -> Self {
        if let Role::Sign(meaning) = &mut self.role {
            meaning.advisory = true;
        }
        self
    }

    pub const fn holds(mut self, holds: Holds) -> Self {
        if let Role::Sign(meaning) = &mut self.role {
            meaning.holds = holds;
        }
        self
    }
}
