/* A Slurm plugin that moves a task into a mount namespace without pintop's files, in the hook in which pyxis enters
 * its container. A job asks for it with IN_CONTAINER in its environment. */
// build container-plugin.so: -shared -fPIC
#include <sched.h>
#include <slurm/spank.h>
#include <sys/mount.h>

// cppcheck-suppress unknownMacro
SPANK_PLUGIN(container, 1)

int slurm_spank_task_init(spank_t spank, int count, char **arguments) {
  char value[8];
  (void)count, (void)arguments;
  if (spank_getenv(spank, "IN_CONTAINER", value, sizeof value) != ESPANK_SUCCESS) return 0;
  return unshare(CLONE_NEWUSER | CLONE_NEWNS) || mount("none", "/usr/lib/pintop", "tmpfs", 0, NULL) ? -1 : 0;
}
