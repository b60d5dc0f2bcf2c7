//! Sets commands apart from prose.

use pintop_core::{
    platform::{Container, Scheduler},
    remedy::{Action, RaisedIn},
    text::printable,
};

pub struct Piece {
    pub text: String,
    pub is_code: bool,
}

/// What stands between two backticks is code.
pub fn pieces(text: &str) -> Vec<Piece> {
    let (text, mut pieces) = (printable(text), Vec::new());
    let mut add = |text: &str, is_code| {
        let text = text.into();
        pieces.push(Piece { text, is_code });
    };
    let mut rest = &*text;
    while let Some((before, after)) = rest.split_once('`')
        && let Some((code, after)) = after.split_once('`')
    {
        add(before, false);
        add(code, true);
        rest = after;
    }
    add(rest, false);
    pieces
}

/// Whether it is worded as a line to type or to put in a file, and not as a sentence.
pub fn is_command(action: &Action) -> bool {
    use Scheduler::{Lsf, Pbs, Slurm};
    let has_flags = |container: &Container| *container != Container::Kubernetes;
    match action {
        Action::Task(_) | Action::FewerRanksPerNode { .. } => false,
        Action::Raise { place, .. } => match place {
            RaisedIn::Daemon { .. } | RaisedIn::Login => false,
            RaisedIn::Container { container } => has_flags(container),
            _ => true,
        },
        Action::EnlargeShm { container, .. } | Action::GrantDevices { container } => {
            has_flags(container)
        }
        Action::MoreMemory { container, .. } => container.as_ref().is_some_and(has_flags),
        Action::WholeNodes { scheduler } => matches!(scheduler, Some(Slurm | Pbs | Lsf)),
        Action::AvoidHosts { scheduler, hosts } => *scheduler == Some(Slurm) && hosts.is_some(),
        _ => true,
    }
}
