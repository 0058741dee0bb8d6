package litert_test

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gocarina/gocsv"

	"github.com/memstat/memstat"
	"github.com/memstat/memstat/internal/corpus"
	tt "github.com/memstat/memstat/internal/graph/tflite/tflitetest"
	"github.com/memstat/memstat/stats"
)

// A row is what tools/oracle/record_litert.py measured.
type row struct {
	File        string `csv:"file"`
	Delegate    string `csv:"delegate"`
	Threads     string `csv:"threads"`
	Loads       bool   `csv:"loads"`
	Arena       int64  `csv:"arena"`
	OtherArenas string `csv:"other_arenas"`
	XNNLargest  int64  `csv:"xnn_largest_block"`
	Heap        int64  `csv:"heap"`
	Peak        int64  `csv:"rss_peak"`

	XNNArenas int64 `csv:"xnn_arenas"` // these two are in the corpus's table
	XNNHeap   int64 `csv:"xnn_heap"`
}

func parseRows(t *testing.T, text []byte) (rows []row) {
	t.Helper()
	if err := gocsv.UnmarshalBytes(text, &rows); err != nil || len(rows) == 0 {
		t.Fatalf("%d rows: %v", len(rows), err)
	}
	return rows
}

func recorded(t *testing.T, name string) []row {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return parseRows(t, text)
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func write(t testing.TB, data []byte) string {
	path := filepath.Join(t.TempDir(), "model.tflite")
	must(0, os.WriteFile(path, data, 0o644))(t)
	return path
}

func compile(t testing.TB, path, delegate, threads string) *memstat.Compiled {
	t.Helper()
	m := must(memstat.Open(path))(t)
	t.Cleanup(func() { m.Close() })
	settings := map[string]string{"delegate": delegate, "threads": threads}
	return must(m.Compile(memstat.Options{Target: "litert", Settings: settings}))(t)
}

func totals(t *testing.T, path, delegate, threads string) *stats.Report {
	t.Helper()
	return must(compile(t, path, delegate, threads).Totals())(t)
}

// record returns the size of a named record, or 0.
func record(r *stats.Report, name string) int64 {
	for _, m := range r.Streams[0].Controls[0].Managers {
		if m.Name == name {
			return int64(m.TotalBytes)
		}
	}
	return 0
}

func within(got, want int64, share float64) bool {
	return math.Abs(float64(got-want)) <= share*float64(want)
}

func checkArenas(t *testing.T, r *stats.Report, want row) {
	t.Helper()
	arena, persistent := record(r, "Arena"), strconv.FormatInt(record(r, "PersistentArena"), 10)
	if arena != want.Arena || persistent != want.OtherArenas {
		t.Errorf("the arenas are %d and %s, want %d and %s", arena, persistent, want.Arena, want.OtherArenas)
	}
}

func checkRAM(t *testing.T, ram *stats.RAM, want row) {
	t.Helper()
	if ram.LimitBytes < want.Peak || !within(ram.Bytes, want.Peak, 0.16) || ram.Accuracy != stats.Estimate {
		t.Errorf("the RAM is %+v, and the real peak %d", ram, want.Peak)
	}
}

// To record the table again: go test . -models DIR, then record_litert.py DIR/*.tflite,
// and with --threads 4 for the rows that have it.
func TestBuiltModels(t *testing.T) {
	files := models()
	rows := recorded(t, "built.csv")
	for name := range files {
		if !slices.ContainsFunc(rows, func(r row) bool { return r.File == name && r.Loads }) {
			t.Errorf("%s has not been recorded", name)
		}
	}
	for _, want := range rows {
		t.Run(want.File+"/"+want.Delegate+"/"+want.Threads, func(t *testing.T) {
			r := totals(t, write(t, files[want.File]), want.Delegate, want.Threads)
			checkArenas(t, r, want)
			checkRAM(t, r.RAM, want)
			if exact := r.Activations.Accuracy == stats.Exact; exact != (want.Delegate == "none") || !*r.Loads {
				t.Errorf("the activations are %v, with the notes %q", r.Activations.Accuracy, r.Notes)
			}
			// In these the workspace is XNNPACK's largest block.
			isLargest := want.File == "fused_padding.tflite" || want.File == "three_partitions.tflite"
			if got := record(r, "XNNPACKWorkspace"); isLargest && want.Delegate == "xnnpack" && got != want.XNNLargest {
				t.Errorf("the workspace is %d, want %d", got, want.XNNLargest)
			}
		})
	}
}

func TestPlansAreSound(t *testing.T) {
	for name, data := range models() {
		for _, delegate := range []string{"none", "xnnpack"} {
			requests := slices.Values([]memstat.Request{{Dry: true}})
			ignore := func(memstat.Response) error { return nil }
			if _, err := compile(t, write(t, data), delegate, "1").Run(t.Context(), requests, ignore); err != nil {
				t.Errorf("%s with delegate %s: %v", name, delegate, err)
			}
		}
	}
}

func TestWhatIsNotExact(t *testing.T) {
	floats := tt.Floats(4, 4)
	body := tt.Graph([]tt.Tensor{floats, floats}, tt.Op(tt.Relu, 0, 1))
	branches := tt.Graph([]tt.Tensor{floats, {Shape: []int32{1}, Type: tt.Bool}, floats},
		tt.Op(tt.If, 1, 0, 2).With(tt.Table{0: int32(1), 1: int32(1)}))
	branches.Inputs = []int32{0, 1}
	tiled := tt.Graph([]tt.Tensor{floats, {Shape: []int32{2}, Type: tt.Int32}, floats}, tt.Op(tt.Tile, 0, 1, 2))
	tiled.Inputs = []int32{0, 1}
	var tied builder
	randomGraph(&tied, 145) // LiteRT 2.4.1 asks for 62,400 bytes, and in the order of the tensors it would be 61,696

	for reason, data := range map[string][]byte{
		"IF runs a subgraph":                  tt.File(branches, body),
		"TILE sizes its result while it runs": tt.File(tiled),
		"the order of equal tensors":          tt.File(tied.Subgraph),
	} {
		r := totals(t, write(t, data), "none", "1")
		if r.Activations.Accuracy != stats.Estimate || !strings.Contains(strings.Join(r.Notes, " "), reason) {
			t.Errorf("%s: the activations are %v, with the notes %q", reason, r.Activations.Accuracy, r.Notes)
		}
	}
}

func TestRejections(t *testing.T) {
	image := tt.Floats(1, 4, 4, 2)
	custom := func(name string) []byte {
		o := tt.Op(tt.Custom, 0, 1)
		o.Name = name
		return tt.File(tt.Graph([]tt.Tensor{image, image}, o))
	}
	scaled := func(axis int32, scales ...float32) []byte {
		x := tt.Tensor{Shape: []int32{3}, Type: tt.Int8, Scales: scales, Axis: axis}
		return tt.File(tt.Graph([]tt.Tensor{x, x}, tt.Op(tt.Relu, 0, 1)))
	}
	for _, c := range []struct {
		data           []byte
		delegate, want string
	}{
		{custom("ethos-u"), "xnnpack", "no kernel for the custom ethos-u node"},
		{custom("FlexErf"), "xnnpack", "only with the Flex delegate"},
		{custom("MaxUnpooling2D"), "none", "only through the XNNPACK delegate"},
		{custom("MaxUnpooling2D"), "xnnpack", ""},
		{scaled(3, 1, 1, 1), "none", `of RELU node "0:1": it is quantised along axis 3, but its rank is 1`},
		{scaled(0, 1, 1), "none", "2 scales for an axis of 3"},
		{scaled(0, 1), "none", ""},
	} {
		r := totals(t, write(t, c.data), c.delegate, "1")
		if *r.Loads != (c.want == "") || !strings.Contains(strings.Join(r.Warnings, " "), c.want) {
			t.Errorf("loads is %t with the warnings %q, want %q", *r.Loads, r.Warnings, c.want)
		}
	}
}

func corpusFile(t *testing.T, name string) string {
	if _, err := os.Stat(corpus.Path(t, "tflite/"+name)); err == nil {
		return corpus.File(t, "tflite/"+name)
	}
	return corpus.File(t, "litert/"+name+".gz")
}

// notStatic are the files of the corpus that have dynamic shapes, control flow or resource variables.
var notStatic = []string{"encoder_dynamic.tflite", "rnn_while.tflite", "streaming_resource_vars.tflite"}

func TestCorpus(t *testing.T) {
	for _, want := range parseRows(t, corpus.Read(t, "runtimes/litert.csv")) {
		t.Run(want.File, func(t *testing.T) {
			path := corpusFile(t, want.File)
			r := totals(t, path, "none", "1")
			static := !slices.Contains(notStatic, want.File)
			if static {
				checkArenas(t, r, want)
			}
			if exact := r.Activations.Accuracy == stats.Exact; exact != static {
				t.Errorf("the activations are %v", r.Activations.Accuracy)
			}

			r = totals(t, path, "xnnpack", "1")
			if arenas := record(r, "Arena") + record(r, "PersistentArena"); arenas != want.XNNArenas {
				t.Errorf("with the delegate the arenas are %d, want %d", arenas, want.XNNArenas)
			}
			heapAtRest := r.RAM.AnonymousBytes - (r.RAM.Bytes - r.RAM.RestBytes)
			if static && !within(heapAtRest, want.XNNHeap, 0.15) {
				t.Errorf("with the delegate the heap is %d, want %d", heapAtRest, want.XNNHeap)
			}
		})
	}
}

func TestCorpusResidentMemory(t *testing.T) {
	for _, want := range recorded(t, "corpus.csv") {
		t.Run(want.File+"/"+want.Delegate+"/"+want.Threads, func(t *testing.T) {
			r := totals(t, corpusFile(t, want.File), want.Delegate, want.Threads)
			if *r.Loads != want.Loads {
				t.Fatalf("loads is %t, with the warnings %q", *r.Loads, r.Warnings)
			}
			if want.Loads {
				checkRAM(t, r.RAM, want)
			}
			if r.Activations.Accuracy == stats.Exact && want.Loads {
				checkArenas(t, r, want)
			}
		})
	}
}

func BenchmarkReport(b *testing.B) {
	var chain builder
	x := chain.input(1, 16, 16, 8)
	for range 2000 {
		x = chain.each(opAdd, x, chain.conv(chain.depthwise(x, tt.Float32, 3, 1), tt.Float32, 1, 1, 8))
	}
	chain.output(x)
	path := write(b, tt.File(chain.Subgraph))
	for _, delegate := range []string{"none", "xnnpack"} {
		b.Run(delegate, func(b *testing.B) {
			for b.Loop() {
				must(compile(b, path, delegate, "1").Report())(b)
			}
		})
	}
}
