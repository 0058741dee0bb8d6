package tflm

import (
	"bytes"
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/corpus"
	"github.com/memstat/memstat/internal/graph/tflite"
	tt "github.com/memstat/memstat/internal/graph/tflite/tflitetest"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/memplan/pack"
)

// compileWith compiles a file for a kernel library, or for the file's own if that is "".
func compileWith(file []byte, kernels string, reorder bool) (*interpreter, error) {
	m, err := tflite.Read(file)
	if err != nil {
		return nil, err
	}
	o := target.Options{Runtime: Runtime, Reorder: reorder, Debug: &debugcaps.Config{}}
	if kernels != "" {
		o.Given = map[string]string{kernelsSetting: kernels}
	}
	p, err := target.Compile(context.Background(), m, o)
	if err != nil {
		return nil, err
	}
	return p.Lowered.(*interpreter), nil
}

func compileTFLite(t *testing.T, file []byte, reorder bool) *interpreter {
	t.Helper()
	p, err := compileWith(file, "", reorder)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// requests returns p's requests as TFLite Micro would log them.
func requests(t *testing.T, p *interpreter) []corpus.TFLMBuffer {
	t.Helper()
	plan, err := p.runtimePlan()
	if err != nil {
		t.Fatal(err)
	}
	shift := p.Graph.Nodes[0].Entry - 1
	var all []corpus.TFLMBuffer
	for i, r := range p.Packable(p.requests, p.Env.Binding()) {
		b := corpus.TFLMBuffer{First: r.Start - shift, Last: r.End - 1 - shift, Size: r.Size, Offset: plan.Offsets[i]}
		if members := p.requests[i].Members; members != nil {
			b.Tensor = members[0].Value.Key
		}
		all = append(all, b)
	}
	return all
}

func TestMicroMakesTheRuntimesRequests(t *testing.T) {
	for _, name := range corpus.Glob(t, "tflite/*.tflite") {
		want := corpus.ReadTruth(t, name).Runs[0].Runtime
		if want.TFLMBuffers == nil {
			continue
		}
		p := compileTFLite(t, corpus.Read(t, name), false)
		for i, b := range want.TFLMBuffers { // no tensor of these models dies before the first operator
			want.TFLMBuffers[i].First = max(b.First, 1)
		}
		if diff := cmp.Diff(want.TFLMBuffers, requests(t, p)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
		if over := p.tail.Peek().Hi - want.TFLMPersistentBytes; over < 0 || over > 256 {
			t.Errorf("%s: the tail is estimated %d bytes over the real %d", name, over, want.TFLMPersistentBytes)
		}
	}
}

func typed(t int8, shape ...int32) tt.Tensor { return tt.Tensor{Type: t, Shape: shape} }

func filled(t tt.Tensor) tt.Tensor {
	t.Data = make([]byte, 16)
	return t
}

func TestMicroScratch(t *testing.T) {
	for name, c := range map[string]struct {
		code    int32
		tensors []tt.Tensor // the inputs, then the output
		want    []int64
	}{
		"int8 mean":   {tt.Mean, []tt.Tensor{typed(tt.Int8, 1, 5, 5, 20), tt.Ints(1, 2), typed(tt.Int8, 1, 20)}, []int64{80, 16, 8}},
		"float mean":  {tt.Mean, []tt.Tensor{tt.Floats(1, 5, 20), tt.Ints(1), tt.Floats(1, 20)}, []int64{12, 4}},
		"int4 filter": {tt.FullyConnected, []tt.Tensor{typed(tt.Int8, 1, 8), filled(typed(tt.Int4, 4, 8)), typed(tt.Int8, 1, 4)}, []int64{32}},
		"int8 filter": {tt.FullyConnected, []tt.Tensor{typed(tt.Int8, 1, 8), filled(typed(tt.Int8, 2, 8)), typed(tt.Int8, 1, 2)}, nil},
		"sum of 3":    {tt.AddN, []tt.Tensor{tt.Floats(4), filled(tt.Floats(4)), filled(tt.Floats(4)), tt.Floats(4)}, []int64{24}},
		"int16 transposed convolution": {tt.TransposeConv, []tt.Tensor{tt.Ints(1, 4, 4, 2), filled(typed(tt.Int8, 2, 2, 2, 2)),
			typed(tt.Int16, 1, 2, 2, 2), filled(typed(tt.Int16, 2)), typed(tt.Int16, 1, 4, 4, 2)}, []int64{256, 16}},
	} {
		p := compileTFLite(t, tt.File(tt.Graph(c.tensors, tt.Op(c.code, []int32{0, 1, 2, 3, 4}[:len(c.tensors)]...))), false)
		var got []int64
		for _, r := range p.requests {
			if r.Members == nil {
				got = append(got, r.Size.Peek().Hi)
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: scratch %v, want %v", name, got, c.want)
		}
	}
}

var (
	row       = tt.Floats(4)
	rectifier = tt.Graph([]tt.Tensor{row, row}, tt.Op(tt.Relu, 0, 1))
	// Subgraph 1 is both branches, 2 is never called, and tensor 0:2 is never used.
	branching = tt.File(tt.Graph([]tt.Tensor{row, filled(typed(tt.Bool)), row, row}, tt.Op(tt.If, 1, 0, 3).With(tt.Table{0: int32(1), 1: int32(1)})),
		rectifier, rectifier)
)

func TestMicroScopes(t *testing.T) {
	want := []corpus.TFLMBuffer{
		{Tensor: "0:0", First: 0, Last: 5}, {Tensor: "0:2", First: -1, Last: -1}, {Tensor: "0:3", First: 1, Last: 5},
		{Tensor: "1:0", First: 2, Last: 5}, {Tensor: "1:1", First: 3, Last: 5},
		{Tensor: "2:0", First: -1, Last: -1}, {Tensor: "2:1", First: -1, Last: -1},
	}
	got := requests(t, compileTFLite(t, branching, false))
	if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(corpus.TFLMBuffer{}, "Size", "Offset")); diff != "" {
		t.Errorf("requests (-want +got):\n%s", diff)
	}
}

// randomModel has operators with and without scratch, at sizes that make packing hard.
func randomModel(r *rand.Rand, operators int32) tt.Subgraph {
	tensors := []tt.Tensor{typed(tt.Int8, 64), tt.Ints(0)}
	var ops []tt.Operator
	for range operators {
		out := int32(len(tensors))
		earlier := func() int32 {
			if i := out - 1 - r.Int32N(4); i > 1 {
				return i
			}
			return 0
		}
		ops = append(ops, tt.Op(tt.Add, earlier(), earlier(), out))
		if r.IntN(3) == 0 {
			ops[len(ops)-1] = tt.Op(tt.Mean, earlier(), 1, out)
		}
		tensors = append(tensors, typed(tt.Int8, 1+r.Int32N(200)))
	}
	return tt.Graph(tensors, ops...)
}

func TestOfflinePlanLeavesRoomForInnerVariables(t *testing.T) {
	inner := tt.Graph([]tt.Tensor{row, row, {Shape: []int32{4}, Variable: true}, row}, tt.Op(tt.Add, 0, 2, 3))
	p := compileTFLite(t, tt.File(tt.Graph([]tt.Tensor{row, filled(typed(tt.Bool)), row}, tt.Op(tt.If, 1, 0, 2).With(tt.Table{0: int32(1), 1: int32(1)})), inner), false)
	plan, _ := p.runtimePlan()
	offsets := p.layoutFor(apart, false).offlinePlan(plan.Offsets)
	if _, planned := offsets["0:2"]; planned || len(offsets) != len(p.requests)-1 {
		t.Errorf("the plan is %v; it must leave out 0:2, whose entry the runtime takes for that of variable 1:2", offsets)
	}
}

func FuzzMicro(f *testing.F) {
	f.Add(branching)
	f.Add(tt.File(randomModel(rand.New(rand.NewPCG(5, 6)), 8)))
	f.Add(tt.File(streaming))
	f.Add(tt.Model{Subgraphs: []tt.Subgraph{rectifier, rectifier}, Plan: []int32{0, 8, -1, 0}}.Bytes())
	f.Add(tt.File(randomNetwork(rand.New(rand.NewPCG(7, 8)), 5)))
	f.Add(tt.File(compressed))
	f.Add(stage{height: 4, inChannels: 1, outChannels: 2}.file())
	f.Fuzz(func(t *testing.T, file []byte) {
		p, err := compileWith(file, "reference", true)
		if err != nil {
			return
		}
		_, _ = p.Verify(t.Context(), pack.NoCapacity)
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		before := slices.Clone(file)
		_, err = p.PlanFile(ctx, file, withOverlap)
		if !bytes.Equal(file, before) {
			t.Errorf("the input was changed (%v)", err)
		}
		if err != nil && strings.Contains(err.Error(), "failed its own check") {
			t.Error(err)
		}
	})
}
