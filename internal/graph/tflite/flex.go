package tflite

import (
	"bytes"

	"github.com/memstat/memstat/internal/graph"
)

// The FlexBuffers types that are read.
const flexInt, flexUint, flexMap, flexBool = 1, 2, 9, 26

// flexInts returns the integers of a FlexBuffers map, which is how custom operators
// keep their options by convention. Options in any other form give nothing.
func flexInts(data []byte) graph.Attrs {
	const longestKey, mostKeys = 64, 64
	f := newFile(data)
	end := int64(len(data))
	back := func(pos, width int64) int64 { return pos - f.Unsigned(pos, width) }
	rootWidth := f.Unsigned(end-1, 1)
	root := f.Unsigned(end-2, 1) // its type, and in the lowest bits its width
	if root>>2 != flexMap {
		return graph.Attrs{}
	}
	width := int64(1) << (root & 3)
	values := back(end-2-rootWidth, rootWidth)
	// Three fields come before a map's values.
	keys := back(values-3*width, width)
	keyWidth := f.Unsigned(values-2*width, width)
	n := f.Unsigned(values-width, width)
	attrs := graph.Attrs{}
	for i := range min(n, mostKeys) {
		start := back(keys+i*keyWidth, keyWidth)
		key, _, _ := bytes.Cut(f.At(start, min(end-start, longestKey)), []byte{0})
		switch f.Unsigned(values+n*width+i, 1) >> 2 {
		case flexInt:
			attrs[string(key)] = f.Signed(values+i*width, width)
		case flexUint, flexBool:
			attrs[string(key)] = f.Unsigned(values+i*width, width)
		}
	}
	if f.Err != nil {
		return graph.Attrs{}
	}
	return attrs
}
