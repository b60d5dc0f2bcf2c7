//! What tells a leak from a cache, and how advice reaches the ranks.

use pintop_core::{Cause, finding::Note, platform::Platform};
use serde_json::{Value, json};

use crate::{GIB, KIB, MIB, Seen, gauge, measured, region};

/// So many regions from `call` at line 9, over 40 seconds, of which none was released.
fn site(call: &str, count: u64, size: u64) -> Value {
    let library = match call {
        "ibv_reg_mr" => "libibverbs.so.1",
        _ => "libucp.so.0",
    };
    json!({"object": "mr", "count": count, "size": size, "bytes": count * size,
    "activity": {"made": count, "seconds": 40.0},
    "stack": [
        {"module": library, "function": call},
        {"module": "app", "function": "step", "file": "app.c", "line": 9},
    ]})
}

/// A rank at its limit of 256 MiB, of which MPI's start holds more than any other site.
fn full(sites: &[Value]) -> Seen {
    let sites = [&[site("MPI_Init", 4, 33 * MIB)], sites].concat();
    let limit = json!({"limit": measured(256 * MIB)});
    region(4 * MIB, "ENOMEM", "mlx5_0")
        .pinned(measured(254 * MIB), 256 * MIB)
        .with("process.memlock.hard", limit)
        .with("process.traced", measured(254 * MIB))
        .with("process.stacks", json!([{"id": "ucx", "version": "1.18"}]))
        .with("sites", sites)
}

fn of(call: &str) -> Seen {
    full(&[site(call, 30, 4 * MIB)])
}

fn note(seen: &Seen, label: &str) -> Option<String> {
    let notes: Vec<Note> = seen.judged().findings[0].notes();
    Some(notes.into_iter().find(|it| it.label == label)?.text)
}

fn sets_something(seen: &Seen) -> bool {
    let advice = seen.advice(Cause::Memlock);
    advice.iter().any(|it| it.contains("UCX_"))
}

#[test]
fn what_only_the_program_can_free_gets_its_call_and_no_setting() {
    for (call, freed_by) in [
        ("MPI_Win_allocate", "MPI_Win_free"),
        ("MPI_Comm_dup", "MPI_Comm_free"),
        ("MPI_Alloc_mem", "MPI_Free_mem"),
        ("ibv_reg_mr", "ibv_dereg_mr"),
    ] {
        let seen = of(call);
        let advice = &seen.advice(Cause::Memlock)[0];
        assert!(advice.contains(freed_by) && advice.ends_with("step (app.c:9)"));
        assert!(note(&seen, "leak").unwrap().contains("2.9 MiB a second"));
        assert!(note(&seen, "held by").unwrap().contains(call));
        assert!(!sets_something(&seen), "{call}");
    }
}

#[test]
fn what_a_cache_may_be_keeping_gets_both_cures_and_says_so() {
    for (call, freed_by) in [
        ("MPI_Isend", "MPI_Wait"),
        ("MPI_Start", "MPI_Request_free"),
        ("MPI_Win_create", "MPI_Win_free"),
    ] {
        let seen = of(call);
        assert!(seen.advice(Cause::Memlock)[0].contains(freed_by));
        assert!(note(&seen, "leak?").is_some() && sets_something(&seen));
    }
}

#[test]
fn windows_whose_state_piles_up_too_are_a_leak() {
    let seen = full(&[4 * MIB, 33 * KIB].map(|size| site("MPI_Win_create", 3, size)));
    assert!(note(&seen, "leak").is_some() && !sets_something(&seen));
    let bounded = seen.with("process.settings.UCX_RCACHE_MAX_SIZE", "64M");
    assert!(note(&bounded, "tried").is_some() && !sets_something(&bounded));
}

#[test]
fn a_blocking_call_or_a_site_that_releases_is_no_leak() {
    let mut releasing = site("MPI_Isend", 30, 4 * MIB);
    releasing["activity"]["made"] = 90.into();
    for seen in [of("MPI_Sendrecv"), full(&[releasing])] {
        assert!(sets_something(&seen));
        assert_eq!(note(&seen, "leak").or(note(&seen, "leak?")), None);
    }
}

#[test]
fn a_bound_that_changed_nothing_is_named_and_not_tightened() {
    for call in ["MPI_Isend", "MPI_Sendrecv"] {
        let seen = of(call).with("process.settings.UCX_RCACHE_MAX_SIZE", "64M");
        let tried = note(&seen, "tried").unwrap();
        assert!(tried.starts_with("UCX_RCACHE_MAX_SIZE=64M is in force"));
        assert!(!sets_something(&seen));
    }
    let never_reached = of("MPI_Sendrecv").with("process.settings.UCX_RCACHE_MAX_SIZE", "9G");
    assert!(note(&never_reached, "tried").is_none() && sets_something(&never_reached));
}

#[test]
fn a_variable_is_worded_for_the_launcher_only_where_exporting_may_not_do() {
    let advice = |seen: Seen, variables: &str| {
        let pairs = variables.split(' ').filter_map(|it| it.split_once('='));
        let environment = pairs.map(|(name, it)| (name.into(), it.into())).collect();
        let platform = json!(Platform::from_environment(&environment));
        let advice = seen
            .with("process.platform", platform)
            .advice(Cause::Memlock);
        advice[0].replace(|it: char| it.is_ascii_digit(), "")
    };
    let open_mpi = "OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_LOCAL_SIZE=2 OMPI_COMM_WORLD_SIZE";
    let (hydra, plain) = (
        "MPI_LOCALNRANKS=1 PMI_SIZE=2",
        "export UCX_RCACHE_MAX_SIZE=M",
    );
    for (variables, expected) in [
        (&*format!("{open_mpi}=2"), plain),
        (
            &format!("{open_mpi}=4"),
            "mpirun -x UCX_RCACHE_MAX_SIZE=M ...",
        ),
        (hydra, plain),
        ("SLURM_STEP_NUM_TASKS=2 HOME=/", plain),
        (
            "SLURM_STEP_NUM_TASKS=2 HOME=/ SLURM_EXPORT_ENV=NONE",
            "export UCX_RCACHE_MAX_SIZE=M; srun --export=ALL ...",
        ),
    ] {
        assert_eq!(advice(of("MPI_Send"), variables), expected);
    }
    let too_large = of("MPI_Send").with("process.settings.UCX_RCACHE_MAX_SIZE", "9G");
    assert_eq!(
        advice(too_large, hydra),
        "mpiexec -genv UCX_RCACHE_MAX_SIZE M ..."
    );
}

#[test]
fn an_oom_kill_shows_pinned_memory_only_if_it_was_much_of_the_memory() {
    for (limit, matters) in [(GIB / 2, true), (64 * GIB, false)] {
        let cgroup = json!({"memory": gauge(limit, limit), "oom_kills": 1});
        let seen = Seen(json!({"ending": {"signal": 9}}))
            .with("sites", [site("MPI_Send", 50, 4 * MIB)])
            .with("process.pinned", measured(200 * MIB))
            .with("process.memory_cgroup", cgroup);
        assert_eq!(seen.best().0, Cause::HostOom);
        assert_eq!(note(&seen, "held by").is_some(), matters);
        assert_eq!(note(&seen, "pinned").is_some(), matters);
    }
}
