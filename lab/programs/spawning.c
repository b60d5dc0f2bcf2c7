/* Has posix_spawn start ./text, and exits as that did. Without the usual start-up code, it runs on glibc 2.17 too. */
// build spawning: -nostartfiles -Wl,-e,begin
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

__attribute__((force_align_arg_pointer)) void begin(void) {
  char *words[] = {"./text", NULL};
  int child, status = 0, error = posix_spawn(&child, *words, NULL, NULL, words, words + 1);
  if (!error) waitpid(child, &status, 0);
  _exit(error ? error : WEXITSTATUS(status));
}
