# shellcheck shell=bash
# A real job dies of a limit, and finishes once the printed remedy is applied.
cd /home/tester || exit
show() { printf '\n$ %s\n' "$*" && as "$@"; }

echo "Two Open MPI + UCX ranks swap 200 blocks of 128 KiB, in a cgroup that allows 200 RDMA objects."
in_cgroup rdma.max 'rxe0 hca_object=200'
show mpirun -n 2 pintop run --out records -- blocks 200 128 >output 2>&1 && exit 1
sed -n '1,2p; /UCX  ERROR/{p;q}' output
echo "[$(wc -l <output) lines of output, and among them:]"
sed -n '/^pintop: /,/whole job/p' output

remedy=$(pintop report records --json | grep -o 'export UCX_[A-Z_]*=[0-9]*' | head -n 1)
printf '\n$ %s\n' "${remedy:?}"
(eval "$remedy" && show mpirun -n 2 pintop run --out records -- blocks 200 128) || exit

printf '\nOr let pintop work the setting out before the job starts:\n'
show mpirun -n 2 pintop run --out records --fit -- blocks 200 128
