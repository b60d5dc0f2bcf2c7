/* Loads verbs as NCCL does, with dlopen and dlvsym, and registers 1 MiB buffers until that fails. */
// build dlverbs: -ldl
#include "lab.h"
#include <dlfcn.h>

#define VERB(name) ((__typeof__(&name))MUST(dlvsym(library, #name, "IBVERBS_1.1")))

int main(void) {
  void *library = MUST(dlopen("libibverbs.so.1", RTLD_NOW | RTLD_LOCAL));
  struct ibv_device **list = MUST(VERB(ibv_get_device_list)(NULL));
  struct ibv_context *context = MUST(VERB(ibv_open_device)(list[0]));
  struct ibv_pd *pd = MUST(VERB(ibv_alloc_pd)(context));
  for (;;) MUST(VERB(ibv_reg_mr)(pd, map_pages(1 << 20, PROT_READ | PROT_WRITE), 1 << 20, IBV_ACCESS_LOCAL_WRITE));
}
