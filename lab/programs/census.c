/* Does everything that could confuse a count, ends at its peak, prints its pid, and stays until stdin closes. */
#include "lab.h"
#include <pthread.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static struct ibv_pd *pd;
static char *pages;

static struct ibv_mr *region(struct ibv_pd *in, int n) {
  return MUST(ibv_reg_mr(in, pages + n * 37 % 5000, 1 + n * 911 % 20000, IBV_ACCESS_LOCAL_WRITE));
}

static void *churn(void *unused) {
  for (int i = 0; i < 600; i++) {
    struct ibv_mr *mr = region(pd, i);
    if (i % 3) MUST(!ibv_dereg_mr(mr));
  }
  return unused;
}

static void queues(struct ibv_context *context, struct ibv_pd *in, int count) {
  for (int i = 0; i < count; i++) {
    struct ibv_srq_init_attr shared = {.attr = {.max_wr = 4, .max_sge = 1}};
    struct ibv_cq *cq = MUST(ibv_create_cq(context, 4, NULL, NULL, 0));
    struct ibv_qp *qp = MUST(try_qp(in, cq, 2));
    struct ibv_srq *srq = MUST(ibv_create_srq(in, &shared));
    if (i % 2) MUST(!ibv_destroy_qp(qp) && !ibv_destroy_cq(cq) && !ibv_destroy_srq(srq));
  }
}

int main(void) {
  pages = map_pages(1 << 20, PROT_READ | PROT_WRITE);

  /* Closing a device frees its regions. */
  struct ibv_context *closed = open_device();
  region(MUST(ibv_alloc_pd(closed)), 1);
  MUST(!ibv_close_device(closed));

  struct ibv_context *context = open_device();
  pd = MUST(ibv_alloc_pd(context));
  queues(context, pd, 9);

  /* This one outlives its descriptor, because its queues stay mapped. */
  struct ibv_context *mapped = open_device();
  struct ibv_pd *other = MUST(ibv_alloc_pd(mapped));
  queues(mapped, other, 3);
  region(other, 2);
  MUST(!ibv_close_device(mapped));

  pthread_t threads[8];
  for (int i = 0; i < 8; i++) MUST(!pthread_create(&threads[i], NULL, churn, NULL));
  for (int i = 0; i < 8; i++) pthread_join(threads[i], NULL);

  /* Children that close every descriptor leave ours alone, whether or not they share our memory. */
  for (int shares = 0; shares < 2; shares++) {
    /* cppcheck-suppress vforkCalled */
    pid_t child = shares ? vfork() : fork();
    if (!child) {
      for (int fd = 3; fd < 64; fd++) close(fd);
      execlp("true", "true", NULL);
      _exit(1);
    }
    waitpid(child, NULL, 0);
  }

  for (int i = 0; i < 100; i++) region(pd, i + 7);
  queues(context, pd, 1);
  printf("%d\n", getpid());
  fflush(stdout);
  getchar();
  _exit(0);
}
