/* leaving HOW: once the ranks have met, rank 1 crashes if HOW is "crash", and else returns without MPI_Finalize. */
#include <mpi.h>
#include <string.h>
#include <unistd.h>

int *volatile nowhere;

int main(int argc, char **argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank != 1) pause();
  if (!strcmp(argv[1], "crash")) *nowhere = 1;
  return 0;
}
