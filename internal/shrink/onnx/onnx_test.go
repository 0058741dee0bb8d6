package onnx

import (
	"bytes"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/onnx"
	x "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
	"github.com/memstat/memstat/internal/shrink"
)

const f32 = graph.Float32

var usual = shrink.Options{MaxExtraWork: 10}

func randomTensor(shape ...int64) graph.Tensor {
	w := graph.NewTensor(f32, shape...)
	chance := rand.New(rand.NewPCG(uint64(w.Len()), 0))
	for i := range w.Len() {
		w.SetFloat(i, chance.Float64()-0.5)
	}
	return w
}

func weight(name string, shape ...int64) x.Part { return x.Weight(name, randomTensor(shape...)) }

// widening returns a model that makes each row of x 64 times as wide, passes that from "wide" to "mixed", and narrows it.
func widening(middle ...x.Part) []byte {
	return x.Model(18, slices.Concat([]x.Part{
		x.Input("x", f32, "n", "rows", 4), weight("up", 4, 256), weight("down", 256, 4), x.Node("MatMul", "x up", "wide"),
	}, middle, []x.Part{x.Node("MatMul", "mixed down", "y"), x.TypedOutput("y", f32, "n", "rows", 4)})...)
}

var attention = x.Model(13,
	x.Input("x", f32, 1, "rows", 8), x.Node("Transpose", "x", "keys", "perm", []int64{0, 2, 1}),
	x.Node("MatMul", "x keys", "scores"), x.Node("Softmax", "scores", "weights"), x.Node("MatMul", "weights x", "y"),
	x.TypedOutput("y", f32, 1, "rows", 8))

var skipping = x.Model(13,
	x.Input("x", f32, 1, 1, "rows", 64), weight("in", 16, 1, 3, 3), weight("narrow", 1, 16, 1, 1), weight("up", 1, 16, 2, 2),
	weight("out", 1, 32, 3, 3),
	x.Node("Conv", "x in", "skip", "pads", []int64{1, 1, 1, 1}),
	x.Node("Conv", "skip narrow", "low", "strides", []int64{2, 2}),
	x.Node("Softmax", "low", "middle", "axis", 2),
	x.Node("ConvTranspose", "middle up", "high", "strides", []int64{2, 2}),
	x.Node("Concat", "skip high", "both", "axis", 1),
	x.Node("Conv", "both out", "y", "pads", []int64{1, 1, 1, 1}),
	x.TypedOutput("y", f32, 1, 1, "rows", 64))

// shrunk returns the copy that a job would write, or nil, and the outcome.
func shrunk(t *testing.T, file []byte, path, runtime string, sizes dims, o shrink.Options) (*shrink.Copy, shrink.Outcome) {
	t.Helper()
	job, err := newJob(t.Context(), file, path, runtime, sizes, o)
	must(t, err)
	outcome, err := Shrink(t.Context(), job)
	must(t, err)
	return job.Choose(outcome.Copies), outcome
}

func contents(t *testing.T, write func(io.Writer) error) []byte {
	t.Helper()
	var file bytes.Buffer
	must(t, write(&file))
	return file.Bytes()
}

func sameResults(t *testing.T, original, copy []byte, path string, sizes ...dims) {
	t.Helper()
	for _, at := range sizes {
		want, err := run(t.Context(), original, path, at)
		must(t, err)
		got, err := run(t.Context(), copy, path, at)
		must(t, err)
		if why := difference(want, got); why != "" {
			t.Errorf("at %v, %s", at, why)
		}
	}
}

func TestShrink(t *testing.T) {
	batch := dims{"n": 16, "rows": 256}
	small := []dims{{"n": 3, "rows": 200}, {"n": 37, "rows": 10}, {"n": 1, "rows": 2}, {"n": 0, "rows": 4}}
	for name, tt := range map[string]struct {
		file  []byte
		sizes dims
		want  string // in the changes
		at    []dims
	}{
		"a batch": {widening(x.Node("Softmax", "wide", "mixed", "axis", 1)), batch, "3 nodes on the batch of 16, 1 at a time", small},
		"rows, since the batch is mixed": {
			widening(x.Node("Softmax", "wide", "mixed", "axis", 0)), batch, "3 nodes on 256 rows", small[:3],
		},
		"a length that is used as a value": {widening(
			x.Node("Size", "wide", "size"), x.Node("Cast", "size", "count", "to", f32), x.Node("Mul", "wide count", "mixed"),
		), batch, "on the batch", small},
		"a function": {
			append(widening(x.Node("my.Gate", "wide", "mixed", "slope", 0.3)), x.Function("my.Gate", "a", "b", []x.Part{
				x.Node("LeakyRelu", "a", "gate", "alpha", x.Ref("slope")), x.Node("Mul", "a gate", "b"),
			})...), batch, "4 nodes on the batch", small,
		},
		"query rows":        {attention, dims{"rows": 1024}, "3 nodes on 1024 rows", []dims{{"rows": 301}, {"rows": 1}}},
		"a skip connection": {skipping, dims{"rows": 1024}, "4 nodes in strips", []dims{{"rows": 302}, {"rows": 2}}},
	} {
		t.Run(name, func(t *testing.T) {
			c, outcome := shrunk(t, tt.file, "", "plain", tt.sizes, shrink.Options{MaxExtraWork: 50})
			if c == nil {
				t.Fatal(outcome.Floor)
			}
			if changes := strings.Join(c.Changes, " "); !strings.Contains(changes, tt.want) {
				t.Errorf("the changes are %q, want %q among them", changes, tt.want)
			}
			file := contents(t, c.Write)
			sameResults(t, tt.file, file, "", tt.at...)

			// A report on the copy repeats the figures, and shrinking it again finds nothing to spoil.
			job, err := newJob(t.Context(), file, "", "plain", tt.sizes, usual)
			must(t, err)
			if diff := cmp.Diff(c.RAM, job.Before); diff != "" {
				t.Errorf("RAM (-judged +reported):\n%s", diff)
			}
			if again, _ := shrunk(t, file, "", "plain", tt.sizes, usual); again != nil {
				sameResults(t, tt.file, contents(t, again.Write), "", tt.at...)
			}
		})
	}
}

// OpenVINO refuses a Squeeze with no axes, for one, unless it can see that its operand's sizes are fixed.
func TestFixedSizesAreStatedAgainAfterALoop(t *testing.T) {
	file := x.Model(11,
		x.Input("x", f32, "n", 63, 4), weight("up", 4, 1024), weight("down", 1024, 4), x.Node("MatMul", "x up", "wide"),
		x.Node("Softmax", "wide", "mixed", "axis", 2), x.Node("MatMul", "mixed down", "narrow"),
		x.Node("ReduceSum", "narrow", "y", "axes", []int64{0}), x.TypedOutput("y", f32, 1, 63, 4))
	job, err := newJob(t.Context(), file, "", "plain", dims{"n": 64}, usual)
	must(t, err)
	s, err := newSearch(t.Context(), job)
	must(t, err)
	l := localizer{model: s.model, divisor: 1, wanted: s.model.outputs}
	y := s.model.Graph.Outputs[0]
	r := l.grow(y.Producer, cutOf(y, 1, 0))
	r.chunk = 8

	copy := fileOf(t, s, []*region{r})
	sameResults(t, file, copy, "", dims{"n": 64}, dims{"n": 5})
	m, err := onnx.Read(copy, "")
	must(t, err)
	if last := m.Graph.Outputs[0].Producer; last.Type != "Reshape" || last.Inputs[1].Weight == nil {
		t.Errorf("the result comes from a %s, want a Reshape to stored sizes", last.Type)
	}
}

func TestWhatBlocksIsNamed(t *testing.T) {
	quantized := []x.Part{
		x.Node("DynamicQuantizeLinear", "wide", "q scale zero"), x.Node("Cast", "q", "codes", "to", f32), x.Node("Mul", "codes scale", "mixed"),
	}
	for name, tt := range map[string]struct {
		file []byte
		want string
	}{
		"no rule":              {widening(x.Node("my.Op", "wide", "mixed"), x.Info("mixed", f32, "n", "rows", 256)), `Op node "mixed" cannot be shown`},
		"dynamic quantization": {widening(quantized...), "--inexact"},
		"an old operator set":  {x.Model(9, x.Input("x", f32, "n", "rows"), x.Node("Relu", "x", "y"), x.Output("y")), "operator set 9"},
		"a large output":       {x.Model(13, x.Input("x", f32, "n", "rows", 1), weight("w", 1, 99), x.Node("MatMul", "x w", "y"), x.Output("y")), "an output"},
	} {
		c, outcome := shrunk(t, tt.file, "", "plain", dims{"n": 16, "rows": 256}, usual)
		if c != nil {
			outcome.Floor = c.Floor // what follows the blocking node may still take a loop
		}
		if !strings.Contains(outcome.Floor, tt.want) {
			t.Errorf("%s: the floor is %q, want %q in it", name, outcome.Floor, tt.want)
		}
	}

	c, _ := shrunk(t, widening(quantized...), "", "plain", dims{"n": 16, "rows": 8}, shrink.Options{Inexact: true})
	if c == nil || !strings.Contains(c.Changes[0], "5 nodes on the batch of 16, 1 at a time") || !strings.Contains(c.Notes[0], "for each item") {
		t.Errorf("an inexact copy is %+v, want one item in each trip, and a note", c)
	}
}

func TestOnlyAScatterThatOverwritesAllIsDropped(t *testing.T) {
	// The indices are a grid over the updates, which are x's first columns.
	scatter := func(end, order string, columns ...x.Part) []byte {
		return x.Model(16, slices.Concat([]x.Part{
			x.Input("x", f32, "n", "n"), x.Int("zero", 0), x.Int("one", 1), x.Ints("[0]", 0), x.Ints("[1]", 1), x.Ints("[-1]", -1),
			x.Ints("[600]", 600), x.Ints("least", math.MinInt64), x.Ints("upright", -1, 1),
			x.Node("Shape", "x", "[n]", "end", 1), x.Node("Slice", "x [0] "+end+" [1]", "part"), x.Node("Neg", "part", "updates"),
			x.Node("Shape", "updates", "grid"), x.Node("Gather", "grid zero", "height"), x.Node("Gather", "grid one", "width"),
			x.Node("Range", "zero height one", "rows"), x.Node("Range", "zero width one", "counted"),
		}, columns, []x.Part{
			x.Node("Reshape", "rows upright", "row"), x.Node("Expand", "row grid", "down"), x.Node("Expand", "columns grid", "across"),
			x.Node("Unsqueeze", "down [-1]", "i"), x.Node("Unsqueeze", "across [-1]", "j"), x.Node("Concat", order, "indices", "axis", -1),
			x.Node("ScatterND", "x indices updates", "y"), x.Output("y"),
		})...)
	}
	inOrder := x.Node("Slice", "counted [0] [n]", "columns")
	for name, tt := range map[string]struct {
		file    []byte
		dropped bool
	}{
		"all, in order":          {scatter("[n]", "i j", inOrder), true},
		"all only at some sizes": {scatter("[600]", "i j", inOrder), false},
		"transposed":             {scatter("[n]", "j i", inOrder), false},
		"one column repeated":    {scatter("[n]", "i j", x.Node("Identity", "[0]", "columns")), false},
		"reversed":               {scatter("[n]", "i j", x.Node("Slice", "counted [-1] least [0] [-1]", "columns")), false},
	} {
		c, _ := shrunk(t, tt.file, "", "plain", dims{"n": 512}, usual)
		if dropped := c != nil && strings.Contains(c.Changes[0], "ScatterND"); dropped != tt.dropped {
			t.Errorf("%s: dropped is %v", name, dropped)
		} else if dropped {
			sameResults(t, tt.file, contents(t, c.Write), "", dims{"n": 5}, dims{"n": 1})
		}
	}
}

func TestAdvice(t *testing.T) {
	batch := dims{"n": 64, "rows": 256}
	head := x.Model(13, x.Input("x", f32, "n", "rows", 4), weight("head", 4, 500), x.Node("MatMul", "x head", "logits"), x.Output("logits"))
	for name, tt := range map[string]struct {
		file    []byte
		runtime string
		sizes   dims
		want    string // in the advice, or "" for none
	}{
		"a batch":                {widening(x.Node("Tanh", "wide", "mixed")), "onnxruntime", batch, "piece by piece"},
		"a small request":        {widening(x.Node("Tanh", "wide", "mixed")), "onnxruntime", dims{"n": 2, "rows": 8}, ""},
		"no rule":                {widening(x.Node("my.Op", "wide", "mixed"), x.Info("mixed", f32, "n", "rows", 256)), "plain", batch, ""},
		"query rows":             {attention, "onnxruntime", dims{"rows": 2048}, "piece by piece"},
		"query rows on OpenVINO": {attention, "openvino", dims{"rows": 2048}, ""},
		"logits":                 {head, "onnxruntime", batch, "only the next token"},
	} {
		job, err := newJob(t.Context(), tt.file, "", tt.runtime, tt.sizes, usual)
		must(t, err)
		var got string
		for _, advice := range Advise(t.Context(), job.Program, job.Before) {
			got += advice.Text
		}
		if !strings.Contains(got, tt.want) || (got == "") != (tt.want == "") {
			t.Errorf("%s: the advice is %q, want %q in it", name, got, tt.want)
		}
	}
}

func TestTheCapOnWorkHolds(t *testing.T) {
	c, outcome := shrunk(t, skipping, "", "plain", dims{"rows": 1024}, shrink.Options{MaxExtraWork: 1})
	if c != nil {
		outcome.Floor = c.Floor
	}
	if c != nil && c.ExtraWork > 1 || !strings.Contains(outcome.Floor, "--max-extra-work") {
		t.Errorf("the copy is %+v, and the floor %q; want the cap kept, and named", c, outcome.Floor)
	}
}

func TestLastLogits(t *testing.T) {
	parts := []x.Part{
		x.Input("x", f32, "n", "rows", 4), weight("head", 4, 500), x.Node("Softmax", "x", "hidden", "axis", 1),
		x.Node("MatMul", "hidden head", "raw"), x.Node("Tanh", "raw", "logits"), x.TypedOutput("logits", f32, "n", "rows", 500),
	}
	file, sizes := x.Model(13, parts...), dims{"n": 2, "rows": 9}
	c, _ := shrunk(t, file, "", "plain", sizes, shrink.Options{LastLogits: true})
	all, err := run(t.Context(), file, "", sizes)
	must(t, err)
	got, err := run(t.Context(), contents(t, c.Write), "", sizes)
	must(t, err)
	const row = 4 * 500
	want := graph.Tensor{Type: f32, Shape: []int64{2, 1, 500}, Data: slices.Concat(all[0].Data[8*row:9*row], all[0].Data[17*row:])}
	if why := difference([]graph.Tensor{want}, got); why != "" {
		t.Error(why)
	}
	if declared := x.Read(t, contents(t, c.Write)).Graph.Outputs[0].Declared; declared[0].Name != "n" || declared[1].Size != 1 {
		t.Errorf("the logits are declared as %v, want [n,1,500]", declared)
	}

	for why, parts := range map[string][]x.Part{
		"reads all of": append(slices.Clip(parts), x.Node("ArgMax", "logits", "best", "axis", 1, "keepdims", 0), x.Output("best")),
		"product":      {parts[0], parts[2], x.Output("hidden")},
		"no output":    {parts[0], x.Node("Flatten", "x", "y"), x.Output("y")},
	} {
		job, err := newJob(t.Context(), x.Model(13, parts...), "", "plain", sizes, shrink.Options{LastLogits: true})
		must(t, err)
		if _, err := Shrink(t.Context(), job); err == nil || !strings.Contains(err.Error(), why) {
			t.Errorf("the error is %v, want %q in it", err, why)
		}
	}
}

// save writes a copy and its files.
func save(t *testing.T, c *shrink.Copy, path string) []byte {
	file := contents(t, c.Write)
	for _, f := range append(c.Beside, shrink.File{Path: path, Write: c.Write}) {
		must(t, os.WriteFile(f.Path, contents(t, f.Write), 0o666))
	}
	return file
}

func TestLargeFiltersMoveToADataFile(t *testing.T) {
	file := x.Model(13, x.Input("x", f32, "n", 256, "rows"), weight("up", 1024, 256, 1), weight("down", 4, 1024, 1),
		x.Node("Conv", "x up", "wide"), x.Node("Conv", "wide down", "y"), x.Output("y"))
	path := filepath.Join(t.TempDir(), "m.onnx")
	c, _ := shrunk(t, file, path, "plain", dims{"n": 32, "rows": 64}, usual)
	if len(c.Beside) != 1 || c.Beside[0].Path != path+".small.onnx.data" {
		t.Fatalf("the copy needs %v, want one data file", c.Beside)
	}
	copied := save(t, c, path+".small.onnx")
	if len(copied) > 4096 {
		t.Errorf("the copy has %d bytes, and so still holds a filter", len(copied))
	}
	sameResults(t, file, copied, path, dims{"n": 3, "rows": 2})

	// Shrinking again replaces that file. Without its model it may be anyone's, and so may what a link leads to.
	data := c.Beside[0].Path
	expect := func(want string) {
		t.Helper()
		if c, _ := shrunk(t, file, path, "plain", dims{"n": 32, "rows": 64}, usual); c.Beside[0].Path != want {
			t.Errorf("the weights go to %s, want %s", c.Beside[0].Path, want)
		}
	}
	expect(data)
	must(t, os.Rename(path+".small.onnx", path+".renamed"))
	expect(data + "2")
	must(t, os.Rename(path+".renamed", path+".small.onnx"))
	must(t, os.Rename(data, path+".other"))
	if os.Symlink(path+".other", data) == nil {
		expect(data + "2")
	}
}

func TestTheCopyFindsExternalWeights(t *testing.T) {
	file := x.Model(13, x.Input("x", f32, "n", "rows", 4), x.External("up", "w.bin", 0, f32, 4, 256), weight("down", 256, 4),
		x.Node("MatMul", "x up", "wide"), x.Node("MatMul", "wide down", "y"), x.Output("y"))
	here, there := t.TempDir(), t.TempDir()
	to := func(folder string) (*shrink.Copy, error) {
		job, err := newJob(t.Context(), file, filepath.Join(here, "m.onnx"), "plain", dims{"n": 16, "rows": 256}, usual)
		must(t, err)
		job.Output = filepath.Join(folder, "small.onnx")
		outcome, err := Shrink(t.Context(), job)
		return job.Choose(outcome.Copies), err
	}
	expect := func(folder string, files int, note string) *shrink.Copy {
		t.Helper()
		c, err := to(folder)
		must(t, err)
		if len(c.Beside) != files || !strings.Contains(c.Notes[0], note) {
			t.Errorf("the copy needs %v, and says %q; want %d files, and %q", c.Beside, c.Notes, files, note)
		}
		return c
	}
	expect(there, 0, "missing")
	must(t, os.WriteFile(filepath.Join(here, "w.bin"), randomTensor(4, 256).Data, 0o666))
	expect(here, 0, "keep that beside it")
	small := filepath.Join(there, "small.onnx")
	sameResults(t, file, save(t, expect(there, 1, "were copied"), small), small, dims{"n": 3, "rows": 2})
	expect(there, 0, "keep that beside it")

	must(t, os.WriteFile(filepath.Join(there, "w.bin"), make([]byte, 4096), 0o666))
	if _, err := to(there); err == nil || !strings.Contains(err.Error(), "another file") {
		t.Errorf("over another model's weights, the error is %v", err)
	}
}

// FuzzShrink holds that any file gives an error or copies that can be read, with the original's inputs and outputs.
func FuzzShrink(f *testing.F) {
	f.Add(attention)
	f.Add(skipping)
	f.Add(widening(x.Node("DynamicQuantizeLinear", "wide", "q s z"), x.Node("DequantizeLinear", "q s z", "mixed")))
	for seed := range uint64(10) {
		file, _ := randomModel(seed)
		f.Add(file)
	}
	ports := func(m *graph.Model) (names []string) {
		for _, v := range slices.Concat(m.Graph.Inputs, m.Graph.Outputs) {
			names = append(names, v.Name)
		}
		return names
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		o := shrink.Options{MaxExtraWork: 100, Inexact: len(file)%2 == 0, LastLogits: len(file)%7 == 0}
		job, err := newJob(t.Context(), file, filepath.Join(t.TempDir(), "m.onnx"), "plain", dims{"n": 16, "h": 240, "w": 6, "rows": 512}, o)
		if err != nil {
			return
		}
		outcome, _ := Shrink(t.Context(), job)
		for _, c := range outcome.Copies {
			var copied bytes.Buffer
			if c.Write(&copied) != nil {
				continue
			}
			m, err := onnx.Read(copied.Bytes(), "")
			must(t, err)
			if diff := cmp.Diff(ports(job.Program.Model), ports(m)); diff != "" {
				t.Errorf("inputs and outputs (-original +copy):\n%s", diff)
			}
		}
	})
}
