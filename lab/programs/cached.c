/* cached COUNT KIB [MICROSECONDS]: hands COUNT separate buffers to UCX, as sending from each would, and pauses
 * after each. They stay in UCX's registration cache. No data moves, so this runs on the ConnectX-3 too. */
// build cached: -lucp -lucs
#include "lab.h"
#include <fcntl.h>
#include <ucp/api/ucp.h>

/* The buffers are many mappings of one small file, so that they can add up to more than the guest's RAM. */
enum { FILE_BYTES = 64 << 20, GAP = 4096 };

static __attribute__((noinline)) void send_from(ucp_context_h context, void *buffer, size_t size) {
  ucp_mem_map_params_t params = {
      .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH, .address = buffer, .length = size};
  ucp_mem_h handle;
  MUST(ucp_mem_map(context, &params, &handle) == UCS_OK);
  MUST(ucp_mem_unmap(context, handle) == UCS_OK);
}

/* A rank that ended first would give its regions back. */
static void await_other_ranks(void) {
  const char *ranks = getenv("OMPI_COMM_WORLD_SIZE");
  if (!ranks) return;
  int file = open(getenv("PMIX_NAMESPACE"), O_CREAT | O_WRONLY | O_APPEND, 0600);
  MUST(write(file, "", 1) == 1);
  while (lseek(file, 0, SEEK_END) % atoi(ranks)) usleep(100000);
}

int main(int argc, char **argv) {
  long count = atol(argv[1]), pause = argc > 3 ? atol(argv[3]) : 0;
  size_t size = atol(argv[2]) * 1024, per_mapping = FILE_BYTES / (size + GAP);
  ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG | UCP_FEATURE_RMA};
  ucp_context_h context;
  MUST(ucp_init(&params, NULL, &context) == UCS_OK);
  int file = memfd_create("buffers", 0);
  MUST(ftruncate(file, FILE_BYTES) == 0);
  /* The driver takes fewer entries for pages that are neighbours in RAM, so keep neighbours in the file apart. */
  for (int odd = 0; odd < 2; odd++)
    for (off_t at = odd * GAP; at < FILE_BYTES; at += 2 * GAP) MUST(pwrite(file, "", 1, at) == 1);
  char *mapping = NULL;
  for (long i = 0; i < count; i++) {
    if (i % per_mapping == 0) mapping = mmap(NULL, FILE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, file, 0);
    MUST(mapping != MAP_FAILED);
    send_from(context, mapping + i % per_mapping * (size + GAP), size);
    if (pause) usleep(pause);
  }
  await_other_ranks();
  printf("%ld buffers were registered\n", count);
  fflush(stdout);
  _exit(0);
}
