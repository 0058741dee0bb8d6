package executorch

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/internal/graph"
	b "github.com/memstat/memstat/internal/graph/executorch/ptetest"
)

func delegating(data []byte) []byte {
	return b.File(b.Forward(192, b.Slots(0, 1), b.XNNPACK(data, 0, 1)))
}

// dense returns a delegate of one layer, with a change.
func dense(change func(*b.XNN)) []byte {
	var x b.XNN
	x.Dense(x.Input(1, 16), x.Weight("w", 16, 16), x.Output(1, 16))
	change(&x)
	return x.Bytes()
}

func fieldsOf(union b.Table) b.Table { return union[1].(b.Table) }

func TestXNNGraph(t *testing.T) {
	model, err := Read(delegating(dense(func(*b.XNN) {})), "", "model.ptd")
	if err != nil {
		t.Fatal(err)
	}
	file := model.Native.(*File)
	weights := NamedData{Key: "w", Bytes: 1024, External: true}
	want := []XNNNode{{
		Op: "FullyConnected",
		Inputs: []*XNNValue{
			{Type: graph.Float32, Sizes: []int64{1, 16}},
			{Type: graph.Float32, Sizes: []int64{16, 16}, Argument: -1, Static: true, Data: weights},
			nil,
		},
		Outputs: []*XNNValue{{Type: graph.Float32, Sizes: []int64{1, 16}, Argument: 1}},
	}}
	if diff := cmp.Diff(want, file.Methods[0].Delegates[0].XNNPACK.Nodes); diff != "" {
		t.Errorf("nodes (-want +got):\n%s", diff)
	}
	if len(model.Files) != 1 || model.StoredBytes != file.DelegateBytes+weights.Bytes {
		t.Errorf("the model has %d bytes of weights, with the files %q", model.StoredBytes, model.Files)
	}
}

func TestXNNPACKSaysWhichArgumentsAreOutputs(t *testing.T) {
	var x b.XNN
	input := x.Input(16)
	x.Node(b.XNNSigmoid, input, x.Output(16))
	x.Node(b.XNNSigmoid, input, x.Output(16))
	// With any other backend, the first output could be state.
	method := b.Forward(320, b.Slots(0, 1, 2, 0), b.XNNPACK(x.Bytes(), 0, 1, 2), b.Op(add, 1, 2, 3))
	want := []string{"0 [0,1)", "1 [0,2)", "2 [0,2)", "3 [1,2)"}
	if diff := cmp.Diff(want, describe(mustParse(t, b.File(method)).Methods[0])); diff != "" {
		t.Errorf("regions (-want +got):\n%s", diff)
	}
}

func TestDamagedDelegates(t *testing.T) {
	for want, data := range map[string][]byte{
		`"forward", delegate 0: the XNNPACK file is truncated`: b.Sigmoid()[:60],

		"lacks the identifier XN01":  bytes.Replace(b.Sigmoid(), []byte("XN01"), []byte("TFL3"), 1),
		"refers to value 9":          dense(func(x *b.XNN) { x.Node(b.XNNSigmoid, 0, 9) }),
		"refers to weight 5":         dense(func(x *b.XNN) { fieldsOf(x.Values[1])[3] = int32(5) }),
		"node 1 is empty":            dense(func(x *b.XNN) { x.Nodes = append(x.Nodes, b.Table{}) }),
		"negative or too large":      dense(func(x *b.XNN) { x.Inner(1<<30, 1<<30) }),
		"a tensor has 1000 dim":      dense(func(x *b.XNN) { x.Inner(make([]int32, 1000)...) }),
		"a name of 2000 bytes":       dense(func(x *b.XNN) { x.Weight(strings.Repeat("w", 2000), 1) }),
		"to a delegate that takes 3": dense(func(x *b.XNN) { x.Output(1) }),
		"it has no output":           new(b.XNN).Bytes(),
	} {
		if _, err := Parse(delegating(data)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want one with %q", err, want)
		}
	}
	whole := b.Sigmoid()
	for size := range len(whole) {
		if _, err := Parse(delegating(whole[:size])); err == nil {
			t.Errorf("the first %d of a delegate's %d bytes were accepted", size, len(whole))
		}
	}
}

func TestNewerDelegatesAreNoError(t *testing.T) {
	for want, data := range map[string][]byte{
		`the format "XN02"`:       bytes.Replace(b.Sigmoid(), []byte("XN01"), []byte("XN02"), 1),
		"an operator of kind 120": dense(func(x *b.XNN) { x.Node(120, 0, 2) }),
		"the element type 99":     dense(func(x *b.XNN) { fieldsOf(x.Values[0])[b.XNNTypeSlot] = int32(99) }),
	} {
		if g := mustParse(t, delegating(data)).Methods[0].Delegates[0].XNNPACK; g.Unknown != want || g.Nodes != nil {
			t.Errorf("got %+v, want no more than %q", g, want)
		}
	}
}

// FuzzXNNGraph tries the reader alone, which is many times quicker than a whole report.
func FuzzXNNGraph(f *testing.F) {
	for kind := range int8(len(xnnOperators)) {
		f.Add(dense(func(x *b.XNN) { x.Node(kind, 0, 1, 2, 2) }))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := Parse(delegating(data))
		if err != nil {
			return
		}
		for _, n := range file.Methods[0].Delegates[0].XNNPACK.Nodes {
			if n.Inputs[0] == nil || slices.Contains(n.Outputs, nil) {
				t.Errorf("the node %+v lacks an operand", n)
			}
		}
	})
}
