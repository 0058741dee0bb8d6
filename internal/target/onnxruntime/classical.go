package onnxruntime

import (
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/sat"
)

// What the operators of ai.onnx.ml take for each entry of their attributes, at the peak of loading. The file's
// message, the graph's node and the kernel each have a copy, and glibc keeps most of what is freed afterwards.
// They are fitted to recorded ensembles of up to 614,000 nodes, and to the other models of testdata/recorded.csv.
const (
	treeNodeBytes   = 400
	leafWeightBytes = 150 // for each class or target of each leaf
	leafBytes       = 200 // in TreeEnsemble, whose leaves are not among its nodes
	numberBytes     = 16  // in any other operator's lists
	textBytes       = 160
)

func isClassical(n *graph.Node) bool { return n.Domain == "ai.onnx.ml" }

// attributeBytes returns the RAM that the weights in a node's attributes take.
func attributeBytes(n *graph.Node) int64 {
	if !isClassical(n) {
		return 0
	}
	if nodes := ops.TableLen(n, "nodes_featureids"); nodes > 0 {
		return nodes*treeNodeBytes +
			ops.TableLen(n, "class_ids", "target_ids")*leafWeightBytes +
			ops.TableLen(n, "leaf_targetids")*leafBytes
	}
	var total int64
	for name, value := range n.Attrs {
		each := int64(numberBytes)
		if _, isText := value.([]string); isText {
			each = textBytes
		}
		total = sat.Sum(total, ops.TableLen(n, name)*each)
	}
	return total
}
