package openvino

import (
	"strings"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
	"github.com/memstat/memstat/internal/target"
)

const kvPrecision = "kv-precision"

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
}}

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
