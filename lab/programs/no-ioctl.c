/* Preloaded, it makes libibverbs send plain write() commands, as it does on RHEL 7. */
// build no-ioctl.so: -shared -fPIC
#include <errno.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/syscall.h>
#include <unistd.h>

int ioctl(int fd, unsigned long request, void *argument) {
  if (request != RDMA_VERBS_IOCTL) return syscall(SYS_ioctl, fd, request, argument);
  errno = ENOTTY;
  return -1;
}
