// The CUDA runtime and driver calls that NCCL makes. GPU memory is ordinary memory, and the GPU is one thread.
// A function that ignores its last arguments does not declare them.
//
// STANDIN_GPUDIRECT=on makes the GPU offer GPUDirect RDMA. With `refused` it offers it too, but no adapter can pin
// its large blocks, as when the peer-memory module does not match the driver. With `dma-buf` it also offers
// dma-buf, and exports descriptors that the kernel refuses.
#include "standin.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { VERSION = 12090 };
#define NOTHING(name) int name(void) { return 0; }

// Devices

static __thread int current;
int cudaSetDevice(int device) { current = device; return 0; }
int cudaGetDevice(int *device) { *device = current; return 0; }
int cudaGetDeviceCount(int *count) { *count = GPUS; return 0; }
int cudaDriverGetVersion(int *version) { *version = VERSION; return 0; }
int cudaRuntimeGetVersion(int *version) { *version = VERSION; return 0; }
int cudaDeviceGetPCIBusId(char *id, int size, int device) { snprintf(id, size, BUS_ID, FIRST_BUS + device); return 0; }
int cudaDeviceCanAccessPeer(int *can) { *can = 0; return 0; }
int cuDeviceGet(int *device, int index) { *device = index; return 0; }
int cuCtxGetDevice(int *device) { return cudaGetDevice(device); }
int cuCtxGetCurrent(void **context) { *context = (void *)(1l + current); return 0; }

static const char *gpudirect(void) { return getenv("STANDIN_GPUDIRECT") ?: ""; }

// All else is 0: no cuMem or multicast.
int cudaDeviceGetAttribute(int *value, int attribute) {
  enum { MAJOR = 75, SHARED_MEMORY = 97, GPUDIRECT = 116, DMA_BUF = 124 };
  *value = attribute == MAJOR ? ARCH_MAJOR : attribute == SHARED_MEMORY ? 163 << 10 : attribute == GPUDIRECT && *gpudirect();
  if (attribute == DMA_BUF) *value = !strcmp(gpudirect(), "dma-buf");
  return 0;
}
int cuDeviceGetAttribute(int *value, int attribute) { return cudaDeviceGetAttribute(value, attribute); }

int cudaGetDeviceProperties_v2(char *properties) {
  memset(properties, 0, 1032);
  *(size_t *)(properties + 288) = 40ul << 30;  // totalGlobalMem
  *(int *)(properties + 360) = ARCH_MAJOR;
  return 0;
}

const char *cudaGetErrorString(int error) { return error == OUT_OF_MEMORY ? "out of memory" : "not in the stand-in"; }
int cuGetErrorString(int error, const char **text) { *text = cudaGetErrorString(error); return 0; }
int cuGetErrorName(int error, const char **text) { return cuGetErrorString(error, text); }
NOTHING(cudaGetLastError) NOTHING(cudaDeviceSetLimit) NOTHING(cudaThreadExchangeStreamCaptureMode)

int cudaGetDriverEntryPoint(const char *name, void **function, uint64_t flags, int *missing) {
  *function = dlsym(RTLD_DEFAULT, name);
  if (missing) *missing = !*function;
  return 0;
}

// Memory. Each block is a mapping of its own, after one page that holds its length.

static int allocate(void **memory, size_t bytes, int flags, int fd) {
  size_t *block = mmap(0, bytes + 4096, PROT_READ | PROT_WRITE, flags, fd, 0);
  if (block == MAP_FAILED) return OUT_OF_MEMORY;
  *block = bytes + 4096;
  *memory = (char *)block + 4096;
  return 0;
}

// Of the job's blocks, only NCCL's network buffers are this large.
static int is_out_of_reach(size_t bytes) { return bytes >= 8 << 20 && !strcmp(gpudirect(), "refused"); }

// In the guest /dev/nvidiactl is another name of /dev/zero, so the mapping has the name of a GPU's.
int cudaMalloc(void **memory, size_t bytes) {
  int fd = open("/dev/nvidiactl", O_RDWR | O_CLOEXEC);
  int error = allocate(memory, bytes, fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_PRIVATE, fd);
  if (fd >= 0) close(fd);
  if (!error && is_out_of_reach(bytes)) mprotect(*memory, bytes, PROT_NONE);
  return error;
}
int cudaHostAlloc(void **memory, size_t bytes) { return allocate(memory, bytes, MAP_SHARED | MAP_ANONYMOUS, -1); }
int cudaFree(char *memory) { return memory ? munmap(memory - 4096, *(size_t *)(memory - 4096)) : 0; }
int cudaFreeHost(char *memory) { return cudaFree(memory); }
int cudaHostGetDevicePointer(void **device, void *host) { *device = host; return 0; }
int cuMemGetAllocationGranularity(size_t *bytes) { *bytes = 2 << 20; return 0; }
int cuMemGetHandleForAddressRange(int *fd) { *fd = open("/dev/nvidiactl", O_RDWR | O_CLOEXEC); return 0; }
int cuMemCreate(void) { return NOT_SUPPORTED; }  // so the ranks of one host share memory through /dev/shm
NOTHING(cudaHostRegister) NOTHING(cudaHostUnregister)
NOTHING(cudaMemPoolCreate) NOTHING(cudaMemPoolSetAttribute) NOTHING(cudaMemPoolDestroy)

// Streams and events. All kernels run in the order of their launch, so either is just the number
// of kernels that must have finished. Copies wait for their stream, and then happen at once.

enum { DEPTH = 1024 };
static void *queue[DEPTH];
static uint64_t launched, finished, default_stream;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

static uint64_t *mark(void *stream) { return (uintptr_t)stream <= 2 ? &default_stream : stream; }

int cudaStreamCreateWithFlags(void **stream, unsigned flags) { *stream = calloc(1, sizeof(uint64_t)); return 0; }
int cudaStreamDestroy(void *stream) { free(stream); return 0; }
int cudaStreamQuery(void *stream) { return *mark(stream) <= __atomic_load_n(&finished, __ATOMIC_ACQUIRE) ? 0 : NOT_READY; }
int cudaStreamSynchronize(void *stream) {
  pthread_mutex_lock(&lock);
  while (cudaStreamQuery(stream)) pthread_cond_wait(&changed, &lock);
  return pthread_mutex_unlock(&lock);
}
int cudaStreamWaitEvent(void *stream, uint64_t *event) { if (*event > *mark(stream)) *mark(stream) = *event; return 0; }
int cudaStreamGetCaptureInfo_v2(void *stream, int *capturing) { *capturing = 0; return 0; }
int cudaStreamGetCaptureInfo_v3(void *stream, int *capturing) { *capturing = 0; return 0; }
int cudaStreamIsCapturing(void *stream, int *capturing) { *capturing = 0; return 0; }

int cudaEventCreate(void **event) { return cudaStreamCreateWithFlags(event, 0); }
int cudaEventCreateWithFlags(void **event) { return cudaEventCreate(event); }
int cudaEventDestroy(void *event) { return cudaStreamDestroy(event); }
int cudaEventRecord(uint64_t *event, void *stream) { *event = *mark(stream); return 0; }
int cudaEventQuery(void *event) { return cudaStreamQuery(event); }
int cudaEventSynchronize(void *event) { return cudaStreamSynchronize(event); }

int cudaMemcpy(void *to, const void *from, size_t bytes) { memmove(to, from, bytes); return 0; }
int cudaMemset(void *to, int value, size_t bytes) { if (!is_out_of_reach(bytes)) memset(to, value, bytes); return 0; }
int cudaMemcpyAsync(void *to, const void *from, size_t bytes, int kind, void *stream) {
  return cudaStreamSynchronize(stream) ?: cudaMemcpy(to, from, bytes);
}
int cudaMemsetAsync(void *to, int value, size_t bytes, void *stream) {
  return cudaStreamSynchronize(stream) ?: cudaMemset(to, value, bytes);
}

// Kernels

int cudaFuncGetAttributes(void *attributes) { memset(attributes, 0, 144); return 0; }
int cudaGetFuncBySymbol(void **function, void *symbol) { *function = symbol; return 0; }
NOTHING(cudaFuncSetAttribute)

static void *gpu(void *unused) {
  pthread_setname_np(pthread_self(), "stand-in GPU");
  for (pthread_mutex_lock(&lock);; finished++, pthread_cond_broadcast(&changed)) {
    while (finished == launched) pthread_cond_wait(&changed, &lock);
    void *arguments = queue[finished % DEPTH];
    pthread_mutex_unlock(&lock);
    run_kernel(arguments);
    free(arguments);
    pthread_mutex_lock(&lock);
  }
  return 0;
}

struct launch { unsigned grid[3], block[3], shared_memory; void *stream; };

// NCCL's `extra` is {tag, arguments, tag, &size, end}.
int cuLaunchKernelEx(struct launch *launch, void *function, void **parameters, void **extra) {
  size_t size = *(size_t *)extra[3];
  pthread_t thread;
  pthread_mutex_lock(&lock);
  if (!launched && pthread_create(&thread, 0, gpu, 0)) abort();
  while (launched - finished == DEPTH) pthread_cond_wait(&changed, &lock);
  queue[launched % DEPTH] = memcpy(malloc(size), extra[1], size);
  *mark(launch->stream) = ++launched;
  pthread_cond_broadcast(&changed);
  return pthread_mutex_unlock(&lock);
}

// What PyTorch needs besides. It has the CUDA runtime as a shared library, so LD_PRELOAD puts these ahead of it.

int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) { *flags = 0; *active = 1; return 0; }
int cudaDeviceGetStreamPriorityRange(int *least, int *greatest) { *least = 0; *greatest = -1; return 0; }
int cudaStreamCreateWithPriority(void **stream) { return cudaStreamCreateWithFlags(stream, 0); }
int cudaMemGetInfo(size_t *available, size_t *total) { *available = *total = 40ul << 30; return 0; }
int cudaDeviceSynchronize(void) { return cudaStreamSynchronize(&(uint64_t){launched}); }
int cudaEventRecordWithFlags(uint64_t *event, void *stream) { return cudaEventRecord(event, stream); }
