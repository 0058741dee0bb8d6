package memstat_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/memstat/memstat"
	"github.com/memstat/memstat/internal/corpus"
	tt "github.com/memstat/memstat/internal/graph/tflite/tflitetest"
	"github.com/memstat/memstat/memplan/pack"
)

func openTFLite(t *testing.T, file []byte) *memstat.Model {
	t.Helper()
	return open(t, saved(t, "model.tflite", file))
}

// replanned returns the arena that m needs once it holds its plan.
func replanned(t *testing.T, m *memstat.Model, o memstat.Options) int64 {
	t.Helper()
	plan, err := compile(t, m, o).PlanFile(t.Context(), memstat.FileOptions{Options: pack.Options{Threads: 1}})
	if err != nil {
		t.Fatal(err)
	}
	var file bytes.Buffer
	if err := plan.WriteModel(&file); err != nil {
		t.Fatal(err)
	}
	planned, promised := openTFLite(t, file.Bytes()), plan.Summary.BestBytes
	if verdict, err := planned.Verify(t.Context(), memstat.Options{}, promised); err != nil || !verdict.Valid || verdict.ArenaBytes != promised {
		t.Errorf("the plan of %d bytes: %+v, %v", promised, verdict, err)
	}
	return report(t, compile(t, planned, memstat.Options{})).Activations.RuntimeBytes
}

func TestTFLiteMicroArenas(t *testing.T) {
	for _, name := range corpus.Glob(t, "tflite/*.tflite") {
		t.Run(name, func(t *testing.T) {
			m := open(t, corpus.Path(t, name))
			r := report(t, compile(t, m, memstat.Options{Target: "tflm"}))
			own := r.Activations
			if want := corpus.ReadTruth(t, name).Runs[0].Runtime.TFLMArenaBytes; want != 0 && own.RuntimeBytes != want {
				t.Errorf("the arena is %d bytes, want %d", own.RuntimeBytes, want)
			}
			if r.Rejection != "" {
				if _, err := compile(t, m, memstat.Options{}).PlanFile(t.Context(), memstat.FileOptions{}); err == nil {
					t.Error("a model that does not load has a copy")
				}
				return
			}
			planned, reordered := replanned(t, m, memstat.Options{}), replanned(t, m, memstat.Options{Reorder: true})
			if planned != own.LowerBoundBytes || reordered > planned {
				t.Errorf("the bound is %d bytes, but the arena is %d when planned and %d when reordered", own.LowerBoundBytes, planned, reordered)
			}
		})
	}
}

func TestReorderFinishesOneBranchAtATime(t *testing.T) {
	m := open(t, corpus.Path(t, "awkward/branches_wide_first.tflite"))
	if got := replanned(t, m, memstat.Options{Reorder: true}); got != 576 {
		t.Errorf("the arena is %d bytes, want 576", got)
	}
	if got := report(t, compile(t, m, memstat.Options{Target: "plain", Reorder: true})).Activations.LowerBoundBytes; got != 576 {
		t.Errorf("the plain peak is %d bytes, want 576", got)
	}
}

// chainWithPlan has three tensors of 24 bytes, each live with the next.
func chainWithPlan(offsets ...int32) []byte {
	x := tt.Floats(6)
	return tt.Model{Subgraphs: []tt.Subgraph{tt.Graph([]tt.Tensor{x, x, x}, tt.Op(tt.Relu, 0, 1), tt.Op(tt.Relu, 1, 2))}, Plan: offsets}.Bytes()
}

func TestOfflinePlans(t *testing.T) {
	for name, c := range map[string]struct {
		offsets        []int32
		fault          string
		runtime, least int64
	}{
		"tight":            {[]int32{0, 32, 0}, "", 64, 64},
		"wasteful":         {[]int32{0, 64, 128}, "", 160, 64},
		"partial":          {[]int32{-1, 16, -1}, "", 80, 64},
		"unaligned":        {[]int32{4, 40, 4}, "", 72, 64},
		"padding overlaps": {[]int32{0, 24, 0}, "", 56, 56}, // as the interpreter has it
		"colliding":        {[]int32{0, 32, 48}, `"0:2" over buffer "0:1"`, 80, 80},
	} {
		t.Run(name, func(t *testing.T) {
			m := openTFLite(t, chainWithPlan(c.offsets...))
			verdict, err := m.Verify(t.Context(), memstat.Options{}, pack.NoCapacity)
			if err != nil || verdict.Valid != (c.fault == "") || !strings.Contains(verdict.Fault, c.fault) {
				t.Errorf("got %+v, %v; want the fault %q", verdict, err, c.fault)
			}
			if a := report(t, compile(t, m, memstat.Options{})).Activations; a.RuntimeBytes != c.runtime || a.BestBytes != c.least {
				t.Errorf("got %+v, want %d for the runtime and %d at best", a, c.runtime, c.least)
			}
			if c.fault == "" && replanned(t, m, memstat.Options{}) != c.least {
				t.Errorf("a new plan does not take %d bytes", c.least)
			}
		})
	}
}

func TestResizingDropsTheOfflinePlan(t *testing.T) {
	o := memstat.Options{Shapes: []memstat.Shape{{Tensor: "0:0", Sizes: []int64{100}}}}
	c := compile(t, openTFLite(t, chainWithPlan(0, 32, 0)), o)
	if got := report(t, c).Activations.RuntimeBytes; got != 800 {
		t.Errorf("the arena is %d bytes, want 800", got)
	}
	if _, err := c.PlanFile(t.Context(), memstat.FileOptions{Options: pack.Options{}}); err == nil {
		t.Error("a plan for other shapes was put into the file")
	}
}

func TestDryRunComputesConstantsInTheArena(t *testing.T) {
	x, weights := tt.Floats(4), tt.Tensor{Shape: []int32{4}, Data: make([]byte, 16)}
	c := compile(t, openTFLite(t, tt.File(tt.Graph([]tt.Tensor{x, weights, x, x}, tt.Op(tt.Relu, 1, 2), tt.Op(tt.Add, 0, 2, 3)))), memstat.Options{})
	if got := report(t, c).Activations.RuntimeBytes; got != 48 {
		t.Errorf("the arena is %d bytes, want 48", got)
	}
	runAll(t, c, nil, memstat.Request{Dry: true})
}

func TestWeightsInFlashGetNoAdvice(t *testing.T) {
	weights := tt.Tensor{Shape: []int32{256, 256}, Data: make([]byte, 4*256*256)}
	file := tt.File(tt.Graph([]tt.Tensor{tt.Floats(1, 256), weights, tt.Floats(1, 256)}, tt.Op(tt.FullyConnected, 0, 1, -1, 2)))
	for name, want := range map[string]bool{"tflm": false, "plain": true} {
		advice := report(t, compile(t, openTFLite(t, file), memstat.Options{Target: name})).Advice
		if got := strings.Contains(fmt.Sprint(advice), "narrower weights"); got != want {
			t.Errorf("under %s the advice is %q", name, advice)
		}
	}
}

// A file has one order for each subgraph, so the copies that stand for its several calls may not each take their own.
func TestReorderLeavesASubgraphWithTwoCallers(t *testing.T) {
	row, wide := tt.Floats(4), tt.Floats(100)
	body := tt.Graph([]tt.Tensor{row, wide, wide, row, row, row},
		tt.Op(tt.Relu, 0, 1), tt.Op(tt.Relu, 0, 2), tt.Op(tt.Relu, 1, 3), tt.Op(tt.Relu, 2, 4), tt.Op(tt.Add, 3, 4, 5))
	condition := tt.Tensor{Type: tt.Bool}
	for otherwise, want := range map[int32]bool{2: true, 1: false} {
		top := tt.Graph([]tt.Tensor{row, condition, row}, tt.Op(tt.If, 1, 0, 2).With(tt.Table{0: int32(1), 1: otherwise}))
		top.Inputs = []int32{0, 1}
		m := openTFLite(t, tt.File(top, body, body))
		before := report(t, compile(t, m, memstat.Options{Target: "plain"})).Peak.Bytes
		after := report(t, compile(t, m, memstat.Options{Target: "plain", Reorder: true})).Peak.Bytes
		if lowered := after < before; lowered != want {
			t.Errorf("with subgraph %d as the other branch, the peak goes from %d to %d bytes", otherwise, before, after)
		}
	}
}
