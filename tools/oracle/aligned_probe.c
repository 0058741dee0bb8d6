// Notes the size of each aligned allocation, for record_onnxruntime.py, which preloads it. Needs glibc.
// onnxruntime aligns its tensors and its arena's regions to 64 bytes, and almost nothing else in the process does.
#include <errno.h>
#include <stddef.h>

extern void *__libc_memalign(size_t alignment, size_t size);

enum { TENSOR_ALIGNMENT = 64, CAPACITY = 1 << 16 };

// The recorder reads both, and sets the count back to 0. Sizes past the capacity are only counted.
long probe_count;
long probe_sizes[CAPACITY];

void *aligned_alloc(size_t alignment, size_t size) {
  if (alignment >= TENSOR_ALIGNMENT) {
    long at = __atomic_fetch_add(&probe_count, 1, __ATOMIC_RELAXED);
    if (at < CAPACITY)
      probe_sizes[at] = size;
  }
  return __libc_memalign(alignment, size);
}

int posix_memalign(void **result, size_t alignment, size_t size) {
  *result = aligned_alloc(alignment, size);
  return *result ? 0 : ENOMEM;
}
