//! The one process that serves a job on a node. It is nobody's parent and holds none of the job's
//! pipes, so whatever happens to it, the job runs on.

mod clients;
mod devices;
mod endings;
mod evidence;
mod exits;
mod failed;
mod looks;
mod news;
mod oom;
mod port_watch;
mod ranks;
mod records;
mod sampling;
mod setup;
mod slowness;
mod state;
mod untraced;
mod viewers;
mod work;

pub use work::serve;
