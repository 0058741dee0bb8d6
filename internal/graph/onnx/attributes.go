package onnx

import "github.com/memstat/memstat/internal/graph"

// leastOpaqueTable is the size from which the attributes of an unknown operator count as weights, not as options.
const leastOpaqueTable = 1024

// countTables counts the weights in a node's attributes. Classical models
// hold all their trees, coefficients and vocabularies so.
func (r *reader) countTables(n *graph.Node) {
	known := n.Domain == classical || n.Type == "TfIdfVectorizer"
	opaque := n.Op == ""
	if !known && !opaque {
		return
	}
	var size int64
	for name, value := range n.Attrs {
		if text, single := value.(string); single && opaque {
			size += int64(len(text)) // such as a vocabulary, or a compiled network
		} else if name != "nodes_modes" { // names of comparisons, which no runtime keeps as text
			size += tableBytes(value)
		}
	}
	if known || size >= leastOpaqueTable {
		r.tables += size
		r.store(size, n.Label())
	}
}

// tableBytes returns the size of an attribute that is a list or a tensor, in the types that ONNX gives it.
func tableBytes(attribute any) (size int64) {
	switch a := attribute.(type) {
	case []int64:
		size = 8 * int64(len(a))
	case []float64:
		size = 4 * int64(len(a))
	case []string:
		for _, text := range a {
			size += int64(len(text))
		}
	case *graph.Value:
		size = min(a.Weight.Bytes, maxDense)
	}
	return size
}
