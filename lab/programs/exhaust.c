/* exhaust WHAT [COUNT [KIB [MILLISECONDS]]]: makes objects until a call fails, or makes one bad request.
 * With HOLD set it then says "holding" and stays. */
// build exhaust: -libverbs
// build exhaust-asan: -fsanitize=address -libverbs
#include "lab.h"
#include <fcntl.h>
#include <string.h>

static struct ibv_pd *pd;

static __attribute__((noinline)) void keep_regions(long count, size_t size, size_t stride, long pause) {
  char *pages = map_pages(size + stride * count, PROT_READ | PROT_WRITE);
  for (long i = 0; i < count; i++) {
    MUST(ibv_reg_mr(pd, pages + i * stride, size, IBV_ACCESS_LOCAL_WRITE));
    if (pause) usleep(pause * 1000);
  }
}

static __attribute__((noinline)) void keep_queues(struct ibv_cq *cq, long count) {
  for (long i = 0; i < count; i++) MUST(try_qp(pd, cq, 1));
}

/* Fails and retries, as a registration cache does, `count` times. */
static void fail_and_retry(long count, size_t size) {
  char *pages = map_pages(size, PROT_READ | PROT_WRITE);
  for (long i = 0; i < count; i++) {
    MUST(!ibv_reg_mr(pd, pages, size, IBV_ACCESS_LOCAL_WRITE));
    ibv_dereg_mr(MUST(ibv_reg_mr(pd, pages, 4096, IBV_ACCESS_LOCAL_WRITE)));
  }
}

/* Registers until a call fails, and then releases it all, as a registration cache does. */
static void fill_and_flush(size_t size) {
  char *pages = map_pages(size, PROT_READ | PROT_WRITE);
  struct ibv_mr *held[1000];
  int count = 0;
  while (count < 1000 && (held[count] = ibv_reg_mr(pd, pages, size, IBV_ACCESS_LOCAL_WRITE))) count++;
  while (count) ibv_dereg_mr(held[--count]);
}

static void await_file(const char *name) {
  while (access(name, F_OK)) usleep(100000);
}

/* Holds `count` regions and replaces them in turn, `rounds` times. */
static void churn(long count, long rounds, long pause) {
  char *page = map_pages(4096, PROT_READ | PROT_WRITE);
  struct ibv_mr **held = MUST(calloc(count, sizeof *held));
  for (long i = 0; i < count + rounds; i++) {
    if (i >= count) ibv_dereg_mr(held[i % count]);
    held[i % count] = MUST(ibv_reg_mr(pd, page, 4096, IBV_ACCESS_LOCAL_WRITE));
    if (pause && i >= count) usleep(pause * 1000);
  }
  free(held);
}

int main(int argc, char **argv) {
  const char *what = argv[1];
  long count = argc > 2 ? atol(argv[2]) : 1, third = argc > 3 ? atol(argv[3]) : 4, pause = argc > 4 ? atol(argv[4]) : 0;
  size_t size = third * 1024;
  struct ibv_context *context = open_device();
  pd = MUST(ibv_alloc_pd(context));
  struct ibv_cq *cq = MUST(ibv_create_cq(context, 16, NULL, NULL, 0));
  char *read_only = map_pages(8192, PROT_READ);

  if (!strcmp(what, "regions")) keep_regions(count, size, 2 * size, pause);
  else if (!strcmp(what, "one-buffer")) keep_regions(count, size, 0, pause);
  else if (!strcmp(what, "qps")) keep_queues(cq, count);
  else if (!strcmp(what, "churn")) churn(count, third, pause);
  else if (!strcmp(what, "flush")) fill_and_flush(size);
  else if (!strcmp(what, "flush-later")) puts("opened"), fflush(stdout), await_file("go"), fill_and_flush(size);
  else if (!strcmp(what, "retry")) fail_and_retry(count, size);
  else if (!strcmp(what, "fail")) for (long i = 0; i < count; i++) MUST(!ibv_reg_mr(pd, read_only, 8192, IBV_ACCESS_LOCAL_WRITE));
  else if (!strcmp(what, "retry-then-read-only")) fail_and_retry(count, size), MUST(ibv_reg_mr(pd, read_only, 8192, IBV_ACCESS_LOCAL_WRITE));
  else if (!strcmp(what, "read-only")) MUST(ibv_reg_mr(pd, read_only, 8192, IBV_ACCESS_LOCAL_WRITE));
  else if (!strcmp(what, "unmapped")) MUST(ibv_reg_mr(pd, (void *)0x10000, 8192, IBV_ACCESS_LOCAL_WRITE));
  else if (!strcmp(what, "deep-qp")) MUST(try_qp(pd, cq, 1 << 22));
  else if (!strcmp(what, "deep-cq")) MUST(ibv_create_cq(context, 1 << 22, NULL, NULL, 0));
  else if (!strcmp(what, "channels")) for (long i = 0; argc < 3 || i < count; i++) MUST(ibv_create_comp_channel(context));
  else if (!strcmp(what, "contexts")) for (;;) open_device();
  else if (!strcmp(what, "crash")) keep_regions(count, size, size, 0), abort();
  else return 2;

  if (getenv("HOLD")) {
    MUST(write(1, "holding\n", 8) == 8);
    for (;;) sleep(1);
  }
  _exit(0);
}
