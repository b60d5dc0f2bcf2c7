/* dying HOW: a task of srun that holds a region, and then ends in that way if it is the second. The first waits.
 * With HOW as "signals" it leaves its process group, and writes each signal to a file until SIGTERM. */
#include "lab.h"
#include <fcntl.h>
#include <signal.h>
#include <string.h>

static char *file_of(const char *what, int task) {
  char *name;
  MUST(asprintf(&name, "%s.%s.%d", what, getenv("SLURM_JOB_ID"), task) > 0);
  return name;
}

static void write_signals(int task) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, NULL);
  setpgid(0, 0);
  int file = creat(file_of("signals", task), 0644);
  for (int signal = 0; signal != SIGTERM;) {
    signal = sigwaitinfo(&all, NULL);
    if (signal > 0) dprintf(file, "%s\n", sigabbrev_np(signal));
  }
  raise(SIGTERM);
  sigprocmask(SIG_UNBLOCK, &all, NULL);
}

int main(int argc, char **argv) {
  const char *how = argv[argc - 1];
  int task = atoi(getenv("SLURM_PROCID"));
  struct ibv_pd *pd = MUST(ibv_alloc_pd(open_device()));
  MUST(ibv_reg_mr(pd, map_pages(1 << 20, PROT_READ | PROT_WRITE), 1 << 20, IBV_ACCESS_LOCAL_WRITE));
  if (!strcmp(how, "signals")) write_signals(task);
  close(creat(file_of("ready", task), 0644));
  if (task != 1 || !strcmp(how, "never")) pause();
  for (char *first = file_of("ready", 0); access(first, F_OK);) usleep(100000);
  if (!strcmp(how, "segfault")) raise(SIGSEGV);
  for (;;) memset(map_pages(8 << 20, PROT_READ | PROT_WRITE), 1, 8 << 20);
}
