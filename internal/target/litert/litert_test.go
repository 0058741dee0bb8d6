package litert_test

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat"
	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/corpus"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/graph/tflite"
	tt "github.com/memstat/memstat/internal/graph/tflite/tflitetest"
	"github.com/memstat/memstat/internal/recorded"
	"github.com/memstat/memstat/internal/report"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/internal/target/litert"
	"github.com/memstat/memstat/memplan/pack"
	"github.com/memstat/memstat/stats"
)

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// A question is what a user asks of a file. The zero value has the defaults.
type question struct {
	delegate, threads, entry string
	shapes                   []ops.ShapeOverride
}

func (q question) compile(t testing.TB, file []byte) (*target.Program, error) {
	t.Helper()
	o := target.Options{Runtime: litert.Runtime, Given: map[string]string{}, Debug: &debugcaps.Config{}}
	o.Sizes.Shapes = q.shapes
	for name, value := range map[string]string{"delegate": q.delegate, "threads": q.threads} {
		if value != "" {
			o.Given[name] = value
		}
	}
	return target.Compile(t.Context(), must(tflite.ReadEntry(file, q.entry))(t), o)
}

func (q question) answer(t testing.TB, file []byte) (*target.Program, stats.RAM) {
	t.Helper()
	p := must(q.compile(t, file))(t)
	return p, must(report.RAM(t.Context(), p, 1, target.Traffic{}))(t)
}

func questionOf(row recorded.Row) question {
	return question{delegate: row["delegate"], threads: row["threads"]}
}

// planned returns what a named pool asks of the heap.
func planned(t testing.TB, p *target.Program, record string) int64 {
	t.Helper()
	pool := slices.IndexFunc(p.Pools, func(pool target.Pool) bool { return pool.Record == record })
	var regions []pack.Region
	for i, r := range p.Packable(p.Regions, p.Env.Binding()) {
		if p.Regions[i].Pool == pool && !p.Regions[i].Unmanaged {
			regions = append(regions, r)
		}
	}
	return must(p.Pools[pool].Pack(regions))(t).Size
}

func checkArenas(t *testing.T, p *target.Program, want recorded.Row) {
	t.Helper()
	arena, persistent := planned(t, p, "Arena"), p.State.String()
	hasThreadPool := want["delegate"] == "xnnpack" && want["threads"] != "1" // which the recorder takes for an arena
	if arena != want.Int(t, "arena") || persistent != want["other_arenas"] && !hasThreadPool {
		t.Errorf("the arenas are %d and %s, want %s and %s", arena, persistent, want["arena"], want["other_arenas"])
	}
}

// checkRAM holds the estimate to a share of the real peak, and the limit to the peak of all signatures.
func checkRAM(t *testing.T, ram stats.RAM, want recorded.Row, share float64) {
	t.Helper()
	peak, all := want.Int(t, "rss_peak"), want.Int(t, "rss_all")
	if ram.LimitBytes < all || !recorded.Within(ram.Bytes, peak, share) || ram.Accuracy != stats.Estimate || len(ram.NotCounted) > 0 {
		t.Errorf("the real peak is %d, or %d with every signature, and the RAM %+v", peak, all, ram)
	}
}

// To record the table again: go test . -models DIR, then record_litert.py DIR/*.tflite,
// and with --threads 4 for the rows that have it.
func TestBuiltModels(t *testing.T) {
	// In these the workspace is XNNPACK's largest block.
	largestWorkspace := []string{"fused_padding", "three_partitions", "workspace", "attention", "attention_hybrid"}
	rows := recorded.File(t, "testdata/built.csv")
	for name, build := range models() {
		own := slices.DeleteFunc(slices.Clone(rows), func(row recorded.Row) bool { return row["file"] != name+".tflite" })
		if len(own) == 0 {
			t.Errorf("%s has not been recorded", name)
		}
		file := fileOf(build)
		for _, want := range own {
			t.Run(name+"/"+want["delegate"]+"/"+want["threads"], func(t *testing.T) {
				p, ram := questionOf(want).answer(t, file)
				if loads := p.Rejected == ""; loads != (want["loads"] == "1") {
					t.Fatalf("it loads: %t. %s", loads, p.Rejected)
				} else if !loads {
					return
				}
				checkArenas(t, p, want)
				share := 0.15
				if strings.HasPrefix(name, "loop") { // the number of holes differs between runs
					share = 0.25
				} else if name == "pointers" && want["threads"] != "1" && want["delegate"] == "none" {
					share = 0.45 // Eigen's blocks are smaller for so few channels
				}
				checkRAM(t, ram, want, share)

				static := dynamicCharges[name] == nil && name != "packed_int4"
				if exact := p.Accuracy.Activations == stats.Exact; exact != (static && want["delegate"] == "none") {
					t.Errorf("the activations are %v, with the notes %q", p.Accuracy.Activations, p.Notes)
				}
				if slices.Contains(largestWorkspace, name) && want["delegate"] == "xnnpack" {
					if got := planned(t, p, "XNNPACKWorkspace"); got != want.Int(t, "xnn_largest_block") {
						t.Errorf("the workspace is %d, want %s", got, want["xnn_largest_block"])
					}
				}
			})
		}
	}
}

func TestPlansAreSound(t *testing.T) {
	for name, build := range models() {
		if charges[name] != nil && !strings.HasPrefix(name, "attention") { // they are large, and share nothing
			continue
		}
		m := must(memstat.OpenBytes(name+".tflite", fileOf(build)))(t)
		for _, delegate := range []string{"none", "xnnpack"} {
			compiled := must(m.Compile(memstat.Options{Target: "litert", Settings: map[string]string{"delegate": delegate}}))(t)
			requests := slices.Values([]memstat.Request{{Dry: true}})
			if _, err := compiled.Run(t.Context(), requests, func(memstat.Response) error { return nil }); err != nil {
				t.Errorf("%s with delegate %s: %v", name, delegate, err)
			}
		}
		m.Close()
	}
}

func TestWhatIsNotExact(t *testing.T) {
	for reason, build := range map[string]func(*builder){
		"WHILE runs a subgraph":                dynamicCharges["loop"],
		"TRANSPOSE_CONV sizes its result":      dynamicCharges["late_results"],
		"RESHAPE gets its shape while it runs": dynamicCharges["late_output"],
		// LiteRT 2.4.1 asks for 62,400 bytes, and in the order of the tensors it would be 61,696.
		"the order of equal tensors": func(b *builder) { randomGraph(b, 145) },
	} {
		p, _ := question{delegate: "none"}.answer(t, fileOf(build))
		if p.Accuracy.Activations != stats.Estimate || !strings.Contains(strings.Join(p.Notes, " "), reason) {
			t.Errorf("%s: the activations are %v, with the notes %q", reason, p.Accuracy.Activations, p.Notes)
		}
	}
}

func allowance(ram stats.RAM, name string) (bytes int64) {
	for _, a := range ram.Allowances {
		if a.Name == name {
			bytes += a.Bytes
		}
	}
	return bytes
}

// single returns a file with one operator, between two tensors like x.
func single(x tt.Tensor, o tt.Operator) []byte {
	o.Inputs, o.Outputs = []int32{0}, []int32{1}
	return tt.File(tt.Graph([]tt.Tensor{x, x}, o))
}

func custom(name string) tt.Operator { return tt.Operator{Code: tt.Custom, Name: name} }

// Held-out models took more than their estimates, and the heap may keep what a kernel has freed.
func TestTheLimitCoversTheErrorOfALargeEstimate(t *testing.T) {
	const divisorBytes = 4 << 21
	_, ram := question{delegate: "none"}.answer(t, fileOf(charges["heap_softmax"]))
	if want := ram.Bytes + ram.Bytes/10 + 2*divisorBytes; ram.LimitBytes < want {
		t.Errorf("the limit is %d for %d, want at least %d", ram.LimitBytes, ram.Bytes, want)
	}
}

func TestWhatIsNotModelledWidensTheLimitOrIsNotCounted(t *testing.T) {
	x := tt.Floats(1000, 1000)
	_, ram := question{}.answer(t, single(x, custom("AudioSpectrogram")))
	if got := allowance(ram, "temporaries that are not modelled"); got < 8_000_000 || len(ram.NotCounted) > 0 {
		t.Errorf("the allowance for a spectrogram is %d, and not counted are %q", got, ram.NotCounted)
	}
	for _, o := range []tt.Operator{{Code: tflite.EmbeddingLookupSparse.Code()}, {Code: 999}, custom("Mine")} {
		if _, ram := (question{}).answer(t, single(x, o)); len(ram.NotCounted) != 1 {
			t.Errorf("with operator %d, not counted are %q", o.Code, ram.NotCounted)
		}
	}
}

func TestAFreeSizeThatNoRuleSettlesIsNotCounted(t *testing.T) {
	file := fileOf(func(b *builder) {
		b.output(b.op(tflite.SegmentSum, nil, []int32{1, 4}, b.input(8, 4), b.inputOf(tt.Tensor{Shape: []int32{8}, Type: tt.Int32})))
		b.Tensors[2].Signature = []int32{-1, 4}
	})
	_, open := question{}.answer(t, file)
	_, given := question{shapes: []ops.ShapeOverride{{Tensor: "0:2", Shape: []int64{8, 4}}}}.answer(t, file)
	if len(open.NotCounted) != 1 || len(given.NotCounted) != 0 {
		t.Errorf("not counted are %q, and with a shape %q", open.NotCounted, given.NotCounted)
	}
}

func TestAPlaceholderAsksForAShape(t *testing.T) {
	for _, c := range []struct {
		stored, signature []int32
		want              []string
	}{
		{[]int32{1, 1, 1, 3}, []int32{-1, -1, -1, 3}, []string{"0:0=1x?x?x3"}},
		{[]int32{1}, []int32{-1}, []string{"0:0=?"}}, // a waveform has no batch
		{[]int32{1, 8}, []int32{-1, 8}, nil},
		{[]int32{1, 224}, []int32{1, -1}, nil},
	} {
		file := single(tt.Tensor{Shape: c.stored, Signature: c.signature}, tt.Operator{Code: tt.Relu})
		_, err := question{}.compile(t, file)
		var got []string
		if missing, ok := errors.AsType[*ops.UnboundError](err); ok {
			got = missing.Shapes
		} else if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%v: the shapes to give (-want +got):\n%s", c.signature, diff)
		}
	}
}

func TestTheLimitCoversAnArenaThatGrowsBetweenRequests(t *testing.T) {
	file := single(tt.Tensor{Shape: []int32{1, 1}, Signature: []int32{-1, -1}}, tt.Operator{Code: tt.Relu})
	p, fixed := question{shapes: []ops.ShapeOverride{{Tensor: "*:0", Shape: []int64{1, 1 << 20}}}}.answer(t, file)
	mixed := must(report.RAM(t.Context(), p, 1, target.Traffic{Dims: []target.Varying{{Name: "0:0[1]", Largest: 1 << 20}}}))(t)
	if arena := planned(t, p, "Arena"); arena < 8<<20 || mixed.LimitBytes-fixed.LimitBytes != arena || mixed.Bytes != fixed.Bytes {
		t.Errorf("the arena is %d, and the limits are %d and %d", arena, fixed.LimitBytes, mixed.LimitBytes)
	}
}

func TestOtherSignatures(t *testing.T) {
	file := fileOf(charges["signatures"])
	_, open := question{}.answer(t, file)
	_, named := question{entry: "decode"}.answer(t, file)
	extra := allowance(open, "other signatures")
	if extra == 0 || named.LimitBytes != open.LimitBytes-extra || named.Bytes != open.Bytes {
		t.Errorf("with no entry the RAM is %+v, and with one %+v", open, named)
	}

	// Nothing bounds a signature whose size is free, until it is given one.
	free := fileOf(func(b *builder) {
		b.signatures = []string{"first", "second"}
		b.output(b.each(tflite.Relu, b.input(1, 4)))
		b.subgraph(func(b *builder) {
			b.output(b.each(tflite.Relu, b.inputOf(tt.Tensor{Shape: []int32{1, 1}, Signature: []int32{1, -1}})))
		})
	})
	if _, ram := (question{}).answer(t, free); len(ram.NotCounted) != 1 || !strings.Contains(ram.NotCounted[0], "1:0=1x?") {
		t.Errorf("not counted are %q", ram.NotCounted)
	}
	_, ram := question{shapes: []ops.ShapeOverride{{Tensor: "1:0", Shape: []int64{1, 1 << 20}}}}.answer(t, free)
	if len(ram.NotCounted) > 0 || allowance(ram, "other signatures") < 8<<20 {
		t.Errorf("with its shape given, the RAM is %+v", ram)
	}
}

func TestRejections(t *testing.T) {
	image, relu := tt.Floats(1, 4, 4, 2), tt.Operator{Code: tt.Relu}
	scaled := func(axis int32, scales ...float32) []byte {
		return single(tt.Tensor{Shape: []int32{3}, Type: tt.Int8, Scales: scales, Axis: axis}, relu)
	}
	half := tt.Tensor{Shape: []int32{3}, Type: tt.Float16}
	short := tt.File(tt.Graph([]tt.Tensor{image, {Shape: []int32{2}, Data: make([]byte, 4)}, image}, tt.Op(tt.Add, 0, 1, 2)))
	for _, c := range []struct {
		file           []byte
		delegate, want string
	}{
		{single(image, custom("ethos-u")), "xnnpack", "no kernel for the custom ethos-u node"},
		{single(image, custom("FlexErf")), "xnnpack", "only with the Flex delegate"},
		{single(image, custom("MaxUnpooling2D")), "none", "only through the XNNPACK delegate"},
		{single(image, custom("MaxUnpooling2D")), "xnnpack", ""},
		{single(image, tt.Operator{Code: tflite.Op("STABLEHLO_TANH").Code()}), "xnnpack", "no kernel for STABLEHLO_TANH"},
		{single(image, tt.Operator{Code: tt.Relu, Version: 4}), "xnnpack", "versions 1 to 3 of RELU"},
		{single(half, relu), "none", "does not take float16"},
		{single(half, relu), "xnnpack", ""},
		{short, "none", "the file stores 4 of its 8 bytes"},
		{scaled(3, 1, 1, 1), "none", `of RELU node "0:1": it is quantized along axis 3, but its rank is 1`},
		{scaled(0, 1, 1), "none", "2 scales for an axis of 3"},
		{scaled(0, 1), "none", ""},
	} {
		p, _ := question{delegate: c.delegate}.answer(t, c.file)
		if (p.Rejected == "") != (c.want == "") || !strings.Contains(p.Rejected, c.want) {
			t.Errorf("the rejection is %q, want %q", p.Rejected, c.want)
		}
	}
}

func TestOnlyTFLiteFilesLoad(t *testing.T) {
	m := &graph.Model{Format: graph.ONNX, Graph: &graph.Graph{}}
	p := must(target.Compile(t.Context(), m, target.Options{Runtime: litert.Runtime, Debug: &debugcaps.Config{}}))(t)
	if p.Rejected == "" {
		t.Error("an ONNX model loads")
	}
}

// corpusModel returns a file of the corpus, and the question with the shape that it was recorded at.
func corpusModel(t *testing.T, row recorded.Row) ([]byte, question) {
	q := questionOf(row)
	if row["file"] == "encoder_dynamic.tflite" {
		q.shapes = []ops.ShapeOverride{{Tensor: "serving_default_ids:0", Shape: []int64{1, 1}}}
	}
	for _, folder := range []string{"tflite/", "faults/"} {
		if _, err := os.Stat(corpus.Path(t, folder+row["file"])); err == nil {
			return corpus.Read(t, folder+row["file"]), q
		}
	}
	return corpus.Read(t, "litert/"+row["file"]+".gz"), q
}

// withSubgraphs are the files of the corpus that have control flow or resource variables.
var withSubgraphs = []string{"rnn_while.tflite", "streaming_resource_vars.tflite"}

func TestCorpusArenas(t *testing.T) {
	for _, want := range recorded.Rows(t, corpus.Read(t, "runtimes/litert.csv")) {
		t.Run(want["file"], func(t *testing.T) {
			file, q := corpusModel(t, want)
			p, _ := q.answer(t, file)
			if arenas := planned(t, p, "Arena") + p.State.Peek().Hi; arenas != want.Int(t, "xnn_arenas") {
				t.Errorf("with the delegate the arenas are %d, want %s", arenas, want["xnn_arenas"])
			}

			q.delegate = "none"
			p, _ = q.answer(t, file)
			hasSubgraphs := slices.Contains(withSubgraphs, want["file"])
			if !hasSubgraphs {
				checkArenas(t, p, want)
			}
			if exact := p.Accuracy.Activations == stats.Exact; exact != (!hasSubgraphs && q.shapes == nil) {
				t.Errorf("the activations are %v", p.Accuracy.Activations)
			}
		})
	}
}

func TestCorpusResidentMemory(t *testing.T) {
	for _, want := range recorded.File(t, "testdata/corpus.csv") {
		t.Run(want["file"]+"/"+want["delegate"]+"/"+want["threads"], func(t *testing.T) {
			file, q := corpusModel(t, want)
			p, ram := q.answer(t, file)
			if loads := p.Rejected == ""; loads != (want["loads"] == "1") {
				t.Fatalf("it loads: %t. %s", loads, p.Rejected)
			} else if loads {
				checkRAM(t, ram, want, 0.16)
			}
		})
	}
}

// BenchmarkReport times a whole report, with its advice, on the slowest of the corpus's MediaPipe models.
func BenchmarkReport(b *testing.B) {
	file := corpus.Read(b, "litert/pose_detection.tflite.gz")
	for b.Loop() {
		m := must(memstat.OpenBytes("pose.tflite", file))(b)
		must(must(m.Compile(memstat.Options{Target: "litert"}))(b).Report())(b)
	}
}

func BenchmarkRAM(b *testing.B) {
	for name, build := range map[string]func(*builder){
		"chain": func(b *builder) {
			x := b.input(1, 16, 16, 8)
			for range 2000 {
				x = b.each(tflite.Add, x, b.conv(b.depthwise(x, tt.Float32, 3, 1), tt.Float32, 1, 1, 8))
			}
			b.output(x)
		},
		"fan-out of 1,000":  fanOut(1_000),
		"fan-out of 10,000": fanOut(10_000),
	} {
		file := fileOf(build)
		for _, delegate := range []string{"none", "xnnpack"} {
			b.Run(name+"/"+delegate, func(b *testing.B) {
				for b.Loop() {
					question{delegate: delegate}.answer(b, file)
				}
			})
		}
	}
}

// fanOut has so many operators read one tensor, and then adds up their results one by one.
func fanOut(width int) func(*builder) {
	return func(b *builder) {
		x := b.each(tflite.Tanh, b.input(1, 64))
		branches := make([]int32, width)
		for i := range branches {
			branches[i] = b.each(tflite.Tanh, x)
		}
		for _, branch := range branches {
			x = b.each(tflite.Add, x, branch)
		}
		b.output(x)
	}
}
