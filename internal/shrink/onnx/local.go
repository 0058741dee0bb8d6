package onnx

import (
	"maps"
	"slices"

	"github.com/memstat/memstat/internal/graph"
)

// Local loops hide the tensors above a threshold, wherever they lie and along whichever axis serves: query rows for
// attention's scores, strips for the top levels of a U-Net. Each loop has one exit, the first small tensor after some
// large ones. A large tensor that two loops read, as a skip connection is, is computed in both.
//
// Wide loops also take in the small tensors around those, as far as nothing else reads them. In a transformer that makes
// one loop of each layer, from the queries through the feed-forward part, and leaves only keys and values outside.

// maxCopies limits how often, on average, a node is computed again. Beyond it no plan is within any sensible cap.
const maxCopies = 4

type localizer struct {
	*model
	threshold int64
	divisor   int64 // of the chunks that keep the speed
	wide      bool
	barren    map[question]bool     // no wide loop that ends in this axis of this node hides a large tensor
	wanted    map[*graph.Value]bool // it must exist whole
}

// localRegions returns the loops that hide tensors larger than a threshold, or none.
func (m *model) localRegions(threshold, divisor int64, wide bool) []*region {
	// A tensor may prove to be wanted whole only after a later loop has taken it in.
	// A second pass knows that, and reads it instead of computing it again.
	l := localizer{model: m, threshold: threshold, divisor: divisor, wide: wide, barren: map[question]bool{}, wanted: maps.Clone(m.outputs)}
	l.regions()
	wanted := maps.Clone(m.outputs)
	for v := range l.wanted {
		if l.large(v) {
			wanted[v] = true
		}
	}
	l.wanted = wanted
	return l.regions()
}

func (l localizer) large(v *graph.Value) bool {
	return v != nil && v.Kind == graph.Activation && (l.bytes(v) > l.threshold || l.glued(v))
}

// hideable reports whether v is large, and so far nothing needs it whole.
func (l localizer) hideable(v *graph.Value) bool { return l.large(v) && !l.wanted[v] }

func (l localizer) regions() (regions []*region) {
	members := 0
	for _, n := range slices.Backward(l.nodes) {
		if !slices.ContainsFunc(n.Outputs, func(v *graph.Value) bool { return l.wanted[v] }) {
			continue
		}
		r := l.best(n)
		if r == nil {
			for _, v := range n.Reads() {
				if !l.readsOnlyShape(n) || !l.large(v) {
					l.wanted[v] = true
				}
			}
			continue
		}
		if members += len(r.nodes); members > maxCopies*len(l.nodes) {
			return nil
		}
		regions = append(regions, r)
		r.outside(func(v *graph.Value) { l.wanted[v] = true })
	}
	return regions
}

// best returns the region that ends in n and leaves the smallest peak, or nil if none pays.
// Of those that get well below the threshold it is the first: rows before strips, and outer axes first.
func (l localizer) best(n *graph.Node) (best *region) {
	exit := n.Output(0)
	if exit == nil || !l.wide && !slices.ContainsFunc(n.Inputs, l.hideable) || l.glued(exit) {
		return nil
	}
	if slices.ContainsFunc(n.Outputs[1:], func(v *graph.Value) bool { return l.wanted[v] }) {
		return nil
	}
	var least int64
	for _, step := range []int64{0, commonStep} {
		for axis := range exit.Shape {
			if l.size(exit, axis) < 2 || l.wide && (step != 0 || l.barren[question{n, axis}]) {
				continue
			}
			r := l.grow(n, cutOf(exit, axis, step))
			if r != nil && l.largest(r) <= l.threshold {
				for n, joined := range r.members {
					l.barren[question{n, joined.cut.axis}] = true
				}
				continue
			}
			if r == nil || !l.pays(r) {
				continue
			}
			peak := l.peak(r)
			if peak > l.largest(r)/leastGain {
				continue
			}
			if peak = max(peak, l.threshold/2); best == nil || peak < least {
				best, least = r, peak
			}
		}
	}
	return best
}

// peak returns the largest tensor that is left of r with its smallest sensible chunk.
func (l localizer) peak(r *region) int64 {
	r.chunk = max(l.leastChunk(r)/l.divisor, 1)
	peak := int64(float64(l.largest(r)) * l.share(r))
	r.sources(func(v *graph.Value, _ cut) {
		if l.hideable(v) {
			peak = max(peak, l.bytes(v))
		}
	})
	return peak
}

// grow returns the region that makes a cut of one node's output, or nil if there is none.
func (l localizer) grow(last *graph.Node, c cut) *region {
	joined, ok := l.join(last, c)
	if !ok {
		return nil
	}
	r := newRegion()
	r.exits = last.Outputs[:1]
	var waiting []int // the places of the nodes that members ask for pieces, ascending
	admit := func(n *graph.Node, joined member) {
		r.add(n, joined)
		for i, read := range joined.inputs {
			if read.cut != whole && n.Inputs[i].Producer != nil {
				place := l.place[n.Inputs[i].Producer]
				if at, found := slices.BinarySearch(waiting, place); !found {
					waiting = slices.Insert(waiting, at, place)
				}
			}
		}
	}
	admit(last, joined)
	for len(waiting) > 0 { // the latest goes next, since all its readers have had their turn
		n := l.nodes[waiting[len(waiting)-1]]
		waiting = waiting[:len(waiting)-1]
		if c, ok := r.request(n); ok {
			if joined, ok := l.join(n, c); ok && l.belongs(r, n, joined) {
				admit(n, joined)
			}
		}
	}
	slices.Reverse(r.nodes)
	if !l.wide {
		l.trim(r)
	}
	if c.step != 0 {
		if r.strips = l.geometryOf(r); r.strips == nil {
			return nil
		}
	}
	return r
}

// belongs reports whether a node that can join should. One with large outputs does, even if it is then computed twice.
// One with small outputs, such as a row's mean, does if that costs neither a second computation nor a wider halo.
func (l localizer) belongs(r *region, n *graph.Node, joined member) bool {
	shared := false
	for _, v := range outputsOf(n) {
		if l.wanted[v] {
			return false
		}
		shared = shared || slices.ContainsFunc(l.readers[v], func(reader *graph.Node) bool { return !r.has(reader) })
	}
	return slices.ContainsFunc(n.Outputs, l.large) || !shared && !slices.ContainsFunc(joined.inputs, throughWindow)
}

// trim drops the members that come before all the large tensors. They hide nothing, and run faster on the whole.
func (l localizer) trim(r *region) {
	r.nodes = slices.DeleteFunc(r.nodes, func(n *graph.Node) bool {
		follows := slices.ContainsFunc(n.Inputs, func(v *graph.Value) bool { return v != nil && r.has(v.Producer) })
		if follows || slices.ContainsFunc(n.Outputs, l.large) || n == r.exits[0].Producer {
			return false
		}
		delete(r.members, n)
		return true
	})
}
