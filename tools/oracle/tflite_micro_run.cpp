// Runs a model on the real TFLite Micro interpreter, with whichever kernel library it is linked to.
//
// Usage: tflite_micro_run MODEL.tflite ARENA_BYTES [INPUTS OUTPUTS]
//
// INPUTS holds the bytes of every input, joined, once for each call. OUTPUTS gets those of the outputs likewise.
// The arena starts out full of rubbish, and is followed by a guard. It prints one line of JSON, with the arena's
// head and tail, and the processor time of the calls. It exits with 1 if the model does not start or run.
//
// Link it to the library that tflite-micro's makefile builds, with the same include paths and macros.

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <fstream>
#include <iterator>
#include <new>
#include <string>

#include "tensorflow/lite/micro/arena_allocator/single_arena_buffer_allocator.h"
#include "tensorflow/lite/micro/memory_planner/greedy_memory_planner.h"
#include "tensorflow/lite/micro/micro_interpreter.h"
#include "tensorflow/lite/micro/micro_mutable_op_resolver.h"
#include "tensorflow/lite/micro/micro_resource_variable.h"

namespace {

constexpr size_t kAlignment = 64, kGuardBytes = 4096, kVariableBytes = 1 << 20, kMostVariables = 64;
constexpr uint8_t kRubbish = 0xA5;

using Resolver = tflite::MicroMutableOpResolver<128>;

// All but the signal library and the Ethos-U.
void AddOperators(Resolver& r) {
  // clang-format off
  r.AddAbs(); r.AddAdd(); r.AddAddN(); r.AddArgMax(); r.AddArgMin(); r.AddAssignVariable(); r.AddAveragePool2D();
  r.AddBatchMatMul(); r.AddBatchToSpaceNd(); r.AddBroadcastArgs(); r.AddBroadcastTo(); r.AddCallOnce(); r.AddCast();
  r.AddCeil(); r.AddCircularBuffer(); r.AddConcatenation(); r.AddConv2D(); r.AddCos(); r.AddCumSum(); r.AddDecode();
  r.AddDepthToSpace(); r.AddDepthwiseConv2D(); r.AddDequantize(); r.AddDetectionPostprocess(); r.AddDiv();
  r.AddDynamicUpdateSlice(); r.AddEmbeddingLookup(); r.AddElu(); r.AddEqual(); r.AddExp(); r.AddExpandDims();
  r.AddFill(); r.AddFloor(); r.AddFloorDiv(); r.AddFloorMod(); r.AddFullyConnected(); r.AddGather(); r.AddGatherNd();
  r.AddGreater(); r.AddGreaterEqual(); r.AddHardSwish(); r.AddIf(); r.AddL2Normalization(); r.AddL2Pool2D();
  r.AddLeakyRelu(); r.AddLess(); r.AddLessEqual(); r.AddLog(); r.AddLogicalAnd(); r.AddLogicalNot(); r.AddLogicalOr();
  r.AddLogistic(); r.AddLogSoftmax(); r.AddMaximum(); r.AddMaxPool2D(); r.AddMirrorPad(); r.AddMean(); r.AddMinimum();
  r.AddMul(); r.AddNeg(); r.AddNotEqual(); r.AddPack(); r.AddPad(); r.AddPadV2(); r.AddPrelu(); r.AddQuantize();
  r.AddReadVariable(); r.AddReduceAll(); r.AddReduceMax(); r.AddReduceMin(); r.AddRelu(); r.AddRelu6(); r.AddReshape();
  r.AddResizeBilinear(); r.AddResizeNearestNeighbor(); r.AddReverseV2(); r.AddRound(); r.AddRsqrt(); r.AddSelectV2();
  r.AddShape(); r.AddSin(); r.AddSlice(); r.AddSoftmax(); r.AddSpaceToBatchNd(); r.AddSpaceToDepth(); r.AddSplit();
  r.AddSplitV(); r.AddSqueeze(); r.AddSqrt(); r.AddSquare(); r.AddSquaredDifference(); r.AddStridedSlice(); r.AddSub();
  r.AddSum(); r.AddSvdf(); r.AddTanh(); r.AddTransposeConv(); r.AddTranspose(); r.AddUnpack();
  r.AddUnidirectionalSequenceLSTM(); r.AddVarHandle(); r.AddWhile(); r.AddZerosLike();
  // clang-format on
}

[[noreturn]] void Fail(const char* what) {
  printf("{\"error\":\"%s\"}\n", what);
  exit(1);
}

uint8_t* Allocate(size_t bytes) {
  auto* memory = new (std::align_val_t(kAlignment)) uint8_t[bytes];
  memset(memory, kRubbish, bytes);
  return memory;
}

std::string Read(const char* path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) {
    Fail("a file cannot be read");
  }
  return {std::istreambuf_iterator<char>(file), {}};
}

// Makes a call for each set of inputs, and returns all the outputs.
std::string Call(tflite::MicroInterpreter& interpreter, const std::string& inputs) {
  std::string outputs;
  size_t at = 0;
  do {
    for (size_t i = 0; i < interpreter.inputs_size(); i++) {
      TfLiteTensor* input = interpreter.input(i);
      if (inputs.copy(input->data.raw, input->bytes, at) != input->bytes) {
        Fail("the inputs are too short");
      }
      at += input->bytes;
    }
    if (interpreter.Invoke() != kTfLiteOk) {
      Fail("invoke");
    }
    for (size_t i = 0; i < interpreter.outputs_size(); i++) {
      outputs.append(interpreter.output(i)->data.raw, interpreter.output(i)->bytes);
    }
  } while (at > 0 && at < inputs.size());
  return outputs;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3 && argc != 5) {
    fputs("usage: tflite_micro_run MODEL.tflite ARENA_BYTES [INPUTS OUTPUTS]\n", stderr);
    return 2;
  }
  const std::string file = Read(argv[1]);
  uint8_t* model = Allocate(file.size());
  memcpy(model, file.data(), file.size());
  static Resolver resolver;
  AddOperators(resolver);

  // This is what the interpreter does with an arena, written out so that the head can be read.
  const size_t size = strtoull(argv[2], nullptr, 10);
  uint8_t* arena = Allocate(size + kGuardBytes);
  auto* memory = tflite::SingleArenaBufferAllocator::Create(arena, size);
  using Planner = tflite::GreedyMemoryPlanner;
  auto* planner = new (memory->AllocatePersistentBuffer(sizeof(Planner), alignof(Planner))) Planner();
  auto* allocator = tflite::MicroAllocator::Create(memory, planner);
  auto* variables = tflite::MicroResourceVariables::Create(
      tflite::MicroAllocator::Create(Allocate(kVariableBytes), kVariableBytes), kMostVariables);
  tflite::MicroInterpreter interpreter(tflite::GetModel(model), resolver, allocator, variables);
  if (interpreter.AllocateTensors() != kTfLiteOk) {
    Fail("allocate");
  }
  const size_t head = memory->GetNonPersistentUsedBytes(), tail = memory->GetPersistentUsedBytes();

  const clock_t start = clock();
  if (argc == 5) {
    std::ofstream(argv[4], std::ios::binary) << Call(interpreter, Read(argv[3]));
  }
  const double seconds = static_cast<double>(clock() - start) / CLOCKS_PER_SEC;
  if (std::count(arena + size, arena + size + kGuardBytes, kRubbish) != kGuardBytes) {
    Fail("wrote past the arena");
  }
  printf("{\"head\":%zu,\"tail\":%zu,\"seconds\":%g}\n", head, tail, seconds);
}
