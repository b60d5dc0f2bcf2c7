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
