//! A diagnosis points to the user's own line, in their language.

use std::fs;

use pintop_lab::Scratch;

/// Sends from many buffers in line 9, and from one in line 11.
const HALO_PY: &str = r#"
from mpi4py import MPI

def exchange(world: MPI.Comm, count: int) -> None:
    peer, outbox, kept = world.rank ^ 1, bytearray(1 << 17), []
    for _ in range(count):
        # The second keeps a cache from merging neighbours.
        kept += [bytearray(1 << 17), bytearray(8192)]
        world.Sendrecv(outbox, peer, 0, kept[-2], peer)
    # Never reached under a limit.
    world.Sendrecv(outbox, peer, 0, kept[0], peer)

exchange(MPI.COMM_WORLD, 400)
"#;

const SOLVER_F90: &str = "module halo_mod
  use mpi
contains
  subroutine swap_halo(peer)
    integer :: peer, error
    real, save :: outbox(32768)
    real, pointer :: inbox(:)
    allocate(inbox(40000))
    call MPI_Sendrecv(outbox, 32768, MPI_REAL, peer, 0, inbox, 32768, MPI_REAL, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
  end subroutine
end module
program solver
  use halo_mod
  integer :: rank, error, i
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  do i = 1, 400
    call swap_halo(ieor(rank, 1))
  end do
  call MPI_Finalize(error)
end program
";

/// What `run` prints when two ranks of that command fill their cgroup.
fn failing(lab: &Scratch, command: &str) -> String {
    let script = format!(
        "in_cgroup rdma.max 'rxe0 hca_object=200'
         as $IDLY timeout 200 mpirun -n 2 pintop run --out records --abort-on-error -- {command}"
    );
    lab.run(&script).stderr
}

fn assert_rows(text: &str, path: &str) {
    for label in ["from", "held by"] {
        let has_it = |row: &str| row.trim_start().starts_with(label) && row.ends_with(path);
        assert!(
            text.lines().any(has_it),
            "no `{label}` row with {path}:\n{text}"
        );
    }
}

#[test]
fn a_python_program_gets_its_function_and_line() {
    let lab = Scratch::new();
    fs::write(lab.path("halo.py"), HALO_PY).unwrap();
    let said = failing(&lab, "/usr/bin/python3 halo.py");
    assert_rows(&said, "exchange (halo.py:9) > MPI_Sendrecv > UCX");

    let report = lab.ok(
        "as $IDLY mpirun -n 2 pintop run --out healthy -- /usr/bin/python3 halo.py; pintop report -v healthy",
    );
    assert!(report.contains("exchange (halo.py:9"), "{report}");
    let short = lab.ok("pintop report");
    assert!(
        short.lines().count() <= 7 && short.contains("Open MPI 4.1."),
        "{short}"
    );
}

#[test]
fn a_fortran_program_gets_its_module_and_procedure() {
    let lab = Scratch::new();
    fs::write(lab.path("solver.f90"), SOLVER_F90).unwrap();
    lab.ok("mpif90 -g solver.f90 -o solver");
    let said = failing(&lab, "./solver");
    assert_rows(
        &said,
        "halo_mod::swap_halo (solver.f90:9) > MPI_Sendrecv > UCX",
    );
}

#[test]
fn a_stripped_program_is_named_by_its_debug_file_at_once_or_later() {
    const PATH: &str = "send_blocks (blocks.c:18) > MPI_Sendrecv > UCX";
    let lab = Scratch::new();
    lab.ok("objcopy --only-keep-debug $(which blocks) solver.debug
            objcopy --strip-all --add-gnu-debuglink=solver.debug $(which blocks) solver");
    assert_rows(&failing(&lab, "./solver 400 32"), PATH);

    // A debug file of another build would give wrong lines.
    lab.ok(
        "mkdir elsewhere wrong; mv solver.debug elsewhere/any-name; rm -r records
            objcopy --only-keep-debug $(which exchange) solver.debug; cp solver.debug wrong",
    );
    assert!(failing(&lab, "./solver 400 32").contains("from       solver+0x"));
    let unnamed = lab.run("pintop report records --debug-dir wrong");
    assert!(unnamed.stdout.contains("solver+0x") && unnamed.stderr.contains("solver (build id "));
    assert_rows(
        &lab.run("pintop report records --debug-dir elsewhere")
            .stdout,
        PATH,
    );
}

/// Its calls are over too soon for a sample to find it inside one.
const CTYPES_PY: &str = r#"
import ctypes
from ctypes import c_size_t, c_void_p

verbs = ctypes.CDLL("libibverbs.so.1")
verbs.ibv_get_device_list.restype = ctypes.POINTER(c_void_p)
for call in verbs.ibv_open_device, verbs.ibv_alloc_pd, verbs.ibv_reg_mr:
    call.restype = c_void_p

def pin_all(domain: c_void_p) -> None:
    buffer = ctypes.create_string_buffer(1 << 16)
    while verbs.ibv_reg_mr(domain, buffer, c_size_t(1 << 16), 1):
        pass
    raise SystemExit(1)

context = verbs.ibv_open_device(c_void_p(verbs.ibv_get_device_list(None)[0]))
pin_all(c_void_p(verbs.ibv_alloc_pd(c_void_p(context))))
"#;

#[test]
fn a_python_program_that_fails_at_once_still_gets_the_line_of_its_holder() {
    let lab = Scratch::new();
    fs::write(lab.path("pin.py"), CTYPES_PY).unwrap();
    let ran = lab.run("ulimit -l 1024; as pintop run --out out -- /usr/bin/python3 pin.py");
    assert_rows(&ran.stderr, "pin_all (pin.py:12) > ibv_reg_mr");
}

const LAMMPS: &str = concat!(
    "lmp -log none -screen none -var side 10 -in ",
    env!("CARGO_MANIFEST_DIR"),
    "/programs/melt.lammps"
);

#[test]
#[ignore = "slow"]
fn lammps_gets_its_method_and_hears_of_a_close_call() {
    let lab = Scratch::new();
    let run = |limit: &str| {
        let job = format!("timeout 200 mpirun -n 2 pintop run --out out -- {LAMMPS}");
        let ran = lab.run(&format!("rm -rf out; {limit}; as $IDLY {job}"));
        assert_eq!(ran.status, 0);
        (ran.stderr, lab.run("pintop report out --json").json())
    };
    let (_, report) = run(":");
    assert!(
        report["sites"]
            .to_string()
            .contains("LAMMPS_NS::CommBrick::")
    );

    let processes = report["processes"].as_array().unwrap().iter();
    let peak = processes
        .filter_map(|it| it["peak_pinned_bytes"].as_u64())
        .max();
    let (said, report) = run(&format!("ulimit -l {}", peak.unwrap() / 1024 * 104 / 100));
    let finding = &report["findings"][0];
    assert_eq!(
        [&finding["cause"], &finding["severity"]],
        ["memlock", "warning"]
    );
    assert!(said.contains("came close to running out of locked memory"));
}

#[test]
#[ignore = "slow"]
fn lammps_is_ended_on_request_when_ucx_retries_for_ever() {
    let lab = Scratch::new();
    let flags = "--abort-on-error --on-error 'echo $PINTOP_CAUSE >>told'";
    let ran = lab.run(&format!(
        "ulimit -l 8192; as $IDLY timeout 200 mpirun -n 2 pintop run --out out {flags} -- {LAMMPS} >/dev/null"
    ));
    assert!(
        ![0, 124].contains(&ran.status) && ran.stderr.contains("--abort-on-error: ending rank")
    );
    assert_eq!(lab.read("told"), "memlock\n");
}
