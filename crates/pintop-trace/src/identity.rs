//! Which job, launch and rank a process is.

use pintop_core::{
    launch::{Environment, Identity},
    units::Pid,
};
use pintop_node::Root;

/// Hydra gives a launch no id in the environment, but tells all its proxies the same port of
/// mpiexec.
pub fn identify(pid: Pid, environment: &Environment) -> Identity {
    let mut identity = Identity::from_environment(environment);
    if identity.launch.is_none() && identity.rank.is_some() {
        let root = Root::live();
        let parent = |pid: &Pid| Some(root.process(*pid).status().ok()?.parent);
        identity.launch = std::iter::successors(Some(pid), parent)
            .skip(1)
            .take(4)
            .find_map(|pid| {
                let words = root.process(pid).arguments().ok()?;
                words
                    .iter()
                    .skip_while(|word| *word != "--control-port")
                    .nth(1)
                    .cloned()
            });
    }
    identity
}
