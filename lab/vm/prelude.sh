# shellcheck shell=bash
# What every script of a test, benchmark or `cargo xtask lab` can call.

# as COMMAND...: as an ordinary user. su and runuser would apply pam_limits.
as() { setpriv --reuid tester --regid tester --clear-groups env HOME=/home/tester USER=tester "$@"; }

# in_cgroup FILE VALUE: moves this shell into a new cgroup with that setting.
in_cgroup() {
  local cgroup
  cgroup=$(mktemp -d /sys/fs/cgroup/job.XXXX)
  chmod 755 "$cgroup"
  echo "$2" >"$cgroup/$1"
  echo $BASHPID >"$cgroup/cgroup.procs"
}

# use_mpi STACK: puts that MPI's mpirun first on PATH. Debian's Open MPI 4 and UCX 1.13 need no call.
# A program NAME built for it is NAME.openmpi5, or NAME.mpich for MVAPICH and Intel MPI alike.
use_mpi() {
  local prefix=$LAB_STACKS/$1
  export PATH=$prefix/bin:$PATH
  case $1 in
    openmpi5) ;;
    # Unless every send is signalled, MPI_Finalize can wait for good to flush to a rank that has exited.
    mvapich) export MPIR_CVAR_NOLOCAL=1 UCX_RC_TX_CQ_MODERATION=0 ;;
    intel)
      # MVAPICH's name for the same interface.
      ln -sf libmpi.so.12 "$prefix/lib/libmpi.so.0"
      export FI_PROVIDER=verbs I_MPI_FABRICS=ofi FI_PROVIDER_PATH=$prefix/lib/libfabric LD_LIBRARY_PATH=$prefix/lib
      ;;
    *) echo "no such MPI: $1" >&2 && return 1 ;;
  esac
}

# nap: the pause of a polling loop. `sleep` would start a process, which is slow under emulation.
nap() { read -rt 0.1 <>/run/lab/silent || true; }

# await CONDITION: polls a shell condition for a minute at most.
await() {
  local deadline=$((SECONDS + 60))
  until eval "$1"; do
    ((SECONDS < deadline)) || { echo "timed out waiting for: $1" >&2 && return 1; }
    nap
  done
}

# collector_of DIRECTORY: the process id of the collector that writes a record there.
collector_of() {
  await "ls $1/*.pintop >/dev/null 2>&1" && grep -ohm1 '"collector":[0-9]*' "$1"/*.pintop | cut -d: -f2
}
