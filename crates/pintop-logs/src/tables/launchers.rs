//! Schedulers, launchers, and the layers of MPI above the transport.

use pintop_core::{
    Cause::*,
    evidence::{Errno, Strength::*},
    stacks::message::*,
};

const KILLED: &str = "the job was killed for using more memory than it had asked for";
const ABORTED: &str = "MPI aborted the job";

const fn sigkill(text: &'static str) -> UnfinishedMessage {
    let clause = "the OOM killer ends a process with SIGKILL; so do launchers and schedulers";
    sign(text, Hints, HostOom, clause)
        .holds(Holds::Alone)
        .kill()
}

pub static MESSAGES: &[Message] = &[
    sign("oom-kill event|oom_kill event", Proves, HostOom, KILLED).after(r"Detected [1-9]\d* ")
        .example("slurmstepd: error: Detected 2 oom_kill events in StepId=88.0."),
    sign(": Out Of Memory", Proves, HostOom, KILLED)
        .after(r"(?:(?<host>[\w.-]+): )?tasks? (?<rank>\d+)[\d,-]*")
        .example("srun: error: cn31: tasks 6-7: Out Of Memory"),
    sign("Exceeded job memory limit", Proves, HostOom, KILLED).after(r"(?:error|slurmstepd\S*): ")
        .example("slurmstepd: error: Exceeded job memory limit"),
    sign("exceeded memory limit", Proves, HostOom, KILLED).then(r" \(\d+ \d+\)")
        .example("slurmstepd: error: Job 88 exceeded memory limit (9000000 > 8000000), being killed"),
    sign("TERM_MEMLIMIT", Proves, HostOom, KILLED).then(r": job killed")
        .example("TERM_MEMLIMIT: job killed after reaching LSF memory usage limit."),
    sign(
        "job killed: mem|job killed: vmem|Cgroup mem limit exceeded|Cgroup memsw limit exceeded",
        Proves,
        HostOom,
        KILLED,
    )
    .example("=>> PBS: job killed: mem 9000000kb exceeded limit 8000000kb"),
    sign("OOMKilled", Suggests, HostOom, KILLED).then(r#""?[:=] ?true"#)
        .example(r#""OOMKilled": true,"#),
    sign("OOMKilled", Suggests, HostOom, KILLED)
        .after(r#"(?:reason"?[:=] ?"?|\d/\d |\bwas |\bgot |status: )"#)
        .example("Reason: OOMKilled"),
    sign("OUT_OF_ME", Suggests, HostOom, KILLED)
        .after(r"(?:^| |State=)")
        .then(r"(?:MORY|\+) (?:0:125|\(exit|Reason)")
        .example("88.0  solver  OUT_OF_ME+  0:125"),
    sign(
        "killed due to the node running low on memory",
        Proves,
        HostOom,
        "Ray's memory monitor killed a task",
    )
    .after(r"(?:(?-i:Task) was|\d worker\(s\) were) ")
    .example("ray.exceptions.OutOfMemoryError: Task was killed due to the node running low on memory."),
    sign(
        "OOM killer terminated|killed by the OOM killer",
        Suggests,
        HostOom,
        KILLED,
    )
    .example("worker 3 was killed by the OOM killer"),
    sigkill("Killed (signal|exit code 137|exit code: 137|exitcode: -9|exitcode : -9")
        .example("exitcode  : -9 (pid: 4410)"),
    sigkill("signal 9|signal: 9|signal=9|SIGKILL")
        .then(r"(?:$|\W)")
        .signal()
        .example("mpirun noticed that process rank 17 with PID 800 on node cn2 exited on signal 9 (Killed)."),
    sigkill("Killed ")
        .after(r"line \d+: \d+ ")
        .example("job.sh: line 12: 4410 Killed ./solver"),
    // srun says this of every task that it ends. Of an OOM kill it says "Out Of Memory".
    follows(": Killed", "a task was killed; `sacct` may say why")
        .after(r"(?:(?<host>[\w.-]+): )?tasks? (?<rank>\d+)[\d,-]*")
        .example("srun: error: cn2: task 0: Killed"),
    sign(
        "Bus error|SIGBUS|signal 7|signal: 7|signal=7",
        Hints,
        Shm,
        "touching a page of a full /dev/shm gives SIGBUS; so does a file that shrank",
    )
    .then(r"(?:$|\W)")
    .signal()
    // Pinning such a page gives EFAULT.
    .holds(Holds::WithErrno(&[Errno::EFAULT, Errno::ENOSPC]))
    .example("worker terminated with SIGBUS"),
    sign(
        "not enough space for",
        Suggests,
        Shm,
        "Open MPI found too little room for its shared-memory file",
    )
    .then(r" \S+ \(the shared-memory")
    .block()
    .example("There is not enough space for /dev/shm/vader_segment.cn8.0 (the shared-memory backing file)."),
    sign(
        "not enough space for",
        Hints,
        Shm,
        "that file is not in /dev/shm: make room where it is, or point TMPDIR elsewhere",
    )
    .then(r" /(?:[^d]|d[^e])\S* \(the shared-memory")
    .block()
    .example("There is not enough space for /tmp/ompi.cn8/pool (the shared-memory backing file)."),
    sign(
        "call failed during shared memory",
        Suggests,
        Shm,
        "Open MPI found no room for its shared-memory file",
    )
    .then(r".{0,340}Error: No space left")
    .example("A system call failed during shared memory initialization.\n  System call: ftruncate(2)\n  Error: No space left on device (errno 28)"),
    sign(
        "insufficient shared memory",
        Suggests,
        Shm,
        "PyTorch's workers could not get shared memory",
    )
    .example("ERROR: Unexpected bus error encountered in worker. This might be caused by insufficient shared memory (shm)."),
    sign(
        "Can't propagate RLIMIT_MEMLOCK",
        Hints,
        Memlock,
        "slurmd's hard limit is below that of the shell that submitted the job",
    )
    .advisory()
    .example("slurmstepd: error: Can't propagate RLIMIT_MEMLOCK of 'unlimited' from submit host: Operation not permitted"),
    fails("system limit on number of", "open")
        .then(r" (?:pipes|files|network connections)")
        .errno(Errno::EMFILE)
        .example("The system limit on number of pipes a process can open was reached in file odls_default_module.c"),
    fault(
        "DUE TO TIME LIMIT|job killed: walltime|TERM_RUNLIMIT",
        "the job ran out of time",
    )
    .outside_rdma()
    .example("slurmstepd: error: *** JOB 88 ON cn2 CANCELLED AT 2024-03-05T10:00:00 DUE TO TIME LIMIT ***"),
    fault(
        "DUE TO NODE FAILURE|DUE TO PREEMPTION",
        "the scheduler took a node away",
    )
    .outside_rdma()
    .example("slurmstepd: error: *** JOB 88 ON cn2 CANCELLED AT 2024-03-05T10:00:00 DUE TO PREEMPTION ***"),
    fault(
        "error while loading shared libraries",
        "a shared library is missing",
    )
    .then(r": (?:[^l]|lib[^imre]|libm[^l]|libi[^b]|libr[^d]|libe[^f])")
    .example("./solver: error while loading shared libraries: libhdf5.so.200: cannot open shared object file"),
    follows("MPI_ABORT was invoked|application called MPI_Abort", ABORTED)
        .abort()
        .example("MPI_ABORT was invoked on rank 3 in communicator MPI_COMM_WORLD"),
    follows("An error occurred in MPI_", ABORTED).example("*** An error occurred in MPI_Send"),
    follows("Fatal error in", ABORTED)
        .then(r" (?:P?MPI|internal)_")
        .after(r"(?:\(rank (?<rank>\d+) in comm \d+\): )?")
        .example("Abort(1090191) on node 3 (rank 3 in comm 0): Fatal error in PMPI_Init: Other MPI error"),
    follows("sent help message", ABORTED)
        .then(r" \S+ ?\S* / mpi.(?:errors_are_fatal|abort)")
        .counted()
        .example("[cn1:500] 15 more processes have sent help message help-mpi-errors.txt / mpi_errors_are_fatal"),
    follows(
        "has exited due to process rank|noticed that process rank",
        "the launcher ended the job",
    )
    .then(r" (?<rank>\d+) with PID \d+ on node (?<host>[\w.-]+)")
    .example("mpirun has exited due to process rank 17 with PID 800 on node cn2 exiting improperly."),
    follows(
        "BAD TERMINATION OF ONE OF|terminated with signal|Exited with exit code|ChildFailedError",
        "the launcher ended the job",
    )
    .after(r"(?:(?<host>[\w.-]+): task (?<rank>\d+): )?")
    .example("srun: error: cn2: task 5: Exited with exit code 1"),
    follows("a non-zero exit code|processes exited with non-zero status", "the launcher ended the job")
        .example("Primary job terminated normally, but 1 process returned a non-zero exit code."),
    follows(": Aborted|: Terminated|: Hangup|: Interrupt|: Broken pipe", "the launcher ended the job")
        .after(r"(?<host>[\w.-]+): tasks? (?<rank>\d+)[\d,-]*")
        .example("srun: error: cn2: task 5: Aborted (core dumped)"),
    follows("CANCELLED AT", "the scheduler ended the job")
        .example("slurmstepd: error: *** STEP 88.0 ON cn2 CANCELLED AT 2024-03-05T10:00:00 ***"),
    fact(
        "mpirun|mpiexec|srun|sbatch|salloc|#SBATCH",
        Fact::Launch,
        r"[\w.]*(?<value>(?: --?[a-z]\S*(?: [^-\s#]\S*){0,2})+)",
    )
    .example("mpirun -np 768 --map-by ppr:24:node ./transpose"),
];
