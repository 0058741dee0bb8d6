package target

import (
	"slices"
	"strconv"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/pass"
)

// cacheWeights sorts the constants that running nodes read. A stored one is used where it lies,
// a computed one goes to the weights cache, and so does the repacked copy of a kernel's weights.
func (p *Program) cacheWeights() {
	w := weigher{Program: p, counted: map[any]bool{}}
	var packed []*graph.Value
	for n := range p.Graph.AllNodes() {
		if n.Constant() {
			continue
		}
		own := pass.Packed(n)
		for _, v := range n.Inputs {
			if slices.Contains(own, v) {
				packed = append(packed, v)
			} else {
				w.read(v)
			}
		}
	}
	for _, v := range p.Graph.Outputs {
		w.read(v)
	}
	for _, v := range packed {
		w.pack(v)
	}
	p.CacheEstimated = len(packed) > 0
	if originals := w.originals; originals != dim.Zero {
		p.Extras = append(p.Extras, Extra{"originals of repacked weights", func(b dim.Binding, _ int64) int64 { return b.Range(originals).Hi }})
	}
}

type weigher struct {
	*Program
	counted   map[any]bool // by what storageOf returns
	originals dim.Expr     // stored weights that no node reads once they are repacked
}

// packing is a layout of some storage. Values that agree on it share one repacked copy.
type packing struct {
	storage any
	shape   string
	element graph.DType
}

func stored(v *graph.Value) bool {
	return v.Weight != nil && (v.Producer == nil || v.Producer.Op == "Constant")
}

func storageOf(v *graph.Value) any {
	if stored(v) {
		return v.Weight
	}
	return v
}

func (w *weigher) first(key any) bool {
	seen := w.counted[key]
	w.counted[key] = true
	return !seen
}

// read counts a constant that a node reads as it is.
func (w *weigher) read(v *graph.Value) {
	if v == nil || v.Kind != graph.Constant {
		return
	}
	switch v = pass.Viewed(v); {
	case !w.first(storageOf(v)):
	case stored(v):
		w.InPlace = w.InPlace.Add(dim.Of(v.Weight.Bytes))
	default:
		w.Cached = append(w.Cached, Cached{Key: strconv.Itoa(v.ID), Size: v.Bytes(), Value: v})
	}
}

// pack counts the repacked copy of v, and what it is made from. Stored weights stay in their file. Computed
// ones, such as those of a float16 model after widening, stay in memory with the model, once for all sockets.
func (w *weigher) pack(v *graph.Value) {
	source := pass.PackedFrom(v)
	if w.first(packing{storageOf(source), v.Shape.String(), v.Type}) {
		w.Cached = append(w.Cached, Cached{Key: "packed " + strconv.Itoa(v.ID), Size: v.Bytes(), Value: v})
	}
	switch {
	case !w.first(storageOf(source)):
	case stored(source):
		w.originals = w.originals.Add(source.Bytes())
	default:
		w.InPlace = w.InPlace.Add(source.Bytes())
	}
}
