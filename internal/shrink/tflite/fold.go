package tflite

import (
	"bytes"
	"slices"

	lite "github.com/memstat/memstat/internal/graph/tflite"
)

// foldPads returns the network without each PAD that the convolutions after it can do themselves, and their number.
// Exporters write such a PAD before a VALID convolution, where it costs a second copy of the image.
func (n *network) foldPads() (patch *lite.Subgraph, folded int) {
	patch = n.patch(nil)
	for i, l := range n.layers {
		if !n.canFold(l) {
			continue
		}
		for _, reader := range l.outputs[0].readers {
			conv := n.layers[reader].Clone()
			conv.Inputs[0] = l.Inputs[0]
			conv.Sliding = &lite.Sliding{Same: true, RowStride: n.layers[reader].node.Windows()[0].Stride}
			patch.Operators[reader] = conv
		}
		patch.Operators[i] = nil
		folded++
	}
	patch.Operators = slices.DeleteFunc(patch.Operators, func(o *lite.Operator) bool { return o == nil })
	return patch, folded
}

// canFold reports whether a layer pads an image with zeros, just as SAME would for all that read the result.
func (n *network) canFold(l *layer) bool {
	if !l.node.Is(lite.Pad, lite.PadV2) || l.rows == nil {
		return false
	}
	amounts, fill, _ := paddingOf(l)
	x, y := l.Inputs[0], l.outputs[0]
	isSpatial := amounts[batchAxis] == [2]int64{} && amounts[channelAxis] == [2]int64{}
	if !isSpatial || !bytes.Equal(fill, zeroOf(x)) || y.last == len(n.layers) || len(y.readers) == 0 {
		return false
	}
	for _, reader := range y.readers {
		conv := n.layers[reader]
		if !conv.node.Is(lite.Conv2D, lite.DepthwiseConv2D) || conv.rows == nil {
			return false
		}
		// ESP-NN overruns the scratch of a depthwise convolution that is padded before only one of its axes.
		if conv.Op == lite.DepthwiseConv2D && (amounts[rowAxis][0] == 0) != (amounts[columnAxis][0] == 0) {
			return false
		}
		// The windows must start at the same place, and be as many. What lies past the end is then zero either way.
		for i, w := range conv.node.Windows() {
			axis, wasSame := rowAxis+i, w.Same
			w.Same = true
			before, _ := w.Padding(x.Shape[axis])
			if wasSame || before != amounts[axis][0] || w.Outputs(x.Shape[axis]) != conv.Outputs[0].Shape[axis] {
				return false
			}
		}
	}
	return true
}
