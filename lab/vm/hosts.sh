# shellcheck shell=bash
# The hosts n1, n2 and so on, for jobs of NCCL and PyTorch. Each has its own name and IP network, and
# the modelled ConnectXs are dealt out among them in turn. On Soft-RoCE they share rxe0 and the guest's network.

export MASTER_ADDR=192.0.2.1 MASTER_PORT=29500
[[ -e /run/netns/n1 ]] && MASTER_ADDR=198.51.100.1
unset "${!UCX_@}" "${!OMPI_@}"

# make_hosts COUNT
make_hosts() {
  local i k
  modprobe -d "$LAB_KERNEL" bridge
  # The kernel frees the namespaces of an earlier test a moment late.
  await 'rdma system set netns exclusive 2>/dev/null'
  ip link add br0 up type bridge
  ip address add 198.51.100.254/24 dev br0
  for ((i = 1; i <= $1; i++)); do
    ip netns add "n$i"
    for ((k = i - 1; k < 8; k += $1)); do
      if [[ -e /sys/class/infiniband/mlx5_$k ]]; then rdma dev set "mlx5_$k" netns "n$i"; fi
    done
    ip link add "to-n$i" master br0 up type veth peer eth0 netns "n$i"
    ip -n "n$i" -batch - <<<"address add 198.51.100.$i/24 dev eth0"$'\nlink set eth0 up\nlink set lo up'
    sed -i "1i 198.51.100.$i n$i" /etc/hosts
  done
  chmod 666 /dev/infiniband/*
}

remove_hosts() {
  ip -all netns delete
  ip link delete br0
  sed -i '/^198.51.100./d' /etc/hosts
  await 'rdma system set netns shared 2>/dev/null'
  rm -f /dev/nvidiactl
}

# enter HOST COMMAND...: as root. With STANDIN_GPUDIRECT, the host seems to have a peer-memory module.
enter() {
  local network=()
  [[ -e /run/netns/$1 ]] && network=(nsenter "--net=/run/netns/$1")
  # shellcheck disable=SC2016
  "${network[@]}" unshare --uts --mount sh -c '
    echo $0 >/proc/sys/kernel/hostname
    mount -t sysfs sysfs /sys 2>/dev/null && mount -t cgroup2 cgroup2 /sys/fs/cgroup
    if [ "$STANDIN_GPUDIRECT" ]; then
      mount -t tmpfs none /sys/kernel/mm && install -D /dev/null /sys/kernel/mm/memory_peers/nv_mem/version
    fi
    exec "$@"' "$@"
}

# at HOST COMMAND...: as an ordinary user.
at() { enter "$1" setpriv --reuid tester --regid tester --clear-groups env HOME=/home/tester USER=tester "${@:2}"; }

# use_nccl [VERSION]: that NCCL, on the stand-in GPU, which knows few of its algorithms and protocols.
use_nccl() {
  export LD_LIBRARY_PATH=$LAB_STACKS/nccl-${1:-2.28.9}/lib/python3.11/site-packages/nvidia/nccl/lib:/run/lab/bin
  export NCCL_ALGO=Ring NCCL_PROTO=Simple NCCL_P2P_LL_THRESHOLD=0
  [[ -e /dev/nvidiactl ]] || mknod -m 666 /dev/nvidiactl c 1 5
  # Without this, NCCL 2.28.9 crashes on any adapter but mlx5.
  if [[ -e /sys/class/infiniband/rxe0 ]]; then
    export NCCL_GIN_TYPE=2
  else
    # The stand-in is not on the PCI bus, so NCCL takes it to be far from every adapter.
    export STANDIN_GPUDIRECT=on NCCL_NET_GDR_LEVEL=SYS
  fi
}

# use_torch cpu|cuda: puts that PyTorch's python and torchrun first on PATH.
use_torch() { export PATH=$LAB_STACKS/torch-$1/bin:$PATH OMP_NUM_THREADS=1; }

# on_hosts COMMAND...: once on each of HOSTS (2) hosts, with PET_NODE_RANK for torchrun. Fails if any does.
on_hosts() {
  local i pids=()
  for ((i = 0; i < ${HOSTS:-2}; i++)); do
    PET_NODE_RANK=$i at "n$((i + 1))" "$@" &
    pids+=($!)
  done
  wait_for "${pids[@]}"
}

# ranks COMMAND...: PER_HOST (1) ranks on each host, with the variables that torchrun would give them.
ranks() {
  local -x LOCAL_WORLD_SIZE=${PER_HOST:-1} ID_FILE=/dev/shm/nccl-id-$RANDOM$RANDOM
  local -x WORLD_SIZE=$((${HOSTS:-2} * LOCAL_WORLD_SIZE))
  on_hosts bash -c "$(declare -f local_ranks wait_for); local_ranks \"\$@\"" bash "$@"
}

local_ranks() {
  local i pids=()
  for ((i = 0; i < LOCAL_WORLD_SIZE; i++)); do
    RANK=$((PET_NODE_RANK * LOCAL_WORLD_SIZE + i)) LOCAL_RANK=$i "$@" &
    pids+=($!)
  done
  wait_for "${pids[@]}"
}

wait_for() {
  local pid status=0
  for pid; do wait "$pid" || status=$?; done
  return $status
}

# pair_gpus_with_adapters: a topology file, as clouds provide, in which each of two hosts has two PCI switches with a GPU
# and an adapter. A ring then leaves a host by another adapter than it came in by.
pair_gpus_with_adapters() {
  local gpu k link='link_speed="16.0 GT/s PCIe" link_width="16"'
  # By their places on the guest's PCI bus, NCCL would take a host's adapters for one card.
  export NCCL_TOPO_FILE=$PWD/topology.xml NCCL_IB_MERGE_VFS=0
  {
    echo '<system version="1"><cpu numaid="0" affinity="3" arch="x86_64" vendor="GenuineIntel" familyid="6" modelid="85">'
    for gpu in 0 1; do
      echo "<pci busid=\"ffff:ff:0$gpu.0\" class=\"0x060400\" $link><pci busid=\"0000:a$gpu:00.0\" class=\"0x030200\" $link/>"
      for k in $((2 * gpu)) $((2 * gpu + 1)); do
        echo "<pci busid=\"$(enter "n$((k % 2 + 1))" readlink "/sys/class/infiniband/mlx5_$k/device" | cut -d/ -f4)\" class=\"0x020700\" $link/>"
      done
      echo '</pci>'
    done
    echo '</cpu></system>'
  } >"$NCCL_TOPO_FILE"
}
