package llm_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/onnx"
	ot "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
	"github.com/memstat/memstat/internal/llm"
)

// find reads a model as if it lay at a path.
func find(t *testing.T, path string, parts ...ot.Part) (*llm.Model, error) {
	t.Helper()
	m, err := onnx.Read(ot.Model(17, parts...), filepath.Dir(path))
	if err != nil {
		t.Fatal(err)
	}
	return llm.Find(m.Graph, path)
}

func mustFind(t *testing.T, parts ...ot.Part) *llm.Model {
	t.Helper()
	m, err := find(t, filepath.Join(t.TempDir(), "model.onnx"), parts...)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// embedding looks up the tokens in an input, and makes x.
func embedding(input string, dims ...any) ot.Part {
	return slices.Concat(ot.Input(input, graph.Int64, dims...), ot.Zeros("words", graph.Float32, 100, 2),
		ot.Node("Gather", "words "+input, "x"), ot.Output("x"))
}

func cache(name string, axis int, dims ...any) ot.Part {
	return slices.Concat(
		ot.Input(name, graph.Float32, dims...),
		ot.Node("Concat", name+" x", name+".out", "axis", axis),
		ot.Output(name+".out"),
	)
}

func TestRoles(t *testing.T) {
	for name, tt := range map[string]struct {
		parts []ot.Part
		want  map[string]string
	}{
		"optimum": {
			[]ot.Part{
				embedding("input_ids", "b", "s"), ot.Input("attention_mask", graph.Int64, "b", "p + 1"),
				cache("past_key_values.0.key", 2, "b", 4, "p", 8),
			},
			map[string]string{
				"input_ids": "batch tokens", "attention_mask": "batch total",
				"past_key_values.0.key": "batch - past -",
			},
		},
		"dynamo, with a symbol for each axis": {
			[]ot.Part{
				embedding("args_0", "s1", "s2"), ot.Input("position_ids", graph.Int64, "s3", "s4"),
				cache("past_0", -2, "s5", 4, "s6", 8),
			},
			map[string]string{"args_0": "batch tokens", "position_ids": "batch tokens", "past_0": "batch - past -"},
		},
		"no names, and the length first": {
			[]ot.Part{
				embedding("input_ids", "", ""), ot.Input("beam_idx", graph.Int32, ""),
				cache("past_0", 0, "", "", 4, 8),
			},
			map[string]string{"input_ids": "batch tokens", "beam_idx": "batch", "past_0": "past batch - -"},
		},
		"a square mask, and an encoder's cache": {
			[]ot.Part{
				embedding("input_ids", "b", "s"), ot.Input("mask", graph.Float32, "b", 1, "q", "k"),
				cache("past.decoder", 2, "b", 4, "p", 8), ot.Input("past.encoder", graph.Float32, "b", 4, "frames", 8),
			},
			map[string]string{
				"input_ids": "batch tokens", "mask": "batch - tokens total", "past.decoder": "batch - past -",
				"past.encoder": "batch - - -",
			},
		},
		"no cache": {
			[]ot.Part{embedding("input_ids", "b", "s"), ot.Input("attention_mask", graph.Int64, "b", "s")},
			map[string]string{"input_ids": "batch tokens", "attention_mask": "batch tokens"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := map[string]string{}
			for _, in := range mustFind(t, tt.parts...).Inputs {
				var roles []string
				for _, a := range in.Axes {
					roles = append(roles, max(string(a.Role), "-"))
				}
				got[in.Name] = strings.Join(roles, " ")
			}
			if diff := cmp.Diff(tt.want, got); diff != "" {
				t.Errorf("roles (-want +got):\n%s", diff)
			}
		})
	}
}

func TestAnImageModelHasNoRoles(t *testing.T) {
	m := mustFind(t, ot.Input("x", graph.Float32, "n", 3, "h", "w"), ot.Node("Relu", "x", "y"), ot.Output("y"))
	if m != nil {
		t.Errorf("got %+v", m)
	}
}

func TestTableLimits(t *testing.T) {
	table := ot.Zeros("table", graph.Float32, 66, 2)
	positions := ot.Input("position_ids", graph.Int64, "b", "s")
	count := slices.Concat(
		ot.Node("Size", "input_ids", "n"),
		ot.Int("zero", 0),
		ot.Int("one", 1),
		ot.Node("Range", "zero n one", "count"),
	)
	for name, tt := range map[string]struct {
		parts []ot.Part
		want  int64
	}{
		"only the vocabulary": {nil, 0},
		"learnt positions":    {[]ot.Part{positions, ot.Node("Gather", "table position_ids", "y")}, 66},
		"counted from two": {
			[]ot.Part{count, ot.Int("two", 2), ot.Node("Add", "count two", "at"), ot.Node("Gather", "table at", "y")},
			64,
		},
		"counted by the mask": {[]ot.Part{
			ot.Input("mask", graph.Int64, "b", "s"), ot.Int("one", 1), ot.Node("CumSum", "mask one", "sum"),
			ot.Node("Mul", "sum mask", "kept"), ot.Node("Add", "kept one", "at"), ot.Node("Gather", "table at", "y"),
		}, 64},
		"a converted table": {
			[]ot.Part{
				positions, ot.Node("Cast", "table", "wide", "to", 11), ot.Node("Gather", "wide position_ids", "y"),
			},
			66,
		},
		"clamped positions": {
			[]ot.Part{count, ot.Node("Min", "count one", "at"), ot.Node("Gather", "table at", "y")}, 0,
		},
		"rotary": {
			[]ot.Part{positions, ot.Node("com.microsoft.RotaryEmbedding", "x position_ids table table", "y")},
			66,
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := mustFind(t, append([]ot.Part{embedding("input_ids", "b", "s"), table}, tt.parts...)...)
			if m.Limit != tt.want || m.LimitInGraph != (tt.want > 0) {
				t.Errorf("the limit is %d, from %s; want %d", m.Limit, m.LimitSource, tt.want)
			}
		})
	}
}

func TestConfigLimits(t *testing.T) {
	for name, tt := range map[string]struct {
		files  map[string]string
		limit  int64
		source string
		broken bool
	}{
		"beside it": {
			files: map[string]string{"onnx/config.json": `{"n_positions": 77}`}, limit: 77,
			source: "n_positions in config.json",
		},
		"one level up": {
			files: map[string]string{"config.json": `{"text_config": {"max_position_embeddings": 88}}`},
			limit: 88, source: "text_config.max_position_embeddings in config.json",
		},
		"genai first": {
			files: map[string]string{
				"onnx/config.json": `{"n_ctx": 1}`, "onnx/genai_config.json": `{"model": {"context_length": 99}}`,
			},
			limit: 99, source: "model.context_length in genai_config.json",
		},
		"no size": {
			files: map[string]string{"onnx/config.json": `{"max_position_embeddings": 1e30, "n_ctx": "long"}`},
		},
		"cut short": {files: map[string]string{"onnx/config.json": `{"n_ctx": 5`}, broken: true},
	} {
		t.Run(name, func(t *testing.T) {
			folder := t.TempDir()
			if err := os.Mkdir(filepath.Join(folder, "onnx"), 0o755); err != nil {
				t.Fatal(err)
			}
			for name, text := range tt.files {
				if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			m, err := find(t, filepath.Join(folder, "onnx", "model.onnx"), embedding("input_ids", "b", "s"))
			if m.Limit != tt.limit || m.LimitSource != tt.source || m.LimitInGraph || (err != nil) != tt.broken {
				t.Errorf("got %d from %q, and the error %v", m.Limit, m.LimitSource, err)
			}
		})
	}
}

func TestMeasure(t *testing.T) {
	m := mustFind(
		t,
		embedding("input_ids", 1, "seq"),
		ot.Input("mask", graph.Int64, 1, "total"),
		cache("past_0", 1, 1, "past", 2),
	)
	for name, tt := range map[string]struct {
		seq, past, total int64
		shared           bool
		length           int64
		contradiction    string
	}{
		"consistent": {seq: 3, past: 10, total: 13, length: 13},
		"a short mask": {
			seq: 3, past: 10, total: 3, length: 13, contradiction: "which is 13, as total=past+seq gives",
		},
		"a shared buffer":  {seq: 3, past: 10, total: 5, shared: true, length: 5},
		"a buffer overrun": {seq: 3, past: 10, total: 20, shared: true, length: 20, contradiction: "(total=20)"},
	} {
		shapes := map[string][]int64{"input_ids": {1, tt.seq}, "mask": {1, tt.total}, "past_0": {1, tt.past, 2}}
		got := llm.Measure(m, shapes, tt.shared)
		if got.Length != tt.length || !strings.Contains(got.Contradiction, tt.contradiction) ||
			(got.Contradiction == "") != (tt.contradiction == "") {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestHeadSizeComesFromTheConfig(t *testing.T) {
	folder := t.TempDir()
	config := []byte(`{"model": {"decoder": {"head_size": 16}}}`)
	if err := os.WriteFile(filepath.Join(folder, "genai_config.json"), config, 0o644); err != nil {
		t.Fatal(err)
	}
	past := cache("past_0", 2, "b", 2, "p", "kv_cache_dim")
	m, err := find(t, filepath.Join(folder, "model.onnx"), embedding("input_ids", "b", "s"), past)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(llm.Axis{Dim: "kv_cache_dim", Size: 16}, m.Inputs[1].Axes[3]); diff != "" {
		t.Errorf("the cache's last axis (-want +got):\n%s", diff)
	}
}
