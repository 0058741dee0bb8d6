package graph_test

import (
	"fmt"
	"log"

	"github.com/memstat/memstat"
	"github.com/memstat/memstat/graph"
)

// A small classifier, with a batch of any size.
func Example() {
	g := &graph.Graph{Name: "classifier"}
	x := g.Input("image", "float32", "batch", 3, 32, 32)
	x = g.Node("Conv", "features", graph.Attrs{"strides": []int{2, 2}}, x, g.Constant("filters", "float32", 16, 3, 2, 2))
	x = g.Node("Reshape", "flat", nil, x, g.Ints("rows", 0, -1))
	x = g.Node("MatMul", "scores", nil, x, g.Constant("classes", "float32", 4096, 10))
	g.Output(x)

	model, err := memstat.FromGraph(g)
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()
	compiled, err := model.Compile(memstat.Options{Target: "plain", Dims: map[string]int64{"batch": 4}})
	if err != nil {
		log.Fatal(err)
	}
	report, err := compiled.Report()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Weights.StoredBytes, "bytes of weights;", report.Peak.Bytes, "live at", report.Peak.Node)
	// Output: 164624 bytes of weights; 131072 live at flat
}
