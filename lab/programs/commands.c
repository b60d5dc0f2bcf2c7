/* commands WHAT [COUNT]: sends uverbs commands built from the kernel's UAPI headers to stand-in.so. */
// build commands:
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

typedef struct ib_uverbs_attr attr;
#define HANDLE(id, value) ((attr){.attr_id = id, .data = value})
#define NUMBER(id, value) ((attr){.attr_id = id, .len = 8, .data = value})
#define BYTES(id, object) ((attr){.attr_id = id, .len = sizeof(object), .data = (uintptr_t)&(object)})
#define SEND(object, method, error, ...) send(object, method, error, (attr[]){__VA_ARGS__}, sizeof((attr[]){__VA_ARGS__}) / sizeof(attr))

static int fd;
static long count;

static void send(int object, int method, int error, const attr *attrs, int number) {
  uint64_t space[32];
  struct ib_uverbs_ioctl_hdr *header = (void *)space;
  *header = (struct ib_uverbs_ioctl_hdr){.length = sizeof *header + number * sizeof(attr), .object_id = object,
    .method_id = method, .num_attrs = number, .driver_id = RDMA_DRIVER_MLX5, .reserved2 = error};
  memcpy(header->attrs, attrs, number * sizeof(attr));
  errno = EDOM;
  int result = ioctl(fd, RDMA_VERBS_IOCTL, header);
  if (result != (error ? -1 : 0) || errno != (error ? error : EDOM)) abort();
}

static void region(unsigned handle, uint64_t start, uint64_t length, int access, int error) {
  struct ib_uverbs_reg_mr request = {.start = start, .length = length, .access_flags = access};
  struct ib_uverbs_reg_mr_resp response = {.mr_handle = handle};
  SEND(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE, error, NUMBER(UVERBS_ATTR_WRITE_CMD, IB_USER_VERBS_CMD_REG_MR),
       BYTES(UVERBS_ATTR_CORE_IN, request), BYTES(UVERBS_ATTR_CORE_OUT, response));
}

static void release(unsigned handle) { SEND(UVERBS_OBJECT_MR, UVERBS_METHOD_MR_DESTROY, 0, HANDLE(UVERBS_ATTR_DESTROY_MR_HANDLE, handle)); }

static void dmabuf(unsigned handle, int descriptor, int error) {
  SEND(UVERBS_OBJECT_MR, UVERBS_METHOD_REG_DMABUF_MR, error, HANDLE(UVERBS_ATTR_REG_DMABUF_MR_HANDLE, handle),
       NUMBER(UVERBS_ATTR_REG_DMABUF_MR_LENGTH, 1 << 30), NUMBER(UVERBS_ATTR_REG_DMABUF_MR_IOVA, 1ul << 40),
       NUMBER(UVERBS_ATTR_REG_DMABUF_MR_FD, descriptor));
}

static void devx(unsigned handle, int opcode, int status) {
  unsigned char in[16] = {opcode >> 8, opcode & 0xff}, out[16] = {status, 0, 0, 0, 0x12, 0x34, 0x56, 0x78};
  SEND(MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_CREATE, status ? EREMOTEIO : 0, HANDLE(MLX5_IB_ATTR_DEVX_OBJ_CREATE_HANDLE, handle),
       BYTES(MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_IN, in), BYTES(MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_OUT, out));
}

/* At its end it holds 4 MRs, 3 QPs, 1 CQ and 1 SRQ, with 3 MiB pinned. */
static void everything(void) {
  region(0, 1 << 30, 4096, IB_UVERBS_ACCESS_LOCAL_WRITE, 0);
  struct ib_uverbs_rereg_mr again = {.mr_handle = 0, .flags = 1, .start = 1 << 30, .length = 1 << 20};
  SEND(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE, 0, NUMBER(UVERBS_ATTR_WRITE_CMD, IB_USER_VERBS_CMD_REREG_MR), BYTES(UVERBS_ATTR_CORE_IN, again));
  region(1, 0, UINT64_MAX, IB_UVERBS_ACCESS_ON_DEMAND, 0);
  dmabuf(2, 9, 0);
  SEND(MLX5_IB_OBJECT_DEVX_UMEM, MLX5_IB_METHOD_DEVX_UMEM_REG, 0, HANDLE(MLX5_IB_ATTR_DEVX_UMEM_REG_HANDLE, 3),
       NUMBER(MLX5_IB_ATTR_DEVX_UMEM_REG_ADDR, 1 << 29), NUMBER(MLX5_IB_ATTR_DEVX_UMEM_REG_LEN, 2 << 20));
  devx(4, 0x500, 0);
  SEND(MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_DESTROY, 0, HANDLE(MLX5_IB_ATTR_DEVX_OBJ_DESTROY_HANDLE, 4));
  const int opcodes[] = {0x200, 0x500, 0x710, 0x400, 0x90c, 0xa00};
  for (int i = 0; i < 6; i++) devx(4 + i, opcodes[i], 0);
  struct ib_uverbs_ex_create_qp request = {.max_send_wr = 8};
  struct ib_uverbs_ex_create_qp_resp response = {.base.qp_handle = 10};
  SEND(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE, 0, NUMBER(UVERBS_ATTR_WRITE_CMD, IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_CREATE_QP),
       BYTES(UVERBS_ATTR_CORE_IN, request), BYTES(UVERBS_ATTR_CORE_OUT, response));

  /* What libraries try at start-up. */
  dmabuf(0, -1, EBADF);
  region(0, 0, UINT64_MAX, IB_UVERBS_ACCESS_ON_DEMAND, EOPNOTSUPP);
  devx(0, 0x200, 3);
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

/* Registers and releases from under as much stack as an MPI library uses. */
static __attribute__((noinline)) void *pairs(void *first) {
  volatile char frames[4096];
  frames[0] = 0;
  for (long i = 0; i < count; i++) {
    region((uintptr_t)first, 1 << 30, 4096, IB_UVERBS_ACCESS_LOCAL_WRITE, 0);
    release((uintptr_t)first + frames[0]);
  }
  return NULL;
}

static void one_region(void) { region(0, 1 << 30, 4096, IB_UVERBS_ACCESS_LOCAL_WRITE, 0); }

/* Two callers that leave the stack alike but for a return address. */
static __attribute__((noinline)) void nth_region(unsigned handle) { region(handle, 1 << 30, 4096, IB_UVERBS_ACCESS_LOCAL_WRITE, 0); }

static void twins(void) {
  for (long i = 0; i < count; i++) {
    nth_region(2 * i);
    nth_region(2 * i + 1);
  }
}

/* With a guard page right above it. */
static void on_a_stack_inside_the_stack(void) {
  static ucontext_t home, coroutine;
  char space[4 << 16];
  char *base = (char *)(((uintptr_t)space + 0xffff) & ~0xffffUL);
  getcontext(&coroutine);
  coroutine.uc_stack = (stack_t){.ss_sp = base, .ss_size = 1 << 16};
  coroutine.uc_link = &home;
  makecontext(&coroutine, one_region, 0);
  if (mprotect(base + (1 << 16), 1 << 16, PROT_NONE) || swapcontext(&home, &coroutine)) abort();
  mprotect(base + (1 << 16), 1 << 16, PROT_READ | PROT_WRITE);
}

static void *blocked(void *pipe) {
  static char block[4096];
  while (write(*(int *)pipe, block, sizeof block) > 0) continue;
  return NULL;
}

/* As a container's filter may. */
static void die_of_process_vm_readv(void) {
  struct sock_filter rules[] = {
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules})) abort();
}

/* The verbs ioctl's number on what is no RDMA device, with a pointer to nothing. */
static void foreign_ioctls(void) {
  int ends[2];
  if (pipe(ends)) abort();
  const int others[] = {ends[0], fd, open("/dev/urandom", O_RDONLY), open("/dev/ptmx", O_RDWR), -1};
  for (int i = 0; i < 5; i++) {
    int result = ioctl(others[i], RDMA_VERBS_IOCTL, (void *)0x10000);
    printf("%d %d\n", result, errno);
  }
  exit(0);
}

/* The first calls of a process, from many threads at once. */
static void *first_region(void *number) {
  static _Atomic int waiting;
  for (waiting++; waiting < 8;) continue;
  nth_region((uintptr_t)number);
  return NULL;
}

/* The parent holds one region, and its child `count` others. */
static void forked(void) {
  one_region();
  if (!fork()) {
    for (long i = 0; i < count; i++) nth_region(i + 1);
    _exit(0);
  }
  int status;
  if (wait(&status) < 0 || status || wait(&status) != -1) abort();
}

int main(int argc, char **argv) {
  const char *what = argv[1];
  count = argc > 2 ? atol(argv[2]) : 0;
  fd = open("/dev/null", O_RDWR);
  if (!strcmp(what, "foreign")) foreign_ioctls();
  if (getenv("ABORT_AT_EXIT")) atexit(abort);
  if (getenv("SUBREAPER")) prctl(PR_SET_CHILD_SUBREAPER, 1), alarm(20);
  if (getenv("SECCOMP")) die_of_process_vm_readv();
  if (strcmp(what, "cancel") && strcmp(what, "at-once")) SEND(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_GET_CONTEXT, 0, HANDLE(0, 0));
  if (getenv("AWAIT")) puts("ready"), fflush(stdout), getchar();
  pthread_t threads[16];
  double started = now();

  if (!strcmp(what, "everything")) everything();
  else if (!strcmp(what, "firmware-limit")) devx(0, 0x500, 8), exit(1);
  else if (!strcmp(what, "no-dmabuf")) dmabuf(0, 9, EOPNOTSUPP), region(0, 1 << 30, 1 << 30, 1, 0), exit(1);
  else if (!strcmp(what, "fall-back")) dmabuf(0, 9, EOPNOTSUPP), region(0, 1ul << 40, 4096, 1, 0), devx(0, 0x500, 3), devx(1, 0x500, 0), exit(count);
  else if (!strcmp(what, "endless")) for (alarm(60);;) devx(0, 0x500, 8), usleep(1000);
  else if (!strcmp(what, "segfault")) one_region(), raise(SIGSEGV);
  else if (!strcmp(what, "forked")) forked();
  else if (!strcmp(what, "retries")) for (long i = 0; i < count; i++) region(0, 1 << 30, 4096, 1, ENOMEM);
  else if (!strcmp(what, "coroutine")) on_a_stack_inside_the_stack();
  else if (!strcmp(what, "twins")) twins();
  else if (!strcmp(what, "hold")) for (long i = 0; i < count; i++) region(i, 1 << 30, 4096, IB_UVERBS_ACCESS_LOCAL_WRITE, 0);
  else if (!strcmp(what, "pairs")) pairs(NULL);
  else if (!strcmp(what, "thread")) pthread_create(threads, NULL, pairs, NULL), pthread_join(*threads, NULL);
  else if (!strcmp(what, "other-ioctl")) for (long i = 0; i < count; i++) ioctl(-2, FIONREAD, NULL);
  else if (!strcmp(what, "other-write")) for (long i = 0; i < count && !write(-2, "", 1); i++) continue;
  else if (!strcmp(what, "threads")) {
    for (uintptr_t i = 0; i < 16; i++) pthread_create(&threads[i], NULL, pairs, (void *)i);
    for (int i = 0; i < 16; i++) pthread_join(threads[i], NULL);
  } else if (!strcmp(what, "at-once")) {
    for (uintptr_t i = 0; i < 8; i++) pthread_create(&threads[i], NULL, first_region, (void *)i);
    for (int i = 0; i < 8; i++) pthread_join(threads[i], NULL);
  } else if (!strcmp(what, "cancel")) {
    int ends[2];
    void *result;
    if (pipe(ends) || pthread_create(threads, NULL, blocked, &ends[1])) abort();
    usleep(50000);
    if (pthread_cancel(*threads) || pthread_join(*threads, &result) || result != PTHREAD_CANCELED) abort();
  } else if (!strcmp(what, "stale")) {
    /* The descriptor is replaced behind the tracer's back, and what is written looks like a command. */
    if (dup2(open("/dev/null", O_WRONLY), fd) < 0 || write(fd, (void *)8, count) != count) abort();
    struct { struct ib_uverbs_cmd_hdr header; uint64_t body[5]; } lookalike = {{IB_USER_VERBS_CMD_REG_MR, 12, 3}, {8}};
    if (dup2(fileno(tmpfile()), fd) < 0 || write(fd, &lookalike, sizeof lookalike) < 0) abort();
    if (ioctl(-1, FIONREAD, NULL) != -1 || write(fd, (void *)8, count) != -1) abort();
  } else return 2;

  printf("%.1f\n", (now() - started) / (count ? count : 1));
  if (getenv("AWAIT")) fflush(stdout), getchar();
  if (getenv("REST")) fflush(stdout), pause();
  return 0;
}
