/* Makes a rank that waits in Open MPI sleep most of the time. It polls and yields, and one second of that on a
 * clock that counts instructions costs the host half a minute. Linked into the MPI programs; preloaded into others. */
// build idle.so: -shared -fPIC
#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { YIELDS_PER_SLEEP = 8, SLEEP_NANOSECONDS = 1000000 };

int sched_yield(void) {
  static _Atomic unsigned calls;
  if (++calls % YIELDS_PER_SLEEP) return syscall(SYS_sched_yield);
  nanosleep(&(struct timespec){.tv_nsec = SLEEP_NANOSECONDS}, NULL);
  return 0;
}
