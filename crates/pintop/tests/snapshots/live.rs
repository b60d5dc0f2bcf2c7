//! The commands that look at a live node. Their readers get a tree of files in place of `/`, and
//! their views are called directly.

use std::{
    fs,
    time::{Duration, Instant},
};

use pintop::{
    commands::{maps, ps, top},
    survey::{Counts, Survey, Surveyor},
    views,
};
use pintop_core::{
    evidence::{Frame, Object},
    figure::Figure,
    units::{Address, Bytes, Pid},
};
use pintop_node::{
    Root,
    regions::{self, Kind, Method, Region},
};
use pintop_record::Record;
use pintop_trace::Notice;
use ratatui::{Terminal, backend::TestBackend, crossterm::event::KeyCode};
use tempfile::TempDir;

use crate::{
    harness::{compare_json, compare_text, path},
    proc_files::like_ours,
};

const FIRST_RANK: Pid = Pid(4101);

/// One adapter, and three ranks of a Slurm job. The last is near its memlock limit of 64 MiB.
fn node() -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    let write = |path: &str, text: &str| {
        let path = directory.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    };
    write("proc/sys/kernel/hostname", "node14\n");
    write("proc/sys/kernel/osrelease", "6.12.0\n");
    write("proc/sys/vm/max_map_count", "65530\n");
    let memory = "MemTotal: 268435456 kB\nMemAvailable: 201326592 kB\n";
    write(
        "proc/meminfo",
        &like_ours("/proc/meminfo", memory).replace("Huge", "Other"),
    );
    write(
        "proc/1/status",
        &like_ours("/proc/self/status", "Name:\tinit\nTgid:\t1\nVmRSS:\t4 kB\n"),
    );
    let port = "sys/class/infiniband/mlx4_0/ports/1";
    write(&format!("{port}/state"), "4: ACTIVE\n");
    write(&format!("{port}/link_layer"), "InfiniBand\n");
    write(&format!("{port}/rate"), "56 Gb/sec (4X FDR)\n");
    for (rank, pinned_kib) in (0..).zip([5_120, 20_480, 62_464]) {
        let pid = FIRST_RANK.0 + rank;
        let own = |name: &str, text: &str| write(&format!("proc/{pid}/{name}"), text);
        own(
            "status",
            &like_ours(
                "/proc/self/status",
                &format!(
                    "Name:\tsolver\nTgid:\t{pid}\nPPid:\t1\nUid:\t54321 54321 54321 54321\nCapEff:\t0\n\
                 VmLck:\t0 kB\nVmPin:\t{pinned_kib} kB\nVmRSS:\t900000 kB\n"
                ),
            ),
        );
        own(
            "limits",
            &like_ours(
                "/proc/self/limits",
                "Max open files     1024      4096      files\n\
             Max locked memory  67108864  67108864  bytes\n",
            ),
        );
        own(
            "environ",
            &format!("SLURM_JOB_ID=7001\0SLURM_STEP_NUM_TASKS=3\0SLURM_PROCID={rank}\0"),
        );
        let mappings = "00600000-01600000 rw-p 00000000 00:00 0 [heap]\n\
                        7f0000000000-7f0000400000 rw-p 00000000 00:00 0\n";
        own("maps", mappings);
        own("smaps", mappings);
    }
    directory
}

/// Netlink and the user database have no files, so their answers are filled in afterwards.
fn survey() -> Survey {
    let node = node();
    let mut survey = Surveyor::new(Root::at(node.path())).survey();
    for (process, regions) in survey.processes.iter_mut().zip([9, 130, 460]) {
        process.user = Some("tester".into());
        process.devices = vec!["mlx4_0".into()];
        process.holding.objects = Counts::from_fn(|object| {
            Some(Figure::measured(match object {
                Object::Mr => regions,
                Object::Qp => 4,
                Object::Cq => 2,
                _ => 1,
            }))
        });
    }
    survey
}

#[test]
fn ps() {
    let survey = survey();
    let jobs = ps::Selection::default().arrange(&survey.processes);
    compare_text("ps", &views::ps::survey(&survey, &jobs, false));
    compare_json("ps", &ps::Answer::new(&survey, &jobs));
}

#[test]
fn top() {
    let mut state = top::State::new(ps::Selection::default(), Duration::from_secs(60));
    state.update(survey(), Instant::now());
    let mut terminal = Terminal::new(TestBackend::new(100, 24)).unwrap();
    for (name, key) in [("top", KeyCode::Home), ("top_keys", KeyCode::Char('?'))] {
        state.press(key.into(), 24);
        terminal
            .draw(|frame| views::top::draw(frame, &state.screen(), false))
            .unwrap();
        compare_text(name, &terminal.backend().to_string());
    }
}

#[test]
fn export() {
    let text = views::metrics::metrics(survey(), true);
    compare_text("export", &text);
}

#[test]
fn maps() {
    let region = |address, length: Bytes, site| Region {
        device: Some("mlx4_0".into()),
        site: Some(site),
        ..Region::new(Kind::Mr, Some(Address(address)), length, length)
    };
    let stack = |function: &str| -> Vec<Frame> {
        let frame =
            serde_json::json!({"module": "solver", "offset": "0x1f40", "function": function});
        vec![serde_json::from_value(frame).unwrap()]
    };
    let traced = |_| {
        let blocks = (0..8).map(|block| region(0x60_0000 + block * 0x4_0000, Bytes::kib(128), 0));
        let pool = region(0x7f00_0000_0000, Bytes::mib(4), 1);
        let sites = vec![stack("send_blocks"), stack("open_pool")];
        Some((blocks.chain([pool]).collect(), sites))
    };
    let node = node();
    let (root, method) = (Root::at(node.path()), Method::Quiet(&traced));
    let inventory = regions::inspect(&root, FIRST_RANK, method, &mut |_, _| Ok(())).unwrap();
    compare_text("maps", &views::maps::inventory(&inventory, true));
    compare_json("maps", &maps::Answer::new(&inventory));
}

/// What `run` prints as the command ends, made again from the record of the last rank.
#[test]
fn run() {
    for name in ["memlock", "rdma-cgroup", "crash", "healthy"] {
        let files = fs::read_dir(path("inputs/records").join(name)).unwrap();
        let last = files.map(|file| file.unwrap().path()).max().unwrap();
        let record = Record::parse(&fs::read_to_string(last).unwrap()).unwrap();
        let notice = match name {
            "healthy" => Notice::Finished {
                record: Box::new(record),
                warned: false,
            },
            _ => {
                let event = pintop_core::judge(record.history()).best().unwrap().clone();
                Notice::Failed(Box::new(event.evidence), event.diagnosis)
            }
        };
        let text = views::notice::notice(
            &notice,
            &pintop_trace::RecordLocation::Directory(name.into()),
        );
        compare_text(&format!("run_{}", name.replace('-', "_")), &text);
    }
}
