// A library to preload, which lets record_openvino.py see the blocks of
// OpenVINO's CPU plugin.
//
// The plugin gets every block from posix_memalign. The probe remembers each
// one's size, lists those that are freed while probe_recording is set, and
// tells the scratchpad apart: it is the one block that is bound to a NUMA node
// as soon as it is allocated. Repacked weights are bound too, but only after
// they have been filled.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>

extern void *__libc_memalign(size_t alignment, size_t size);
extern void __libc_free(void *address);

enum { CACHE_LINE = 64, SLOT_BITS = 20, SLOTS = 1 << SLOT_BITS, MAX_FREED = 1 << 16 };

// The blocks that are held, in an open-addressed table. A slot that was emptied
// holds a tombstone.
static struct block {
  void *address;
  size_t size;
  int scratchpad;
} table[SLOTS];
static void *const tombstone = (void *)1;
static char busy;

int probe_recording, probe_freed_count;
size_t probe_freed[MAX_FREED];
size_t probe_scratchpad_bytes;

// The block that this thread allocated last, until the thread frees anything
// but the scratchpad that it replaces.
static __thread struct block *newest __attribute__((tls_model("initial-exec")));

static void lock(void) {
  while (__atomic_test_and_set(&busy, __ATOMIC_ACQUIRE)) {
  }
}
static void unlock(void) { __atomic_clear(&busy, __ATOMIC_RELEASE); }
static size_t first_slot(void *address) {
  return (uintptr_t)address / CACHE_LINE * 0x9E3779B97F4A7C15u >> (64 - SLOT_BITS);
}

static struct block *find(void *address) {
  for (size_t i = first_slot(address); table[i].address; i = (i + 1) % SLOTS)
    if (table[i].address == address)
      return &table[i];
  return NULL;
}

int posix_memalign(void **address, size_t alignment, size_t size) {
  *address = __libc_memalign(alignment, size);
  if (!*address)
    return ENOMEM;
  if (alignment < CACHE_LINE)
    return 0;
  lock();
  size_t i = first_slot(*address);
  while (table[i].address > tombstone)
    i = (i + 1) % SLOTS;
  table[i] = (struct block){*address, size, 0};
  newest = &table[i];
  unlock();
  return 0;
}

void free(void *address) {
  int outgrown = 0;
  if (address && (uintptr_t)address % CACHE_LINE == 0) {
    lock();
    struct block *block = find(address);
    if (block) {
      if (probe_recording && probe_freed_count < MAX_FREED)
        probe_freed[probe_freed_count++] = block->size;
      outgrown = block->scratchpad;
      if (outgrown)
        probe_scratchpad_bytes -= block->size;
      block->address = tombstone;
    }
    unlock();
  }
  if (address && !outgrown)
    newest = NULL;
  __libc_free(address);
}

// note_binding is told of the pages that are bound to a node.
static void note_binding(uintptr_t first_page) {
  enum { PAGE = 4096 };
  lock();
  if (newest && (uintptr_t)newest->address / PAGE == first_page / PAGE) {
    newest->scratchpad = 1;
    probe_scratchpad_bytes += newest->size;
  }
  newest = NULL;
  unlock();
}

// The plugin calls mbind through syscall.
long syscall(long number, ...) {
  static long (*real)(long, ...);
  if (!real)
    real = dlsym(RTLD_NEXT, "syscall");
  long a[6];
  va_list arguments;
  va_start(arguments, number);
  for (int i = 0; i < 6; i++)
    a[i] = va_arg(arguments, long);
  va_end(arguments);
  if (number == SYS_mbind)
    note_binding(a[0]);
  return real(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}
