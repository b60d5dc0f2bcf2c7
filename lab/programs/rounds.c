/* rounds BUFFERS ROUNDS KIB [fresh]: neighbouring ranks exchange each of BUFFERS buffers, ROUNDS times over.
 * With `fresh`, the buffers are freed and allocated again for each round. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
  int rank, count = atoi(argv[1]), rounds = atoi(argv[2]), size = atoi(argv[3]) * 1024, is_fresh = argc > 4;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  char **buffers = calloc(count, sizeof *buffers);
  if (!buffers) abort();
  for (int round = 0; round < rounds; round++) {
    for (int i = 0; i < count; i++) {
      /* The gap keeps a cache from merging neighbours. */
      if (!buffers[i] && !(buffers[i] = malloc(size + 16384))) abort();
      if (rank & 1) MPI_Recv(buffers[i], size, MPI_CHAR, rank ^ 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      else MPI_Send(buffers[i], size, MPI_CHAR, rank ^ 1, 0, MPI_COMM_WORLD);
    }
    for (int i = 0; is_fresh && i < count; i++) free(buffers[i]), buffers[i] = NULL;
  }
  free(buffers);
  MPI_Finalize();
  return 0;
}
