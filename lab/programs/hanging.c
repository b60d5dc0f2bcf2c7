/* hanging HOW [ROUNDS]: an MPI job that hangs in one of several ways, or only looks as if it did. Rank 1 is the odd
 * one. Each rank makes the file ready.RANK once it has started. Tests find a line by the word in its comment. */
// build hanging.mock: -DMOCK lab/programs/mock-mpi.c -Wno-unused-parameter
#ifdef MOCK
#include "mock-mpi.h"
#else
#include <mpi.h>
#endif
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OWN __attribute__((noinline))

static int rank, size, one = 1, sum;
static volatile int is_done;
static volatile unsigned long iterations;

OWN static void reduce(void) {
  if (MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD)) abort(); // REDUCE
}

OWN static void meet(void) {
  if (MPI_Barrier(MPI_COMM_WORLD)) abort(); // BARRIER
}

OWN static void receive(int from) {
  if (MPI_Recv(&sum, 1, MPI_INT, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)) abort(); // RECEIVE
}

OWN static void converge(void) {
  while (!is_done) iterations++; // LOOP
}

OWN static void await_flag(void) {
  while (!is_done) continue; // FLAG
}

OWN static void read_input(void) {
  int ends[2];
  char line[4096];
  if (pipe(ends) || read(ends[0], line, sizeof line) < 0) abort(); // READ
}

/* It has no counter, so only the library's traffic tells it from a hang. */
OWN static void keep_reducing(void) {
  for (;;) reduce();
}

OWN static void play_ping_pong(void) {
  for (;;) {
    if (rank % 2) receive(rank ^ 1);
    MPI_Send(&one, 1, MPI_INT, rank ^ 1, 0, MPI_COMM_WORLD);
    if (rank % 2 == 0) receive(rank ^ 1);
  }
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const char *how = argc > 1 ? argv[1] : "";
  for (int round = argc > 2 ? atoi(argv[2]) : 3; round > 0; round--) reduce();
  char name[32];
  snprintf(name, sizeof name, "ready.%d", rank);
  close(creat(name, 0644));

  if (!strcmp(how, "compute")) converge();
  if (!strcmp(how, "return")) keep_reducing();
  if (!strcmp(how, "ping-pong")) play_ping_pong();
  if (!strcmp(how, "receive")) receive((rank + 1) % size);
  if (rank == 1) {
    if (!strcmp(how, "loop")) converge();
    if (!strcmp(how, "flag")) await_flag();
    if (!strcmp(how, "read")) read_input();
    if (!strcmp(how, "barrier")) meet();
    if (!strcmp(how, "leave")) _exit(0);
  }
  reduce();
  return MPI_Finalize();
}
