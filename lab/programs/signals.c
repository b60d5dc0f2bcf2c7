/* Says what it inherited, then prints the number of each signal that it gets, until SIGTERM ends it. */
// build signals:
// build signals-static: -static
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
  sigset_t awaited, blocked;
  struct sigaction action;
  sigprocmask(SIG_BLOCK, NULL, &blocked);
  for (int signal = 1; signal < 32; signal++) {
    if (sigismember(&blocked, signal)) printf("blocked %d ", signal);
    if (!sigaction(signal, NULL, &action) && action.sa_handler == SIG_IGN) printf("ignored %d ", signal);
  }
  sigemptyset(&awaited);
  const int signals[] = {SIGINT, SIGUSR1, SIGUSR2, SIGHUP, SIGCONT};
  for (int i = 0; i < 5; i++) sigaddset(&awaited, signals[i]);
  sigprocmask(SIG_BLOCK, &awaited, NULL);
  if (argc > 1) return puts(argv[1]) < 0;
  printf("\n%d\n", getpid());
  for (;;) {
    fflush(stdout);
    int signal = sigwaitinfo(&awaited, NULL);
    if (signal > 0) printf("%d\n", signal);
  }
}
