/* Holds a queue pair and a region until it is killed, as a rank of a dead job does. */
#include "lab.h"

int main(void) {
  struct ibv_context *context = open_device();
  struct ibv_pd *pd = MUST(ibv_alloc_pd(context));
  MUST(try_qp(pd, MUST(ibv_create_cq(context, 1, NULL, NULL, 0)), 1));
  MUST(ibv_reg_mr(pd, map_pages(4096, PROT_READ | PROT_WRITE), 4096, IBV_ACCESS_LOCAL_WRITE));
  printf("%d\n", getpid());
  fflush(stdout);
  pause();
}
