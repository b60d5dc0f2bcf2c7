/* A preloaded stand-in for the kernel's side of uverbs ioctls, for devices that Soft-RoCE is not and for
 * timing the tracer alone. The caller has filled in the answer; the header's spare field is the errno. */
// build stand-in.so: -shared -fPIC
#include <errno.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/types.h>
#include <sys/syscall.h>

long syscall(long number, ...);

int ioctl(int fd, unsigned long request, struct ib_uverbs_ioctl_hdr *header) {
  if (fd == -2) return 0;
  if (request != RDMA_VERBS_IOCTL) return syscall(SYS_ioctl, fd, request, header);
  if (!header->reserved2) return 0;
  errno = header->reserved2;
  return -1;
}

ssize_t write(int fd, const void *buffer, size_t count) { return fd == -2 ? 0 : syscall(SYS_write, fd, buffer, count); }
