package tflite

import (
	"cmp"
	"slices"

	lite "github.com/memstat/memstat/internal/graph/tflite"
)

// There are too many stages to compile each, so the search goes by estimates, and only its best answers are compiled.

// A head is the bytes that are live at once: with the expected kernel library, and with the worst that is left open.
type head struct{ expected, worst int64 }

func (h head) plus(bytes int64) head { return head{h.expected + bytes, h.worst + bytes} }

func (h head) atLeast(other head) head {
	return head{max(h.expected, other.expected), max(h.worst, other.worst)}
}

func (h head) within(other head) bool { return h.expected <= other.expected && h.worst <= other.worst }

// A footprint is what an operator needs beyond the sum of its operands.
type footprint struct {
	scratch head
	shared  int64 // the bytes that its output may take from an input that dies there
}

// A bandKey names a layer as it runs on bands, by the number of rows that it makes.
type bandKey struct {
	layer int
	rows  int64
}

// footprints holds those of a network's layers, as they are and on bands. One that is missing counts as nothing.
type footprints struct {
	whole  []footprint
	onBand map[bandKey]footprint
}

// An estimator gives the head of a network's layers, and of loops over them.
type estimator struct {
	*network
	footprints
	entering []int64 // for each layer, the bytes that are live as it starts; and last, those of the outputs
	plain    []head  // of each layer, as it is
	floor    head    // no loop goes below it
}

func newEstimator(n *network, f footprints) *estimator {
	e := &estimator{network: n, footprints: f, entering: make([]int64, len(n.layers)+2)}
	for _, t := range n.tensors {
		e.entering[t.made+1] += t.bytes
		e.entering[t.last+1] -= t.bytes
	}
	for i := range n.layers {
		e.entering[i+1] += e.entering[i]
	}
	e.entering = e.entering[:len(n.layers)+1]

	// The inputs are whole at the start, and the outputs at the end.
	e.floor = head{}.plus(max(e.entering[0], e.entering[len(n.layers)]))
	for i, l := range n.layers {
		live := e.entering[i] - f.whole[i].shared
		for _, t := range l.outputs {
			live += t.bytes
		}
		e.plain = append(e.plain, f.whole[i].scratch.plus(live))
		if l.rows == nil {
			e.floor = e.floor.atLeast(e.plain[i])
		}
	}
	return e
}

// peak returns the head of the layers [start, end), as they are.
func (e *estimator) peak(start, end int) (peak head) {
	for _, h := range e.plain[start:end] {
		peak = peak.atLeast(h)
	}
	return peak
}

// held returns the bytes that are live throughout a stage's loop.
func (e *estimator) held(s *stage) int64 {
	bytes := e.entering[s.start] + s.historyBytes + arenaAlign // and the counter
	var results []int
	for i, f := range s.flows {
		if f.isResult {
			results = append(results, s.start+i)
			bytes += s.layers[s.start+i].outputs[0].bytes
		}
	}
	// A result takes the place of a whole that dies with the loop, the largest that of the largest.
	dying := slices.DeleteFunc(slices.Clone(s.wholes), func(t *tensor) bool { return t.last >= s.end })
	slices.SortStableFunc(dying, func(a, b *tensor) int { return cmp.Compare(b.bytes, a.bytes) })
	slices.SortStableFunc(results, func(a, b int) int {
		return cmp.Compare(s.layers[b].outputs[0].bytes, s.layers[a].outputs[0].bytes)
	})
	for i := range min(len(dying), len(results)) {
		x, y := dying[i].bytes, s.layers[results[i]].outputs[0].bytes
		bytes -= x + y - max(x+s.lead(dying[i], results[i]), y)
	}
	return bytes
}

// lead returns how far below a whole the result of a layer must start, never to cover a row that a later pass reads.
func (s *stage) lead(x *tensor, layer int) (lead int64) {
	y, f := s.layers[layer].outputs[0], s.flowOf(layer)
	for _, reader := range x.readers {
		if !s.holds(reader) {
			continue
		}
		l := s.layers[reader]
		if !slices.Contains(l.rows.byRows, slices.Index(l.inputs, x)) {
			return y.bytes
		}
		for pass := -s.warmUp; pass < s.passes-1; pass++ {
			written := f.written(pass, height(y.Operand)) + f.fresh.rows
			needed := min(max(s.flowOf(reader).source.row(pass+1, 0), 0), height(x.Operand)-1)
			lead = max(lead, written*rowBytes(y.Operand)-needed*rowBytes(x.Operand))
		}
	}
	return lead
}

// What an operator and a tensor add to the arena outside its head, with the margin. They lie between the figures
// for 32 and 64 bits.
const (
	operatorTail = 130
	tensorTail   = 16
)

// roughly is a quicker [estimator.closely], which does not write the body. It takes each layer's band to be there twice,
// and each window to need a few more operators.
func (e *estimator) roughly(s *stage) (peak head, tail int64) {
	const perLoop, perWindow = 8, 4
	var widest int64
	operators := int64(perLoop)
	for i, f := range s.flows {
		l := s.layers[s.start+i]
		if l.rows.pool != nil { // its row is there as floats too
			x := l.Inputs[0]
			widest = max(widest, rowBytes(x)+2*rowBytes(newFloats(x.Shape...)))
			operators += perWindow
			continue
		}
		widest = max(widest, 2*f.source.rows*rowBytes(l.Inputs[l.rows.byRows[0]])+f.fresh.rows*rowBytes(l.Outputs[0]))
		if l.rows.span > 1 {
			operators += perWindow
		}
	}
	return head{}.plus(e.held(s) + widest), operators * (operatorTail + 2*tensorTail)
}

// closely returns the head while a stage's loop runs, and what the loop adds to the tail.
func (e *estimator) closely(s *stage) (peak head, tail int64) {
	b := newLoop(s)
	lastUse := make(map[*lite.Operand]int, 2*len(b.body))
	for i, op := range b.body {
		for _, o := range op.Inputs {
			lastUse[o] = i
		}
	}
	// Each carried value is a tensor before and after the loop and in its condition, besides those in the body.
	tensors := len(lastUse) + 4*len(b.carried)
	for _, l := range b.layers[b.start:b.end] {
		tensors -= len(l.inputs)
	}
	const whileAndLess = 2
	tail = int64((len(b.body)-len(b.clones)+whileAndLess)*operatorTail + tensors*tensorTail)

	for _, c := range b.carried { // these are held throughout
		delete(lastUse, c.in)
		delete(lastUse, c.out)
	}
	live, layer := e.held(s), b.start
	for i, op := range b.body {
		var made, freed, largest int64
		for _, o := range op.Outputs {
			if _, isLocal := lastUse[o]; isLocal {
				made += arenaBytes(o)
			}
		}
		for k, o := range op.Inputs {
			if last, isLocal := lastUse[o]; isLocal && last == i && slices.Index(op.Inputs, o) == k {
				freed, largest = freed+arenaBytes(o), max(largest, arenaBytes(o))
			}
		}
		var f footprint
		switch {
		case op.Source != nil:
			f = e.onBand[bandKey{layer, b.flowOf(layer).fresh.rows}]
			layer++
		case op.Op == lite.Concatenation:
			f.shared = largest
		case len(op.Outputs[0].Shape) == imageRank: // it moves rows, and keeps one ahead
			f.shared = max(min(largest, made)-rowBytes(op.Outputs[0]), 0)
		}
		peak = peak.atLeast(f.scratch.plus(live + made - min(f.shared, largest, made)))
		live += made - freed
	}
	return peak, tail
}
