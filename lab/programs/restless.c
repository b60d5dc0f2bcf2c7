/* restless [stuck]: threads that come and go register and deregister without rest, while a child sends queued
 * signals, until the file `stop` exists. Fails if any call does, or if a signal is lost. Writes its pid to
 * `ready`. With `stuck`, one thread waits where ptrace cannot stop it. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "lab.h"

enum { WORKERS = 8, KEPT = 64 };
static struct ibv_pd *pd;
static char *pages;
static atomic_long calls, received;

static int told_to_stop(void) { return access("stop", F_OK) == 0; }

static void count_signal(int signal) {
  (void)signal;
  received++;
}

static void *shift(void *argument) {
  struct ibv_mr **regions = argument;
  for (int i = 0; i < 4 * KEPT; i++, calls++) {
    if (regions[i % KEPT]) MUST(!ibv_dereg_mr(regions[i % KEPT]));
    regions[i % KEPT] = MUST(ibv_reg_mr(pd, pages + i * 64, 4096, IBV_ACCESS_LOCAL_WRITE));
  }
  return NULL;
}

static void *work(void *unused) {
  struct ibv_mr *regions[KEPT] = {0};
  while (!told_to_stop()) {
    pthread_t thread;
    MUST(!pthread_create(&thread, NULL, shift, regions));
    pthread_join(thread, NULL);
  }
  return unused;
}

/* Only a fatal signal interrupts the parent of a vfork. */
static void *stick(void *unused) {
  // cppcheck-suppress vforkCalled
  if (vfork() == 0) {
    while (!told_to_stop()) usleep(100000);
    _exit(0);
  }
  return unused;
}

int main(int argc, char **argv) {
  (void)argv;
  long *sent = mmap(NULL, sizeof *sent, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  MUST(!sigaction(SIGRTMIN, &(struct sigaction){.sa_handler = count_signal, .sa_flags = SA_RESTART}, NULL));
  pid_t parent = getpid(), sender = fork();
  if (sender == 0) {
    while (!told_to_stop() && getppid() == parent) {
      for (int i = 0; i < 4; i++) *sent += sigqueue(parent, SIGRTMIN, (union sigval){0}) == 0;
      usleep(10000);
    }
    _exit(0);
  }
  pd = MUST(ibv_alloc_pd(open_device()));
  pages = map_pages(1 << 20, PROT_READ | PROT_WRITE);
  MUST(ibv_reg_mr(pd, pages, 1, 0));
  pthread_t threads[WORKERS];
  for (int i = 0; i < WORKERS; i++) MUST(!pthread_create(&threads[i], NULL, i == 0 && argc > 1 ? stick : work, NULL));
  FILE *file = MUST(fopen("ready", "w"));
  fprintf(file, "%d\n", parent);
  fclose(file);
  for (int i = 0; i < WORKERS; i++) pthread_join(threads[i], NULL);
  /* Whatever is still queued is delivered as this returns. */
  waitpid(sender, NULL, 0);
  printf("%ld registrations, %ld of %ld signals\n", (long)calls, (long)received, *sent);
  return received != *sent;
}
