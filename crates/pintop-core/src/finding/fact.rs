//! The facts under a finding's headline, and their wording.

use super::{difference::Difference, subject::Part};
use crate::{
    call_path::call_path,
    evidence::{
        Completion, Ending, Failure, FirmwareRefusal, Frame, Holder, Object, Path, Port,
        PortChange, Site,
    },
    figure::{Figure, Reading},
    note::Note,
    text::abridged,
    units::{Unit, duration, percent},
};

const MOST_HOLDERS: usize = 4;
const MOST_GIDS: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub enum Fact {
    FailedCall(Box<Failure>),
    /// Innermost first.
    CalledFrom(Vec<Frame>),
    Firmware(FirmwareRefusal),
    Completion(Completion),
    /// The way to the peer, from this device.
    Path(Option<String>, Path),
    Ended(Part, Ending),
    /// A line of a log, with its file and number.
    Quoted(String),
    /// What a message or an errno means, in a clause.
    Means(String),
    /// What speaks against the cause, in a clause.
    Against(String),
    /// A limit's gauge, and words to follow it that say which limit that is.
    InUse(Reading, String),
    /// A limit's gauge, with the share that is used.
    Share(Reading),
    /// The same at its highest.
    Peak(Reading),
    /// The same for a job that has not run.
    Needs(Reading),
    Growth {
        per_second: f64,
        unit: Unit,
    },
    /// The processes that hold objects of one kind, the largest holder first. The kind is given
    /// where the headline does not name it.
    Holders(Option<Object>, Vec<HolderCount>),
    /// A call site, and its share of what the process holds.
    HeldBy(f64, Site),
    /// The first call site piles up things of this name, at this rate for each second. Unless that
    /// is certain, a cache may be what keeps their memory.
    Leak {
        noun: &'static str,
        is_certain: bool,
        rate: Option<(f64, Unit)>,
    },
    /// Settings that bound a cache, and have not bounded the use.
    InVain(String),
    /// Who set a limit.
    SetBy {
        description: String,
        inferred: bool,
    },
    /// A variable of the job, and its value.
    Setting(String, String),
    /// The same, and the configuration file that it is from.
    SettingInFile(String, String, String),
    /// A port of this device.
    Port(String, Port),
    /// The addresses of a port of this device.
    Gids(String, Port),
    PortChange(PortChange),
    Differs(Box<Difference>),
    /// The MTU with which these ranks connected.
    Mtu {
        bytes: u32,
        ranks: String,
        hosts: String,
    },
    /// A rule's own explanation. No logic looks into it.
    Remark(Note),
}

#[derive(Clone, Debug, PartialEq)]
pub struct HolderCount {
    pub holder: Holder,
    pub objects: Figure,
}

impl Fact {
    pub fn remark(label: &str, text: impl Into<String>) -> Self {
        Self::Remark(Note::new(label, text))
    }

    pub fn note(&self) -> Note {
        let (label, text) = match self {
            Self::FailedCall(failure) if failure.survived => {
                ("call", format!("{failure}; the process carried on"))
            }
            Self::FailedCall(failure) => ("call", failure.to_string()),
            Self::CalledFrom(stack) => ("from", call_path(stack)),
            Self::Firmware(refusal) => ("firmware", refusal.to_string()),
            Self::Completion(completion) => ("status", completion.to_string()),
            Self::Path(device, path) => ("path", path_words(device.as_deref(), path)),
            Self::Ended(process, ending) => ("ending", format!("{process} {ending}")),
            Self::Quoted(line) => ("log", line.clone()),
            Self::Means(clause) => ("means", clause.clone()),
            Self::Against(clause) => ("against", clause.clone()),
            Self::InUse(reading, which) => ("in use", format!("{reading}{which}")),
            Self::Share(reading) => ("in use", with_share(*reading)),
            Self::Peak(reading) => ("peak", with_share(*reading)),
            Self::Needs(reading) => ("needs", with_share(*reading)),
            Self::Growth { per_second, unit } => ("growth", pace(*per_second, *unit)),
            Self::Holders(object, holdings) => ("holders", holders(*object, holdings)),
            Self::HeldBy(share, site) => {
                let (share, path) = (percent(*share), site.live_call_path());
                ("held by", format!("{share:>4}  {site}  {path}"))
            }
            Self::Leak {
                noun,
                is_certain,
                rate,
            } => {
                let rate = rate.map(|(rate, unit)| format!(", at {}", pace(rate, unit)));
                let rate = rate.unwrap_or_default();
                match is_certain {
                    true => (
                        "leak",
                        format!("{noun}s pile up{rate}; no cache bound frees what is in use"),
                    ),
                    false => (
                        "leak?",
                        format!("{noun}s pile up{rate}, or else the cache keeps their buffers"),
                    ),
                }
            }
            Self::InVain(settings) => (
                "tried",
                format!(
                    "{settings} is in force and changed nothing: this memory is in use, not idle in the cache"
                ),
            ),
            Self::SetBy {
                description,
                inferred: true,
            } => ("set by", format!("{description} (inferred)")),
            Self::SetBy { description, .. } => ("set by", description.clone()),
            Self::Setting(name, value) => ("setting", format!("{name}={value}")),
            Self::SettingInFile(name, value, file) => {
                ("setting", format!("{name}={value}, in {file}"))
            }
            Self::Port(device, port) => ("port", port_words(device, port)),
            Self::Gids(device, port) => ("GIDs", gids(device, port)),
            Self::PortChange(change) => ("port", change_words(change)),
            Self::Differs(it) => (
                "differs",
                format!("{}: {}, not {}", it.what, it.value, it.usual),
            ),
            Self::Mtu {
                bytes,
                ranks,
                hosts,
            } => match ranks.as_str() {
                "" => ("MTU", format!("{bytes} on {hosts}")),
                _ if ranks.contains(['-', ',']) => {
                    ("MTU", format!("{bytes} in ranks {ranks} on {hosts}"))
                }
                _ => ("MTU", format!("{bytes} in rank {ranks} on {hosts}")),
            },
            Self::Remark(note) => return note.clone(),
        };
        Note::new(label, text)
    }
}

fn with_share(reading: Reading) -> String {
    match reading.gauge.share() {
        Some(share) => format!("{reading} ({})", percent(share)),
        None => reading.to_string(),
    }
}

/// `194 a second`, `35 a minute`
fn pace(per_second: f64, unit: Unit) -> String {
    let periods = [(1.0, "a second"), (60.0, "a minute"), (3600.0, "an hour")];
    let (seconds, period) = periods
        .into_iter()
        .find(|(seconds, _)| per_second * seconds >= 10.0)
        .unwrap_or((86_400.0, "a day"));
    let amount = unit.show((per_second * seconds).round() as u64);
    format!("{amount} {period}")
}

fn holders(object: Option<Object>, holdings: &[HolderCount]) -> String {
    let unit = object.map_or(String::new(), |object| format!(" {}s", object.short()));
    let each = holdings
        .iter()
        .map(|held| format!("{} holds {}{unit}", held.holder.name(), held.objects));
    abridged(each, MOST_HOLDERS, ", ")
}

/// `from mlx5_0:1, GID 3 (::ffff:192.0.2.1) to ::ffff:198.51.100.7, MTU 4096`
fn path_words(device: Option<&str>, path: &Path) -> String {
    let port = device.map(|device| match path.port {
        Some(port) => format!("{device}:{port}"),
        None => device.into(),
    });
    let gid = match (path.gid_index, &path.local_gid) {
        (Some(index), Some(gid)) => Some(format!("GID {index} ({gid})")),
        (Some(index), None) => Some(format!("GID {index}")),
        (None, gid) => gid.clone(),
    };
    let local: Vec<String> = port.into_iter().chain(gid).collect();
    let lid = path.remote_lid.map(|lid| format!("LID {lid}"));
    let parts = [
        (!local.is_empty()).then(|| format!("from {}", local.join(", "))),
        (path.remote_gid.clone().or(lid)).map(|peer| format!("to {peer}")),
        path.mtu.map(|mtu| format!("with MTU {mtu}")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

fn port_words(device: &str, port: &Port) -> String {
    let physical = (port.physical_state.as_ref())
        .map(|state| format!(" (physical state {state})"))
        .unwrap_or_default();
    let (number, state) = (port.number, &port.state);
    match port.link_layer.as_str() {
        "" => format!("{device}:{number} is {state}{physical}"),
        layer => format!("{device}:{number}, {layer}, is {state}{physical}"),
    }
}

fn gids(device: &str, port: &Port) -> String {
    let each = port
        .gids
        .iter()
        .flatten()
        .map(|gid| match gid.roce_version {
            Some(version) => format!("{} ({}, RoCE v{version})", gid.index, gid.address),
            None => format!("{} ({})", gid.index, gid.address),
        });
    match abridged(each, MOST_GIDS, ", ").as_str() {
        "" => format!("{device}:{} has none", port.number),
        list => format!("{device}:{} has {list}", port.number),
    }
}

fn change_words(change: &PortChange) -> String {
    let after = (change.after)
        .map(|seconds| format!(" after {}", duration(seconds)))
        .unwrap_or_default();
    let (device, port, state) = (&change.device, change.port, &change.state);
    format!("{device}:{port} became {state}{after}")
}
