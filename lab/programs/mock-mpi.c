/* An MPI for machines without one. Its ranks meet in a file of the working directory, and its calls carry no data.
 * A rank that waits naps, or with MOCK_SPINS polls as a real library does. */
// build libmpi.mock.so: -shared -fPIC -Wno-unused-parameter
#include "mock-mpi.h"

#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { MOST_RANKS = 1024 };

static struct {
  _Atomic long barriers, reductions, sent[MOST_RANKS];
} *shared;
static int own_rank, ranks, spins;

static void await(const _Atomic long *count, long wanted) {
  while (*count < wanted) {
    if (spins) {
      sched_yield();
      (void)!getenv("MOCK_SPINS");
    } else {
      usleep(2000);
    }
  }
}

int MPI_Init(int *argc, char ***argv) {
  const char *rank = getenv("PMI_RANK"), *size = getenv("PMI_SIZE");
  int file = open("sm_segment", O_RDWR | O_CREAT, 0600);
  if (!rank || !size || file < 0 || ftruncate(file, sizeof *shared)) abort();
  shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  // As Open MPI does, so that its ranks can be read under Yama.
  if (!getenv("MOCK_PRIVATE")) prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  own_rank = atoi(rank);
  ranks = atoi(size);
  spins = getenv("MOCK_SPINS") != NULL;
  return close(file);
}

int MPI_Finalize(void) { return 0; }

int MPI_Comm_rank(int communicator, int *rank) {
  *rank = own_rank;
  return 0;
}

int MPI_Comm_size(int communicator, int *size) {
  *size = ranks;
  return 0;
}

int MPI_Barrier(int communicator) {
  await(&shared->barriers, (shared->barriers++ / ranks + 1) * ranks);
  return 0;
}

int MPI_Allreduce(const int *in, int *out, int count, int type, int operation, int communicator) {
  await(&shared->reductions, (shared->reductions++ / ranks + 1) * ranks);
  return 0;
}

int MPI_Send(const int *data, int count, int type, int to, int tag, int communicator) {
  shared->sent[to]++;
  return 0;
}

int MPI_Recv(int *data, int count, int type, int from, int tag, int communicator, int status) {
  await(&shared->sent[own_rank], 1);
  shared->sent[own_rank]--;
  return 0;
}
