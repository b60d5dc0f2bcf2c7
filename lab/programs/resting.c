/* resting [busy]: neighbouring ranks swap and check some blocks, each creates the file resting.RANK, and they
 * make no MPI call until the file `stop` exists; with `busy` they keep swapping. Then they swap once more. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { BLOCKS = 20, SIZE = 128 << 10 };
static char blocks[BLOCKS][2 * SIZE], inbox[SIZE];

static void swap(int rank, int round) {
  int peer = rank ^ 1;
  for (int i = 0; i < BLOCKS; i++) {
    memset(blocks[i], rank + round + i, SIZE);
    MPI_Sendrecv(blocks[i], SIZE, MPI_CHAR, peer, 0, inbox, SIZE, MPI_CHAR, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (inbox[SIZE - 1] != peer + round + i) MPI_Abort(MPI_COMM_WORLD, 9);
  }
  MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv) {
  int rank;
  char name[32];
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  swap(rank, 0);
  snprintf(name, sizeof name, "resting.%d", rank);
  FILE *file = fopen(name, "w");
  if (file) fclose(file);
  for (int go_on = argc > 1, round = 2; go_on; round++) {
    swap(rank, round % 64);
    go_on = access("stop", F_OK);
    MPI_Bcast(&go_on, 1, MPI_INT, 0, MPI_COMM_WORLD);
  }
  while (access("stop", F_OK)) usleep(100000);
  swap(rank, 1);
  MPI_Finalize();
  return 0;
}
