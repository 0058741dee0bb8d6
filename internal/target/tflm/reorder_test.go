package tflm

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/memstat/memstat/internal/graph"
	tt "github.com/memstat/memstat/internal/graph/tflite/tflitetest"
	"github.com/memstat/memstat/internal/target"
)

// lowestPeak compiles every valid order of p's nodes.
func lowestPeak(t *testing.T, p *interpreter, order []int) int64 {
	if len(order) == len(p.Graph.Nodes) {
		trial, err := target.CompileInOrder(t.Context(), p.Model, p.Options, target.Orders{0: order})
		if err != nil {
			t.Fatal(err)
		}
		return trial.Peak()
	}
	lowest := p.Peak()
	for i, n := range p.Graph.Nodes {
		waits := func(v *graph.Value) bool {
			return v.Producer != nil && !slices.Contains(order, slices.Index(p.Graph.Nodes, v.Producer))
		}
		if !slices.Contains(order, i) && !slices.ContainsFunc(n.Inputs, waits) {
			lowest = min(lowest, lowestPeak(t, p, append(order, i)))
		}
	}
	return lowest
}

func TestReorderEqualsBruteForce(t *testing.T) {
	r := rand.New(rand.NewPCG(7, 8))
	for i := range 60 {
		file := tt.File(randomModel(r, 7))
		p := compileTFLite(t, file, true)
		if err := graph.Check(p.Graph); err != nil {
			t.Fatal(err)
		}
		if want := lowestPeak(t, compileTFLite(t, file, false), nil); p.Peak() != want {
			t.Errorf("model %d: peak %d, want %d", i, p.Peak(), want)
		}
	}
}

// streaming reads a large variable, overwrites it, and only then uses what it read.
// Reading it later would lower the peak, and give the wrong value.
var streaming = tt.Graph([]tt.Tensor{row, {Type: tt.Resource}, tt.Floats(100), tt.Floats(100), {Type: tt.Resource}, tt.Floats(200), row, row},
	tt.Op(tt.VarHandle, 1).With(tt.Table{1: "v"}),
	tt.Op(tt.VarHandle, 4).With(tt.Table{1: "v"}),
	tt.Op(tt.ReadVariable, 1, 2),
	tt.Op(tt.Relu, 0, 5),
	tt.Op(tt.Relu, 5, 6),
	tt.Op(tt.Relu, 6, 3),
	tt.Operator{Code: tt.AssignVariable, Inputs: []int32{4, 3}},
	tt.Op(tt.Add, 2, 6, 7))

func TestReorderKeepsReadsBeforeWrites(t *testing.T) {
	p := compileTFLite(t, tt.File(streaming), true)
	at := func(op string) int {
		return slices.IndexFunc(p.Graph.Nodes, func(n *graph.Node) bool { return n.Type == op })
	}
	if at("READ_VARIABLE") > at("ASSIGN_VARIABLE") || p.Peak() != 816 {
		t.Errorf("the order is %v with a peak of %d, want 816", p.OperatorOrders(), p.Peak())
	}
}

func TestReorderKeepsUnknownOperatorsInOrder(t *testing.T) {
	custom := func(in, out int32) tt.Operator {
		return tt.Operator{Code: tt.Custom, Name: "Mine", Inputs: []int32{in}, Outputs: []int32{out}}
	}
	wide := tt.Floats(100)
	file := tt.File(tt.Graph([]tt.Tensor{row, wide, wide, row, row, row}, custom(0, 1), custom(0, 2), custom(1, 3), custom(2, 4), tt.Op(tt.Add, 3, 4, 5)))
	if orders := compileTFLite(t, file, true).OperatorOrders(); len(orders) > 0 {
		t.Errorf("reordered to %v", orders)
	}
}

func TestReorderReachesIntoBodies(t *testing.T) {
	wide := tt.Floats(100)
	body := tt.Graph([]tt.Tensor{row, wide, wide, row, row, row},
		tt.Op(tt.Relu, 0, 1), tt.Op(tt.Relu, 0, 2), tt.Op(tt.Relu, 1, 3), tt.Op(tt.Relu, 2, 4), tt.Op(tt.Add, 3, 4, 5))
	for otherwise, want := range map[int32]bool{2: true, 1: false} { // a subgraph with two callers is left alone
		top := tt.Graph([]tt.Tensor{row, filled(typed(tt.Bool)), row}, tt.Op(tt.If, 1, 0, 2).With(tt.Table{0: int32(1), 1: otherwise}))
		if orders := compileTFLite(t, tt.File(top, body, rectifier), true).OperatorOrders(); (orders[1] != nil) != want {
			t.Errorf("with subgraph %d as the other branch, the orders are %v", otherwise, orders)
		}
	}
}
