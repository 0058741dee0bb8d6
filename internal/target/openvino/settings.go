package openvino

import (
	"strings"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/internal/target/openvino/transform"
)

const (
	kvPrecision   = "kv-precision"
	cachesSetting = "caches"
	warmupSetting = "warmup"
	mallocSetting = "malloc"
)

var settings = []target.Setting{{
	Name:    kvPrecision,
	Summary: "the type in which a stateful model's attention keeps its KV cache",
	Choices: []target.Choice{
		{Value: "u8", How: askForCache("u8"), Cost: "keys and values are rounded to 8 bits"},
		{Value: "f16", How: askForCache("f16")},
		{Value: "f32", How: askForCache("f32")},
	},
	FromFile: statedCachePrecision,
	Matters:  hasStatefulAttention,
}, {
	Name:    cachesSetting,
	Summary: "whether the plugin and oneDNN keep the kernels that they generate for each shape",
	Choices: []target.Choice{
		{Value: "on"},
		{Value: "off", How: askForKernels("0"), Cost: regenerating},
		// With no cache at all, the plugin stops fusing attention, and holds its scores whole. Room for one kernel avoids that.
		{Value: "latest", How: askForKernels("1"), Cost: regenerating},
	},
}, {
	Name:    warmupSetting,
	Summary: "whether each infer request first serves the largest size of every dimension, so that no block grows",
	Choices: []target.Choice{
		{Value: "none"},
		{
			Value: "largest",
			How:   []string{"request.infer(largest_inputs)  # once on each infer request, with every dimension at its largest"},
			Cost:  "one slow request at the start",
		},
	},
}, {
	Name:    mallocSetting,
	Summary: "whether glibc maps each large block by itself, so that a freed one leaves no hole",
	Choices: []target.Choice{
		{Value: "default"},
		{
			Value: "mmap",
			How:   []string{`ctypes.CDLL("libc.so.6").mallopt(-3, 65536)  # before compiling; or MALLOC_MMAP_THRESHOLD_=65536`},
			Cost:  "page faults whenever a block grows, and for all large blocks of the process",
		},
	},
}}

const regenerating = "kernels are generated whenever the shape changes, so small requests take up to 4 times as long"

func askForKernels(capacity string) []string {
	return []string{
		`os.environ["ONEDNN_PRIMITIVE_CACHE_CAPACITY"] = "0"  # before the first model is compiled`,
		`config["CPU_RUNTIME_CACHE_CAPACITY"] = "` + capacity + `"  # for core.compile_model(model, "CPU", config)`,
	}
}

func (c *compiled) caches() bool { return c.settings[cachesSetting] == "on" }
func (c *compiled) isWarm() bool { return c.settings[warmupSetting] == "largest" }

// Retune implements [target.Retuner]. Only the type of the KV cache, and the fusion of attention, change the program.
func (c *compiled) Retune(s target.Settings) (target.Lowered, bool) {
	retuned := *c
	retuned.settings = s
	fusesAlike := (s[cachesSetting] == "off") == (c.settings[cachesSetting] == "off") || !mayAttend(c.Model)
	return &retuned, fusesAlike && s[kvPrecision] == c.settings[kvPrecision]
}

// mayAttend reports whether a model has an attention operator, or a softmax that may be part of one.
func mayAttend(m *graph.Model) bool {
	return hasAny(m.Graph, transform.AttentionOperators...) || hasAny(m.Graph, op.Softmax) && hasAny(m.Graph, op.MatMul)
}

func askForCache(precision string) []string {
	return []string{`core.set_property("CPU", {"KV_CACHE_PRECISION": "` + precision + `"})`}
}

// statedCachePrecision returns the choice that an IR asks for, or the one of the same width.
// For a type of fewer than 8 bits, or none, it returns "", which is the default.
func statedCachePrecision(m *graph.Model) string {
	switch strings.ToLower(m.RuntimeOptions["KV_CACHE_PRECISION"]) {
	case "f16", "bf16":
		return "f16"
	case "f32":
		return "f32"
	}
	return ""
}

// hasStatefulAttention reports whether a model has both state and an attention operator.
func hasStatefulAttention(m *graph.Model) bool {
	return hasAny(m.Graph, op.ReadValue) && hasAny(m.Graph, op.ScaledDotProductAttention)
}

func hasAny(g *graph.Graph, operators ...graph.Op) bool {
	for n := range g.AllNodes() {
		if pass.Is(n, operators...) {
			return true
		}
	}
	return false
}
