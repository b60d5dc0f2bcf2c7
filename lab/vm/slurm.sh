# shellcheck shell=bash
# A Slurm cluster in the guest, on the hosts n1, n2 and n3, which are UTS namespaces. It has Slurm's
# defaults, with cgroups for tracking and for memory.

# shellcheck disable=SC2016
on() { unshare --uts sh -c 'hostname $0; exec "$@"' "$@"; }

# Not `sinfo -t idle`, which also counts nodes that Slurm has yet to hear from.
idle() { await "[ \"\$(sinfo -h -o %t,%D)\" = idle,$1 ]"; }

# start_controller NODES [LINE...]: the lines are added to slurm.conf. Each node then needs its slurmd.
start_controller() {
  local nodes=$1
  shift
  grep -q n1 /etc/hosts || for i in 1 2 3 4; do echo "127.0.1.$i n$i"; done >>/etc/hosts
  rm -rf /run/munge /run/slurm
  mkdir -p /run/munge /run/slurm/n{1,2,3} /sys/fs/cgroup/system.slice
  echo +cpuset +cpu +memory +pids >/sys/fs/cgroup/system.slice/cgroup.subtree_control
  # Without IgnoreSystemd, slurmd dies for want of D-Bus.
  printf '%s\n' IgnoreSystemd=yes ConstrainRAMSpace=yes >/etc/slurm/cgroup.conf
  mungekey -cf -k /run/munge/key
  munged -f --key-file /run/munge/key
  # Without a TmpFS for each node, their steps would share files. The clock of a busy guest runs fast.
  printf '%s\n' ClusterName=lab SlurmctldHost=node01 StateSaveLocation=/run/slurm TmpFS=/run/slurm/%n \
    SlurmdSpoolDir=/run/slurm/%n SlurmdPidFile=/run/slurm/%n.pid SlurmdLogFile=/run/slurm/%n.log \
    TaskPlugin=task/cgroup SelectType=select/cons_tres SelectTypeParameters=CR_CPU_Memory DefMemPerCPU=300 \
    SlurmdParameters=config_overrides ReturnToService=2 SchedulerParameters=batch_sched_delay=0 \
    "NodeName=n[1-$nodes] Port=[7001-700$nodes] CPUs=16 RealMemory=6000" 'PartitionName=p Nodes=ALL Default=YES' \
    "$@" >/etc/slurm/slurm.conf
  : >/etc/slurm/plugstack.conf
  slurmctld
}

# install_pintop: the files of docs/site.md, and an empty spool.
install_pintop() {
  rm -rf /var/spool/pintop
  install -d -m 1777 /var/spool/pintop
  install -Dt /usr/lib/pintop "$LAB_CHECKOUT"/packaging/slurm/task-*
  ln -sf /run/lab/bin/pintop /usr/bin/pintop
  pintop site library /usr/lib/pintop/libpintop.so
}

# start_site [LINE...]: two nodes that trace every job through the plugin.
start_site() {
  start_controller 2 "$@"
  install_pintop
  pintop site plugin /usr/lib/pintop/spank.so
  echo optional /usr/lib/pintop/spank.so >/etc/slurm/plugstack.conf
  on n1 slurmd -N n1
  on n2 slurmd -N n2
  idle 2
}

# submit MODE FLAGS SCRIPT: prints the job's id. MODE is bare, run or site, and the script has $RUN
# where `pintop run` goes.
submit() {
  local run='' switch=off
  [[ $1 == run ]] && run='pintop run --'
  [[ $1 == site ]] && switch=on
  # shellcheck disable=SC2086
  printf '#!/bin/bash\n%s\n' "$3" | as env RUN="$run" PINTOP=$switch sbatch --parsable $2
}

# await_jobs: until Slurm has none left.
await_jobs() {
  while [[ $(squeue -h -o %i) ]]; do read -rt 1 <>/run/lab/silent; done
  true
}
