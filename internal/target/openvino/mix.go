package openvino

import (
	"encoding/binary"
	"slices"

	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/internal/target"
)

// A span is all the sizes between two requests'. Sizes are taken not to fall as a dimension rises.
type span struct{ low, high dim.Binding }

// of returns the least and the most that e comes to.
func (s span) of(e dim.Expr) dim.Range {
	low, high := s.low.Range(e), s.high.Range(e)
	return dim.Range{Lo: max(min(low.Lo, high.Lo), 0), Hi: max(low.Hi, high.Hi)}
}

// A mix is every request that some traffic allows. It is known by its corners, so its size costs no time.
type mix struct {
	target.Traffic
	least, most []int64     // a value for each dimension
	largest     dim.Binding // the request that the other charges are for; in a log, it may not reach most
	whole       span
	requests    [][]int64     // the first of each in the log
	without     []dim.Binding // by dimension: that one at its smallest, and the others at their largest
}

func mixOf(r target.Request) mix {
	m := mix{Traffic: r.Traffic, largest: r.Binding, whole: span{r.Binding, r.Binding}}
	if len(m.Dims) == 0 {
		return m
	}
	for _, d := range m.Dims {
		m.least = append(m.least, valueAt(d, 0))
		m.most = append(m.most, d.Largest)
	}
	m.requests = distinct(m.Log)
	m.whole = span{m.Bind(m.least), m.Bind(m.most)}
	for d := range m.Dims {
		m.without = append(m.without, m.with(m.most, d, m.least[d]))
	}
	return m
}

// valueAt returns the i'th smallest value of a dimension.
func valueAt(d target.Varying, i int64) int64 {
	if d.Values != nil {
		return d.Values[i]
	}
	return min(i+1, d.Largest)
}

// with returns the sizes of a request once one of its dimensions has another value.
func (m mix) with(request []int64, d int, value int64) dim.Binding {
	request = slices.Clone(request)
	request[d] = value
	return m.Bind(request)
}

// shapes returns at most how many different values a list of sizes takes.
//
// A size that spans n numbers takes at most n values. So behind a stride of 8, widths up to 600 make 75 shapes.
func (m mix) shapes(sizes dim.Shape) int64 {
	// One bound is the product, over the dimensions, of how many values each one can give the sizes.
	byDimension := m.dataShapes(sizes)
	for d, varying := range m.Dims {
		var widest int64
		for _, e := range sizes {
			high, low := m.whole.high.Range(e).Hi, m.without[d].Range(e).Hi
			widest = max(widest, high-low, low-high)
		}
		byDimension = sat.Mul(byDimension, min(varying.Count(), sat.Sum(widest, 1)))
	}
	// The other is the product over the sizes. It is lower where dimensions only count as a sum, as past and new tokens.
	bySize := int64(1)
	for i, e := range sizes {
		if r := m.whole.of(e); !slices.Contains(sizes[:i], e) {
			bySize = sat.Mul(bySize, sat.Sum(r.Hi-r.Lo, 1))
		}
	}
	if m.Log != nil {
		return min(byDimension, bySize, int64(len(m.Log)))
	}
	return min(byDimension, bySize)
}

// dataShapes returns how many values data can give a list of sizes in one request.
func (m mix) dataShapes(sizes dim.Shape) int64 {
	var widest int64
	for _, e := range sizes {
		r := m.whole.high.Range(e)
		widest = max(widest, r.Hi-max(r.Lo, 0))
	}
	return sat.Sum(widest, 1)
}

// distinct returns the first of each request, in order.
func distinct(log [][]int64) (requests [][]int64) {
	seen := map[string]bool{}
	var key []byte
	for _, request := range log {
		key = key[:0]
		for _, size := range request {
			key = binary.AppendVarint(key, size)
		}
		if !seen[string(key)] {
			seen[string(key)] = true
			requests = append(requests, request)
		}
	}
	return requests
}
