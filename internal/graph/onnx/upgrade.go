package onnx

import (
	"math"
	"slices"

	"github.com/memstat/memstat/internal/graph"
)

// upgrades restate the old versions of operators in the newest. An argument that
// only moved from an attribute to an input needs none, since rules accept both.
var upgrades = map[string]struct {
	before int64 // the first operator set that needs no upgrade
	apply  func(*graph.Node)
}{
	"Softmax":    {13, flattenedAxes},
	"LogSoftmax": {13, flattenedAxes},
	"Hardmax":    {13, flattenedAxes},
	"Upsample":   {math.MaxInt64, resizeByScales},
	"Resize":     {11, resizeByScales},
	"DFT":        {20, func(n *graph.Node) { setDefault(n, "axis", int64(1)) }},
	"Dropout":    {10, func(n *graph.Node) { set(n, "mask_like_input", int64(1)) }},
	"RoiAlign":   {16, func(n *graph.Node) { setDefault(n, "coordinate_transformation_mode", "output_half_pixel") }},
}

// typeAttributes name an element type by its number.
var typeAttributes = []string{"to", "dtype", "output_dtype", "output_datatype"}

// upgrade puts a node of the default domain into the form that the vocabulary has.
func (r *reader) upgrade(n *graph.Node, opset int64) {
	if u, ok := upgrades[n.Type]; ok && opset < u.before {
		u.apply(n)
	}
	for _, name := range typeAttributes {
		if number := graph.Attr(n, name, int64(0)); number != 0 && elementType(uint64(number)) == graph.Undefined {
			r.failf("%v makes element type %d, which this memstat does not know", n, number)
		}
	}
	switch n.Type {
	case "Constant":
		r.constant(n)
	case "If":
		r.branches(n)
	case "Loop":
		r.loop(n)
	case "SequenceMap":
		r.sequenceMap(n)
	case "Scan":
		if opset < 9 {
			r.batchedScan(n)
		} else {
			r.scan(n)
		}
	}
}

func setDefault(n *graph.Node, name string, value any) {
	if _, ok := n.Attrs[name]; !ok {
		set(n, name, value)
	}
}

// flattenedAxes marks a softmax that runs over all the axes from its own to the last.
func flattenedAxes(n *graph.Node) {
	setDefault(n, "axis", int64(1))
	set(n, "flatten", int64(1))
}

// resizeByScales makes room for the region of interest, and names the old way of sampling.
func resizeByScales(n *graph.Node) {
	if len(n.Inputs) > 1 {
		n.Inputs = slices.Insert(n.Inputs, 1, nil)
	}
	set(n, "coordinate_transformation_mode", "asymmetric")
	set(n, "nearest_mode", "floor")
}
