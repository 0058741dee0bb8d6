package openvino

import (
	_ "embed"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/kernel"
	"github.com/memstat/memstat/internal/graph/ops"
)

//go:embed testdata/layers.txt
var layersFile string

func layerCases() []string { return strings.Split(strings.TrimSpace(layersFile), "\n")[2:] }

// single writes the network of one line of layers.txt, with no shapes on the layer's outputs.
func single(line string) (d *draft, want []string) {
	parts := strings.Split(line, " | ")
	d = &draft{}
	want = strings.Fields(parts[2])
	var outputs []string
	for _, tensor := range want {
		elements, _, _ := spelling(tensor)
		outputs = append(outputs, elements+"[...]")
	}
	return d.results(d.layer(parts[0], d.sources(strings.Fields(parts[1])...), outputs...)...), want
}

func TestLayers(t *testing.T) {
	untested := LayerTypes()
	for _, line := range layerCases() {
		name := strings.Fields(line)[0]
		delete(untested, name)
		t.Run(name, func(t *testing.T) {
			t.Log(line)
			d, want := single(line)
			checkTensors(t, infer(t, d.read(t)).Outputs, want...)
		})
	}
	for name, op := range untested {
		if op != graph.If && op != graph.Loop && !ops.Lookup(op).Varies {
			t.Errorf("layers.txt has no case of %s", name)
		}
	}
}

// TestContents covers the layers whose meaning needs more than their operator's usual kernel.
func TestContents(t *testing.T) {
	const sdpa = "ScaledDotProductAttention opset13"
	for line, want := range map[string][]float64{
		"Divide opset1 | i64[2]=7,-7 i64[]=2 | i64":                                               {3, -4},
		"Divide opset1 m_pythondiv=false | i64[2]=7,-7 i64[]=2 | i64":                             {3, -3},
		"Round opset5 mode=half_away_from_zero | f32[2]=2.5,-0.5 | f32":                           {3, -1},
		"Range opset4 output_type=i32 | f32[]=0.9 f32[]=3.9 f32[]=1.9 | i32":                      {0, 1, 2},
		"PReLU opset1 | f32[1,2,2]=-1,-1,-1,-1 f32[2]=2,3 | f32":                                  {-2, -2, -3, -3},
		"HardSigmoid opset1 | f32[1]=1 f32[]=0.25 f32[]=0.125 | f32":                              {0.375},
		"Selu opset1 | f32[1]=3 f32[1]=1 f32[1]=2 | f32":                                          {6},
		"MVN opset6 eps=0 eps_mode=INSIDE_SQRT | f32[2,2]=1,3,9,5 i64[1]=-1 | f32":                {-1, 1, 1, -1},
		"Pad opset12 pad_mode=constant | i64[3]=1,2,3 i64[1]=-1 i64[1]=2 i64[]=9 | i64":           {2, 3, 9, 9},
		"ScatterUpdate opset3 | i64[2,2]=1,2,3,4 i64[1]=1 i64[2,1]=8,9 i64[]=1 | i64":             {1, 8, 3, 9},
		"ScatterElementsUpdate opset3 | i64[1,2]=1,2 i64[1,1]=1 i64[1,1]=8 i64[]=1 | i64":         {1, 8},
		"StridedSlice opset1 end_mask=1 | i64[4]=1,2,3,4 i64[1]=-2 i64[1]=0 i64[1]=-2 | i64":      {3, 1},
		"StridedSlice opset1 shrink_axis_mask=1 | i64[3]=1,2,3 i64[1]=-1 i64[1]=0 i64[1]=1 | i64": {3},

		sdpa + " | f32[1,1,1]=0 f32[1,2,1]=1,9 f32[1,2,1]=2,8 | f32":                       {5},
		sdpa + " | f32[1,1,1,1]=5 f32[1,1,2,1]=1,9 f32[1,1,2,1]=2,4 f32[]=0 f32[]=0 | f32": {3},
	} {
		d, _ := single(line)
		n := infer(t, d.read(t)).Nodes[0]
		shape, _ := n.Outputs[0].Shape.Ints()
		c := &ops.Context{Node: n, In: make([]graph.Tensor, len(n.Inputs))}
		c.Out = []graph.Tensor{graph.NewTensor(n.Outputs[0].Type, shape...)}
		c.Scratch = func(n int) []byte { return make([]byte, n) }
		for i, v := range n.Inputs {
			if v != nil {
				c.In[i], _ = v.Load() // a fault shows as a missing input
			}
		}
		if err := c.Do(kernel.Builtin[n.Op]); err != nil {
			t.Fatalf("%s: %v", line, err)
		}
		var got []float64
		for i := range c.Out[0].Len() {
			got = append(got, c.Out[0].Float(i))
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", line, diff)
		}
	}
}
