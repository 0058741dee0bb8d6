package engine

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/graph"
	x "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/numa"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/internal/target/all"
	"github.com/memstat/memstat/memplan"
	"github.com/memstat/memstat/trace"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// request compiles a model whose only dimension, if any, is n = 100.
func request(t testing.TB, targetName string, parts ...x.Part) Request {
	t.Helper()
	m := x.Read(t, x.Model(17, parts...))
	how, err := all.Lookup(targetName)
	must(t, err)
	dims := map[string]int64{}
	for _, name := range ops.DimNames(m.Graph) {
		dims[name] = 100
	}
	p, err := target.Compile(t.Context(), m, target.Options{Runtime: how, Sizes: ops.Options{Dims: dims}, Debug: &debugcaps.Config{}})
	must(t, err)
	return Request{Program: p, Binding: p.Env.Binding()}
}

// block is two products around a softmax, with a residual.
func block(t testing.TB, targetName string) Request {
	return request(t, targetName, x.Input("x", graph.Float32, "n", 8), x.Zeros("up", graph.Float32, 8, 130), x.Zeros("down", graph.Float32, 8, 130),
		x.Node("MatMul", "x up", "a"), x.Node("Softmax", "a", "b"), x.Node("Gemm", "b down", "c", "transB", 1), x.Node("Add", "c x", "y"), x.Output("y"))
}

func newEngine(t testing.TB, o Options) *Engine {
	t.Helper()
	defaults := Options{Streams: 1, Topology: numa.Topology{{0}}, Allocator: memplan.Heap, Backends: Backends, Debug: &debugcaps.Config{}}
	if o.Streams > 0 {
		defaults.Streams = o.Streams
	}
	if o.Topology != nil {
		defaults.Topology = o.Topology
	}
	if o.Backends != nil {
		defaults.Backends = o.Backends
	}
	e, err := New(defaults)
	must(t, err)
	return e
}

// repeated yields n requests, or with n < 0 endless ones.
func repeated(r Request, n int) iter.Seq2[Request, error] {
	return func(yield func(Request, error) bool) {
		for i := 0; i != n && yield(r, nil); i++ {
		}
	}
}

func ignore(Response) error { return nil }

func (e *Engine) repeat(r Request, n int) error {
	return e.Run(context.Background(), repeated(r, n), ignore)
}

// hooked is a backend with no name. It calls a function before each Softmax.
type hooked func(*ops.Context)

func (h hooked) Kernel(n *graph.Node) ops.Kernel {
	if n.Op != "Softmax" {
		return nil
	}
	return func(c *ops.Context) {
		h(c)
		builtin{}.Kernel(n)(c)
	}
}

// In a bubble, a deadlock or a goroutine left behind fails the test.

func TestStreamsRunAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const streams = 3
		var arrived sync.WaitGroup
		arrived.Add(streams)
		meet := hooked(func(*ops.Context) {
			arrived.Done()
			arrived.Wait()
		})
		var order []int
		e := newEngine(t, Options{Streams: streams, Backends: append([]Backend{meet}, Backends...)})
		must(t, e.Run(t.Context(), repeated(block(t, "plain"), streams), func(r Response) error {
			order = append(order, r.Index)
			return nil
		}))
		if !slices.Equal(order, []int{0, 1, 2}) {
			t.Errorf("responses came in the order %v", order)
		}
	})
}

func TestErrorsEndTheRun(t *testing.T) {
	errStop := errors.New("stop")
	for _, where := range []string{"emitter", "kernel", "collector", "context"} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancelCause(t.Context())
			defer cancel(nil)
			r, stopping := block(t, "openvino"), true
			e := newEngine(t, Options{Streams: 2, Backends: append([]Backend{hooked(func(c *ops.Context) {
				if c.Need(!stopping || where != "kernel", "%w", errStop); where == "context" {
					cancel(errStop)
				}
			})}, Backends...)})
			requests := repeated(r, -1)
			if where == "emitter" {
				requests = func(yield func(Request, error) bool) { _ = yield(r, nil) && yield(r, errStop) }
			}
			err := e.Run(ctx, requests, func(Response) error { return map[string]error{"collector": errStop}[where] })
			if !errors.Is(err, errStop) {
				t.Errorf("an error in the %s came out as %v", where, err)
			}
			stopping = false
			must(t, e.repeat(r, 2))
		})
	}
}

func TestReleaseFailsDuringARequest(t *testing.T) {
	e := newEngine(t, Options{})
	if err := e.Run(t.Context(), repeated(block(t, "plain"), 1), func(Response) error { return e.Release() }); !errors.Is(err, errRunning) {
		t.Errorf("got %v, want %v", err, errRunning)
	}
}

func TestStreamsShareTheirSocket(t *testing.T) {
	e := newEngine(t, Options{Streams: 4, Topology: numa.Topology{{0, 1}, {2}}})
	must(t, e.repeat(request(t, "openvino", x.Input("x", graph.Float32, 1, 2, 5, 5), x.Zeros("w", graph.Float32, 2, 2, 3, 3), x.Node("Conv", "x w", "y"), x.Output("y")), 4))
	var nodes []int
	for _, s := range e.Memory.Streams {
		nodes = append(nodes, slices.IndexFunc(s.Scratchpads, func(b memplan.Block) bool { return b.Size() > 0 }))
	}
	if !slices.Equal(nodes, []int{0, 2, 1, 2}) {
		t.Errorf("the streams used the scratchpads of nodes %v", nodes)
	}
	weights := func(stream int) *byte { return &e.streams[stream].weights[0].Bytes()[0] }
	if weights(0) != weights(2) || weights(1) != weights(3) || weights(0) == weights(1) {
		t.Error("each socket must hold its own packed weights, once")
	}
	must(t, e.Close())
	if held, err := memplan.InspectCache(e.Memory.Caches[0]); err != nil || held.Objects != 0 {
		t.Errorf("after Close the cache holds %+v (%v)", held, err)
	}
}

func TestIslandsAreTraced(t *testing.T) {
	r := block(t, "plain")
	var file bytes.Buffer
	must(t, trace.Start(&file))
	err := newEngine(t, Options{Backends: append([]Backend{hooked(func(*ops.Context) {})}, Backends...)}).repeat(r, 1)
	must(t, errors.Join(err, trace.Stop()))
	var events struct {
		TraceEvents []struct {
			Name, Cat string
			Tid       int
		}
	}
	must(t, json.Unmarshal(file.Bytes(), &events))
	threads := map[int]string{}
	for _, event := range events.TraceEvents {
		if event.Cat == "Inference" {
			threads[event.Tid] += event.Name + " "
		}
	}
	var got []string
	for _, names := range threads {
		got = append(got, names)
	}
	slices.Sort(got)
	want := []string{
		"collector collector_get_results collector_push collector_get_results ",
		"emitter emitter_pull emitter_push emitter_pull ",
		"island0_BLAS a island1_engine.hooked b island2_BLAS c island3_Go y ",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("tasks by thread (-want +got):\n%s", diff)
	}
}

func TestCountersFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "brgemm.csv")
	timers.Store(9) // as text, 10 sorts before 9
	for _, sizes := range [][]int64{{100}, {100, 3}} {
		e, r := newEngine(t, Options{Streams: 2}), block(t, "plain")
		e.streams[1].debug.BrgemmPath = path // a change through a stream reaches the passes and the engine
		for _, n := range sizes {
			r.Binding, _ = r.Program.Env.Bind(map[string]int64{"n": n})
			must(t, e.repeat(r, 2))
		}
		if e.latest.debug != e.options.Debug {
			t.Error("the passes have a copy of the configuration")
		}
		must(t, e.Close())
	}
	data, err := os.ReadFile(path)
	must(t, err)
	want := counterHeader + `c,c,f32;f32,f32,100 130;130 8,100 8,0 1;1 0;,0 1;,100,8,130,FULL_DIM,FULL_DIM,FULL_DIM,T,T
a,a,f32;f32,f32,100 8;8 130,100 130,0 1;0 1;,0 1;,100,130,8,64,64,FULL_DIM,T,T
a,a,f32;f32,f32,? 8;8 130,? 130,0 1;0 1;,0 1;,-1,130,8,?,?,?,T,T
c,c,f32;f32,f32,? 130;130 8,? 8,0 1;1 0;,0 1;,-1,8,130,?,?,?,T,T
`
	if diff := cmp.Diff(want, regexp.MustCompile(`\d+,\d+\n`).ReplaceAllString(string(data), "T,T\n")); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestCountersPassIsAddedOnlyForAPath(t *testing.T) {
	for path, want := range map[string]bool{"": false, "brgemm.csv": true} {
		list, err := passes(&debugcaps.Config{BrgemmPath: path})
		if got := slices.ContainsFunc(list, func(p pass) bool { return strings.Contains(p.name, "counters") }); err != nil || got != want {
			t.Errorf("with the path %q the pass is there: %v (%v)", path, got, err)
		}
	}
}

func TestPartsNeedTheConfiguration(t *testing.T) {
	_, engineErr := New(Options{})
	_, passErr := passes(nil)
	for part, err := range map[string]error{"engine": engineErr, "passes": passErr, "stream": new(stream).run(t.Context(), &job{})} {
		if !errors.Is(err, debugcaps.ErrNotSet) {
			t.Errorf("%s: got %v", part, err)
		}
	}
}

func regionOf(p *target.Program, name string) *target.Region {
	return &p.Regions[slices.IndexFunc(p.Regions, func(r target.Region) bool { return r.Label() == name })]
}

// share moves a value into another's region.
func share(p *target.Program, guest, host string) {
	from, to := regionOf(p, guest), regionOf(p, host)
	to.Members, to.End, from.Members = append(to.Members, from.Members...), max(to.End, from.End), nil
}

func TestDryRunCatchesUnsoundPlans(t *testing.T) {
	square := x.Input("x", graph.Float32, 4, 4)
	residual := []x.Part{square, x.Node("Relu", "x", "a"), x.Node("Transpose", "a", "b"), x.Node("Neg", "b", "c"), x.Node("Add", "a c", "y"), x.Output("y")}
	loop := []x.Part{square, x.Int("trips", 3), x.Node("Relu", "x", "a"), x.Node("Loop", "trips _ x", "y", "body", x.Graph(
		x.Input("i", graph.Int64), x.Input("on", graph.Bool), x.Input("v", graph.Float32, 4, 4),
		x.Node("Add", "v a", "b"), x.Node("Neg", "b", "c"), x.Node("Neg", "c", "d"), x.Output("on d"))), x.Output("y")}
	for name, tt := range map[string]struct {
		model []x.Part
		spoil func(*target.Program)
		want  string // "" if the plan is still sound
	}{
		"a shortened lifetime":       {residual, func(p *target.Program) { regionOf(p, "a").End -= 2 }, `"a" is overwritten by Neg node "c" while Add node "y" needs it`},
		"a safe overwrite":           {residual, func(p *target.Program) { share(p, "c", "b") }, ""},
		"a transpose in place":       {append(residual[:3:3], x.Output("b")), func(p *target.Program) { share(p, "b", "a") }, `"a" is overwritten by Transpose node "b" while Transpose`},
		"overwriting a shared input": {residual, func(p *target.Program) { share(p, "c", "a") }, `"a" is overwritten by Neg`},
		"dying after one iteration":  {loop, func(p *target.Program) { share(p, "c", "a") }, `"a" is overwritten by Neg node "c" while Add`},
		"scratch on top of an input": {residual, func(p *target.Program) {
			a := regionOf(p, "a")
			a.Fixed, a.End = true, a.Start+1
			p.Regions = append(p.Regions, target.Region{Name: "scratch", Start: 1, End: 2, Size: a.Size, Fixed: true})
			regionOf(p, "b").Fixed, regionOf(p, "b").Offset = true, 1024
		}, `"a" is overwritten by Transpose`},
		"a loop as it was planned":    {loop, func(*target.Program) {}, ""},
		"nodes that are out of order": {residual, func(p *target.Program) { slices.Reverse(p.Graph.Nodes) }, `"a" is read by Add node "y" before it is written`},
	} {
		r := request(t, "plain", tt.model...)
		r.Dry = true
		tt.spoil(r.Program)
		err := newEngine(t, Options{}).repeat(r, 1)
		if _, unsound := errors.AsType[*UnsoundError](err); unsound != (tt.want != "") || !strings.Contains(fmt.Sprint(err), tt.want) {
			t.Errorf("%s: got %v, want %q", name, err, tt.want)
		}
	}
}

// TestTagsFindEveryOverlap tries every pair of spans within 20 bytes.
func TestTagsFindEveryOverlap(t *testing.T) {
	var spans [][2]int
	for start := range 20 {
		for end := start + 1; end <= 20; end++ {
			spans = append(spans, [2]int{start, end})
		}
	}
	memory, first, second := make([]byte, 20), &graph.Value{ID: 0}, &graph.Value{ID: 1}
	for _, a := range spans {
		for _, b := range spans {
			tags := newTagger([]graph.Tensor{{Data: memory[a[0]:a[1]]}, {Data: memory[b[0]:b[1]]}})
			tags.write("", first, second)
			if tags.check("", first); (tags.err != nil) != (a[0] < b[1] && b[0] < a[1]) {
				t.Fatalf("%v then %v: %v", a, b, tags.err)
			}
		}
	}
}
