/* requests: rank 1 sends 2 MiB of new memory in each of 50 steps, and never completes a send. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { STEPS = 50, BYTES = 2 << 20 };

int main(int argc, char **argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int step = 0; step < STEPS; step++) {
    MPI_Request request;
    char *field = malloc(BYTES);
    if (!field) abort();
    if (rank == 0) {
      MPI_Recv(field, BYTES, MPI_CHAR, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      free(field);
      continue;
    }
    MPI_Isend(field, BYTES, MPI_CHAR, 0, 0, MPI_COMM_WORLD, &request);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) puts("all steps are done");
  MPI_Finalize();
  return 0;
}
