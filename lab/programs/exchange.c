/* exchange all|collectives|K [FILE]: small messages between all ranks, through collectives only, or to K
 * neighbours on a ring. With FILE, each rank then prints its pid and idles until that file exists. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Too long to go inline, so that send pools are used, and too short to be registered. */
enum { WORDS = 128 };

static void swap(int rank, int size, int distance) {
  int to = (rank + distance) % size, from = (rank + size - distance) % size;
  int sent[WORDS] = {rank}, got[WORDS] = {-1};
  MPI_Request request;
  MPI_Isend(sent, WORDS, MPI_INT, to, 0, MPI_COMM_WORLD, &request);
  /* In real jobs some messages arrive before their receive, which takes buffers. Here that is not left to chance. */
  MPI_Probe(from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Recv(got, WORDS, MPI_INT, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  if (got[0] != from) MPI_Abort(MPI_COMM_WORLD, 9);
}

int main(int argc, char **argv) {
  int rank, size, found;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (strcmp(argv[1], "collectives") == 0) {
    int ranks = 1;
    MPI_Allreduce(MPI_IN_PLACE, &ranks, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Bcast(&ranks, 1, MPI_INT, 0, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    if (ranks != size) MPI_Abort(MPI_COMM_WORLD, 9);
  } else {
    int reach = strcmp(argv[1], "all") == 0 ? size / 2 : atoi(argv[1]) / 2;
    for (int distance = 1; distance <= reach; distance++) {
      swap(rank, size, distance);
      swap(rank, size, size - distance);
    }
  }
  if (argc > 2) {
    printf("pid %d\n", getpid());
    fflush(stdout);
    while (access(argv[2], F_OK) != 0) {
      MPI_Iprobe(MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
      usleep(20000);
    }
  }
  MPI_Finalize();
  return 0;
}
