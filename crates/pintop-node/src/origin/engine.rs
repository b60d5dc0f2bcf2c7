//! Container engines, and how to tell from inside a container that one set the limit.

use pintop_core::{
    evidence::{MemlockObstacle, Origin, OriginKind},
    platform::Container,
    units::Pid,
};

use super::{
    ancestor::Ancestor,
    search::{OriginBuilder, Search, origin},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Engine {
    Docker,
    Podman,
    Containerd,
}

impl Engine {
    /// The engine whose supervisor of one container this is.
    pub fn of(member: &Ancestor) -> Option<Self> {
        match member.name.as_str() {
            "conmon" => Some(Self::Podman),
            "containerd-shim" if !member.words().iter().any(|word| word == "moby") => {
                Some(Self::Containerd)
            }
            "containerd-shim" | "docker-containe" => Some(Self::Docker),
            _ => None,
        }
    }

    pub fn kind(self) -> OriginKind {
        [
            OriginKind::Docker,
            OriginKind::Podman,
            OriginKind::Containerd,
        ][self as usize]
    }

    pub fn name(self) -> &'static str {
        ["docker", "podman", "containerd"][self as usize]
    }

    pub fn obstacle(self) -> MemlockObstacle {
        let engine = match self {
            Self::Docker => Container::Docker,
            Self::Podman => Container::Podman,
            Self::Containerd => Container::Kubernetes,
        };
        MemlockObstacle::Container { engine }
    }

    pub fn finish(self, search: &Search, found: Origin) -> Origin {
        search.despite_limits_conf(
            found.obstacle(self.obstacle()),
            "a container does not go through PAM",
        )
    }
}

/// The engine as the origin, if we are in a container that started with this limit.
pub fn around(search: &Search) -> Option<Origin> {
    let root = search.root;
    // A host can have a leftover `/.dockerenv`, so look for kernel threads, which no container
    // sees.
    let sees_the_machine = root
        .line("/proc/2/comm")
        .is_some_and(|name| name == "kthreadd");
    let first = Ancestor::read(root.process(Pid(1)));
    if sees_the_machine || first.is_some_and(|first| first.limit != search.limit()) {
        return None;
    }
    let engine = match () {
        _ if search.environment.contains_key("KUBERNETES_SERVICE_HOST") => Engine::Containerd,
        _ if root.path("/run/.containerenv").exists() => Engine::Podman,
        _ if root.path("/.dockerenv").exists() => Engine::Docker,
        _ => return None,
    };
    let who = if engine == Engine::Containerd {
        "the pod's runtime, usually containerd"
    } else {
        engine.name()
    };
    let found = engine.finish(
        search,
        origin(
            engine.kind(),
            format!("{who}, when it started this container"),
        ),
    );

    Some(if engine == Engine::Podman {
        found
    } else {
        found.obstacle(MemlockObstacle::ContainerRuntime)
    })
}
