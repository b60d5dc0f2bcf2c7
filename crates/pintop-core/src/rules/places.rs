//! Remedies that depend on where the job runs. Where that is unknown, the likeliest places each get
//! their line.

use crate::{
    platform::{Container, Launcher, Platform, Scheduler},
    remedy::{Action, Inherited, RaisedIn, Remedy, Takes},
};

/// One remedy for the job's container, or one each for Docker and Kubernetes if it may be in one.
pub fn in_containers(
    platform: Platform,
    cost: &str,
    action: impl Fn(Container) -> Action,
) -> Vec<Remedy> {
    let guess =
        |engine, name| Remedy::user(action(engine), format!("if it runs in {name}; {cost}"));
    match platform.isolating_container() {
        Some(engine) => vec![Remedy::user(action(engine), cost)],
        None if platform.may_be_in_a_container() => vec![
            guess(Container::Docker, "Docker or Podman"),
            guess(Container::Kubernetes, "Kubernetes"),
        ],
        None => Vec::new(),
    }
}

/// How to raise a limit past what the process may set itself.
pub fn lift_hard_limit(limit: Inherited, platform: Platform) -> Vec<Remedy> {
    let raise = |place| Action::Raise { limit, place };
    let engine =
        |engine, cost| Remedy::user(raise(RaisedIn::Container { container: engine }), cost);
    let daemon = |cost| {
        Remedy::admin(
            raise(RaisedIn::Daemon {
                scheduler: platform.scheduler,
            }),
            cost,
        )
        .takes(Takes::DaemonRestart)
    };
    let login = |cost| Remedy::admin(raise(RaisedIn::Login), cost);
    match (platform.isolating_container(), platform.scheduler) {
        (Some(Container::Kubernetes), _) => in_kubernetes(limit),
        (Some(Container::Podman), _) => vec![engine(
            Container::Podman,
            "without root, only if your own hard limit allows it",
        )],
        (Some(other), _) => vec![engine(other, "a container does not get the host's limit")],
        (None, Some(Scheduler::None)) => vec![login("on each node; then log in again")],
        (None, Some(_)) => vec![daemon("`pintop check` names the file and line")],
        (None, None) => {
            let in_docker = (platform.may_be_in_a_container())
                .then(|| engine(Container::Docker, "if it runs in Docker or Podman"));
            let on_hosts = [
                daemon("if a scheduler or Kubernetes starts them"),
                login("if ssh or a login shell starts them"),
            ];
            let mut remedies: Vec<Remedy> = in_docker.into_iter().chain(on_hosts).collect();
            // With no scheduler in sight, mpirun goes through ssh.
            if platform.launcher == Some(Launcher::Mpirun) {
                remedies.reverse();
            }
            remedies
        }
    }
}

/// A pod cannot set limits, but a capability lifts that on locked memory.
fn in_kubernetes(limit: Inherited) -> Vec<Remedy> {
    let capability = (limit == Inherited::Memlock).then(|| {
        Remedy::user(
            Action::task(
                "add-ipc-lock",
                "add IPC_LOCK to securityContext.capabilities in the pod",
            ),
            "has effect only if the container runs as root",
        )
    });
    let runtime = Remedy::admin(
        Action::Raise {
            limit,
            place: RaisedIn::Container {
                container: Container::Kubernetes,
            },
        },
        "on each node; pods inherit it",
    );
    let runtime = runtime.takes(Takes::DaemonRestart);
    capability.into_iter().chain([runtime]).collect()
}
