// Measures a process that serves a .pte file through ExecuTorch's Module, for record_executorch.py.
//
// Usage: executorch_probe MODEL.pte file|mmap off|on [WEIGHTS.ptd]
//
// The arguments are the loader and XNNPACK's weights cache. It loads every method, and runs each three times at its
// largest sizes. It prints how far the peak of resident memory has risen over that of the idle process, once loaded and
// at the end, and then how much more is resident and anonymous at the end. Build it as executorch_run.cpp says.

#include <executorch/extension/module/module.h>
#include <executorch/extension/tensor/tensor.h>
#include <executorch/runtime/backend/interface.h>
#include <executorch/runtime/backend/options.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <string>
#include <vector>

using namespace executorch::aten;
using namespace executorch::extension;
using namespace executorch::runtime;

namespace {

constexpr int kCalls = 3;

void check(Error error, const char* what) {
  if (error != Error::Ok) {
    fprintf(stderr, "%s failed with error 0x%x\n", what, static_cast<int>(error));
    _exit(1);
  }
}

long status(const std::string& field) {
  std::ifstream file("/proc/self/status");
  for (std::string line; std::getline(file, line);) {
    if (line.rfind(field, 0) == 0) {
      return std::stol(line.substr(field.size() + 1)) * 1024;
    }
  }
  return 0;
}

// Returns a tensor of zeros, whose pages have been touched.
TensorPtr tensor_like(const TensorInfo& info) {
  return zeros({info.sizes().begin(), info.sizes().end()}, info.scalar_type());
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 4) {
    fprintf(stderr, "usage: executorch_probe MODEL.pte file|mmap off|on [WEIGHTS.ptd]\n");
    return 2;
  }
  BackendOptions<1> options;
  options.set_option("weight_cache_enabled", strcmp(argv[3], "on") == 0);
  check(set_option("XnnpackBackend", options.view()), "setting the weights cache");

  std::ofstream("/proc/self/clear_refs") << "5";  // the peak starts again from here
  const long idle = status("VmRSS"), idle_anonymous = status("RssAnon");

  const auto loader = strcmp(argv[2], "mmap") == 0 ? Module::LoadMode::Mmap : Module::LoadMode::File;
  Module module(argv[1], std::string(argc > 4 ? argv[4] : ""), loader);
  check(module.load(), "loading the program");
  std::vector<std::string> names;
  for (size_t i = 0; i < module.program()->num_methods(); i++) {
    names.push_back(module.program()->get_method_name(i).get());
    check(module.load_method(names.back()), "loading a method");
  }
  const long loaded = status("VmHWM");

  std::vector<TensorPtr> held;
  std::vector<std::vector<EValue>> inputs(names.size());
  for (size_t m = 0; m < names.size(); m++) {
    const MethodMeta meta = module.method_meta(names[m]).get();
    for (size_t i = 0; i < meta.num_inputs(); i++) {
      held.push_back(tensor_like(meta.input_tensor_meta(i).get()));
      inputs[m].emplace_back(held.back());
    }
    for (size_t i = 0; i < meta.num_outputs(); i++) {
      if (meta.output_tag(i).get() == Tag::Tensor && !meta.output_tensor_meta(i)->is_memory_planned()) {
        held.push_back(tensor_like(meta.output_tensor_meta(i).get()));
        check(module.set_output(names[m], held.back(), i), "setting an output");
      }
    }
  }
  for (int call = 0; call < kCalls; call++) {
    for (size_t m = 0; m < names.size(); m++) {
      check(module.execute(names[m], inputs[m]).error(), "running a method");
    }
  }
  printf("%ld %ld %ld %ld\n", loaded - idle, status("VmHWM") - idle, status("VmRSS") - idle,
         status("RssAnon") - idle_anonymous);
  fflush(stdout);
  _exit(0);  // the thread pool need not wind down
}
