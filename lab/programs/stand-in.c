/* A preloaded stand-in for the kernel's side of uverbs ioctls, for devices that Soft-RoCE is not and for
 * timing the tracer alone. The caller has filled in the answer; the header's spare field is the errno. */
// build stand-in.so: -shared -fPIC
#include <errno.h>
#include <fcntl.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <string.h>
#include <sys/types.h>
#include <sys/syscall.h>
#include <time.h>

long syscall(long number, ...);

int ioctl(int fd, unsigned long request, struct ib_uverbs_ioctl_hdr *header) {
  if (fd == -2) return 0;
  if (request != RDMA_VERBS_IOCTL) return syscall(SYS_ioctl, fd, request, header);
  if (!header->reserved2) return 0;
  errno = header->reserved2;
  return -1;
}

/* While the file `hang` exists, writing a record takes for ever, as on a file system that hangs. */
ssize_t write(int fd, const void *buffer, size_t count) {
  if (fd == -2) return 0;
  if (fd > 2 && count > 100 && !memcmp(buffer, "{\"format\"", 9))
    while (!syscall(SYS_faccessat, AT_FDCWD, "hang", 0)) nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
  return syscall(SYS_write, fd, buffer, count);
}
