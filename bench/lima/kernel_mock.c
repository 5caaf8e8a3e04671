// The part of libdrm through which Mesa finds a Mali-400 MP2 and talks to its kernel driver. Linked
// into a program, these functions take the place of libdrm's. Buffers are ranges of a sparse file
// in memory, and jobs are accepted and never run.
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

enum { page_size = 4096, memory_size = 2000 << 20 };
enum { render_node = 2, platform_bus = 2 };
enum { get_param = 0x40, gem_create = 0x41, gem_info = 0x42, context_create = 0x45 };
enum { gpu_id = 0, fragment_processors = 1, mali_400 = 1 };

struct device {
  const char** nodes;
  int available_nodes;
  int bus_type;
  const void* bus;
  const void* description;
};

struct text {
  int length;
  const char* letters;
};

struct version {
  int major, minor, patch;
  struct text name, date, description;
};

static struct device* the_device(void) {
  static char path[32];
  static const char* nodes[] = {path, path, path};
  static const char bus[512] = "/soc/gpu";
  static const char* compatible[] = {"arm,mali-400", NULL};
  static const char** description = compatible;
  static struct device device = {nodes, 1 << render_node, platform_bus, bus, &description};
  if (path[0] == 0) {
    const int memory = memfd_create("mali", 0);
    if (ftruncate(memory, memory_size) != 0) perror("the mock's memory");
    snprintf(path, sizeof path, "/proc/self/fd/%d", memory);
  }
  return &device;
}

int drmGetDevices2(uint32_t flags, struct device** devices, int room) {
  if (devices != NULL && room > 0) devices[0] = the_device();
  return 1;
}

int drmGetDevice2(int file, uint32_t flags, struct device** device) {
  *device = the_device();
  return 0;
}

const struct version* drmGetVersion(int file) {
  static const struct version version = {1, 1, 0, {4, "lima"}, {0, ""}, {0, ""}};
  return &version;
}

// A buffer's handle is the number of its first page.
int drmIoctl(int file, unsigned long request, void* argument) {
  static uint32_t free_page = 1;
  switch (request & 0xff) {
    case get_param: {
      struct {
        uint32_t name, padding;
        uint64_t value;
      }* query = argument;
      query->value = query->name == gpu_id ? mali_400 : query->name == fragment_processors ? 2 : 0;
      break;
    }
    case gem_create: {
      struct {
        uint32_t size, flags, handle;
      }* buffer = argument;
      buffer->handle = free_page;
      free_page += (buffer->size + page_size - 1) / page_size;
      return free_page <= memory_size / page_size ? 0 : -1;
    }
    case gem_info: {
      struct {
        uint32_t handle, address;
        uint64_t offset;
      }* buffer = argument;
      buffer->offset = buffer->address = buffer->handle * page_size;
      break;
    }
    case context_create:
      *(uint32_t*)argument = 1;
      break;
  }
  return 0;
}

int drmGetCap(int file, uint64_t capability, uint64_t* value) {
  *value = 0;
  return 0;
}

int drmSyncobjCreate(int file, uint32_t flags, uint32_t* handle) {
  *handle = 1;
  return 0;
}

int drmSyncobjExportSyncFile(int file, uint32_t handle, int* fence) {
  *fence = eventfd(1, 0);
  return 0;
}

int drmGetNodeTypeFromFd(int file) {
  return render_node;
}
int drmSyncobjWait(void) {
  return 0;
}
int drmSyncobjDestroy(void) {
  return 0;
}
void drmFreeDevice(void) {}
void drmFreeDevices(void) {}
void drmFreeVersion(void) {}
