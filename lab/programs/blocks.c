/* blocks COUNT KIB [MILLISECONDS]: neighbouring ranks send each other COUNT blocks and keep each in a buffer
 * of its own, which fills a registration cache. Checks every block, and pauses after each. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static __attribute__((noinline)) int send_blocks(int rank, int peer, int count, int size, int pause) {
  int wrong = 0;
  char *outbox = malloc(size);
  char **blocks = calloc(count, sizeof *blocks);
  if (!outbox || !blocks) abort();
  for (int i = 0; i < count; i++) {
    char *block = blocks[i] = malloc(size + 8192); /* The gap keeps a cache from merging neighbours. */
    if (!block) abort();
    memset(outbox, rank + i, size);
    MPI_Sendrecv(outbox, size, MPI_CHAR, peer, 0, block, size, MPI_CHAR, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    wrong += block[0] != (char)(peer + i) || block[size - 1] != (char)(peer + i);
    if (pause) usleep(pause * 1000);
  }
  for (int i = 0; i < count; i++) free(blocks[i]);
  free(blocks);
  free(outbox);
  return wrong;
}

int main(int argc, char **argv) {
  int rank, count = atoi(argv[1]);
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  double started = MPI_Wtime();
  int wrong = send_blocks(rank, rank ^ 1, count, atoi(argv[2]) * 1024, argc > 3 ? atoi(argv[3]) : 0);
  if (wrong) MPI_Abort(MPI_COMM_WORLD, 9);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) printf("%d blocks arrived intact in %.3f s\n", count, MPI_Wtime() - started);
  MPI_Finalize();
  return 0;
}
