/* Rank 1 registers 1 MiB buffers until that fails and calls MPI_Abort at once, while the others wait. */
#include "lab.h"
#include <mpi.h>

int main(int argc, char **argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 1) {
    struct ibv_pd *pd = MUST(ibv_alloc_pd(open_device()));
    char *buffer = map_pages(1 << 20, PROT_READ | PROT_WRITE);
    while (ibv_reg_mr(pd, buffer, 1 << 20, IBV_ACCESS_LOCAL_WRITE)) continue;
    MPI_Abort(MPI_COMM_WORLD, 7);
  }
  /* A rank that polled would starve the rest of the guest, whose processors are emulated in turn. */
  sleep(600);
  return MPI_Finalize();
}
