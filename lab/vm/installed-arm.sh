# shellcheck shell=bash
# In an Arm guest, each copy of pintop under $INSTALLED diagnoses a failing job.
set -e
cc -D_GNU_SOURCE -O2 -g -pthread lab/programs/exhaust.c -o /run/lab/bin/exhaust -libverbs
cd /home/tester
for way in arm-wheel arm-tarball; do
  echo "Installed from the $way, with pages of $(getconf PAGESIZE) bytes:"
  (ulimit -l 1024 && as "${INSTALLED:?}/$way/bin/pintop" run -- exhaust regions 100 128) 2>said && exit 1
  grep 'error\[memlock\].*(confirmed)' said
  grep 'held by.*keep_regions (exhaust.c:' said
done
