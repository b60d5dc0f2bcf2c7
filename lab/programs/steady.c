/* steady 1|2 FILE: brings MPI to the state of a job in mid-run. Every rank exchanges small messages with all others
 * at once, and then large ones through one buffer of 1 MiB, or one for each direction. It prints its pid, and idles
 * until FILE exists. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Small messages are too long to go inline and too short to be registered. openib gives a peer a ring of its own
 * after 16 of them on one adapter. */
enum { WORDS = 128, ROUNDS = 40, LARGE = 1 << 20, MOST_RANKS = 16 };

static void exchange_small(int rank, int size) {
  static int sent[WORDS], got[WORDS];
  MPI_Request requests[MOST_RANKS];
  sent[0] = rank;
  for (int step = 1; step < size; step++)
    MPI_Isend(sent, WORDS, MPI_INT, (rank + step) % size, 0, MPI_COMM_WORLD, &requests[step - 1]);
  for (int step = 1; step < size; step++) {
    int peer = (rank + step) % size;
    MPI_Recv(got, WORDS, MPI_INT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (got[0] != peer) MPI_Abort(MPI_COMM_WORLD, 9);
  }
  MPI_Waitall(size - 1, requests, MPI_STATUSES_IGNORE);
}

static void exchange_large(int rank, int size, char *outbox, char *inbox) {
  for (int from = 0; from < size; from++)
    for (int to = 0; to < size; to++) {
      if (from == to) continue;
      if (rank == from) MPI_Send(outbox, LARGE, MPI_CHAR, to, 1, MPI_COMM_WORLD);
      if (rank == to) MPI_Recv(inbox, LARGE, MPI_CHAR, from, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

int main(int argc, char **argv) {
  int rank, size, found;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  char *buffers = calloc(3, LARGE); /* The gap between the two keeps a cache from merging them. */
  if (argc != 3 || size > MOST_RANKS || !buffers) abort();
  for (int round = 0; round < ROUNDS; round++) exchange_small(rank, size);
  exchange_large(rank, size, buffers, atoi(argv[1]) == 2 ? buffers + 2 * LARGE : buffers);
  printf("pid %d\n", getpid());
  fflush(stdout);
  while (access(argv[2], F_OK) != 0) {
    MPI_Iprobe(MPI_ANY_SOURCE, 2, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    usleep(20000);
  }
  MPI_Finalize();
  free(buffers);
  return 0;
}
