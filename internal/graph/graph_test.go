package graph

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// parse builds a graph from nodes such as "c=a,b". The value "in" is its input.
func parse(nodes ...string) *Graph {
	values := map[string]*Value{}
	value := func(name string) *Value {
		if values[name] == nil {
			values[name] = &Value{Name: name}
		}
		return values[name]
	}
	g := &Graph{Inputs: []*Value{value("in")}}
	for _, text := range nodes {
		out, ins, _ := strings.Cut(text, "=")
		n := &Node{Op: "Add", Outputs: []*Value{value(out)}}
		for name := range strings.SplitSeq(ins, ",") {
			n.Inputs = append(n.Inputs, value(name))
		}
		value(out).Producer = n
		g.Nodes = append(g.Nodes, n)
	}
	return g
}

func TestSortMovesOnlyWhatItMust(t *testing.T) {
	g := parse("d=b,c", "c=in", "b=a", "a=in", "e=in")
	if Check(g) == nil {
		t.Error("Check accepted unsorted nodes")
	}
	if err := g.Sort(); err != nil {
		t.Fatal(err)
	}
	var order []string
	for _, n := range g.Nodes {
		order = append(order, n.Label())
	}
	if diff := cmp.Diff([]string{"c", "a", "b", "d", "e"}, order); diff != "" {
		t.Errorf("order (-want +got):\n%s", diff)
	}
	if err := Check(g); err != nil {
		t.Error(err)
	}
}

func TestSortRefuses(t *testing.T) {
	for want, g := range map[string]*Graph{"cycle": parse("a=b", "b=a"), "written twice": parse("a=in", "a=in")} {
		if err := g.Sort(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Sort = %v, want %q", err, want)
		}
	}
}

func TestCloneKeepsCaptures(t *testing.T) {
	g := parse("kept=in", "inner=kept", "out=in")
	owner := g.Nodes[2]
	owner.Bodies = []*Body{{Graph: Graph{Nodes: []*Node{g.Nodes[1]}, Outputs: g.Nodes[1].Outputs}}}
	g.Nodes = []*Node{g.Nodes[0], owner}

	clone, count := g.Clone()
	reads := clone.Nodes[1].Reads()
	if count != 4 || len(reads) != 2 || reads[1] != clone.Nodes[0].Outputs[0] || reads[1] == g.Nodes[0].Outputs[0] {
		t.Errorf("the clone has %d values and its owner reads %v; want 4, and the clone of kept", count, reads)
	}
	if err := Check(clone); err != nil {
		t.Error(err)
	}
}

func TestTensorElements(t *testing.T) {
	for dtype := range numDTypes {
		if !dtype.Numeric() || dtype == Bool {
			continue
		}
		x := NewTensor(dtype, 2)
		x.SetInt(1, 100)
		x.SetFloat(0, 3)
		if x.Int(0) != 3 || x.Float(1) != 100 {
			t.Errorf("%v holds %d and %g, want 3 and 100", dtype, x.Int(0), x.Float(1))
		}
	}
	if got := NewTensor(Int4, 3, 5).Bytes(); got != 8 {
		t.Errorf("15 four-bit elements take %d bytes, want 8", got)
	}
}
