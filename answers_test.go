package memstat_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat"
	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/dump"
	"github.com/memstat/memstat/internal/engine"
	"github.com/memstat/memstat/internal/graph"
	. "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
	"github.com/memstat/memstat/internal/target/all"
	"github.com/memstat/memstat/memplan/pack"
	"github.com/memstat/memstat/stats"
)

// compileParts compiles an ONNX graph, and returns its report too.
func compileParts(t *testing.T, o memstat.Options, parts ...Part) (*memstat.Compiled, *stats.Report) {
	t.Helper()
	o.Debug = &debugcaps.Config{}
	c, err := openParts(t, parts...).Compile(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	r, err := c.Report()
	if err != nil {
		t.Fatal(err)
	}
	return c, r
}

// answer is what a report says of the tensor y.
type answer struct {
	Shape    []int64
	Bytes    int64
	Accuracy stats.Accuracy // of the activations
}

var (
	classes = []int64{0, 1, 2}

	withDefault = []Part{
		Input("x", graph.Float32, 2, 3), Input("d", graph.Float32, "n", 1, 1), Zeros("d", graph.Float32, 1, 1, 1),
		Node("Add", "x d", "y"),
	}
	fromSequence = []Part{SequenceInput("list", graph.Float32, 2), Node("ConcatFromSequence", "list", "y", "axis", 0)}
	tokens       = []Part{Input("text", graph.String, 2), Node("com.microsoft.Tokenizer", "text", "y")}

	// masked makes "kept", some of the 1,000 rows of x.
	masked = slices.Concat(
		Input("x", graph.Float32, 1000, 8), Input("mask", graph.Bool, 1000),
		Node("Compress", "x mask", "kept", "axis", 0))
)

var answers = map[string]struct {
	parts  []Part
	shapes []memstat.Shape
	dims   map[string]int64
	want   answer
	note   string
}{
	"a map of scores": {
		parts: []Part{
			Input("x", graph.Float32, 10, 5),
			Node("ai.onnx.ml.TreeEnsembleClassifier", "x", "label p", "classlabels_int64s", classes),
			Node("ai.onnx.ml.ZipMap", "p", "y", "classlabels_int64s", classes),
		},
		want: answer{[]int64{10, 3}, 30 * graph.MapEntryBytes, stats.Estimate}, note: "Maps",
	},
	"strings": {
		parts: []Part{Input("x", graph.String, 4, 1), Node("Identity", "x", "y")},
		want:  answer{[]int64{4, 1}, 4 * graph.StringBytes, stats.Estimate}, note: "Strings",
	},
	"a map as an input": {
		parts: []Part{
			MapInput("x", graph.Int64, graph.Float64),
			Node("ai.onnx.ml.DictVectorizer", "x", "y", "int64_vocabulary", classes),
		},
		want: answer{[]int64{1, 3}, 24, stats.Estimate}, note: `the length of "x"`,
	},
	"a sequence as an input": {
		parts: fromSequence,
		want:  answer{[]int64{32}, 128, stats.Estimate}, note: "the shape 16x2",
	},
	"a sequence with a shape": {
		parts: fromSequence, shapes: []memstat.Shape{{Tensor: "list", Sizes: []int64{50, 2}}},
		want: answer{[]int64{100}, 400, stats.Exact},
	},
	"more tokens than are assumed": {
		parts: tokens, shapes: []memstat.Shape{{Tensor: "y", Sizes: []int64{2, 500}}},
		want: answer{[]int64{2, 500}, 1000 * graph.StringBytes, stats.Estimate}, note: "Strings",
	},
	"a reshape holds no more than its input": {
		parts: []Part{
			masked, Ints("rest", -1),
			Node("NonZero", "mask", "found"),
			Node("Shape", "found", "rows", "start", 1),
			Node("Concat", "rows rest", "sizes", "axis", 0),
			Node("Reshape", "kept sizes", "view"),
			Node("Softmax", "view", "y"),
		},
		want: answer{[]int64{1000, 8000}, 32000, stats.UpperBound},
	},
	"a rank that depends on data": {
		parts: []Part{masked, Node("Squeeze", "kept", "squeezed"), Node("Shape", "squeezed", "y")},
		want:  answer{[]int64{2}, 16, stats.Estimate}, note: `"squeezed" loses an axis`,
	},
	"a default": {parts: withDefault, want: answer{[]int64{1, 2, 3}, 24, stats.Exact}},
	"a default with a shape": {
		parts: withDefault, shapes: []memstat.Shape{{Tensor: "d", Sizes: []int64{500, 1, 1}}},
		want: answer{[]int64{500, 2, 3}, 12000, stats.Exact},
	},
	"a default with a dimension": {
		parts: withDefault, dims: map[string]int64{"n": 500},
		want: answer{[]int64{500, 2, 3}, 12000, stats.Exact},
	},
}

func TestAnswersSayHowSureTheyAre(t *testing.T) {
	for name, tt := range answers {
		t.Run(name, func(t *testing.T) {
			parts := append(slices.Clip(tt.parts), Output("y"))
			o := memstat.Options{Target: "plain", Shapes: tt.shapes, Dims: tt.dims}
			_, r := compileParts(t, o, parts...)
			y := r.Tensors[slices.IndexFunc(r.Tensors, func(x stats.Tensor) bool { return x.Name == "y" })]
			if diff := cmp.Diff(tt.want, answer{y.Shape, y.Bytes, r.Activations.Accuracy}); diff != "" {
				t.Errorf("y (-want +got):\n%s", diff)
			}
			if notes := strings.Join(r.Notes, "\n"); !strings.Contains(notes, tt.note) {
				t.Errorf("the notes are %q, want %q", notes, tt.note)
			}
			o.Debug = &debugcaps.Config{}
			for _, o.Target = range all.Names(nil) {
				if err := runDry(t, openParts(t, parts...), o); err != nil {
					t.Errorf("%s: %v", o.Target, err)
				}
			}
		})
	}
}

func TestEveryTargetCountsWeightsInAttributes(t *testing.T) {
	const features = 10_000
	regressor := Node("ai.onnx.ml.LinearRegressor", "x", "y", "coefficients", make([]float64, 100*features))
	for _, name := range all.Names(nil) {
		o := memstat.Options{Target: name}
		_, r := compileParts(t, o, Input("x", graph.Float32, 1, features), regressor, Output("y"))
		if want := int64(400 * features); r.TotalBytes < want || r.Weights.StoredBytes != want {
			t.Errorf("%s: %d bytes in all, %d stored; want %d", name, r.TotalBytes, r.Weights.StoredBytes, want)
		}
	}
}

func TestWeightsInConstantNodesAreNamed(t *testing.T) {
	_, r := compileParts(t, memstat.Options{Target: "plain"},
		Input("x", graph.Float32, 1, 32),
		Node("Constant", "", "w", "value", graph.NewTensor(graph.Float32, 32, 36)),
		Node("MatMul", "x w", "y"),
		Output("y"))
	var text bytes.Buffer
	r.Level = 2
	if err := dump.Formats()[0].Write(&text, r); err != nil {
		t.Fatal(err)
	}
	if r.Weights.StoredBytes != 0 || !strings.Contains(text.String(), "4.50 KiB of weights in Constant nodes") {
		t.Errorf("%d bytes are stored, and the report is:\n%s", r.Weights.StoredBytes, &text)
	}
}

func TestPlansSpellOutControlCharacters(t *testing.T) {
	const name = "\x1b[31mred\u202e"
	c, _ := compileParts(t, memstat.Options{Target: "plain"},
		Input("x", graph.Float32, 8), Node("Softmax", "x", name), Output(name))
	plan, err := c.Plan(t.Context(), pack.Options{})
	if err != nil {
		t.Fatal(err)
	}
	var text bytes.Buffer
	if err := plan.WriteCSV(&text); err != nil || !strings.Contains(text.String(), `\x1b[31mred\u202e,`) {
		t.Errorf("the plan is %q, %v", &text, err)
	}
}

// The fused attention is planned in tiles, but the engine would hold its 16 TB of scores at once.
func TestRunRefusesScratchBeyondTheMachine(t *testing.T) {
	if engine.MachineBytes() == 0 {
		t.Skip("the machine's memory is not known")
	}
	const tokens = 2_000_000
	c, _ := compileParts(t, memstat.Options{Target: "openvino"},
		Input("q", graph.Float32, 1, 1, tokens, 1), Input("k", graph.Float32, 1, 1, 1, tokens),
		Node("MatMul", "q k", "scores"),
		Node("Softmax", "scores", "p"),
		Node("MatMul", "p q", "y"),
		Output("y"))
	_, err := c.Run(t.Context(), slices.Values([]memstat.Request{{}}), nil)
	if err == nil || !strings.Contains(err.Error(), "this machine has") {
		t.Errorf("Run = %v, want a refusal", err)
	}
}
