//! What the job's own variables select: devices, GIDs, IP interfaces, and whether it may do without
//! RDMA.

use crate::{
    evidence::{Evidence, Source},
    finding::Fact,
    stack_id::StackId,
};

/// A variable, and the library that reads it; `None` for one that pintop cannot tell is loaded.
#[derive(Clone, Copy)]
pub struct Variable {
    pub name: &'static str,
    pub reader: Option<StackId>,
    /// Whether an entry of its list also stands for longer names, unless the list begins with `=`.
    by_prefix: bool,
}

const fn exact(name: &'static str, reader: Option<StackId>) -> Variable {
    Variable {
        name,
        reader,
        by_prefix: false,
    }
}

const fn prefix(name: &'static str, reader: Option<StackId>) -> Variable {
    Variable {
        name,
        reader,
        by_prefix: true,
    }
}

pub const DEVICES: &[Variable] = &[
    exact("UCX_NET_DEVICES", Some(StackId::Ucx)),
    prefix("NCCL_IB_HCA", Some(StackId::Nccl)),
    prefix("FI_VERBS_DEVICE_NAME", Some(StackId::Libfabric)),
    exact("OMPI_MCA_btl_openib_if_include", Some(StackId::Openib)),
    prefix("NVSHMEM_HCA_LIST", None),
];

pub const GID_INDEXES: &[Variable] = &[
    exact("UCX_IB_GID_INDEX", Some(StackId::Ucx)),
    exact("NCCL_IB_GID_INDEX", Some(StackId::Nccl)),
    exact("FI_VERBS_GID_IDX", Some(StackId::Libfabric)),
    exact("NVSHMEM_IB_GID_INDEX", None),
    exact("MC_GID_INDEX", None),
];

pub const INTERFACES: &[Variable] = &[
    prefix("NCCL_SOCKET_IFNAME", Some(StackId::Nccl)),
    exact("GLOO_SOCKET_IFNAME", None),
    exact("OMPI_MCA_btl_tcp_if_include", None),
];

/// A variable that the job has set.
#[derive(Clone, Copy)]
pub struct Selection<'a> {
    pub variable: Variable,
    pub value: &'a str,
    /// The configuration file that the value is from.
    pub file: Option<&'a str>,
}

/// Those of these variables that are set, and that one of the process's libraries reads. Sites
/// export the variables of libraries that a job never loads.
pub fn in_force<'a>(variables: &[Variable], evidence: &'a Evidence) -> Vec<Selection<'a>> {
    let process = &evidence.process;
    let is_read = |variable: &&Variable| match variable.reader {
        _ if evidence.source != Source::Job => true,
        Some(reader) => process.stacks.iter().any(|stack| stack.id == reader),
        None => false,
    };
    let setting = |variable: &Variable| {
        let value = process.settings.get(variable.name)?.trim();
        let in_file = process.file_settings.get(variable.name);
        (!matches!(value, "" | "all" | "auto" | "-1")).then_some(Selection {
            variable: *variable,
            value,
            file: in_file
                .filter(|it| it.value.trim() == value)
                .map(|it| &*it.file),
        })
    };
    variables
        .iter()
        .filter(is_read)
        .filter_map(setting)
        .collect()
}

/// The variables that select devices, GIDs and interfaces, each as `NAME=VALUE`.
pub fn network_settings(evidence: &Evidence) -> Vec<String> {
    let settings = in_force(&[DEVICES, GID_INDEXES, INTERFACES].concat(), evidence);
    settings
        .iter()
        .map(|it| format!("{}={}", it.variable.name, it.value))
        .collect()
}

/// The variable of the process's own library, to advise setting.
pub fn to_set(variables: &[Variable], evidence: &Evidence) -> Option<Variable> {
    let set = in_force(variables, evidence)
        .first()
        .map(|setting| setting.variable);
    set.or_else(|| {
        let stack = evidence.process.stacks.first()?;
        variables
            .iter()
            .copied()
            .find(|variable| variable.reader == Some(stack.id))
    })
}

/// The assignment that selects just these ports, each written `mlx5_1:1`. Without its `=`, NCCL would
/// also take `mlx5_10`.
pub fn only_ports(variable: &str, ports: &[String]) -> (String, String) {
    let mark = if variable == "NCCL_IB_HCA" { "=" } else { "" };
    (variable.into(), format!("{mark}{}", ports.join(",")))
}

impl Selection<'_> {
    pub fn fact(self) -> Fact {
        let (name, value) = (self.variable.name.into(), self.value.into());
        match self.file {
            Some(file) => Fact::SettingInFile(name, value, file.into()),
            None => Fact::Setting(name, value),
        }
    }

    /// The variables to unset, to undo it.
    pub fn to_unset(self) -> Vec<&'static str> {
        match self.variable.name {
            "OMPI_MCA_btl" => vec!["OMPI_MCA_pml", "OMPI_MCA_btl"],
            name => vec![name],
        }
    }

    /// Whether it lists what to leave out.
    pub fn excludes(self) -> bool {
        self.value.starts_with('^')
    }

    /// Whether it asks for that device by its whole name.
    pub fn names(self, device: &str) -> bool {
        let mut entries = self.value.trim_start_matches('=').split(',');
        !self.excludes() && entries.any(|entry| entry.trim().split(':').next() == Some(device))
    }

    /// Whether its list lets the job use that device or interface, and that port if one is given.
    pub fn admits(self, name: &str, port: Option<u32>) -> bool {
        let list = self.value.trim_start_matches('^');
        let by_prefix = self.variable.by_prefix && !list.starts_with('=');
        let is_listed = list.trim_start_matches('=').split(',').any(|entry| {
            let mut parts = entry.trim().split(':');
            let listed = parts.next().unwrap_or_default();
            let is_the_port = match (parts.next().and_then(|it| it.parse::<u32>().ok()), port) {
                (Some(listed), Some(port)) => listed == port,
                // Leaving out one port does not leave out the device.
                (Some(_), None) => !self.excludes(),
                (None, _) => true,
            };
            let is_the_name =
                name == listed || by_prefix && !listed.is_empty() && name.starts_with(listed);
            is_the_name && is_the_port
        });
        is_listed != self.excludes()
    }
}

/// How much a job depends on RDMA.
#[derive(Clone, Copy)]
pub enum Reliance<'a> {
    /// It cannot communicate without.
    Required,
    /// Its library falls back to TCP or shared memory.
    Preferred,
    /// This setting turns RDMA off.
    Off(Selection<'a>),
}

const TRANSPORTS: &[Variable] = &[
    exact("NCCL_IB_DISABLE", Some(StackId::Nccl)),
    exact("NCCL_NET", Some(StackId::Nccl)),
    exact("UCX_TLS", Some(StackId::Ucx)),
    exact("FI_PROVIDER", Some(StackId::Libfabric)),
];

/// What each library's list of transports says.
pub fn stated_reliance(evidence: &Evidence) -> impl Iterator<Item = Reliance<'_>> {
    let is_one_host = evidence.job.spans_hosts() == Some(false);
    (without_ucx(evidence).into_iter())
        .chain(in_force(TRANSPORTS, evidence))
        .filter_map(move |setting| by_transports(setting, is_one_host))
}

pub fn reliance(evidence: &Evidence) -> Reliance<'_> {
    let (process, mut stated) = (&evidence.process, stated_reliance(evidence));
    // A program that calls verbs itself has nothing to fall back to.
    let is_plain = process.stacks.is_empty() && process.rank.is_none();
    stated.next().unwrap_or(if is_plain {
        Reliance::Required
    } else {
        Reliance::Preferred
    })
}

/// Open MPI's own list of transports, which counts when it is told not to use UCX.
fn without_ucx(evidence: &Evidence) -> Option<Selection<'_>> {
    let settings = &evidence.process.settings;
    settings.get("OMPI_MCA_pml").filter(|pml| *pml == "ob1")?;
    let variable = exact("OMPI_MCA_btl", None);
    let value = settings.get(variable.name)?;
    Some(Selection {
        variable,
        value,
        file: None,
    })
}

fn by_transports(setting: Selection<'_>, is_one_host: bool) -> Option<Reliance<'_>> {
    let list = setting.value.trim_start_matches('^').to_ascii_lowercase();
    let lists = |starts: &[&str]| {
        let mut words = list.split([',', ';']);
        words.any(|word| starts.iter().any(|start| word.starts_with(start)))
    };
    let allows = |starts: &[&str]| lists(starts) != setting.excludes();
    let rdma = [
        "rc", "dc", "ud", "ib", "srd", "openib", "uct", "ofi", "verbs", "efa", "mlx",
    ];
    let has_rdma = match setting.variable.name {
        "NCCL_IB_DISABLE" => return (list == "1").then_some(Reliance::Off(setting)),
        // Leaving out one RDMA transport leaves the others.
        _ if setting.excludes() => !lists(&["ib", "openib", "verbs"]),
        _ => lists(&rdma),
    };
    let has_tcp = allows(&["tcp", "socket"]);
    let has_local = is_one_host && allows(&["sm", "shm", "mm", "posix", "sysv", "vader"]);
    match (has_rdma, has_tcp || has_local) {
        (true, false) => Some(Reliance::Required),
        (true, true) => Some(Reliance::Preferred),
        (false, true) => Some(Reliance::Off(setting)),
        // A transport that pintop does not know.
        (false, false) => None,
    }
}
