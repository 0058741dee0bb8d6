package tflite

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/memstat/memstat/internal/graph"
)

// positionAttr is the attribute that holds a node's place in the file: its subgraph and its index there.
const positionAttr = "position"

func key(subgraph, index int64) string {
	return strconv.FormatInt(subgraph, 10) + ":" + strconv.FormatInt(index, 10)
}

// Original returns the key of the file's tensor that a value stands for. A subgraph is
// read once for each operator that calls it, and later copies have keys such as 1:5#2.
func Original(key string) string {
	original, _, _ := strings.Cut(key, "#")
	return original
}

// Index returns the index of a tensor in its subgraph.
func Index(key string) int {
	_, digits, _ := strings.Cut(Original(key), ":")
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

// Position returns the subgraph of a node that was read from a TFLite file, and its index there.
func Position(n *graph.Node) (subgraph, index int, ok bool) {
	if at := graph.Attr[[]int64](n, positionAttr, nil); len(at) == 2 {
		return int(at[0]), int(at[1]), true
	}
	return 0, 0, false
}

// Variable returns the name of the resource variable that a node makes a handle to, reads or assigns.
// It is "" for any other node, and where the handle comes from outside the subgraph.
func Variable(n *graph.Node) string {
	if handle := n.Input(0); handle != nil && handle.Producer != nil && (n.Type == "READ_VARIABLE" || n.Type == "ASSIGN_VARIABLE") {
		n = handle.Producer
	}
	if n.Type != "VAR_HANDLE" {
		return ""
	}
	return graph.Attr(n, "variable", "")
}
