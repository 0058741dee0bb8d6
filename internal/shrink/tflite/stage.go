package tflite

import (
	"cmp"
	"slices"

	"github.com/memstat/memstat/internal/sat"
)

// A stage is a run of layers that can go down the image together, a band of rows in each pass.
//
// The bands are found backwards from the result. Take two 3×3 convolutions with SAME padding, X → T → Y, the second
// with a stride of 2. Pass 0 is to make row 0 of Y, which needs rows 0 to 2 of T, and the next pass needs rows 2 to 4.
// So each pass makes two fresh rows of T, and keeps one as its history:
//
//	pass    reads of X    fresh T    history of T    writes Y
//	 -1     -2 .. 1       -1  0          -2           rubbish
//	  0      0 .. 3        1  2           0             0
//	  1      2 .. 5        3  4           2             1
//
// Pass -1 only fills the history. Such passes, and rows outside the image, are all the work that a loop adds.
type stage struct {
	*network
	start, end int    // its layers
	flows      []flow // for the output of each
	// wholes are the tensors from before it that it reads. They are complete, so it may read any of their rows.
	wholes       []*tensor
	warmUp       int64 // the passes before pass 0
	passes       int64 // from pass 0 on
	extraWork    int64 // in multiply-accumulates
	historyBytes int64
}

// A band is some rows of an image in pass 0. In each later pass it lies step rows further down.
type band struct{ first, rows, step int64 }

func (b band) end() int64 { return b.first + b.rows }

// row returns the row of the image that a place in the band holds in some pass. It may lie outside the image.
func (b band) row(pass, place int64) int64 { return b.first + pass*b.step + place }

// A flow is how a tensor that is made in a stage passes through it.
type flow struct {
	fresh    band  // what a pass makes
	history  int64 // the rows just above those, which earlier passes made and this one needs
	source   band  // what its layer reads to make the fresh rows
	isResult bool  // it is needed after the stage, so it is put together whole
}

// mostBand is the most rows of any band. A pass that takes more saves little.
const mostBand = 64

// mostStep is the most rows of the last result that a pass makes: as many as five doublings make of one.
const mostStep = 32

// stagesOver returns the stages of the layers [start, end), the thinnest bands first. Usually there is one, or none.
func (n *network) stagesOver(start, end int) []*stage {
	wholes, ok := n.wholesOf(start, end)
	if !ok {
		return nil
	}
	// One row is best, but a layer that enlarges the image makes several at once. A transposed convolution
	// may also read some rows in two passes, and then wastes less of its work on a thicker band.
	layers := n.layers[start:end]
	enlarges := slices.ContainsFunc(layers, func(l *layer) bool { return l.rows.enlarges })
	rereads := slices.ContainsFunc(layers, func(l *layer) bool { return l.rows.enlarges && l.rows.fill != nil })
	var all []*stage
	for step := int64(1); step == 1 || enlarges && step <= mostStep; step++ {
		s := &stage{network: n, start: start, end: end, wholes: wholes, flows: make([]flow, end-start)}
		if !s.layOut(step) {
			continue
		}
		s.count()
		if all = append(all, s); !rereads {
			break
		}
		step = 2*step - 1
	}
	return all
}

func (s *stage) holds(layer int) bool { return s.start <= layer && layer < s.end }

// flowOf returns the flow of a layer's output.
func (s *stage) flowOf(layer int) *flow { return &s.flows[layer-s.start] }

// wholesOf lists the wholes of a stage. It fails if a layer needs all of a tensor that the stage is still making.
func (n *network) wholesOf(start, end int) (wholes []*tensor, ok bool) {
	for _, l := range n.layers[start:end] {
		for i, t := range l.inputs {
			switch {
			case t == nil || t.Stored():
			case t.made >= start && !slices.Contains(l.rows.byRows, i):
				return nil, false
			case t.made < start && !slices.Contains(wholes, t):
				wholes = append(wholes, t)
			}
		}
	}
	return wholes, true
}

// layOut finds the flows when each pass makes so many rows of the last layer. It fails if they cannot keep in step.
func (s *stage) layOut(step int64) bool {
	passes := ceilDiv(s.layers[s.end-1].height(), step)
	s.passes = passes
	for i := s.end - 1; i >= s.start; i-- {
		l, f := s.layers[i], s.flowOf(i)
		if l.rows.pool != nil { // it takes one row in each pass
			row := band{rows: 1, step: 1}
			*f = flow{fresh: row, source: row}
			if step > 1 {
				return false
			}
			continue
		}
		t := l.outputs[0]
		rows := height(t.Operand)

		// The readers within the stage set the pace, and must agree on it.
		var needs []band
		for _, reader := range t.readers {
			if s.holds(reader) {
				needs = append(needs, s.flowOf(reader).source)
			}
		}
		pace := ceilDiv(rows, passes)
		if i == s.end-1 {
			pace = step
		} else if len(needs) > 0 {
			pace = needs[0].step
		}
		if slices.ContainsFunc(needs, func(b band) bool { return b.step != pace }) || pace > rows {
			return false
		}

		// A result is written a band at a time from row 0. Any pass that would overshoot writes the last band instead.
		isResult := t.last >= s.end || len(needs) == 0
		if isResult {
			overshoot := passes*pace - rows
			if overshoot < 0 {
				return false
			}
			needs = append(needs, band{first: -overshoot, rows: overshoot + pace})
		}

		// The fresh rows end where the furthest need does. All else that is needed is history.
		first := slices.MinFunc(needs, func(a, b band) int { return cmp.Compare(a.first, b.first) }).first
		end := slices.MaxFunc(needs, func(a, b band) int { return cmp.Compare(a.end(), b.end()) }).end()
		end = l.rows.aligned(end)
		fresh := band{first: end - pace, rows: pace, step: pace}
		source, even := l.rows.source(fresh)
		*f = flow{fresh: fresh, history: max(fresh.first-first, 0), source: source, isResult: isResult}
		if !even || max(source.rows, f.history+pace) > mostBand {
			return false
		}
	}
	return passes > 1
}

// count finds the passes that fill the histories, and what the stage costs.
func (s *stage) count() {
	for i, f := range s.flows {
		if l := s.layers[s.start+i]; l.rows.pool != nil {
			s.historyBytes += arenaBytes(totalsOf(l))
		}
		if f.history > 0 {
			s.warmUp = max(s.warmUp, ceilDiv(f.fresh.first, f.fresh.step)) // back to the pass that makes row 0
			s.historyBytes += f.history * rowBytes(s.layers[s.start+i].Outputs[0])
		}
	}
	var work, before int64
	for i, f := range s.flows {
		l := s.layers[s.start+i]
		rows, all := f.fresh.rows, l.height()
		if l.rows.enlarges { // its work goes by the rows that it reads
			rows, all = f.source.rows, height(l.Inputs[0])
		}
		work = sat.Sum(work, sat.Mul(l.work/all, rows*(s.warmUp+s.passes)))
		before = sat.Sum(before, l.work)
	}
	s.extraWork = work - before
}

// written returns the first row of a result that a pass writes. The passes before 0 write rubbish, which pass 0 covers.
func (f *flow) written(pass, height int64) int64 {
	return min(max(pass*f.fresh.step, 0), height-f.fresh.rows)
}

func floorDiv(a, b int64) int64 {
	if a < 0 {
		a -= b - 1
	}
	return a / b
}

func ceilDiv(a, b int64) int64 { return floorDiv(a+b-1, b) }
