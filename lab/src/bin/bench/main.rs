//! `bench PLACE [GROUP]`, which `cargo xtask bench` runs. Table rows are the lines that begin with
//! `|`.

mod check;
mod explain;
mod export;
mod inspect;
mod report;
mod stuck;
mod tracer;

/// Each part's group, and where it runs: on the `host`, in the usual `guest`, in one whose two
/// processors run in `parallel`, in one with a `single` processor, or in one whose clock has also
/// `counted` that processor's instructions.
const PARTS: &[(&str, &str, fn())] = &[
    ("tracer", "host", tracer::host),
    ("tracer", "host", tracer::full_node),
    ("tracer", "host", tracer::start_up),
    ("tracer", "host", tracer::short_processes),
    ("tracer", "counted", tracer::failing_calls),
    ("tracer", "guest", tracer::beside_its_peers),
    ("tracer", "counted", || tracer::mpi_job("in instructions")),
    ("tracer", "single", || {
        tracer::mpi_job("by the host's clock")
    }),
    ("inspect", "host", inspect::host),
    ("inspect", "guest", inspect::guest),
    ("check", "host", check::host),
    ("check", "counted", || check::bandwidth("one processor")),
    ("check", "parallel", || check::bandwidth("two processors")),
    ("explain", "host", explain::host),
    ("report", "host", report::host),
    ("jobs", "host", report::jobs),
    ("stuck", "host", stuck::one_look),
    ("stuck", "host", stuck::merge),
    ("stuck", "host", stuck::collector),
    ("export", "host", export::host),
];

fn main() {
    let [here, wanted] = [1, 2].map(|index| std::env::args().nth(index));
    for (group, place, part) in PARTS {
        if here.as_deref() == Some(place) && wanted.as_ref().is_none_or(|wanted| wanted == group) {
            part();
        }
    }
}
