package memstat_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"math"
	"path"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat"
	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/corpus"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/onnx/onnxtest"
	"github.com/memstat/memstat/stats"
)

func runAll(t testing.TB, c *memstat.Compiled, collect func(memstat.Response) error, requests ...memstat.Request) *stats.Run {
	t.Helper()
	r, err := c.Run(context.Background(), slices.Values(requests), collect)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func partOf(parts []stats.Figure, name string) int64 {
	return parts[slices.IndexFunc(parts, func(f stats.Figure) bool { return f.Name == name })].Bytes
}

// recorded returns the inputs or the outputs in one of the corpus's folders of .npy files.
func recorded(t *testing.T, folder, side string) map[string]memstat.Tensor {
	tensors := map[string]memstat.Tensor{}
	for _, file := range corpus.Glob(t, folder+"/"+side+".*.npy") {
		x, err := memstat.DecodeNPY(corpus.Read(t, file))
		if err != nil {
			t.Fatal(err)
		}
		tensors[strings.TrimSuffix(strings.TrimPrefix(path.Base(file), side+"."), ".npy")] = x
	}
	return tensors
}

func within(tolerance float64, got, want map[string]memstat.Tensor) error {
	for name, w := range want {
		g := got[name]
		if g.DType != "float32" || !slices.Equal(g.Shape, w.Shape) || len(g.Data) != len(w.Data) {
			return fmt.Errorf("%s is %s%v, want %s%v", name, g.DType, g.Shape, w.DType, w.Shape)
		}
		for i := 0; i < len(w.Data); i += 4 {
			a, b := math.Float32frombits(binary.LittleEndian.Uint32(g.Data[i:])), math.Float32frombits(binary.LittleEndian.Uint32(w.Data[i:]))
			if !(math.Abs(float64(a-b)) <= tolerance) {
				return fmt.Errorf("%s[%d] is %v, want %v", name, i/4, a, b)
			}
		}
	}
	return nil
}

// TestRunMatchesOnnxRuntime sends every recorded run to every stream, so that shapes change between requests.
func TestRunMatchesOnnxRuntime(t *testing.T) {
	for _, model := range []string{"tiny_cnn", "tiny_bert", "tiny_llama"} {
		var requests []memstat.Request
		var want []map[string]memstat.Tensor
		for _, folder := range corpus.Glob(t, "onnx/"+model+".io/run*") {
			requests = append(requests, slices.Repeat([]memstat.Request{{Inputs: recorded(t, folder, "input")}}, 3)...)
			want = append(want, recorded(t, folder, "output"))
		}
		m := open(t, corpus.Path(t, "onnx/"+model+".onnx"))
		sized, err := m.CompileFor(t.Context(), memstat.Options{}, requests[0].Inputs)
		if err != nil {
			t.Fatal(err)
		}
		dims := report(t, sized).Dims
		options := []memstat.Options{{Reorder: true}, {Reorder: true, Static: true, Planner: "best"}, {Reorder: true, Target: "plain"}}
		for choices := range 12 {
			options = append(options, memstat.Options{Static: choices&1 != 0, Planner: []string{"runtime", "best"}[choices>>1&1],
				Target: []string{"openvino", "plain", "tflm"}[choices>>2]})
		}
		for _, o := range options {
			o.Dims, o.Streams, o.Sockets = dims, 3, 2
			t.Run(fmt.Sprintf("%s/%s/%s/static=%v/reorder=%v", model, o.Target, o.Planner, o.Static, o.Reorder), func(t *testing.T) {
				r := runAll(t, compile(t, m, o), func(r memstat.Response) error { return within(1e-4, r.Outputs, want[r.Index/3]) }, requests...)
				for _, part := range []string{stats.PartActivations, stats.PartCache} {
					if held, predicted := partOf(r.Held, part), partOf(r.Predicted, part); held != predicted {
						t.Errorf("%s: %d bytes held, %d predicted", part, held, predicted)
					}
				}
			})
		}
	}
}

var everyDryRun = flag.Bool("dry-all", false, "make a dry run of every recorded run that fits in 2 GiB")

func TestDryRunsFindThePlansSound(t *testing.T) {
	limit, variants := int64(256<<20), 1
	if *everyDryRun {
		limit, variants = 2<<30, 3
	}
	for _, row := range table(t, "models.csv") {
		t.Run(row[0], func(t *testing.T) {
			m, runs := open(t, corpus.File(t, row[0])), corpus.ReadTruth(t, row[0]).Runs
			if !*everyDryRun {
				runs = runs[:1]
			}
			for _, run := range runs {
				for choices := range 4 * variants {
					o := optionsFor(row[0], run, []string{"plain", ""}[choices&1])
					o.Planner, o.Static, o.Reorder = []string{"runtime", "best"}[choices>>1&1], choices>>2 == 1, choices>>2 == 2
					c := compile(t, m, o)
					predicted, err := c.Totals(t.Context())
					if err != nil {
						t.Fatal(err)
					} else if predicted.Activations.RuntimeBytes > limit {
						t.Logf("left out %v: %d bytes", run.Dims, predicted.Activations.RuntimeBytes)
						continue
					}
					r, err := c.Run(context.Background(), slices.Values([]memstat.Request{{Dry: true}}), nil)
					if err != nil {
						t.Errorf("%+v: %v", o, err)
					} else if held := partOf(r.Held, stats.PartActivations); held != predicted.Activations.RuntimeBytes {
						t.Errorf("target %s, planner %s: %d bytes held, %d predicted", predicted.Target, o.Planner, held, predicted.Activations.RuntimeBytes)
					}
				}
			}
		})
	}
}

// openParts opens a model made of the given parts.
func openParts(t *testing.T, parts ...onnxtest.Part) *memstat.Model {
	t.Helper()
	return open(t, saved(t, "model.onnx", onnxtest.Model(17, parts...)))
}

// wide has activations of n KiB.
func wide(t *testing.T) *memstat.Model {
	return openParts(t, onnxtest.Input("x", graph.Float32, "n", 256), onnxtest.Zeros("w", graph.Float32, 256, 256),
		onnxtest.Node("MatMul", "x w", "a"), onnxtest.Node("Relu", "a", "b"), onnxtest.Node("Softmax", "b", "c"), onnxtest.Node("Add", "c x", "y"), onnxtest.Output("y"))
}

func TestBlocksGrowAndAreReleased(t *testing.T) {
	for _, planner := range []string{"runtime", "best"} {
		c := compile(t, wide(t), memstat.Options{Dims: map[string]int64{"n": 1}, Planner: planner})
		held := func(n int64) int64 {
			r := runAll(t, c, nil, memstat.Request{Dims: map[string]int64{"n": n}})
			if got, want := partOf(r.Held, stats.PartActivations), partOf(r.Predicted, stats.PartActivations); got != want {
				t.Errorf("%s planner at n=%d: %d bytes held, %d predicted", planner, n, got, want)
			}
			return partOf(r.Held, stats.PartActivations)
		}
		small, large, again := held(2), held(64), held(2)
		if err := c.Release(); err != nil {
			t.Fatal(err)
		}
		if released := held(2); large != 32*small || again != large || released >= large || released <= small {
			t.Errorf("%s planner held %d, %d, %d and, after a release, %d bytes", planner, small, large, again, released)
		}
	}
}

func TestRepeatedRequestAllocatesNoTensor(t *testing.T) {
	const n = 256
	c := compile(t, wide(t), memstat.Options{Dims: map[string]int64{"n": n}})
	var allocated []uint64
	runAll(t, c, func(memstat.Response) error {
		var m runtime.MemStats
		runtime.ReadMemStats(&m)
		allocated = append(allocated, m.TotalAlloc)
		return nil
	}, make([]memstat.Request, 3)...)
	if more := allocated[2] - allocated[0]; more > n<<10/8 {
		t.Errorf("two more requests allocated %d bytes; a tensor has %d", more, n<<10)
	}
}

func TestSeedsGiveTheInputs(t *testing.T) {
	var outputs [][]byte
	runAll(t, compile(t, wide(t), memstat.Options{Dims: map[string]int64{"n": 1}, Streams: 2}), func(r memstat.Response) error {
		outputs = append(outputs, bytes.Clone(r.Outputs["y"].Data))
		return nil
	}, memstat.Request{Seed: 1}, memstat.Request{Seed: 1}, memstat.Request{Seed: 2})
	if !bytes.Equal(outputs[0], outputs[1]) || bytes.Equal(outputs[0], outputs[2]) {
		t.Error("equal seeds, and only those, must give equal outputs")
	}
}

func TestInputsSetSizesWithNoName(t *testing.T) {
	m := openParts(t, onnxtest.Input("x", graph.Uint8, -1), onnxtest.Node("Add", "x x", "y"), onnxtest.Output("y"))
	var requests []memstat.Request
	for _, data := range []string{"\x01", "\x01\x02\x03", ""} {
		requests = append(requests, memstat.Request{Inputs: map[string]memstat.Tensor{"x": {DType: "uint8", Shape: []int64{int64(len(data))}, Data: []byte(data)}}})
	}
	var got []string
	runAll(t, compile(t, m, memstat.Options{Shapes: []memstat.Shape{{Tensor: "x", Sizes: []int64{2}}}}), func(r memstat.Response) error {
		got = append(got, string(r.Outputs["y"].Data))
		return nil
	}, requests...)
	if diff := cmp.Diff([]string{"\x02", "\x02\x04\x06", ""}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestRunTakesTheBranchThatSizesDecide(t *testing.T) {
	branch := func(op string) onnxtest.Subgraph {
		return onnxtest.Graph(onnxtest.Node(op, "x x", op), onnxtest.Output(op))
	}
	m := openParts(t, onnxtest.Input("x", graph.Uint8, "n"), onnxtest.Int("one", 1), onnxtest.Node("Size", "x", "size"), onnxtest.Node("Equal", "size one", "single"),
		onnxtest.Node("If", "single", "y", "then_branch", branch("Add"), "else_branch", branch("Mul")), onnxtest.Output("y"))
	for _, target := range []string{"plain", "openvino"} {
		c := compile(t, m, memstat.Options{Target: target, Dims: map[string]int64{"n": 1}})
		for in, want := range map[string]string{"\x03": "\x06", "\x03\x04": "\x09\x10"} {
			runAll(t, c, func(r memstat.Response) error {
				if got := string(r.Outputs["y"].Data); got != want {
					return fmt.Errorf("%s: %q gave %q, want %q", target, in, got, want)
				}
				return nil
			}, memstat.Request{Inputs: map[string]memstat.Tensor{"x": {DType: "uint8", Shape: []int64{int64(len(in))}, Data: []byte(in)}}})
		}
	}
}

func TestCloseDumpsWhatWasHeld(t *testing.T) {
	dump := func(n int64, requests ...memstat.Request) string {
		var out strings.Builder
		debug := &debugcaps.Config{}
		c := compile(t, wide(t), memstat.Options{Dims: map[string]int64{"n": n}, Debug: debug, Stdout: &out})
		runAll(t, c, nil, requests...)
		debug.StatisticsLevel = debugcaps.LevelSummary // the model holds the configuration by pointer
		if err := c.Close(); err != nil {
			t.Fatal(err)
		}
		managers, _, _ := strings.Cut(out.String(), "Scratchpad")
		return managers
	}
	predicted := dump(8)
	held := dump(1, memstat.Request{Dims: map[string]int64{"n": 8}}, memstat.Request{Dims: map[string]int64{"n": 1}})
	if diff := cmp.Diff(predicted, held); diff != "" || !strings.Contains(held, "8192 bytes") {
		t.Errorf("the dump after running (-predicted +held):\n%s\n%s", diff, held)
	}
}

func TestRunRefuses(t *testing.T) {
	tensor := func(dtype string, size int, shape ...int64) memstat.Tensor {
		return memstat.Tensor{DType: dtype, Shape: shape, Data: make([]byte, size)}
	}
	c := compile(t, wide(t), memstat.Options{Dims: map[string]int64{"n": 1}})
	for want, r := range map[string]memstat.Request{
		`no input "z"; it has ["x"]`: {Inputs: map[string]memstat.Tensor{"z": tensor("float32", 1024, 1, 256)}},
		"takes float32, not float64": {Inputs: map[string]memstat.Tensor{"x": tensor("float64", 2048, 1, 256)}},
		"256], not [1 2]":            {Inputs: map[string]memstat.Tensor{"x": tensor("float32", 8, 1, 2)}},
		"has 2 dimensions":           {Inputs: map[string]memstat.Tensor{"x": tensor("float32", 1024, 256)}},
		"7 bytes are not a tensor":   {Inputs: map[string]memstat.Tensor{"x": tensor("float32", 7, 1, 256)}},
		`no dimension "m"`:           {Dims: map[string]int64{"m": 1}},
	} {
		if _, err := c.Run(context.Background(), slices.Values([]memstat.Request{r}), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	if _, err := c.Run(context.Background(), slices.Values([]memstat.Request{{Dims: map[string]int64{"n": 1 << 40}}}), nil); err == nil {
		t.Error("a request for petabytes ran")
	}
	runAll(t, c, nil, memstat.Request{}) // no refused request leaves its sizes behind
}

func TestRunListsWhatIsMissing(t *testing.T) {
	m := openParts(t, onnxtest.Input("x", graph.Float32, 2, 2), onnxtest.Node("Det", "x", "d"), onnxtest.Node("NonZero", "x", "z"), onnxtest.Output("d z"))
	c := compile(t, m, memstat.Options{})
	_, err := c.Run(context.Background(), slices.Values([]memstat.Request{{}}), nil)
	missing, ok := errors.AsType[*memstat.MissingError](err)
	if want := []string{`"Det"`, `"NonZero"`, "sizes that depend on data"}; !ok || !slices.Equal(missing.Missing, want) {
		t.Errorf("got %v, want the list %v", err, want)
	}
	runAll(t, c, nil, memstat.Request{Dry: true})
}
