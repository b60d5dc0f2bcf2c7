//! Each action as a user reads it.

use std::fmt;

use super::action::{Action, Inherited, ModuleOptions, RaisedIn, Task};
use crate::{
    platform::{Container, Forwarding, Launcher, Scheduler},
    text::shell_word,
};

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match self {
            Self::Set {
                variables,
                forwarding,
            } => set(variables, *forwarding),
            Self::Unset { names, forwarding } => match forwarding {
                None => format!("unset {}", names.join(" ")),
                Some(way) => before_the_program(*way, &format!("env -u {}", names.join(" -u "))),
            },
            Self::Raise { limit, place } => raise(*limit, *place),
            Self::Sysctl { name, value } => format!("sysctl -w {name}={value}"),
            Self::EnlargeShm { container, bytes } => enlarge_shm(*container, bytes.0 >> 30),
            Self::GrantDevices { container } => grant_devices(*container),
            Self::MoreMemory {
                container,
                scheduler,
            } => more_memory(*container, *scheduler),
            Self::WholeNodes { scheduler } => whole_nodes(*scheduler).into(),
            Self::FewerRanksPerNode { ranks } => match ranks {
                Some(1) => "run 1 rank on each node".into(),
                Some(ranks) => format!("run {ranks} ranks on each node"),
                None => "run fewer ranks on each node".into(),
            },
            Self::AvoidHosts { scheduler, hosts } => match (hosts, scheduler) {
                (Some(hosts), Some(Scheduler::Slurm)) => {
                    format!("#SBATCH --exclude={}", shell_word(hosts))
                }
                (Some(hosts), _) => format!("run without {hosts}"),
                (None, _) => "run on other nodes".into(),
            },
            Self::ModuleOptions(options) => options.to_string(),
            Self::LoadModule { module } => format!("modprobe {module}"),
            Self::SetFirmware {
                device,
                name,
                value,
            } => format!("mlxconfig -d {} set {name}={value}", shell_word(device)),
            Self::WriteFile { file, text } => {
                format!("echo {} > {}", shell_word(text), shell_word(file))
            }
            Self::PutLine { text, .. } => text.clone(),
            Self::Trace { launcher } => match launcher {
                Launcher::Torchrun => "pintop run -- torchrun ...".into(),
                Launcher::Ray => "pintop run -- ray start --block ...".into(),
                _ => as_a_rank(*launcher, "run -- ./app"),
            },
            Self::Check { launcher } => as_a_rank(*launcher, "check"),
            Self::CheckNodes { via, pairs } => {
                let pairs = if *pairs { " --pairs" } else { "" };
                format!("pintop check --via {}{pairs}", shell_word(via))
            }
            Self::Run { command } => command.clone(),
            Self::Task(task) => task.to_string(),
        })
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut pieces = self.wording.split(['{', '}']);
        while let Some(text) = pieces.next() {
            f.write_str(text)?;
            let argument = pieces.next().and_then(|name| self.arguments.get(name));
            f.write_str(argument.map_or("", String::as_str))?;
        }
        Ok(())
    }
}

impl fmt::Display for ModuleOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "options {}", self.module)?;
        let mut each = self.parameters.iter();
        each.try_for_each(|(name, value)| write!(f, " {name}={value}"))
    }
}

fn set(variables: &[(String, String)], forwarding: Option<Forwarding>) -> String {
    let each = |before: &str, between: char| -> String {
        let one = |(name, value): &(String, String)| {
            format!(" {before}{name}{between}{}", shell_word(value))
        };
        variables.iter().map(one).collect()
    };
    match forwarding {
        None => format!("export{}", each("", '=')),
        Some(Forwarding::OpenMpi) => format!("mpirun{} ...", each("-x ", '=')),
        Some(Forwarding::Hydra) => format!("mpiexec{} ...", each("-genv ", ' ')),
        // A value in the option's own list could not have a comma.
        Some(Forwarding::Srun) => format!("export{}; srun --export=ALL ...", each("", '=')),
    }
}

fn before_the_program(forwarding: Forwarding, wrapper: &str) -> String {
    let launcher = match forwarding {
        Forwarding::OpenMpi => "mpirun",
        Forwarding::Hydra => "mpiexec",
        Forwarding::Srun => "srun",
    };
    format!("{launcher} ... {wrapper} ./app")
}

fn as_a_rank(launcher: Launcher, arguments: &str) -> String {
    match launcher {
        Launcher::Mpirun => format!("mpirun pintop {arguments}"),
        Launcher::Srun => format!("srun pintop {arguments}"),
        _ => format!("pintop {arguments}"),
    }
}

fn enlarge_shm(container: Container, gib: u64) -> String {
    match container {
        Container::Kubernetes => format!(
            "mount at /dev/shm a volume with emptyDir: {{medium: Memory, sizeLimit: {gib}Gi}}"
        ),
        engine => run(engine, &format!("--shm-size={gib}g")),
    }
}

fn grant_devices(container: Container) -> String {
    match container {
        Container::Kubernetes => {
            "request the RDMA device plugin's resource in the pod, such as rdma/hca: 1".into()
        }
        Container::Apptainer => "apptainer exec --bind /dev/infiniband ...".into(),
        engine => run(engine, "--device=/dev/infiniband"),
    }
}

fn whole_nodes(scheduler: Option<Scheduler>) -> &'static str {
    match scheduler {
        Some(Scheduler::Slurm) => "#SBATCH --exclusive",
        Some(Scheduler::Pbs) => "#PBS -l place=excl",
        Some(Scheduler::Lsf) => "#BSUB -x",
        _ => "ask for whole nodes (Slurm: --exclusive)",
    }
}

fn run(engine: Container, flags: &str) -> String {
    let program = match engine {
        Container::Podman => "podman",
        _ => "docker",
    };
    format!("{program} run {flags} ...")
}

fn raise(limit: Inherited, place: RaisedIn) -> String {
    let (flag, unit, name, most) = match limit {
        Inherited::Memlock => ('l', 1024, "memlock", None),
        // The kernel's default for fs.nr_open, above which the limit cannot go.
        Inherited::Nofile => ('n', 1, "nofile", Some(1 << 20)),
    };
    let or = |value: Option<u64>, word: &str| value.map_or(word.into(), |it| it.to_string());
    let in_unit = |daemon: &str| {
        let (key, value) = (name.to_uppercase(), or(most, "infinity"));
        format!("set Limit{key}={value} in the systemd unit of {daemon}")
    };
    match place {
        RaisedIn::Shell { to } => {
            let value = to.map(|it| it / unit).or(most);
            format!("ulimit -{flag} {}", or(value, "unlimited"))
        }
        RaisedIn::EachRank { to, forwarding } => {
            let soft = or(to.or(most), "unlimited");
            before_the_program(forwarding, &format!("prlimit --{name}={soft}:"))
        }
        RaisedIn::ShellToHardLimit => format!("ulimit -{flag} \"$(ulimit -H{flag})\""),
        RaisedIn::Daemon { scheduler } => in_unit(match scheduler {
            Some(Scheduler::Slurm) => "slurmd",
            Some(Scheduler::Pbs) => "pbs_mom",
            Some(Scheduler::Lsf) => "lsfd",
            _ => "the daemon that starts the ranks",
        }),
        RaisedIn::Container {
            container: Container::Kubernetes,
        } => in_unit("containerd or CRI-O"),
        RaisedIn::Container { container: engine } => {
            run(engine, &format!("--ulimit {name}={}", or(most, "-1")))
        }
        RaisedIn::Login => format!(
            "add `* - {name} {}` to /etc/security/limits.conf",
            or(most, "unlimited")
        ),
    }
}

fn more_memory(container: Option<Container>, scheduler: Option<Scheduler>) -> String {
    match (container, scheduler) {
        (Some(Container::Kubernetes), _) => "raise resources.limits.memory in the pod".into(),
        (Some(engine), _) => run(engine, "--memory=SIZE"),
        (_, Some(Scheduler::Pbs)) => "ask for more memory, with #PBS -l mem=SIZE".into(),
        (_, Some(Scheduler::Lsf)) => "ask for more memory, with #BSUB -M SIZE".into(),
        (_, Some(Scheduler::Slurm)) => "ask for more memory, with #SBATCH --mem=SIZE".into(),
        _ => "ask for more memory (Slurm: --mem; Docker: --memory)".into(),
    }
}
