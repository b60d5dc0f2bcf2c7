/* refused read-only|regions: makes ibv_reg_mr fail, and says so in words that no table of messages has. */
#include <errno.h>
#include <string.h>

#include "lab.h"

int main(int argc, char **argv) {
  static const char constant[1 << 16] = {1};
  struct ibv_pd *pd = MUST(ibv_alloc_pd(open_device()));
  size_t page = sysconf(_SC_PAGESIZE);
  int read_only = argc > 1 && !strcmp(argv[1], "read-only");
  char *pages = map_pages(20000 * page, PROT_READ | PROT_WRITE);
  for (size_t i = 0; i < 10000; i++) {
    void *buffer = read_only ? (void *)constant : pages + 2 * i * page;
    if (!ibv_reg_mr(pd, buffer, page, IBV_ACCESS_LOCAL_WRITE)) {
      fprintf(stderr, "solver: giving up, ibv_reg_mr(addr=%p, len=%zu) returned NULL, errno %d\n", buffer, page, errno);
      return 3;
    }
  }
  return 0;
}
