//! Schedulers, launchers, and the layers of MPI above the transport.

use pintop_core::{
    Cause::*,
    evidence::{Errno, Strength::*},
    stacks::message::*,
};

const KILLED: &str = "the job was killed for using more memory than it had asked for";
const SIGKILL: &str = "the OOM killer ends a process with SIGKILL; so do launchers and schedulers";

pub static MESSAGES: &[Message] = &[
    sign("oom-kill event|oom_kill event", Proves, HostOom, KILLED).after(r"Detected [1-9]\d* "),
    sign(": Out Of Memory", Proves, HostOom, KILLED)
        .after(r"(?:(?<host>[\w.-]+): )?tasks? (?<rank>\d+)[\d,-]*"),
    sign("Exceeded job memory limit", Proves, HostOom, KILLED).after(r"(?:error|slurmstepd\S*): "),
    sign("exceeded memory limit", Proves, HostOom, KILLED).then(r" \(\d+ \d+\)"),
    sign("TERM_MEMLIMIT", Proves, HostOom, KILLED).then(r": job killed"),
    sign(
        "job killed: mem|job killed: vmem|Cgroup mem limit exceeded|Cgroup memsw limit exceeded",
        Proves,
        HostOom,
        KILLED,
    ),
    sign("OOMKilled", Suggests, HostOom, KILLED).then(r#""?[:=] ?true"#),
    sign("OOMKilled", Suggests, HostOom, KILLED)
        .after(r#"(?:reason"?[:=] ?"?|\d/\d |\bwas |\bgot |status: )"#),
    sign("OUT_OF_ME", Suggests, HostOom, KILLED)
        .after(r"(?:^| |State=)")
        .then(r"(?:MORY|\+) (?:0:125|\(exit|Reason)"),
    sign(
        "killed due to the node running low on memory",
        Proves,
        HostOom,
        "Ray's memory monitor killed a task",
    ),
    sign(
        "OOM killer terminated|killed by the OOM killer",
        Suggests,
        HostOom,
        KILLED,
    ),
    sign(
        "Killed (signal|exit code 137|exit code: 137|exitcode: -9|exitcode : -9",
        Hints,
        HostOom,
        SIGKILL,
    )
    .holds(Holds::Alone),
    sign(
        "signal 9|signal: 9|signal=9|SIGKILL",
        Hints,
        HostOom,
        SIGKILL,
    )
    .then(r"(?:$|\W)")
    .signal()
    .holds(Holds::Alone),
    sign("Killed ", Hints, HostOom, SIGKILL)
        .after(r"line \d+: \d+ ")
        .holds(Holds::Alone),
    sign(": Killed", Hints, HostOom, SIGKILL)
        .after(r"tasks? [\d,-]+")
        .holds(Holds::Alone),
    sign(
        "Bus error|SIGBUS|signal 7|signal: 7|signal=7",
        Hints,
        Shm,
        "touching a page of a full /dev/shm gives SIGBUS; so does a file that shrank",
    )
    .then(r"(?:$|\W)")
    .signal()
    // Pinning such a page gives EFAULT.
    .holds(Holds::WithErrno(&[Errno::EFAULT, Errno::ENOSPC])),
    sign(
        "not enough space for",
        Suggests,
        Shm,
        "Open MPI found too little room for its shared-memory file",
    )
    .then(r" \S+ \(the shared-memory")
    .block(),
    sign(
        "not enough space for",
        Hints,
        Shm,
        "that file is not in /dev/shm: make room where it is, or point TMPDIR elsewhere",
    )
    .then(r" /(?:[^d]|d[^e])\S* \(the shared-memory")
    .block(),
    sign(
        "call failed during shared memory",
        Suggests,
        Shm,
        "Open MPI found no room for its shared-memory file",
    )
    .then(r".{0,340}Error: No space left"),
    sign(
        "insufficient shared memory",
        Suggests,
        Shm,
        "PyTorch's workers could not get shared memory",
    ),
    sign(
        "Can't propagate RLIMIT_MEMLOCK",
        Hints,
        Memlock,
        "slurmd's hard limit is below that of the shell that submitted the job",
    )
    .advisory(),
    fails("system limit on number of", "open")
        .then(r" (?:pipes|files|network connections)")
        .errno(Errno::EMFILE),
    fault(
        "DUE TO TIME LIMIT|job killed: walltime|TERM_RUNLIMIT",
        "the job ran out of time",
    )
    .outside_rdma(),
    fault(
        "DUE TO NODE FAILURE|DUE TO PREEMPTION",
        "the scheduler took a node away",
    )
    .outside_rdma(),
    fault(
        "error while loading shared libraries",
        "a shared library is missing",
    )
    .then(r": (?:[^l]|lib[^imre]|libm[^l]|libi[^b]|libr[^d]|libe[^f])"),
    follows(
        "An error occurred in MPI_|MPI_ABORT was invoked|application called MPI_Abort",
        "MPI aborted the job",
    ),
    follows("Fatal error in", "MPI aborted the job")
        .then(r" (?:P?MPI|internal)_")
        .after(r"(?:\(rank (?<rank>\d+) in comm \d+\): )?"),
    follows("sent help message", "MPI aborted the job")
        .then(r" \S+ ?\S* / mpi.(?:errors_are_fatal|abort)")
        .counted(),
    follows(
        "has exited due to process rank|noticed that process rank",
        "the launcher ended the job",
    )
    .then(r" (?<rank>\d+) with PID \d+ on node (?<host>[\w.-]+)"),
    follows(
        "BAD TERMINATION OF ONE OF|terminated with signal|Exited with exit code|ChildFailedError",
        "the launcher ended the job",
    )
    .after(r"(?:(?<host>[\w.-]+): task (?<rank>\d+): )?"),
    follows("a non-zero exit code", "the launcher ended the job"),
    follows("CANCELLED AT", "the scheduler ended the job"),
    fact(
        "mpirun|mpiexec|srun|sbatch|salloc|#SBATCH",
        Fact::Launch,
        r"[\w.]*(?<value>(?: --?[a-z]\S*(?: [^-\s#]\S*){0,2})+)",
    ),
];
