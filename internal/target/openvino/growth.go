package openvino

import (
	"encoding/binary"
	"math/bits"

	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/sat"
)

// shaped is what the plugin makes anew for each shape of a model.
type shaped struct {
	kernels []kernel
	relaid  relaidWeights
}

// growth is what requests of different shapes add to a process that has served only one.
type growth struct {
	kernels int64 // in one stream's caches
	layouts int64 // of dense weights
}

// mostReplayed is how many different requests of a log have their kernels counted one by one.
// It is several times what fills a cache, so with more the bound for a mix is as good.
const mostReplayed = 4 * cacheCapacity

// growths returns what the requests of a log add, and the most that the mix can.
func (sh shaped) growths(m mix) (logged, worst growth) {
	worst = sh.atWorst(m)
	if m.Log == nil {
		return growth{}, worst
	}
	if len(m.requests) > mostReplayed {
		return worst, worst
	}
	logged = sh.countKeys(m)
	// A log does not show the sizes that data decides. They are taken to come to half of what they might.
	var byData tally
	for _, k := range sh.kernels {
		if m.dataShapes(k.sizes) > 1 {
			k.implementations(m.whole, func(as kind, bytes int64) { byData.add(as, m.shapes(k.sizes), bytes) })
		}
	}
	if byData.cached() == 0 {
		return logged, logged
	}
	worst.kernels = max(min(logged.kernels+byData.cached(), worst.kernels), logged.kernels)
	logged.kernels = (logged.kernels + worst.kernels) / 2
	return logged, worst
}

// inBFloat16 returns the same for a plugin that computes in bfloat16, where each product has one kind of kernel.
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

// relaidConvolutions returns the bytes of the weights of the convolutions whose planes vary.
func (sh shaped) relaidConvolutions(m mix) (bytes int64) {
	for plane, weights := range sh.relaid.convolutions {
		if !m.whole.of(plane).Exact() {
			bytes += weights
		}
	}
	return bytes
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

// firstKernels returns the bytes of one request's kernels, if equal layers share them and if they do not.
func (sh shaped) firstKernels(sizes dim.Binding) (shared, apart int64) {
	for i := range sh.kernels {
		k := &sh.kernels[i]
		k.implementations(span{sizes, sizes}, func(_ kind, bytes int64) {
			shared += bytes
			apart += bytes * k.nodes
		})
	}
	return shared, apart
}

// atWorst returns the most that any requests of a mix add, in any order.
func (sh shaped) atWorst(m mix) (g growth) {
	var keys tally
	for i := range sh.kernels {
		k := &sh.kernels[i]
		shapes := m.shapes(k.sizes)
		k.implementations(m.whole, func(as kind, bytes int64) { keys.add(as, shapes, bytes) })
	}
	first, _ := sh.firstKernels(m.whole.high)
	g.kernels = max(keys.cached()-first, 0)
	for d, bytes := range sh.relaid.dense {
		g.layouts += bytes * furtherLayouts(d.layouts(m.whole))
	}
	return g
}

func furtherLayouts(reached layoutSet) int64 { return int64(max(bits.OnesCount8(uint8(reached))-1, 0)) }

// countKeys returns the kernels and layouts that the requests of a log make.
func (sh shaped) countKeys(m mix) (g growth) {
	var keys tally
	seen := map[string]bool{}
	reached := map[dense]layoutSet{}
	var key []byte
	for _, request := range m.requests {
		sizes := m.Bind(request)
		for i := range sh.kernels {
			k := &sh.kernels[i]
			k.implementations(span{sizes, sizes}, func(as kind, bytes int64) {
				if keys[as].keys > cacheCapacity {
					return
				}
				key = binary.AppendVarint(key[:0], int64(k.family))
				for _, e := range k.sizes {
					key = binary.AppendVarint(key, sizes.Range(e).Hi)
				}
				if !seen[string(key)] {
					seen[string(key)] = true
					keys.add(as, 1, bytes)
				}
			})
		}
		for d := range sh.relaid.dense {
			reached[d] |= d.layouts(span{sizes, sizes})
		}
	}
	first, _ := sh.firstKernels(m.whole.high)
	g.kernels = max(keys.cached()-first, 0)
	for d, bytes := range sh.relaid.dense {
		g.layouts += bytes * furtherLayouts(reached[d])
	}
	return g
}
