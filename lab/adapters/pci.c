/* Adds two PCI devices, `connectx-5` and `connectx-3`, to Debian's QEMU 7.2 when preloaded into it.
 * Every access to their registers goes to firmware.py, over the socket that FIRMWARE_SOCKET names.
 * Debian ships no QEMU headers, so the few types needed are declared here as 7.2 lays them out. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

enum { MAX_DEVICES = 16, VECTORS = 8, MSIX_BAR = 4, PREFETCHABLE_64 = 0x0c, QOM_MODULE = 3 };
enum { MLX5_FIRST_UAR = 16 << 12, MLX5_SEND_DOORBELL = 0x800 };
enum { MLX4_COMMAND = 0x80680, MLX4_COMMAND_BYTES = 28 };

struct type_info {
  const char *name, *parent;
  size_t instance_size, instance_align;
  void *instance_hooks[3];
  bool abstract;
  size_t class_size;
  void (*class_init)(void *, void *);
  void *class_hooks[2];
  const char **interfaces;
};
struct pci_class {
  char device_class[176];
  void (*realize)(void *, void **);
  void *hooks[3];
  uint16_t vendor, device;
  uint8_t revision;
  uint16_t class_id;
};
struct access_sizes {
  unsigned min, max;
  bool unaligned;
};
struct region_ops {
  uint64_t (*read)(void *, uint64_t, unsigned);
  void (*write)(void *, uint64_t, uint64_t, unsigned);
  void *with_attributes[2];
  int endianness;
  struct {
    struct access_sizes sizes;
    void *accepts;
  } valid;
  struct access_sizes implemented;
};

void register_module_init(void (*)(void), int);
void type_register_static(const struct type_info *);
void memory_region_init_io(void *, void *, const struct region_ops *, void *, const char *, uint64_t);
void pci_register_bar(void *, int, uint8_t, void *);
int msix_init_exclusive_bar(void *, unsigned short, uint8_t, void **);
void msix_vector_use(void *, unsigned);
void msix_notify(void *, unsigned);
void qemu_set_fd_handler(int, void (*)(void *), void (*)(void *), void *);

static void *devices[MAX_DEVICES];
static uintptr_t device_count;
static int registers = -1, interrupts = -1;

/* The answer to a register access. `raised` has a bit for each interrupt vector of each device. */
struct reply {
  uint64_t value;
  uint8_t raised[MAX_DEVICES];
};

static uint64_t receive(int from) {
  struct reply reply;
  if (recv(from, &reply, sizeof reply, 0) != sizeof reply) {
    fputs("the adapters' firmware has gone\n", stderr);
    _Exit(1);
  }
  for (unsigned device = 0; device < device_count; device++)
    for (unsigned vector = 0; vector < VECTORS; vector++)
      if (reply.raised[device] >> vector & 1) msix_notify(devices[device], vector);
  return reply.value;
}

/* Interrupts that no register access caused, such as for a port that went down. */
static void on_interrupts(void *unused __attribute__((unused))) { receive(interrupts); }

/* Writes `data`, or reads if there is none. */
static uint64_t forward(void *device, uint64_t offset, const void *data, unsigned size) {
  struct {
    uint64_t device, is_write, size, offset;
    uint8_t data[32];
  } request = {(uintptr_t)device, data != NULL, size, offset, {0}};
  if (data) memcpy(request.data, data, size);
  send(registers, &request, sizeof request, MSG_NOSIGNAL);
  return receive(registers);
}

static uint64_t read_register(void *device, uint64_t offset, unsigned size) {
  return forward(device, offset, NULL, size);
}

static void write_register(void *device, uint64_t offset, uint64_t value, unsigned size) {
  forward(device, offset, &value, size);
}

static void write_mlx5(void *device, uint64_t offset, uint64_t value, unsigned size) {
  /* A BlueFlame write copies a whole work request, which is in guest memory too. */
  if (offset >= MLX5_FIRST_UAR && offset % 4096 >= MLX5_SEND_DOORBELL && offset % 256) return;
  write_register(device, offset, value, size);
}

static int connect_to_firmware(void) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  const char *path = getenv("FIRMWARE_SOCKET");
  snprintf(address.sun_path, sizeof address.sun_path, "%s", path ? path : "");
  int connection = socket(AF_UNIX, SOCK_SEQPACKET, 0);
  if (connect(connection, (void *)&address, sizeof address)) {
    perror("cannot reach the adapters' firmware");
    _Exit(1);
  }
  return connection;
}

static void add_bar(void *device, int bar, const struct region_ops *ops, uint64_t bytes) {
  void *region = aligned_alloc(64, 1024); /* Room for a MemoryRegion. */
  memory_region_init_io(region, device, ops, (void *)device_count, "connectx", bytes);
  pci_register_bar(device, bar, PREFETCHABLE_64, region);
}

static void add_device(void *device, void **error) {
  if (registers < 0) {
    registers = connect_to_firmware();
    interrupts = connect_to_firmware();
    qemu_set_fd_handler(interrupts, on_interrupts, NULL, NULL);
  }
  msix_init_exclusive_bar(device, VECTORS, MSIX_BAR, error);
  for (unsigned vector = 0; vector < VECTORS; vector++) msix_vector_use(device, vector);
  devices[device_count++] = device;
}

#define ANY_SIZE .valid = {.sizes = {1, 8, false}}, .implemented = {1, 8, false}

static void realize_mlx5(void *device, void **error) {
  static const struct region_ops ops = {.read = read_register, .write = write_mlx5, ANY_SIZE};
  add_bar(device, 0, &ops, 32 << 20);
  add_device(device, error);
}

static void init_mlx5(void *class, void *unused __attribute__((unused))) {
  struct pci_class *pci = class;
  pci->realize = realize_mlx5, pci->vendor = 0x15b3, pci->device = 0x1017, pci->class_id = 0x0207;
}

/* A command is seven words, and the last starts it. Sending them together saves six round trips. */
static void write_mlx4(void *device, uint64_t offset, uint64_t value, unsigned size) {
  static uint8_t command[MLX4_COMMAND_BYTES];
  if (offset < MLX4_COMMAND || offset + size > MLX4_COMMAND + sizeof command) {
    write_register(device, offset, value, size);
    return;
  }
  memcpy(command + (offset - MLX4_COMMAND), &value, size);
  if (offset + size == MLX4_COMMAND + sizeof command) forward(device, MLX4_COMMAND, command, sizeof command);
}

/* The ConnectX-3 has no data path, so nothing listens to its doorbells. */
static uint64_t read_nothing(void *device, uint64_t offset, unsigned size) {
  (void)device, (void)offset, (void)size;
  return 0;
}

static void write_nothing(void *device, uint64_t offset, uint64_t value, unsigned size) {
  (void)device, (void)offset, (void)value, (void)size;
}

static void realize_mlx4(void *device, void **error) {
  static const struct region_ops commands = {.read = read_register, .write = write_mlx4, ANY_SIZE};
  static const struct region_ops doorbells = {.read = read_nothing, .write = write_nothing, ANY_SIZE};
  add_bar(device, 0, &commands, 1 << 20);
  add_bar(device, 2, &doorbells, 8 << 20);
  add_device(device, error);
}

static void init_mlx4(void *class, void *unused __attribute__((unused))) {
  struct pci_class *pci = class;
  pci->realize = realize_mlx4, pci->vendor = 0x15b3, pci->device = 0x1003, pci->class_id = 0x0280;
}

static void register_types(void) {
  static const char *interfaces[] = {"conventional-pci-device", NULL};
#define PCI_DEVICE .parent = "pci-device", .instance_size = 1 << 16, .interfaces = interfaces
  static const struct type_info mlx5 = {.name = "connectx-5", .class_init = init_mlx5, PCI_DEVICE};
  static const struct type_info mlx4 = {.name = "connectx-3", .class_init = init_mlx4, PCI_DEVICE};
  type_register_static(&mlx5);
  type_register_static(&mlx4);
}

__attribute__((constructor)) static void on_load(void) { register_module_init(register_types, QOM_MODULE); }
