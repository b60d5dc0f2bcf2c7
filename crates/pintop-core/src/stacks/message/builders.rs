//! The functions with which tables are written.

use super::row::{Fact, Fix, FixAction, Holds, Meaning, Message, Role, Stall, Symptom};
use crate::{
    cause::Cause,
    evidence::{Errno, Strength},
    mark::{Layer, Level, Mark, Reporter},
    platform::Platform,
    remedy::Who,
    stack_id::StackId,
};

/// A row that has no example yet, and so cannot stand in a table.
#[derive(Clone, Copy, Debug)]
pub struct UnfinishedMessage(Message);

pub const fn message(text: &'static str, role: Role) -> UnfinishedMessage {
    UnfinishedMessage(Message {
        text,
        example: "",
        stack: None,
        then: None,
        after: None,
        role,
        errno: None,
        block: false,
        counts_in_debugging: false,
        is_a_signal: false,
        is_a_kill: false,
        is_an_abort: false,
        is_outside_rdma: false,
        needs_a_library: false,
    })
}

pub const fn mark(text: &'static str, reporter: Reporter, level: Level) -> UnfinishedMessage {
    message(
        text,
        Role::Mark(Mark {
            reporter,
            level,
            layer: None,
        }),
    )
}

pub const fn fails(text: &'static str, call: &'static str) -> UnfinishedMessage {
    message(text, Role::Fails(call))
}

pub const fn names(text: &'static str) -> UnfinishedMessage {
    message(text, Role::Names)
}

pub const fn implies(text: &'static str, call: &'static str) -> UnfinishedMessage {
    message(text, Role::Implies(call))
}

pub const fn sign(
    text: &'static str,
    strength: Strength,
    cause: Cause,
    clause: &'static str,
) -> UnfinishedMessage {
    message(
        text,
        Role::Sign(Meaning {
            cause,
            rivals: &[],
            strength,
            clause,
            advisory: false,
            holds: Holds::Always,
            fix: None,
        }),
    )
}

pub const fn transfer(text: &'static str) -> UnfinishedMessage {
    message(text, Role::Transfer)
}

pub const fn follows(text: &'static str, what: &'static str) -> UnfinishedMessage {
    message(
        text,
        Role::Follows {
            what,
            symptom: None,
        },
    )
}

pub const fn symptom(
    text: &'static str,
    symptom: Symptom,
    what: &'static str,
) -> UnfinishedMessage {
    message(
        text,
        Role::Follows {
            what,
            symptom: Some(symptom),
        },
    )
}

pub const fn wait(text: &'static str, stall: Stall) -> UnfinishedMessage {
    message(text, Role::Wait(stall))
}

pub const fn dead_firmware(text: &'static str) -> UnfinishedMessage {
    fault(text, "the adapter's firmware stopped working")
}

pub const fn crash(text: &'static str) -> UnfinishedMessage {
    symptom(text, Symptom::Crash, "a process crashed")
}

pub const fn platform(text: &'static str, platform: Platform) -> UnfinishedMessage {
    mention(text, Fact::Platform(platform))
}

pub const fn fault(text: &'static str, what: &'static str) -> UnfinishedMessage {
    message(text, Role::Fault(what))
}

pub const fn noise(text: &'static str, what: &'static str) -> UnfinishedMessage {
    message(text, Role::Noise(what))
}

pub const fn fact(text: &'static str, fact: Fact, then: &'static str) -> UnfinishedMessage {
    message(text, Role::Fact(fact)).then(then)
}

pub const fn mention(text: &'static str, fact: Fact) -> UnfinishedMessage {
    message(text, Role::Fact(fact))
}

pub const fn version(text: &'static str) -> UnfinishedMessage {
    fact(
        text,
        Fact::Version,
        r"(?: version)?[ :=/@)-]{1,3}v?(?<value>\d{1,2}\.\d{1,2}(?:\.\d{1,2})?)",
    )
}

impl UnfinishedMessage {
    /// Finishes the row.
    pub const fn example(mut self, line: &'static str) -> Message {
        self.0.example = line;
        self.0
    }

    pub const fn printed_by(mut self, stack: StackId) -> Self {
        self.0.stack = Some(stack);
        self
    }

    pub const fn then(mut self, pattern: &'static str) -> Self {
        self.0.then = Some(pattern);
        self
    }

    pub const fn after(mut self, pattern: &'static str) -> Self {
        self.0.after = Some(pattern);
        self
    }

    pub const fn errno(mut self, errno: Errno) -> Self {
        self.0.errno = Some(errno);
        self
    }

    pub const fn block(mut self) -> Self {
        self.0.block = true;
        self
    }

    pub const fn even_in_debugging(mut self) -> Self {
        self.0.counts_in_debugging = true;
        self
    }

    pub const fn outside_rdma(mut self) -> Self {
        self.0.is_outside_rdma = true;
        self
    }

    pub const fn of_a_library(mut self) -> Self {
        self.0.needs_a_library = true;
        self
    }

    /// A mark's layer, where its line names none.
    pub const fn about(mut self, layer: Layer) -> Self {
        if let Role::Mark(mark) = &mut self.0.role {
            mark.layer = Some(layer);
        }
        self
    }

    pub const fn signal(mut self) -> Self {
        self.0.is_a_signal = true;
        self
    }

    pub const fn kill(mut self) -> Self {
        self.0.is_a_kill = true;
        self
    }

    pub const fn abort(mut self) -> Self {
        self.0.is_an_abort = true;
        self
    }

    pub const fn or(mut self, rivals: &'static [Cause]) -> Self {
        if let Role::Sign(meaning) = &mut self.0.role {
            meaning.rivals = rivals;
        }
        self
    }

    pub const fn fix(self, action: &'static str, cost: &'static str) -> Self {
        self.with_fix(Who::User, FixAction::Set(action), cost)
    }

    pub const fn command(self, command: &'static str, cost: &'static str) -> Self {
        self.with_fix(Who::User, FixAction::Run(command), cost)
    }

    pub const fn admins_command(self, command: &'static str, cost: &'static str) -> Self {
        self.with_fix(Who::Admin, FixAction::Run(command), cost)
    }

    pub const fn task(self, id: &'static str, wording: &'static str, cost: &'static str) -> Self {
        self.with_fix(Who::User, FixAction::Task(id, wording), cost)
    }

    const fn with_fix(mut self, who: Who, action: FixAction, cost: &'static str) -> Self {
        if let Role::Sign(meaning) = &mut self.0.role {
            meaning.fix = Some(Fix { action, cost, who });
        }
        self
    }

    /// Open MPI's count of the further processes that sent one help message.
    pub const fn counted(self) -> Self {
        self.after(r"(?<more>\d+) more process(?:es have| has) ")
    }

    /// A sign after which the job goes on.
    pub const fn advisory(mut self) -> Self {
        if let Role::Sign(meaning) = &mut self.0.role {
            meaning.advisory = true;
        }
        self
    }

    pub const fn holds(mut self, holds: Holds) -> Self {
        if let Role::Sign(meaning) = &mut self.0.role {
            meaning.holds = holds;
        }
        self
    }
}
