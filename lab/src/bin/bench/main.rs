//! `bench host|guest [GROUP]`, which `cargo xtask bench` runs. Table rows are the lines that begin with `|`.

mod check;
mod explain;
mod export;
mod inspect;
mod report;
mod tracer;

type Group = (&'static str, Option<fn()>, Option<fn()>);

/// Each group's name, its part on the host, and its part in the guest.
const GROUPS: &[Group] = &[
    ("tracer", Some(tracer::host), Some(tracer::guest)),
    ("inspect", Some(inspect::host), Some(inspect::guest)),
    ("check", Some(check::host), None),
    ("explain", Some(explain::host), None),
    ("report", Some(report::host), None),
    ("export", Some(export::host), None),
];

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let in_guest = arguments.first().is_some_and(|place| place == "guest");
    for (name, host, guest) in GROUPS {
        if arguments.get(1).is_none_or(|wanted| wanted == name) {
            if in_guest { guest } else { host }.iter().for_each(|part| part());
        }
    }
}
