// Runs every method of a .pte file four times on the real ExecuTorch runtime, for executorch_check.py.
//
// Usage: executorch_run MODEL.pte FILL SHARED INPUTS [WEIGHTS.ptd]
//
// The methods take turns. Each planned buffer has exactly its stored size, starts out full of the byte FILL, and ends
// at a guard page. All methods share the memory whose id is SHARED, or none for 0, or every memory for "all", as in the
// Python runtime. It prints a line for each method: its name, a hash of its outputs, how many of them were not finite,
// and the bytes of its method allocator. INPUTS says what each call is given:
//
//   fresh          new contents; a dynamic input's second axis shrinks from call to call
//   same, once     the first call's contents, which are set again or are not
//   cloned, fed    the last call's outputs where they are like an input, from a copy or from where they lie
//   rows, columns  new contents; one dynamic input in turn has a first or a second axis of 1, and so is broadcast
//
// Build it against the executorch wheel, with E as the package's folder:
//
//   g++ -std=c++17 -DC10_USING_CUSTOM_GENERATED_MACROS -I$E/include \
//     -I$E/include/executorch/runtime/core/portable_type/c10 executorch_run.cpp -o executorch_run \
//     -L$E/lib -Wl,-rpath,$E/lib -Wl,--no-as-needed -lexecutorch -lexecutorch_kernels_optimized \
//     -lexecutorch_kernels_quantized -lexecutorch_backend_xnnpack -lexecutorch_threadpool

#include <executorch/extension/data_loader/file_data_loader.h>
#include <executorch/extension/flat_tensor/flat_tensor_data_map.h>
#include <executorch/runtime/executor/program.h>
#include <executorch/runtime/platform/runtime.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cinttypes>
#include <cmath>
#include <cstring>
#include <map>
#include <random>
#include <string>
#include <vector>

using namespace executorch::aten;
using namespace executorch::extension;
using namespace executorch::runtime;

namespace {

constexpr int kCalls = 4;  // a fault in state may show only in a later call
constexpr size_t kDataAlignment = 128;
constexpr size_t kOverread = 64;  // XNNPACK reads past the end of a tensor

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

// Returns the buffers that methods share, by id. Each is as large as any method needs.
std::map<size_t, uint8_t*> shared_buffers(Program& program, const std::string& shared, int fill) {
  std::map<size_t, size_t> sizes;
  for (size_t i = 0; i < program.num_methods(); i++) {
    const MethodMeta* meta = keep(program.method_meta(program.get_method_name(i).get()), "reading a method");
    for (size_t id = 1; id <= meta->num_memory_planned_buffers(); id++) {
      if (shared == "all" || shared == std::to_string(id)) {
        sizes[id] = std::max<size_t>(sizes[id], meta->memory_planned_buffer_size(id - 1).get());
      }
    }
  }
  std::map<size_t, uint8_t*> buffers;
  for (auto [id, size] : sizes) {
    buffers[id] = guarded(size, fill);
  }
  return buffers;
}

Loaded load(Program& program, const char* name, int fill, const std::map<size_t, uint8_t*>& shared,
            const NamedDataMap* weights) {
  const MethodMeta* meta = keep(program.method_meta(name), "reading a method");
  auto* buffers = new std::vector<Span<uint8_t>>;
  for (size_t id = 1; id <= meta->num_memory_planned_buffers(); id++) {
    const size_t size = meta->memory_planned_buffer_size(id - 1).get();
    buffers->emplace_back(shared.count(id) ? shared.at(id) : guarded(size, fill), size);
  }
  auto* allocator = new CountingAllocator;
  auto* planned = new HierarchicalAllocator({buffers->data(), buffers->size()});
  auto* manager = new MemoryManager(allocator, planned, new CountingAllocator);
  return {name, keep(program.load_method(name, manager, nullptr, weights), "loading a method"), allocator};
}

// Integers count up from call to call, as positions do. Real numbers lean to the other sign
// in every second call, so that both sides of a branch run.
Tensor make_input(Method& method, size_t index, int call, const std::string& inputs) {
  const TensorInfo* info = keep(method.method_meta().input_tensor_meta(index), "reading an input");
  auto* sizes = new std::vector<SizesType>(info->sizes().begin(), info->sizes().end());
  auto* order = new std::vector<DimOrderType>(info->dim_order().begin(), info->dim_order().end());
  auto* strides = new std::vector<StridesType>(sizes->size());
  const bool dynamic =
      method.get_input(index).toTensor().unsafeGetTensorImpl()->shape_dynamism() != TensorShapeDynamism::STATIC;
  const size_t axis = inputs == "rows" ? 0 : 1;
  if (dynamic && axis < sizes->size() && inputs == "fresh") {
    (*sizes)[axis] /= call + 1;
  }
  if (dynamic && axis < sizes->size() && (inputs == "rows" || inputs == "columns")) {
    (*sizes)[axis] = call % method.inputs_size() == index ? 1 : ((*sizes)[axis] + 1) / 2;
  }
  size_t count = 1;
  for (auto axis = order->rbegin(); axis != order->rend(); ++axis) {
    (*strides)[*axis] = count;
    count *= (*sizes)[*axis];
  }
  void* data = guarded(info->nbytes() + kOverread, 0);
  std::mt19937 random(std::hash<std::string>()(method.method_meta().name()) + call * method.inputs_size() + index);
  std::uniform_real_distribution<float> real(-1, 1);
  for (size_t i = 0; i < count; i++) {
    if (info->scalar_type() == ScalarType::Long) {
      static_cast<int64_t*>(data)[i] = call * count + i;
    } else if (info->scalar_type() == ScalarType::Float) {
      static_cast<float*>(data)[i] = real(random) + (call % 2 ? -0.3f : 0.3f);
    }
  }
  return Tensor(
      new TensorImpl(info->scalar_type(), sizes->size(), sizes->data(), data, order->data(), strides->data()));
}

// Points each input at the last output that is like it, and that no later input has taken.
void feed_back(Method& method, std::vector<Tensor>& inputs, bool clone) {
  std::vector<bool> taken(method.outputs_size());
  for (auto input = inputs.rbegin(); input != inputs.rend(); ++input) {
    for (size_t i = method.outputs_size(); i-- > 0;) {
      if (taken[i] || !method.get_output(i).isTensor()) {
        continue;
      }
      const Tensor output = method.get_output(i).toTensor();
      if (output.scalar_type() == input->scalar_type() && output.sizes().equals(input->sizes())) {
        if (clone) {
          memcpy(input->mutable_data_ptr(), output.const_data_ptr(), output.nbytes());
        } else {
          input->unsafeGetTensorImpl()->set_data(output.mutable_data_ptr());
        }
        taken[i] = true;
        break;
      }
    }
  }
}

void set_inputs(Method& method, int call, const std::string& kind) {
  if (kind == "once" && call > 0) {
    return;
  }
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < method.inputs_size(); i++) {
    inputs.push_back(make_input(method, i, kind == "same" ? 0 : call, kind));
  }
  if ((kind == "cloned" || kind == "fed") && call > 0) {
    feed_back(method, inputs, kind == "cloned");
  }
  for (size_t i = 0; i < inputs.size(); i++) {
    check(method.set_input(inputs[i], i), "setting an input");
  }
}

void run(Loaded& loaded, int call, const std::string& inputs) {
  Method& method = *loaded.method;
  set_inputs(method, call, inputs);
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
  if (argc < 5) {
    fprintf(stderr, "usage: executorch_run MODEL.pte FILL SHARED INPUTS [WEIGHTS.ptd]\n");
    return 2;
  }
  runtime_init();
  auto* file = keep(FileDataLoader::from(argv[1], kDataAlignment), "opening the model");
  auto* program = keep(Program::load(file, Program::Verification::InternalConsistency), "loading the model");
  const NamedDataMap* weights = nullptr;
  if (argc > 5) {
    auto* external = keep(FileDataLoader::from(argv[5], kDataAlignment), "opening the weights");
    weights = keep(FlatTensorDataMap::load(external), "loading the weights");
  }

  const int fill = atoi(argv[2]);
  const auto shared = shared_buffers(*program, argv[3], fill);
  std::vector<Loaded> methods;
  for (size_t i = 0; i < program->num_methods(); i++) {
    methods.push_back(load(*program, program->get_method_name(i).get(), fill, shared, weights));
  }
  for (int call = 0; call < kCalls; call++) {
    for (Loaded& loaded : methods) {
      run(loaded, call, argv[4]);
    }
  }
  for (const Loaded& loaded : methods) {
    printf("%s %016" PRIx64 " %ld %zu\n", loaded.name, loaded.hash, loaded.not_finite, loaded.allocator->used);
  }
  fflush(stdout);
  _exit(0);  // the thread pool need not wind down
}
