package tflite

import "github.com/memstat/memstat/internal/graph/ops"

// A reach ties the rows of a layer's input and output together. Row i of one touches span rows of the other,
// from i×stride - before on. The one is the output, unless the layer enlarges the image.
type reach struct {
	stride, span, before int64
	enlarges             bool
	overhang             int64 // the rows that an enlargement makes beyond a stride for each
}

// sameRows is the reach of an element-wise layer.
var sameRows = reach{stride: 1, span: 1}

func reachOf(need ops.Need) reach {
	if need.Access == ops.Sliced {
		return sameRows
	}
	w := need.Window
	span := (w.Kernel-1)*w.Dilation + 1
	return reach{stride: w.Stride, span: span, before: w.Before.Peek().Hi, enlarges: need.Access == ops.Spread}
}

// source returns the band of the input that a band of the output needs.
// It fails if that would not move by a whole number of rows.
func (r reach) source(out band) (in band, even bool) {
	if !r.enlarges {
		return band{first: out.first*r.stride - r.before, rows: (out.rows-1)*r.stride + r.span, step: out.step * r.stride}, true
	}
	first := ceilDiv(out.first+r.before-r.span+1, r.stride)
	last := floorDiv(out.end()-1+r.before, r.stride)
	return band{first: first, rows: last - first + 1, step: out.step / r.stride}, out.step%r.stride == 0
}

// aligned moves the end of a band of the output down as far as it can go without needing another row of the input.
func (r reach) aligned(end int64) int64 {
	if !r.enlarges {
		return end
	}
	return ceilDiv(end+r.before, r.stride)*r.stride - r.before
}

// made returns the rows that an enlargement makes of so many.
func (r reach) made(rows int64) int64 { return rows*r.stride + r.overhang }

// result returns what the kernel makes of the source of a band. An enlargement makes more than the band,
// since it takes the source for a whole image. The further rows are wrong, and must be cut off.
func (r reach) result(source, wanted band) band {
	if !r.enlarges {
		return wanted
	}
	return band{first: source.first * r.stride, rows: r.made(source.rows), step: wanted.step}
}
