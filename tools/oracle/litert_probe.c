// Lists the live aligned blocks of a process, for record_litert.py, which loads it with LD_PRELOAD.
// LiteRT takes its arenas from aligned_alloc, and XNNPACK takes its blocks from posix_memalign. It needs glibc.
#include <errno.h>
#include <pthread.h>
#include <stddef.h>

void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *address);

enum { ARENA, XNNPACK };
enum { CAPACITY = 16384 };

struct block {
  void *address;
  size_t size;
  size_t kind;
};

// The script reads the first two, and sets probe_on when the measurement starts.
struct block probe_blocks[CAPACITY];
int probe_count;
int probe_on;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void *take(size_t alignment, size_t size, size_t kind) {
  void *address = __libc_memalign(alignment, size);
  pthread_mutex_lock(&lock);
  if (probe_on && address != NULL && probe_count < CAPACITY) {
    probe_blocks[probe_count++] = (struct block){address, size, kind};
  }
  pthread_mutex_unlock(&lock);
  return address;
}

void *aligned_alloc(size_t alignment, size_t size) { return take(alignment, size, ARENA); }

int posix_memalign(void **address, size_t alignment, size_t size) {
  *address = take(alignment, size, XNNPACK);
  return *address == NULL ? ENOMEM : 0;
}

void free(void *address) {
  pthread_mutex_lock(&lock);
  for (int i = 0; i < probe_count; i++) {
    if (probe_blocks[i].address == address) {
      probe_blocks[i] = probe_blocks[--probe_count];
      break;
    }
  }
  pthread_mutex_unlock(&lock);
  __libc_free(address);
}
