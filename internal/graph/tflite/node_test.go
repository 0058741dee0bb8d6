package tflite

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/internal/graph"
	tt "github.com/memstat/memstat/internal/graph/tflite/tflitetest"
)

func TestView(t *testing.T) {
	image := tt.Tensor{Shape: []int32{1, 6, 9, 2}, Type: tt.Int8, Scales: []float32{0.5}, ZeroPoint: -3}
	filter := tt.Tensor{Shape: []int32{2, 3, 2, 2}, Type: tt.Int8, Data: make([]byte, 24), Scales: []float32{2, 4}}
	options := tt.Table{1: int32(1), 2: int32(2), 3: int8(FusedRelu6), 4: int32(4)}
	m, err := Read(tt.File(tt.Graph([]tt.Tensor{image, filter, tt.Ints(7, -1), image},
		tt.Op(Conv2D.Code(), 0, 1, -1, 2, 3).With(options))))
	if err != nil {
		t.Fatal(err)
	}
	n := View(m.Graph.Nodes[0])
	ints, _ := n.In(3).Ints()
	for name, c := range map[string][2]any{
		"operator":     {true, n.Is(Add, Conv2D)},
		"no producer":  {false, View(n.In(0).Producer).Is(Conv2D)},
		"activation":   {FusedRelu6, n.Activation()},
		"windows":      {[]Window{{3, 2, 1, true}, {2, 1, 4, true}}, n.Windows()},
		"sizes":        {[]int64{1, 6, 9, 2}, n.In(0).Sizes()},
		"absent":       {false, n.In(2).Present() || n.Out(1).Present()},
		"contents":     {[]int64{7, -1}, ints},
		"quantization": {graph.Quantization{Scales: 1, ZeroPoints: 1, Scale: 0.5, ZeroPoint: -3}, n.Out(0).Quantization},
		"per channel":  {graph.Quantization{Scales: 2, ZeroPoints: 2, Scale: 2}, n.In(1).Quantization},
	} {
		if diff := cmp.Diff(c[0], c[1]); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestWindow(t *testing.T) {
	for _, c := range []struct {
		Window
		in   int64
		want [3]int64 // outputs, and the padding before and after
	}{
		{Window{3, 2, 1, true}, 6, [3]int64{3, 0, 1}},
		{Window{3, 2, 1, true}, 7, [3]int64{4, 1, 1}},
		{Window{3, 1, 2, true}, 5, [3]int64{5, 2, 2}},
		{Window{3, 2, 1, false}, 6, [3]int64{2, 0, 0}},
		{Window{1, 3, 1, true}, 6, [3]int64{2, 0, 0}},
	} {
		before, after := c.Padding(c.in)
		if got := [3]int64{c.Outputs(c.in), before, after}; got != c.want {
			t.Errorf("%+v on %d gives %v, want %v", c.Window, c.in, got, c.want)
		}
	}
}
