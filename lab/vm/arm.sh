# shellcheck shell=bash
# What an Arm guest runs. It builds the C programs itself, with pointer authentication.
set -e
echo "$(uname -mr), pages of $(getconf PAGESIZE) bytes"
mpi=/usr/lib/aarch64-linux-gnu/openmpi
flags=(-D_GNU_SOURCE -O2 -g -pthread -mbranch-protection=standard)
cc "${flags[@]}" -I$mpi/include lab/programs/{blocks,idle}.c -o /run/lab/bin/blocks -L$mpi/lib -lmpi
cc "${flags[@]}" lab/programs/regions.c -o /run/lab/bin/regions -libverbs
cc -O2 -g -fomit-frame-pointer lab/programs/signed.c -o /run/lab/bin/signed -libverbs
status=0
guest --test-threads 1 --include-ignored arm:: || status=1
# Before Linux 6.15, on one processor, a parent can reap a rank before the collector has read which signal killed it.
run --test-threads 1 as_bare:: signals:: stuck::a_rank_that_is_blocked stuck::a_barrier --skip sanitizer \
  --skip a_signal_to_pintops_own_process || status=1
exit $status
