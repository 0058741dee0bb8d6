package ops_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/kernel"
	"github.com/memstat/memstat/internal/graph/ops"
)

// attributeKinds finds in the package's source each attribute that a rule reads, and the method that reads it.
func attributeKinds(t *testing.T) (found [][]string) {
	files, _ := filepath.Glob("*.go")
	reads := regexp.MustCompile(`c\.(Int|Ints|Flag|Count|TypeAttr|Known|KnownInt|[sS]izes?|count|Reals|Text)\("(\w+)"`)
	for _, file := range files {
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		found = append(found, reads.FindAllStringSubmatch(string(source), -1)...)
	}
	return found
}

type chance struct{ *rand.Rand }

func pick[T any](r chance, options ...T) T { return options[r.IntN(len(options))] }

func (r chance) number() int64 {
	if r.IntN(12) == 0 {
		return pick[int64](r, math.MinInt64, math.MaxInt64, 1<<32, -7, 100)
	}
	return pick[int64](r, -1, 0, 1, 1, 1, 2, 2, 3)
}

func (r chance) numbers(n int, next func() int64) []int64 {
	list := make([]int64, n)
	for i := range list {
		list[i] = next()
	}
	return list
}

func (r chance) attribute(method string) any {
	switch method {
	case "Text":
		layouts := []string{"NHWC", "OHWI", "GOIHW"}
		modes := []string{"", "SAME_UPPER", "VALID", "none", "not_larger", "bidirectional"}
		equations := []string{"ij,jk", "...i->i.", "i...j,..."}
		return pick(r, slices.Concat(layouts, modes, equations)...)
	case "Reals":
		return []float64{1, 0.3, math.Inf(1), math.NaN()}[:r.IntN(5)]
	case "Ints", "Known", "Sizes", "sizes":
		return r.numbers(r.IntN(5), r.number)
	}
	return r.number()
}

// model returns one node of an operator with arbitrary operands, whose result another node needs as a shape.
func (r chance) model(op graph.Op, attrs graph.Attrs) *graph.Model {
	n := &graph.Node{Op: op, Attrs: attrs}
	g := &graph.Graph{Nodes: []*graph.Node{n}}
	rank := r.IntN(6)
	for i := range pick(r, 0, 1, 1, 2, 2, 3, 4, 5, 9) {
		size := func() int64 { return pick[int64](r, 0, 1, 1, 2, 2, 2, 3) }
		shape := r.numbers(pick(r, rank, rank, 0, 1, r.IntN(6)), size)
		x := graph.NewTensor(pick(r, graph.Int64, graph.Int64, graph.Float32, graph.Bool, graph.Uint8), shape...)
		for j := range x.Len() {
			x.SetInt(j, r.number())
		}
		v := graph.Stored(fmt.Sprint("x", i), x)
		switch r.IntN(10) {
		case 0:
			v = nil
		case 1, 2:
			v.Weight = nil
			g.Inputs = append(g.Inputs, v)
		}
		n.Inputs = append(n.Inputs, v)
	}
	for i := range pick(r, 0, 1, 1, 1, 1, 2, 3, 4) {
		var v *graph.Value
		if r.IntN(10) > 0 {
			v = &graph.Value{Name: fmt.Sprint("y", i), Producer: n}
			g.Nodes = append(g.Nodes, &graph.Node{Op: "ConstantOfShape", Inputs: []*graph.Value{v}})
		}
		n.Outputs = append(n.Outputs, v)
	}
	return &graph.Model{Graph: g}
}

func TestRulesSurviveAnyNode(t *testing.T) {
	r := chance{rand.New(rand.NewPCG(1, 2))}
	kinds := attributeKinds(t)
	var attrs []graph.Attrs
	for range 500 {
		set := graph.Attrs{}
		share := pick(r, 2, 5, 50)
		for _, kind := range kinds {
			if r.IntN(share) == 0 {
				set[kind[2]] = r.attribute(kind[1])
			}
		}
		attrs = append(attrs, set)
	}
	for _, op := range ops.Names() {
		t.Run(string(op), func(t *testing.T) {
			for range 100 {
				inferred, err := ops.Infer(r.model(op, pick(r, attrs...)), ops.Options{Kernels: kernel.Builtin})
				if err != nil {
					continue
				}
				for _, v := range inferred.Graph.Values() {
					sizes := inferred.Env.Binding().Sizes(v.Shape)
					if slices.ContainsFunc(sizes, func(n int64) bool { return n < 0 }) {
						t.Fatalf("%q has the shape %v", v.Name, sizes)
					}
				}
			}
		})
	}
}
