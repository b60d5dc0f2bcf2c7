/* Registers memory from a function that signs its return address on Arm, and whose callers do not. */
#include "lab.h"

#ifdef __aarch64__
#define SIGNED target("branch-protection=pac-ret")
#else
#define SIGNED used
#endif

static __attribute__((noinline, SIGNED)) void inner(struct ibv_pd *pd) {
  char buffer[512] = {0};
  MUST(ibv_reg_mr(pd, buffer, sizeof buffer, 0));
}

static __attribute__((noinline)) void outer(struct ibv_pd *pd) {
  inner(pd);
  puts("registered");
}

int main(void) {
  outer(MUST(ibv_alloc_pd(open_device())));
  return 0;
}
