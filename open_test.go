package memstat_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/memstat/memstat"
	built "github.com/memstat/memstat/graph"
	"github.com/memstat/memstat/internal/graph"
	ot "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
)

func TestFolders(t *testing.T) {
	model := &fstest.MapFile{Data: heavy}
	one := fstest.MapFS{"config.json": {}, "onnx/model.onnx": model, ".cache/old.onnx": model}
	two := fstest.MapFS{"onnx/model.onnx": model, "onnx/model_int8.onnx": model}
	for name, tt := range map[string]struct {
		files       fstest.MapFS
		entry, want string
	}{
		"its one model":     {one, "", "model.onnx"},
		"several":           {two, "", `choose one with --entry: "onnx/model.onnx", "onnx/model_int8.onnx"`},
		"an entry by path":  {two, "onnx/model_int8.onnx", "model_int8.onnx"},
		"an entry by stem":  {two, "model_int8", "model_int8.onnx"},
		"an unknown entry":  {two, "decoder", `there is no entry "decoder"`},
		"not its one model": {one, "decoder", `there is no entry "decoder"`},
		"only weights":      {fstest.MapFS{"m.gguf": {Data: []byte("GGUF....")}}, "", "llama-fit-params"},
		"nothing":           {fstest.MapFS{}, "", "holds no ONNX"},
	} {
		t.Run(name, func(t *testing.T) {
			folder := t.TempDir()
			if err := os.CopyFS(folder, tt.files); err != nil {
				t.Fatal(err)
			}
			m, err := memstat.OpenEntry(folder, tt.entry)
			if err != nil {
				wantError(t, "the folder", err, tt.want)
				return
			}
			defer m.Close()
			if got := filepath.Base(m.Files()[0]); got != tt.want {
				t.Errorf("opened %s, want %s", got, tt.want)
			}
		})
	}
}

// firstError returns the error of opening a model, or else of compiling it.
func firstError(m *memstat.Model, err error) error {
	if err != nil {
		return err
	}
	return second(m.Compile(memstat.Options{Target: "plain"}))
}

func TestABadGraphGivesItsFilesError(t *testing.T) {
	for _, node := range [][3]string{
		{"MatMul", "x x", "y"}, {"Relu", "nowhere", "y"}, {"Mystery", "x", "y"}, {"Relu", "y", "y"}, {"Relu", "x", "x"},
	} {
		g := &built.Graph{}
		g.Input("x", "float32", 2, 3)
		g.Output(g.Node(node[0], node[2], nil, strings.Fields(node[1])...))
		file := ot.Model(17, ot.Input("x", graph.Float32, 2, 3), ot.Node(node[0], node[1], node[2]), ot.Output(node[2]))

		want := firstError(memstat.OpenBytes("m.onnx", file))
		if got := firstError(memstat.FromGraph(g)); want == nil || got == nil || got.Error() != want.Error() {
			t.Errorf("%v gives %v, and its file %v", node, got, want)
		}
	}
}

func TestWhatNoFileCouldSay(t *testing.T) {
	for want, g := range map[string]*built.Graph{
		`input "x": there is no element type "real"`: {Inputs: []built.Tensor{{Name: "x", DType: "real"}}},
		`input "x": a size cannot be a float64`:      {Inputs: []built.Tensor{{Name: "x", DType: "bool", Shape: []any{1.5}}}},
		`constant "w": a size cannot be a string`:    {Constants: []built.Tensor{{Name: "w", DType: "int8", Shape: []any{"n"}}}},
		`attribute "axis" cannot be a bool`:          {Nodes: []built.Node{{Op: "Softmax", Attrs: built.Attrs{"axis": true}}}},
		"there is no graph":                          nil,
	} {
		wantError(t, "FromGraph", second(memstat.FromGraph(g)), want)
	}
}
