/* Registers memory, writes "ADDRESS LENGTH" for each live region to the file `registered`, writes its pid to
 * `ready`, and waits.
 *
 *   regions plain COUNT        pages of one pool
 *   regions churned COUNT      what heavy churn leaves, in three contexts, by threads that have exited
 *   regions kinds              one region in each kind of memory, one of them twice
 *   regions others             no RDMA: an io_uring buffer and a locked range
 *   regions growing COUNT      COUNT more each tenth of a second
 *   regions leaderless COUNT   as plain, and then the first thread exits
 *   regions hidden COUNT       as plain, but the last region's record is wiped
 *   regions dmabuf COUNT       as plain, but the last region's record is rewritten as a dma-buf's would be
 *   regions forked COUNT       as plain, beside what `filled 16` makes
 *   regions filled MIB         no RDMA: numbers, pointers, pages shared with a child, and untouched pages */
#include <fcntl.h>
#include <linux/io_uring.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "lab.h"

enum { POOL = 16 << 20, WORKERS = 4, BLOCK = 1 << 16 };
static char *pool;
static FILE *list;

static struct ibv_mr *reg(struct ibv_pd *pd, void *address, size_t length) {
  return MUST(ibv_reg_mr(pd, address, length, IBV_ACCESS_LOCAL_WRITE));
}

static void note(const struct ibv_mr *mr) { fprintf(list, "%p %zu\n", mr->addr, mr->length); }

static struct ibv_pd *new_pd(void) { return MUST(ibv_alloc_pd(open_device())); }

static void ready(void) {
  fclose(list);
  FILE *file = MUST(fopen("ready", "w"));
  fprintf(file, "%d\n", getpid());
  fclose(file);
}

static void *wait_for_ever(void *unused) {
  for (;;) pause();
  return unused;
}

struct share {
  struct ibv_pd *pd;
  struct ibv_mr **regions;
  int count, wanted;
  unsigned seed;
};

/* Adds or removes regions until there are so many, with one step back for every four forward. */
static void churn_to(struct share *share, int target) {
  while (share->count != target) {
    int forward = rand_r(&share->seed) % 5 != 0;
    if (share->count == 0 || (forward == (share->count < target) && share->count < 2 * share->wanted)) {
      size_t offset = rand_r(&share->seed) % (POOL - 8192), length = 1 + rand_r(&share->seed) % 6000;
      share->regions[share->count++] = reg(share->pd, pool + offset, length);
    } else {
      int victim = rand_r(&share->seed) % share->count;
      MUST(!ibv_dereg_mr(share->regions[victim]));
      share->regions[victim] = share->regions[--share->count];
    }
  }
}

static void *work(void *argument) {
  struct share *share = argument;
  if (!share->pd) share->pd = new_pd();
  churn_to(share, share->wanted * 6 / 5);
  struct ibv_ah_attr path = {.is_global = 1, .port_num = 1, .grh.hop_limit = 1};
  MUST(!ibv_query_gid(share->pd->context, 1, 0, &path.grh.dgid));
  for (int i = 0; i < 50; i++) MUST(ibv_create_ah(share->pd, &path));
  MUST(try_qp(share->pd, MUST(ibv_create_cq(share->pd->context, 4, NULL, NULL, 0)), 4));
  churn_to(share, share->wanted + 100);
  return NULL;
}

/* Two workers share a context, one has a small one, and one opens its own, of which no thread is left. */
static void churned(int count) {
  struct ibv_pd *shared = new_pd();
  int small = count / 20, large = (count - small) / 3;
  struct share shares[WORKERS] = {{.pd = shared, .wanted = large},
                                  {.pd = shared, .wanted = large},
                                  {.pd = new_pd(), .wanted = small},
                                  {.wanted = count - small - 2 * large}};
  pthread_t threads[WORKERS];
  for (int i = 0; i < WORKERS; i++) {
    shares[i].regions = MUST(calloc(2 * shares[i].wanted + 1, sizeof(void *)));
    shares[i].seed = i + 1;
    MUST(!pthread_create(&threads[i], NULL, work, &shares[i]));
  }
  for (int i = 0; i < WORKERS; i++) pthread_join(threads[i], NULL);
  /* These last frees stay in a living thread's cache. */
  for (int i = 0; i < WORKERS; i++) churn_to(&shares[i], shares[i].wanted);
  for (int i = 0; i < WORKERS; i++)
    for (int j = 0; j < shares[i].count; j++) note(shares[i].regions[j]);
}

static char *map(size_t length, int flags, const char *path) {
  int file = path ? open(path, O_RDWR | O_CREAT, 0600) : -1;
  MUST(!path || !ftruncate(file, length));
  char *pages = mmap(NULL, length, PROT_READ | PROT_WRITE, flags, file, 0);
  MUST(pages != MAP_FAILED);
  return pages;
}

/* Their lengths, in blocks, tell them apart. */
static void kinds(char *stack) {
  struct ibv_pd *pd = new_pd();
  char *gone = map_pages(7 * BLOCK, PROT_READ | PROT_WRITE);
  note(reg(pd, MUST(malloc(BLOCK)), BLOCK));
  note(reg(pd, pool, 2 * BLOCK));
  note(reg(pd, pool, 2 * BLOCK));
  note(reg(pd, map(2 << 20, MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, NULL), 3 * BLOCK));
  note(reg(pd, map(4 * BLOCK, MAP_SHARED, "/dev/shm/regions"), 4 * BLOCK));
  note(reg(pd, map(5 * BLOCK, MAP_PRIVATE, "data"), 5 * BLOCK));
  note(reg(pd, stack, 6 * BLOCK));
  note(reg(pd, gone, 7 * BLOCK));
  munmap(gone, 7 * BLOCK);
  unlink("/dev/shm/regions");
}

static void others(void) {
  struct io_uring_params parameters = {0};
  struct iovec buffer = {pool + POOL / 2, 8 * BLOCK};
  int ring = syscall(SYS_io_uring_setup, 4, &parameters);
  MUST(!syscall(SYS_io_uring_register, ring, IORING_REGISTER_BUFFERS, &buffer, 1));
  MUST(!mlock(pool + POOL / 4, 9 * BLOCK));
}

static void filled(size_t bytes) {
  uintptr_t *words = (uintptr_t *)map_pages(4 * bytes, PROT_READ | PROT_WRITE), state = 1;
  size_t count = bytes / sizeof *words;
  for (size_t i = 0; i < count; i++) {
    if (i == count / 8 && fork() == 0) prctl(PR_SET_PDEATHSIG, SIGKILL), wait_for_ever(NULL);
    state = state * 6364136223846793005u + 1442695040888963407u;
    words[i] = i < count / 2 ? state : (uintptr_t)&words[(state >> 20) % count];
  }
}

int main(int argc, char **argv) {
  char stack[6 * BLOCK];
  const char *mode = argv[1];
  int count = argc > 2 ? atoi(argv[2]) : 0;
  pool = map_pages(POOL, PROT_READ | PROT_WRITE);
  /* io_uring would charge a whole huge page. */
  madvise(pool, POOL, MADV_NOHUGEPAGE);
  list = MUST(fopen("registered", "w"));
  if (!strcmp(mode, "churned")) {
    churned(count);
  } else if (!strcmp(mode, "kinds")) {
    others();
    kinds(stack);
  } else if (!strcmp(mode, "others")) {
    others();
  } else if (!strcmp(mode, "filled")) {
    filled((size_t)count << 20);
  } else if (!strcmp(mode, "growing")) {
    struct ibv_pd *pd = new_pd();
    for (ready();; usleep(100000))
      for (int i = 0; i < count; i++) reg(pd, pool, BLOCK);
  } else {
    struct ibv_pd *pd = new_pd();
    struct ibv_mr *last = NULL;
    for (int i = 0; i < count; i++) note(last = reg(pd, pool + (size_t)i * BLOCK % POOL, 4096));
    if (last && !strcmp(mode, "hidden")) memset(last, 0, sizeof *last);
    if (last && !strcmp(mode, "dmabuf")) {
      /* Soft-RoCE takes no dma-buf. The type follows the record in libibverbs' own struct verbs_mr. */
      last->addr = (void *)0x2000;
      *(int *)(last + 1) = 3;
    }
    if (!strcmp(mode, "forked")) filled(16 << 20);
  }
  ready();
  pthread_t heir;
  if (!strcmp(mode, "leaderless") && !pthread_create(&heir, NULL, wait_for_ever, NULL)) pthread_exit(NULL);
  wait_for_ever(NULL);
  return 0;
}
