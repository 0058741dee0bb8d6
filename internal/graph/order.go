package graph

import (
	"container/heap"
	"fmt"
	"slices"
)

// Sort puts every node after the nodes it reads from, in g and in its bodies, and otherwise
// keeps the order it has: the earliest node that is ready goes next.
func (g *Graph) Sort() error {
	producer := make(map[*Value]int, len(g.Nodes))
	for i, n := range g.Nodes {
		for _, v := range n.Outputs {
			if _, twice := producer[v]; twice && v != nil {
				const refusal = "tensor %q is written twice, the second time by %v; export the model again"
				return fmt.Errorf(refusal, v.Name, n)
			}
			producer[v] = i
		}
		for _, b := range n.Bodies {
			if err := b.Sort(); err != nil {
				return err
			}
		}
	}
	waits, readers := make([]int, len(g.Nodes)), make([][]int, len(g.Nodes))
	var ready indexHeap
	for i, n := range g.Nodes {
		for _, v := range n.Reads() {
			if p, ok := producer[v]; ok {
				waits[i]++
				readers[p] = append(readers[p], i)
			}
		}
		if waits[i] == 0 {
			ready = append(ready, i)
		}
	}
	sorted := make([]*Node, 0, len(g.Nodes))
	for len(ready) > 0 {
		i := heap.Pop(&ready).(int)
		sorted = append(sorted, g.Nodes[i])
		for _, r := range readers[i] {
			waits[r]--
			if waits[r] == 0 {
				heap.Push(&ready, r)
			}
		}
	}
	if stuck := slices.IndexFunc(waits, func(n int) bool { return n > 0 }); stuck >= 0 {
		return fmt.Errorf("%v waits on a cycle of nodes that feed each other; export the model again", g.Nodes[stuck])
	}
	g.Nodes = sorted
	return nil
}

type indexHeap []int

func (h indexHeap) Len() int           { return len(h) }
func (h indexHeap) Less(i, j int) bool { return h[i] < h[j] }
func (h indexHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *indexHeap) Push(x any)        { *h = append(*h, x.(int)) }
func (h *indexHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

// Check verifies what passes must preserve in an inferred graph: each value is written
// once, knows its producer, and is read only afterwards. Constants need no producer in the graph.
func Check(g *Graph) error { return check(g, map[*Value]bool{}) }

func check(g *Graph, ready map[*Value]bool) error {
	for _, v := range slices.Concat(g.Inputs, g.Others) {
		ready[v] = v.Producer == nil
	}
	read := func(reader any, values []*Value) error {
		for _, v := range values {
			if v != nil && !ready[v] && v.Kind != Constant {
				return fmt.Errorf("%v reads %q before anything writes it", reader, v.Name)
			}
		}
		return nil
	}
	for _, n := range g.Nodes {
		if err := read(n, n.Inputs); err != nil {
			return err
		}
		for _, b := range n.Bodies {
			if b.Skipped {
				continue
			}
			if err := check(&b.Graph, ready); err != nil {
				return err
			}
		}
		for _, v := range n.Outputs {
			if v != nil && (ready[v] || v.Producer != n) {
				return fmt.Errorf("%v writes %q, which has another producer", n, v.Name)
			}
			ready[v] = true
		}
	}
	return read("the graph's output", g.Outputs)
}
