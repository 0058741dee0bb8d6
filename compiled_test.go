package memstat_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat"
	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/onnx/onnxtest"
	"github.com/memstat/memstat/stats"
)

// decoder has two layers, each of which appends 16 floats a token to a cache.
func decoder(t *testing.T) *memstat.Model {
	parts := []onnxtest.Part{onnxtest.Input("x0", graph.Float32, 1, 2, "seq", 8)}
	for i := range 2 {
		past, present := fmt.Sprintf("past_key_values.%d.key", i), fmt.Sprintf("present.%d.key", i)
		parts = append(parts, onnxtest.Input(past, graph.Float32, 1, 2, "past", 8), onnxtest.Output(present),
			onnxtest.Node("Relu", fmt.Sprint("x", i), fmt.Sprint("x", i+1)),
			onnxtest.Node("Concat", fmt.Sprint(past, " x", i+1), present, "axis", 2))
	}
	return openParts(t, parts...)
}

func TestKVCache(t *testing.T) {
	const token = 64 // bytes in one layer
	m := decoder(t)
	for _, tt := range []struct {
		target string
		want   stats.KVCache
	}{
		{"openvino", stats.KVCache{Bytes: (9 + 9 + 10 + 10) * token, BytesPerToken: 2 * token}},
		{"plain", stats.KVCache{Bytes: (9 + 10 + 10) * token, BytesPerToken: 2 * token}},
		{"openvino", stats.KVCache{Bytes: (10 + 10) * token, BytesPerToken: 2 * token, Shared: true}},
		{"plain", stats.KVCache{Bytes: (10 + 10) * token, BytesPerToken: 2 * token, Shared: true}},
	} {
		r := report(t, compile(t, m, memstat.Options{Target: tt.target, SharedKV: tt.want.Shared, Dims: map[string]int64{"seq": 1, "past": 9}}))
		if diff := cmp.Diff(&tt.want, r.KVCache); diff != "" {
			t.Errorf("%s (-want +got):\n%s", tt.target, diff)
		}
		if rest := r.Activations.RuntimeBytes - r.KVCache.Bytes; rest < 0 || rest > 4*token {
			t.Errorf("%s holds %d bytes beside the cache, want a few tokens' worth", tt.target, rest)
		}
	}
}

func TestReplayNeverFalls(t *testing.T) {
	m := decoder(t)
	for _, o := range []memstat.Options{{}, {Static: true}, {Planner: "best"}, {Target: "plain"}, {Target: "tflm"}} {
		o.Dims = map[string]int64{"seq": 4, "past": 0}
		c := compile(t, m, o)
		held := report(t, c).Activations.RuntimeBytes
		for _, dims := range []map[string]int64{{"seq": 1, "past": 50}, {"seq": 30, "past": 0}, {"seq": 1, "past": 1}} {
			if err := c.Replay(dims); err != nil {
				t.Fatal(err)
			}
			a := report(t, c).Activations
			if a.RuntimeBytes < held || a.RuntimeBytes < a.BestBytes {
				t.Errorf("%+v at %v: %+v after holding %d", o, dims, *a, held)
			}
			held = a.RuntimeBytes
		}
		if err := c.Bind(nil); err != nil || report(t, c).Activations.RuntimeBytes >= held {
			t.Errorf("%+v: Bind did not start again with empty managers (%v)", o, err)
		}
	}
}

func TestCloseDumpsOnce(t *testing.T) {
	t.Setenv(debugcaps.PathVariable, debugcaps.Stdout)
	var out strings.Builder
	c, err := decoder(t).Compile(memstat.Options{Dims: map[string]int64{"seq": 1, "past": 9}, Streams: 2, Stdout: &out})
	if err != nil {
		t.Fatal(err)
	}
	if out.Len() > 0 || c.Close() != nil || c.Close() != nil {
		t.Fatal("it wrote before Close, or Close failed")
	}
	if models, graphs := strings.Count(out.String(), "for model name"), strings.Count(out.String(), "for graph name"); models != 1 || graphs != 2 {
		t.Errorf("the dump has %d models and %d graphs, want 1 and 2:\n%s", models, graphs, &out)
	}
}

func TestComputedConstants(t *testing.T) {
	ones := func(n int64, then ...onnxtest.Part) *memstat.Model {
		return openParts(t, append(then, onnxtest.Ints("n", n), onnxtest.Node("ConstantOfShape", "n", "c"))...)
	}
	for _, target := range []string{"plain", "openvino"} {
		o := memstat.Options{Target: target}
		if r := report(t, compile(t, ones(1000, onnxtest.Output("c")), o)); r.TotalBytes < 4000 {
			t.Errorf("%s: an output of 4000 bytes is not in the total of %d", target, r.TotalBytes)
		}
		c := compile(t, ones(1<<50, onnxtest.Node("ReduceSum", "c", "y"), onnxtest.Output("y")), o)
		if _, err := c.Run(t.Context(), slices.Values([]memstat.Request{{}}), nil); err == nil || !strings.Contains(err.Error(), `"c" takes 4.00 PiB`) {
			t.Errorf("%s: got %v, want a refusal to compute c", target, err)
		}
	}
}
