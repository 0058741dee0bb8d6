package tflite

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/memstat/memstat/internal/graph"
)

func key(subgraph, index int64) string {
	return strconv.FormatInt(subgraph, 10) + ":" + strconv.FormatInt(index, 10)
}

// Index returns the index of a tensor in its subgraph.
func Index(key string) int {
	_, digits, _ := strings.Cut(graph.Original(key), ":")
	index, _ := strconv.Atoi(digits)
	return index
}

// CompareKeys orders the keys of tensors as the file does.
func CompareKeys(a, b string) int {
	number := func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) }
	subgraphA, indexA, _ := strings.Cut(a, ":")
	subgraphB, indexB, _ := strings.Cut(b, ":")
	return cmp.Or(number(subgraphA, subgraphB), number(indexA, indexB))
}

// Variable returns the name of the resource variable that a node makes a handle to, reads or assigns.
// It is "" for any other node, and where the handle comes from outside the subgraph.
func Variable(n *graph.Node) string {
	usesHandle := View(n).Is(ReadVariable, AssignVariable)
	if handle := n.Input(0); usesHandle && handle != nil && handle.Producer != nil {
		n = handle.Producer
	}
	if !View(n).Is(VarHandle) {
		return ""
	}
	return graph.Attr(n, "variable", "")
}

// markTouches says which resource variable a node reads or assigns. Making a handle to one touches nothing.
// Nor does decoding weights, but it may put them in memory that the next decoding uses again.
func markTouches(n *graph.Node) {
	switch name := Variable(n); {
	case View(n).Is(Decode):
		n.Attrs[graph.AttrTouches] = []string{}
		n.Attrs[graph.AttrTransient] = int64(1)
	case name == "":
	case View(n).Is(VarHandle):
		n.Attrs[graph.AttrTouches] = []string{}
	default:
		n.Attrs[graph.AttrTouches] = []string{"resource " + name}
	}
}
