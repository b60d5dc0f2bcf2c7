//! A container as its host sees it: one of the ancestors belongs to the engine.

use pintop_core::evidence::{MemlockObstacle, Origin, OriginKind};

use super::{
    ancestor::Ancestor,
    daemon,
    engine::Engine,
    files::lines,
    search::{OriginBuilder, Search, origin},
};

const DOCKER_CONFIGURATION: &str = "/etc/docker/daemon.json";

/// The container has the limit of its supervisor, and so of the engine's daemon.
pub fn inherited(search: &Search, supervisor: &Ancestor) -> Option<Origin> {
    let engine = Engine::of(supervisor)?;
    let found = match search
        .running("containerd")
        .iter()
        .find(|daemon| daemon.limit == supervisor.limit)
    {
        Some(containerd) if engine != Engine::Podman => {
            daemon::started(search, engine.kind(), containerd)
        }
        _ => origin(
            engine.kind(),
            format!("{}, as it was when it started the container", engine.name()),
        ),
    };
    Some(if found.notes.is_empty() {
        engine.finish(search, found)
    } else {
        found.obstacle(engine.obstacle())
    })
}

/// The container has another limit than its supervisor.
pub fn set_by_engine(search: &Search, supervisor: &Ancestor) -> Option<Origin> {
    let engine = Engine::of(supervisor)?;
    let places = lines(search.root, DOCKER_CONFIGURATION)
        .filter(|_| engine == Engine::Docker)
        .unwrap_or_default();
    let found = match places
        .iter()
        .find(|place| place.text.contains("\"memlock\""))
    {
        Some(place) => origin(
            OriginKind::Docker,
            format!("docker, from the container's --ulimit or default-ulimits at {place}"),
        )
        .obstacle(MemlockObstacle::DockerDefault { at: place.at() }),
        None => origin(
            engine.kind(),
            format!("{}, from the container's own settings", engine.name()),
        ),
    };
    Some(engine.finish(search, found))
}
