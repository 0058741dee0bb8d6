package graph

// Clone returns a copy of a graph that no pass has changed, with its values numbered
// from 0, and their count. Attributes, declarations and weights are shared with the original.
func (g *Graph) Clone() (*Graph, int) {
	c := cloner{make(map[*Value]*Value, len(g.Nodes))}
	clone := c.graph(g)
	return &clone, len(c.copies)
}

type cloner struct{ copies map[*Value]*Value }

func (c cloner) graph(g *Graph) Graph {
	clone := Graph{Name: g.Name, Inputs: c.values(g.Inputs), Nodes: make([]*Node, len(g.Nodes))}
	for i, n := range g.Nodes {
		clone.Nodes[i] = c.node(n)
	}
	clone.Outputs, clone.Others = c.values(g.Outputs), c.values(g.Others)
	return clone
}

func (c cloner) node(n *Node) *Node {
	clone := *n
	clone.Inputs = c.values(n.Inputs)
	clone.Outputs = c.values(n.Outputs)
	clone.Bodies = nil
	for _, v := range clone.Outputs {
		if v != nil {
			v.Producer = &clone
		}
	}
	for _, b := range n.Bodies {
		body := *b
		body.Graph = c.graph(&b.Graph)
		clone.Bodies = append(clone.Bodies, &body)
	}
	return &clone
}

func (c cloner) values(values []*Value) []*Value {
	clones := make([]*Value, len(values))
	for i, v := range values {
		if v == nil {
			continue
		}
		clones[i] = c.copies[v]
		if clones[i] == nil {
			clone := *v
			clone.ID = len(c.copies)
			clone.Producer = nil
			clones[i], c.copies[v] = &clone, &clone
		}
	}
	return clones
}
