package corpus

import (
	"encoding/json"
	"path"
	"strings"
	"testing"
)

// Truth is what a real runtime says of a model.
type Truth struct {
	Nodes       int   `json:"nodes"`
	WeightBytes int64 `json:"weight_bytes"`
	Runs        []Run `json:"runs"`
}

// Run is one execution of a model, at one set of input shapes.
type Run struct {
	Dims          map[string]int64   `json:"dims"`
	Inputs        map[string][]int64 `json:"inputs"`
	Tensors       map[string]Tensor  `json:"tensors"`
	PeakLiveBytes int64              `json:"peak_live_bytes"`
	Runtime       Runtime            `json:"runtime"`
}

// Tensor is one tensor of a run.
type Tensor struct {
	DType         string  `json:"dtype"`
	Shape         []int64 `json:"shape"`
	Bytes         int64   `json:"bytes"`
	Kind          string  `json:"kind"`
	DataDependent bool    `json:"data_dependent"`
}

// Runtime holds the runtime's own figures. Those that were not measured are 0.
type Runtime struct {
	OVExecNodes         int          `json:"ov_exec_nodes"`
	TFLMArenaBytes      int64        `json:"tflm_arena_bytes"`
	TFLMPersistentBytes int64        `json:"tflm_persistent_bytes"`
	TFLMBuffers         []TFLMBuffer `json:"tflm_buffers"`
}

// TFLMBuffer is one request to TFLite Micro's planner, and the offset that it got. Last is inclusive.
type TFLMBuffer struct {
	Tensor       string // "" for scratch
	First, Last  int
	Size, Offset int64
}

// ReadTruth returns the truth recorded for a model, such as "onnx/unet.onnx".
func ReadTruth(t testing.TB, model string) Truth {
	t.Helper()
	model = strings.TrimSuffix(model, ".gz")
	var truth Truth
	check(t, json.Unmarshal(Read(t, strings.TrimSuffix(model, path.Ext(model))+".truth.json.gz"), &truth))
	return truth
}
