package ops_test

import (
	"slices"
	"testing"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/kernel"
	. "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
	"github.com/memstat/memstat/internal/graph/ops"
)

// chunked returns a loop that slices its input into chunks of 32 rows, with a halo, and joins them again.
func chunked(in, out, halo string) []Part {
	name := func(word string) string { return out + "." + word }
	body := Graph(
		Input(name("i"), graph.Int64), Input(name("go"), graph.Bool), ShapelessInput(name("sofar"), graph.Float32),
		Node("Mul", name("i")+" chunk", name("first")),
		Node("Sub", name("first")+" "+halo, name("above")),
		Node("Max", name("above")+" zero", name("start")),
		Node("Sum", name("first")+" chunk "+halo, name("end")),
		Node("Slice", in+" "+name("start")+" "+name("end")+" zero", name("piece")),
		Node("Concat", name("sofar")+" "+name("piece"), name("more"), "axis", 0),
		Output(name("go")+" "+name("more")))
	return []Part{
		Node("Shape", in, name("rows"), "end", 1),
		Node("Add", name("rows")+" almost", name("padded")),
		Node("Div", name("padded")+" chunk", name("trips")),
		Node("Loop", name("trips")+" true empty", out, "body", body),
	}
}

func TestABodyFollowsItsCounter(t *testing.T) {
	yes := graph.Tensor{Type: graph.Bool, Data: []byte{1}}
	model := Model(18, slices.Concat([]Part{
		Input("x", graph.Float32, "rows", 8), Ints("chunk", 32), Ints("almost", 31), Ints("zero", 0), Ints("halo", 4),
		Weight("true", yes), Zeros("empty", graph.Float32, 0, 8),
	}, chunked("x", "y", "zero"), chunked("y", "z", "halo"), []Part{Output("z")})...)
	inferred, err := ops.Infer(Read(t, model), ops.Options{Dims: map[string]int64{"rows": 100}, Kernels: kernel.Builtin})
	if err != nil {
		t.Fatal(err)
	}
	// With halos, the pieces have 36, 40, 40 and 8 rows.
	want := map[string]string{"y.piece": "[≤32,8]", "y": "[100,8]", "z.piece": "[≤40,8]", "z": "[124,8]"}
	for _, v := range inferred.Graph.Values() {
		if shape, named := want[v.Name]; named && v.Shape.String() != shape {
			t.Errorf("%s has the shape %v, want %s", v.Name, v.Shape, shape)
		}
	}
	if b, ok := inferred.Env.Bind(map[string]int64{"rows": 110}); !ok || b.Sizes(inferred.Graph.Outputs[0].Shape)[0] != 134 {
		t.Errorf("at 110 rows the answers hold: %v; want that, and a result of 134 rows", ok)
	}
}
