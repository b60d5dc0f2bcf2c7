# shellcheck shell=bash
# Each copy of pintop under $INSTALLED diagnoses a failing job, with the checkout and the lab's own copy gone.
set -e
checkout=$PWD
cd /home/tester
mount -t tmpfs none "$checkout"
rm /run/lab/bin/pintop

for way in wheel tarball git; do
  echo "Installed from the $way:"
  (ulimit -l 1024 && as "${INSTALLED:?}/$way/bin/pintop" run -- exhaust regions 100 128) 2>said && exit 1
  grep 'error\[memlock\].*(confirmed)' said
  grep 'held by.*keep_regions (exhaust.c:' said
done

# The site's packages, each by its own package manager.
trace_as_a_site() {
  # What the task prolog prints is what Slurm adds to a task's environment.
  local task=(SLURM_JOB_ID="$1" SLURMD_NODENAME=node01) added
  mapfile -t added < <(as "${task[@]}" /usr/share/pintop/slurm/task-prolog | cut -d ' ' -f 2-)
  (ulimit -l 1024 && as "${task[@]}" "${added[@]}" exhaust regions 100 128) 2>said && exit 1
  pintop site plugin /usr/lib/pintop/spank.so --slurm 22.05
  as pintop report --job "$1" --brief | grep 'error\[memlock\]'
}
echo "Installed from the .deb:"
dpkg --install "$INSTALLED"/*.deb >/dev/null
trace_as_a_site 1
dpkg --purge pintop >/dev/null 2>&1
rm -rf /var/spool/pintop
echo "Installed from the RPM:"
rpm --install --nodeps "$INSTALLED"/*.rpm 2>/dev/null
trace_as_a_site 2

old=$(echo "$LAB_STACKS"/glibc-2.17/*-conda-linux-gnu/sysroot)
mkdir -p "$old"/{proc,dev,tmp}
mount --rbind /proc "$old/proc"
mount --rbind /dev "$old/dev"
for way in wheel tarball; do
  echo "The $way's binary and its preloaded library, in a root with an old C library:"
  cp "$INSTALLED/$way/bin/pintop" "$old/pintop"
  chroot "$old" /pintop run --out "/tmp/$way" -- /usr/bin/getconf GNU_LIBC_VERSION | grep -x 'glibc 2.17'
  grep -q '"tracing":"whole"' "$old/tmp/$way"/*
done
