/* What the verbs test programs share. Each exits the moment a call fails, as real programs do. */
#ifndef LAB_H
#define LAB_H
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define MUST(call)         \
  ({                       \
    __auto_type r_ = call; \
    if (!r_) {             \
      perror(#call);       \
      _exit(3);            \
    }                      \
    r_;                    \
  })

static inline struct ibv_context *open_device(void) {
  struct ibv_device **list = MUST(ibv_get_device_list(NULL));
  struct ibv_context *context = MUST(ibv_open_device(MUST(list[0])));
  ibv_free_device_list(list);
  return context;
}

static inline char *map_pages(size_t bytes, int protection) {
  char *pages = mmap(NULL, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  MUST(pages != MAP_FAILED);
  return pages;
}

static inline struct ibv_qp *try_qp(struct ibv_pd *pd, struct ibv_cq *cq, unsigned depth) {
  struct ibv_qp_init_attr attr = {.send_cq = cq, .recv_cq = cq, .cap = {depth, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC};
  return ibv_create_qp(pd, &attr);
}
#endif
