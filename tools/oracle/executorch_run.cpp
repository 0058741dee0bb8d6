// Runs every method of a .pte file four times on the real ExecuTorch runtime, for executorch_check.py.
//
// Usage: executorch_run MODEL.pte FILL SHARED [WEIGHTS.ptd]
//
// Each planned buffer has exactly its stored size, starts out full of the byte FILL, and ends at a guard page.
// All methods share the memory whose id is SHARED, or none for 0. It prints a line for each method:
// its name, a hash of its outputs, how many of them were not finite, and the bytes of its method allocator.
//
// Build it against the executorch wheel, with E as the package's folder:
//
//   g++ -std=c++17 -DC10_USING_CUSTOM_GENERATED_MACROS -I$E/include \
//     -I$E/include/executorch/runtime/core/portable_type/c10 executorch_run.cpp -o executorch_run \
//     -L$E/lib -Wl,-rpath,$E/lib -Wl,--no-as-needed -lexecutorch -lexecutorch_kernels_optimized \
//     -lexecutorch_backend_xnnpack -lexecutorch_threadpool

#include <executorch/extension/data_loader/file_data_loader.h>
#include <executorch/extension/flat_tensor/flat_tensor_data_map.h>
#include <executorch/runtime/executor/program.h>
#include <executorch/runtime/platform/runtime.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cinttypes>
#include <cmath>
#include <cstring>
#include <random>
#include <vector>

using namespace executorch::aten;
using namespace executorch::extension;
using namespace executorch::runtime;

namespace {

constexpr int kCalls = 4;  // a fault in state may show only in a later call
constexpr size_t kDataAlignment = 128;

void check(Error error, const char* what) {
  if (error != Error::Ok) {
    fprintf(stderr, "%s failed with error 0x%x\n", what, static_cast<int>(error));
    _exit(1);
  }
}

// Moves a result to the heap. The runtime keeps pointers to most things, so nothing here is ever freed.
template <typename T>
T* keep(Result<T> result, const char* what) {
  check(result.error(), what);
  return new T(std::move(result.get()));
}

// Returns memory that ends less than 16 bytes before a page that may not be touched.
uint8_t* guarded(size_t size, int fill) {
  const size_t page = getpagesize();
  const size_t usable = (size + page - 1) / page * page;
  void* mapped = mmap(nullptr, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  check(mapped == MAP_FAILED ? Error::MemoryAllocationFailed : Error::Ok, "mmap");
  auto* start = static_cast<uint8_t*>(mapped);
  mprotect(start + usable, page, PROT_NONE);
  memset(start, fill, usable);
  return start + (usable - size) / 16 * 16;
}

// Counts what a plain MemoryAllocator would hand out. Its size() is 0, so as the temporary allocator
// it makes the runtime take the scratch for looking up kernels from the method allocator: the worst case.
class CountingAllocator : public MemoryAllocator {
 public:
  CountingAllocator() : MemoryAllocator(0, nullptr) {}

  void* allocate(size_t size, size_t alignment) override {
    used = (used + alignment - 1) / alignment * alignment + size;
    return aligned_alloc(kDataAlignment, (size / kDataAlignment + 1) * kDataAlignment);
  }

  size_t used = 0;
};

struct Loaded {
  const char* name;
  Method* method;
  CountingAllocator* allocator;
  uint64_t hash = 0xcbf29ce484222325;  // FNV-1a
  long not_finite = 0;
};

Loaded load(Program& program, const char* name, int fill, size_t shared_id, const NamedDataMap* weights) {
  static uint8_t* shared = nullptr;
  const MethodMeta* meta = keep(program.method_meta(name), "reading a method");
  auto* buffers = new std::vector<Span<uint8_t>>;
  for (size_t id = 1; id <= meta->num_memory_planned_buffers(); id++) {
    const size_t size = meta->memory_planned_buffer_size(id - 1).get();
    if (id == shared_id && shared == nullptr) {
      shared = guarded(size, fill);
    }
    buffers->emplace_back(id == shared_id ? shared : guarded(size, fill), size);
  }
  auto* allocator = new CountingAllocator;
  auto* planned = new HierarchicalAllocator({buffers->data(), buffers->size()});
  auto* manager = new MemoryManager(allocator, planned, new CountingAllocator);
  return {name, keep(program.load_method(name, manager, nullptr, weights), "loading a method"), allocator};
}

// Integers count up from call to call, as positions do. Real numbers lean to the other sign
// in every second call, so that both sides of a branch run.
void set_input(Method& method, size_t index, int call, std::mt19937& random) {
  const TensorInfo* info = keep(method.method_meta().input_tensor_meta(index), "reading an input");
  auto* sizes = new std::vector<SizesType>(info->sizes().begin(), info->sizes().end());
  auto* order = new std::vector<DimOrderType>(info->dim_order().begin(), info->dim_order().end());
  auto* strides = new std::vector<StridesType>(sizes->size());
  const bool dynamic =
      method.get_input(index).toTensor().unsafeGetTensorImpl()->shape_dynamism() != TensorShapeDynamism::STATIC;
  if (dynamic && sizes->size() > 1) {
    (*sizes)[1] /= call + 1;
  }
  size_t count = 1;
  for (auto axis = order->rbegin(); axis != order->rend(); ++axis) {
    (*strides)[*axis] = count;
    count *= (*sizes)[*axis];
  }
  constexpr size_t kOverread = 64;  // XNNPACK reads past the end of a tensor
  void* data = guarded(info->nbytes() + kOverread, 0);
  std::uniform_real_distribution<float> real(-1, 1);
  for (size_t i = 0; i < count; i++) {
    if (info->scalar_type() == ScalarType::Long) {
      static_cast<int64_t*>(data)[i] = call * count + i;
    } else if (info->scalar_type() == ScalarType::Float) {
      static_cast<float*>(data)[i] = real(random) + (call % 2 ? -0.3f : 0.3f);
    }
  }
  auto* tensor =
      new TensorImpl(info->scalar_type(), sizes->size(), sizes->data(), data, order->data(), strides->data());
  check(method.set_input(Tensor(tensor), index), "setting an input");
}

void run(Loaded& loaded, int call, std::mt19937& random) {
  Method& method = *loaded.method;
  for (size_t i = 0; i < method.inputs_size(); i++) {
    set_input(method, i, call, random);
  }
  for (size_t i = 0; i < method.outputs_size(); i++) {
    const EValue& output = method.get_output(i);
    if (output.isTensor() && output.toTensor().const_data_ptr() == nullptr) {  // it is not planned
      const size_t size = method.method_meta().output_tensor_meta(i)->nbytes();
      check(method.set_output_data_ptr(guarded(size, 0), size, i), "setting an output");
    }
  }
  check(method.execute(), "running a method");
  for (size_t i = 0; i < method.outputs_size(); i++) {
    if (!method.get_output(i).isTensor()) {
      continue;
    }
    const Tensor output = method.get_output(i).toTensor();
    const auto* bytes = static_cast<const uint8_t*>(output.const_data_ptr());
    for (size_t j = 0; j < output.nbytes(); j++) {
      loaded.hash = (loaded.hash ^ bytes[j]) * 0x100000001b3;
    }
    for (ssize_t j = 0; output.scalar_type() == ScalarType::Float && j < output.numel(); j++) {
      loaded.not_finite += !std::isfinite(output.const_data_ptr<float>()[j]);
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 4) {
    fprintf(stderr, "usage: executorch_run MODEL.pte FILL SHARED [WEIGHTS.ptd]\n");
    return 2;
  }
  runtime_init();
  auto* file = keep(FileDataLoader::from(argv[1], kDataAlignment), "opening the model");
  auto* program = keep(Program::load(file, Program::Verification::InternalConsistency), "loading the model");
  const NamedDataMap* weights = nullptr;
  if (argc > 4) {
    auto* external = keep(FileDataLoader::from(argv[4], kDataAlignment), "opening the weights");
    weights = keep(FlatTensorDataMap::load(external), "loading the weights");
  }

  std::vector<Loaded> methods;
  for (size_t i = 0; i < program->num_methods(); i++) {
    methods.push_back(load(*program, program->get_method_name(i).get(), atoi(argv[2]), atoi(argv[3]), weights));
  }
  std::mt19937 random;
  for (int call = 0; call < kCalls; call++) {
    for (Loaded& loaded : methods) {
      run(loaded, call, random);
    }
  }
  for (const Loaded& loaded : methods) {
    printf("%s %016" PRIx64 " %ld %zu\n", loaded.name, loaded.hash, loaded.not_finite, loaded.allocator->used);
  }
  fflush(stdout);
  _exit(0);  // the thread pool need not wind down
}
