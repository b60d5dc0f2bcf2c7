/* fragile MILLISECONDS: computes for so long, without any call, and then makes calls that a pause would cut short; over
 * and over, while a second thread sends it signals. At SIGTERM it prints what went wrong, and fails if anything did. */
// build fragile:
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

static volatile sig_atomic_t is_ending, is_due;
static _Atomic long sent, received;
static int ends[2], milliseconds;
static pthread_t first;

static void note(int number) {
  if (number == SIGTERM) is_ending = 1;
  else received++;
}

static void *drain(void *unused) {
  static char buffer[1 << 16];
  while (read(ends[0], buffer, sizeof buffer) > 0) continue;
  return unused;
}

/* Its signals reach the first thread only while that computes, so that they interrupt no call themselves. */
static void *pace(void *unused) {
  for (;; usleep(100)) {
    if (is_due) continue;
    for (int left = milliseconds; left > 0; left--, usleep(1000)) sent += !pthread_kill(first, SIGRTMIN);
    for (int waited = 0; received < sent && waited < 20000; waited++) usleep(1000);
    is_due = 1;
  }
  return unused;
}

int main(int argc, char **argv) {
  static char block[1 << 20];
  long interrupted = 0, cut_short = 0, rounds = 0;
  struct epoll_event event;
  sigset_t term;
  pthread_t thread;
  int poller = epoll_create1(0);
  if (argc != 2 || pipe(ends)) return 2;
  milliseconds = atoi(argv[1]);
  first = pthread_self();
  signal(SIGRTMIN, note);
  signal(SIGTERM, note);
  pthread_create(&thread, NULL, drain, NULL);
  pthread_create(&thread, NULL, pace, NULL);
  sigemptyset(&term);
  sigaddset(&term, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &term, NULL);
  fclose(fopen("ready.0", "w"));
  for (;; rounds++, is_due = 0) {
    while (!is_due) continue; // COMPUTE
    interrupted += epoll_wait(poller, &event, 1, 5) < 0;
    cut_short += write(ends[1], block, sizeof block) != sizeof block;
    if (is_ending) break;
  }
  printf("%ld rounds: %ld EINTR, %ld short writes, %ld lost signals\n", rounds, interrupted, cut_short, sent - received);
  return interrupted || cut_short || sent != received;
}
