package openvino

import (
	"encoding/binary"
	"maps"
	"math/bits"

	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/sat"
)

// shaped is what the plugin makes anew for each shape of a model.
type shaped struct {
	kernels []kernel
	relaid  relaidWeights
}

// inBFloat16 returns the same for a plugin that computes in bfloat16.
// Dense weights then keep one layout, but every product with them makes kernels.
func (sh shaped) inBFloat16() shaped {
	var kernels []kernel
	for _, k := range sh.kernels {
		k.dense = nil
		kernels = append(kernels, k)
		if k.last && k.nodes > 1 { // that one writes float32, which sets it apart from its equals
			k.family = -k.family
			kernels = append(kernels, k)
		}
	}
	return shaped{kernels: kernels}
}

// made is what one stream has made for the requests that are known.
type made struct {
	keys    tally
	seen    map[string]bool
	layouts map[int]layoutSet // by index in relaid.dense
}

// growth is what requests of different shapes add to a process that has served only one.
type growth struct {
	kernels int64 // in one stream's caches
	layouts int64 // of dense weights
}

// mostReplayed is how many different requests of a log have their kernels counted one by one.
// It is several times what fills a cache, so with more the bound for a mix is as good.
const mostReplayed = 4 * cacheCapacity

// grow returns what a stream has made after the known requests of a mix, what that adds, and the most that the mix can.
func (sh shaped) grow(before made, m mix) (now made, known, worst growth) {
	now = made{keys: before.keys, seen: map[string]bool{}, layouts: map[int]layoutSet{}}
	maps.Copy(now.seen, before.seen)
	maps.Copy(now.layouts, before.layouts)

	// open is a bound on what is not replayed: a whole mix, or else the sizes that data decides, which no log shows.
	var whole, open tally
	replays := m.Log != nil && len(m.requests) <= mostReplayed
	for _, k := range sh.kernels {
		shapes := m.shapes(k.sizes)
		k.implementations(m.whole, func(as kind, bytes int64) {
			whole.add(as, shapes, bytes)
			if !replays || m.dataShapes(k.sizes) > 1 {
				open.add(as, shapes-1, bytes)
			}
		})
	}
	if replays {
		for _, request := range m.requests {
			sh.serve(&now, m.Bind(request))
		}
		// Which keys a full cache holds changes with time, so it is taken to hold the costliest sizes.
		for as, of := range now.keys {
			if of.keys > cacheCapacity && whole[as].keys > cacheCapacity {
				now.keys[as] = whole[as]
			}
		}
	} else {
		sh.serve(&now, m.largest)
	}

	first, _ := sh.firstKernels(m.largest)
	known.kernels = max(now.keys.cached()-first, 0)
	for as, of := range now.keys {
		open[as].keys = sat.Sum(open[as].keys, of.keys)
		open[as].bytes = sat.Sum(open[as].bytes, of.bytes)
	}
	worst.kernels = max(open.cached()-first, known.kernels)
	for i, w := range sh.relaid.dense {
		reached := now.layouts[i]
		known.layouts += w.bytes * furtherLayouts(reached)
		if !replays || m.dataShapes(dim.Shape{w.rows}) > 1 {
			reached |= w.layouts(m.whole)
		}
		worst.layouts += w.bytes * furtherLayouts(reached)
	}

	switch {
	case replays: // data is taken to make half the shapes that it might
		known.kernels += (worst.kernels - known.kernels) / 2
	case m.Log != nil:
		known = worst
	}
	return now, known, worst
}

// serve makes the kernels and layouts of one request.
func (sh shaped) serve(now *made, sizes dim.Binding) {
	var key []byte
	for i := range sh.kernels {
		k := &sh.kernels[i]
		k.implementations(span{sizes, sizes}, func(as kind, bytes int64) {
			if now.keys[as].keys > cacheCapacity {
				return
			}
			key = binary.AppendVarint(key[:0], int64(k.family))
			for _, e := range k.sizes {
				key = binary.AppendVarint(key, sizes.Range(e).Hi)
			}
			if !now.seen[string(key)] {
				now.seen[string(key)] = true
				now.keys.add(as, 1, bytes)
			}
		})
	}
	for i, w := range sh.relaid.dense {
		rows, width := sizes.Range(w.rows).Hi, sizes.Range(w.width).Hi
		now.layouts[i] |= w.layoutsOf(dim.Range{Lo: rows, Hi: rows}, dim.Range{Lo: width, Hi: width})
	}
}

func furtherLayouts(reached layoutSet) int64 { return int64(max(bits.OnesCount8(uint8(reached))-1, 0)) }

// firstKernels returns the bytes of one request's kernels, if equal layers share them and if they do not.
func (sh shaped) firstKernels(sizes dim.Binding) (shared, apart int64) {
	for _, k := range sh.kernels {
		k.implementations(span{sizes, sizes}, func(_ kind, bytes int64) {
			shared += bytes
			apart += bytes * k.nodes
		})
	}
	return shared, apart
}

// shapesToFill returns how many requests fill the caches, if each has a new shape at every node whose shape can change.
// A request that is new at only some nodes fills them more slowly, but leaves fewer holes by as much.
func (sh shaped) shapesToFill(s span) int64 {
	var one tally
	for _, k := range sh.kernels {
		if !k.sizes.Static() {
			k.implementations(s, func(as kind, bytes int64) { one.add(as, 1, bytes) })
		}
	}
	var each, full int64
	for _, of := range one {
		each = sat.Sum(each, of.bytes)
		full = sat.Sum(full, sat.Mul(of.bytes/max(of.keys, 1), cacheCapacity))
	}
	if each == 0 {
		return cacheCapacity
	}
	return full/each + 1
}

// implementations calls yield with the kind and the cost of each kernel that k may become within a span.
func (k *kernel) implementations(s span, yield func(kind, int64)) {
	if k.dense == nil {
		yield(k.kind, k.bytes+min(s.of(k.columns).Hi, mostColumns)*columnBytes)
		return
	}
	if k.dense.plain {
		return
	}
	convolves := k.dense.layouts(s)&pointwise != 0
	if convolves {
		yield(convolutionKind, pointwiseBytes)
	}
	// Beside the convolutions, a width of 1 is too few shapes to count.
	if !convolves || s.of(k.dense.width).Hi > mostWidth {
		yield(k.kind, k.bytes)
	}
}

// A tally counts the keys of each kind of kernel, and what they would take in a cache with no limit.
type tally [numKinds]struct{ keys, bytes int64 }

// These are far above real use, and only keep sums from overflowing.
const (
	mostKeys    = 1 << 24
	mostColumns = 1 << 24
	mostTaps    = 1 << 12
)

func (t *tally) add(k kind, keys, each int64) {
	keys = min(keys, mostKeys) // only the mean cost matters by then
	t[k].keys = sat.Sum(t[k].keys, keys)
	t[k].bytes = sat.Sum(t[k].bytes, sat.Mul(keys, each))
}

// cached returns the bytes that the caches keep.
func (t *tally) cached() (bytes int64) {
	for _, of := range t {
		if of.keys > cacheCapacity {
			of.bytes = of.bytes / of.keys * cacheCapacity
		}
		bytes = sat.Sum(bytes, of.bytes)
	}
	return bytes
}
