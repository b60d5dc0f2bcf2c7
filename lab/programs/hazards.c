/* hazards WHAT [WORD...]: does what has broken under a tracer, and prints what it saw. */
// build hazards:
// build hazards-32: -m32
// build hazards-asan: -fsanitize=address
// build hazards.so: -shared -fPIC
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

const char *__asan_default_options(void) { return "detect_leaks=0"; }

/* As libibverbs does first, which makes the library attach. */
static void *look_for_devices(void *unused) {
  close(socket(AF_NETLINK, SOCK_RAW, 20));
  return unused;
}

/* In hazards.so, this runs while `dlopen` holds the loader's lock. */
__attribute__((constructor)) static void wait_for_a_thread(void) {
  pthread_t thread;
  if (getenv("IS_LOADING") && !pthread_create(&thread, NULL, look_for_devices, NULL)) pthread_join(thread, NULL);
}

static void forbid_sockets(void) {
  struct sock_filter rules[] = {
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket, 0, 1),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules})) abort();
}

static int await_value(void) {
  sigset_t only;
  siginfo_t got;
  sigemptyset(&only);
  sigaddset(&only, SIGUSR1);
  sigprocmask(SIG_BLOCK, &only, NULL);
  close(creat("ready", 0644));
  return sigwaitinfo(&only, &got) < 0 ? -1 : got.si_value.sival_int;
}

int main(int argc, char **argv) {
  const char *what = argc > 1 ? argv[1] : "";
  int number = 0;
  alarm(30);
  if (!strcmp(what, "no-sockets")) forbid_sockets(), execvp(argv[2], argv + 2);
  else if (!strcmp(what, "orphan-signal")) prctl(PR_SET_PDEATHSIG, SIGUSR1), execvp(argv[2], argv + 2);
  else if (!strcmp(what, "subreaper")) prctl(PR_SET_CHILD_SUBREAPER, 1), execvp(argv[2], argv + 2);
  else if (!strcmp(what, "show-orphan-signal")) prctl(PR_GET_PDEATHSIG, &number);
  else if (!strcmp(what, "await-value")) number = await_value();
  else if (!strcmp(what, "dlopen")) setenv("IS_LOADING", "1", 1), number = dlopen(argv[2], RTLD_NOW) != NULL;
  else if (!strcmp(what, "reap-all")) {
    /* Its child leaves an orphan. */
    if (!fork()) fork(), _exit(0);
    while (wait(NULL) > 0) number++;
  }
  return printf("%d\n", number) < 0;
}
