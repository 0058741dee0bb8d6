package tflite

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	lite "github.com/memstat/memstat/internal/graph/tflite"
)

// A loop is a stage as a WHILE of builtin operators. For the example at [stage], its body is:
//
//	a, b, c, d = SPLIT_V(SLICE(table, counter))      this pass's indices
//	x          = GATHER(X, a)                        four rows, clamped to the image
//	x          = GATHER(CONCATENATION(x, fill), b)   b picks the fill for each row outside it
//	fresh      = CONV_2D(x with columns of fill)
//	lines      = CONCATENATION(history, fresh, fill)
//	history    = GATHER(lines, [2])
//	y          = CONV_2D(GATHER(lines, c))
//	Y          = DYNAMIC_UPDATE_SLICE(Y, y, d)
//	counter    = ADD(counter, the width of the table)
//
// All that differs between passes is in the table, so the body has no branches.
type loop struct {
	*stage
	block
	clones    []*lite.Operator // of the layers, as they are in the body
	columns   []column
	paddings  []padding
	stripes   map[use]*lite.Operand // what each layer reads of each tensor
	counter   *lite.Operand
	table     *lite.Operand
	tableWide int64
	totals    *lite.Operand // what the loop leaves for a global pool at its end, or nil
}

// A column is a list of indices that differs between passes.
type column struct {
	*lite.Operand
	index indexer
}

// An indexer gives the index for a place in a list, in some pass.
type indexer func(pass, place int64) int64

// A use is a layer's reading of a tensor.
type use struct {
	*tensor
	reader int
}

// newLoop writes the body of a stage. The table and the paddings stay empty until the loop goes into a patch.
func newLoop(s *stage) *loop {
	b := &loop{stage: s, stripes: map[use]*lite.Operand{}, counter: newInts(1)}
	for _, t := range s.wholes {
		inside := t.Like(t.Shape...)
		b.carried = append(b.carried, carried{before: t.Operand, after: inside, in: inside, out: inside})
	}
	var writes []*lite.Operator
	for i := s.start; i < s.end; i++ {
		if s.layers[i].rows.pool != nil {
			b.gather(i)
			break
		}
		fresh := b.runLayer(i)
		if rows := b.handOut(i, fresh); rows != nil {
			writes = append(writes, b.write(i, rows))
		}
	}
	// The results come last, so that they can take the place of all that this pass has read.
	b.body = append(b.body, writes...)
	b.addCounter()
	return b
}

// inside returns a constant or a whole as the body sees it.
func (b *loop) inside(t *tensor) *lite.Operand {
	if t.Stored() {
		return t.Operand
	}
	return b.carried[slices.Index(b.wholes, t)].in
}

// runLayer adds a layer, and returns its fresh rows.
func (b *loop) runLayer(i int) *lite.Operand {
	l, f := b.layers[i], b.flowOf(i)
	op := l.Clone()
	for k, t := range l.inputs {
		switch {
		case t == nil:
		case !slices.Contains(l.rows.byRows, k):
			op.Inputs[k] = b.inside(t)
		default:
			op.Inputs[k] = b.stripe(i, t)
		}
	}
	made := l.rows.result(f.source, f.fresh)
	op.Outputs[0] = resized(l.Outputs[0], rowAxis, made.rows)
	if l.rows.adapt != nil {
		l.rows.adapt(b, l, op)
	}
	b.body, b.clones = append(b.body, op), append(b.clones, op)
	return b.cut(op.Outputs[0], f.fresh.first-made.first, f.fresh.rows)
}

// stripe returns the band of a tensor that layer i reads.
func (b *loop) stripe(i int, t *tensor) *lite.Operand {
	if b.stripes[use{t, i}] == nil {
		b.stripes[use{t, i}] = b.readWhole(t, b.layers[i].rows, b.flowOf(i).source)
	}
	return b.stripes[use{t, i}]
}

// readWhole returns a band of a tensor from before the loop.
func (b *loop) readWhole(t *tensor, r *rule, want band) *lite.Operand {
	last := height(t.Operand) - 1
	rows := b.pick(b.inside(t), want.rows, func(pass, place int64) int64 { return min(max(want.row(pass, place), 0), last) })
	if r.fill == nil {
		return rows
	}
	lines := b.join(rowAxis, rows, b.padding(resized(rows, rowAxis, 1), r.fill))
	return b.filled(lines, 0, want.rows, want, last)
}

// handOut gives each reader of a layer's output its band, and keeps the history.
// It returns the rows that are to be written, if the output is a result.
func (b *loop) handOut(i int, fresh *lite.Operand) (result *lite.Operand) {
	t, f := b.layers[i].outputs[0], b.flowOf(i)
	readers := slices.DeleteFunc(slices.Clone(t.readers), func(reader int) bool { return !b.holds(reader) })

	// The lines are the history, the fresh rows, and one row of each fill that a reader asks for.
	top, kept := f.fresh.first-f.history, f.history+f.fresh.rows
	parts := []*lite.Operand{fresh}
	var history *lite.Operand
	if f.history > 0 {
		history = resized(fresh, rowAxis, f.history)
		parts = slices.Insert(parts, 0, history)
	}
	var fills []string
	for _, reader := range readers {
		if fill := b.layers[reader].rows.fill; fill != nil && !slices.Contains(fills, string(fill)) {
			fills = append(fills, string(fill))
			parts = append(parts, b.padding(resized(fresh, rowAxis, 1), fill))
		}
	}
	lines := b.join(rowAxis, parts...)
	if history != nil {
		next := b.cut(lines, f.fresh.rows, f.history)
		b.carried = append(b.carried, carried{before: unset(history), after: next, in: history, out: next})
	}

	plain := func(want band) *lite.Operand {
		if want == f.fresh {
			return fresh
		}
		return b.cut(lines, want.first-top, want.rows)
	}
	// nearest picks rows that are not a fixed part of the lines. Those that the lines lack make only rubbish.
	nearest := func(rows int64, row indexer) *lite.Operand {
		return b.pick(lines, rows, func(pass, place int64) int64 {
			return min(max(row(pass, place)-top-pass*f.fresh.step, 0), kept-1)
		})
	}
	last := height(t.Operand) - 1
	switch step := f.fresh.step; {
	case !f.isResult:
	case b.passes*step == last+1:
		result = plain(band{first: 0, rows: step, step: step})
	default:
		result = nearest(step, func(pass, place int64) int64 { return f.written(max(pass, 0), last+1) + place })
	}
	// The first reader's band comes last. It is usually the largest, and can then take the place of the lines.
	for _, reader := range slices.Backward(readers) {
		r, want := b.layers[reader].rows, b.flowOf(reader).source
		switch {
		case r.fill != nil:
			b.stripes[use{t, reader}] = b.filled(lines, want.first-top, kept+int64(slices.Index(fills, string(r.fill))), want, last)
		case r.repeats:
			b.stripes[use{t, reader}] = nearest(want.rows, func(pass, place int64) int64 { return min(max(want.row(pass, place), 0), last) })
		default:
			b.stripes[use{t, reader}] = plain(want)
		}
	}
	return result
}

// filled returns a band that starts at some line, with the line of fill for each row outside the image.
// Layers compute those rows like any others, but the results hold the bias, and so will not do as padding.
func (b *loop) filled(lines *lite.Operand, from, fill int64, want band, lastRow int64) *lite.Operand {
	return b.pick(lines, want.rows, func(pass, place int64) int64 {
		if row := want.row(pass, place); row < 0 || row > lastRow {
			return fill
		}
		return from + place
	})
}

// write returns the operator that puts rows into the whole of a layer's output.
func (b *loop) write(i int, rows *lite.Operand) *lite.Operator {
	t, f := b.layers[i].outputs[0], b.flowOf(i)
	whole := t.Like(t.Shape...)
	written := t.Like(t.Shape...)
	b.carried = append(b.carried, carried{before: unset(whole), after: t.Operand, in: whole, out: written})
	at := b.corner(func(pass int64) int64 { return f.written(pass, height(whole)) })
	return &lite.Operator{
		Op: lite.DynamicUpdateSlice, Inputs: []*lite.Operand{whole, rows, at}, Outputs: []*lite.Operand{written},
	}
}

// unset returns a tensor like o that nothing writes. To fill a result at the start would destroy the input whose
// place it takes, and LiteRT lets only a variable go unwritten.
func unset(o *lite.Operand) *lite.Operand {
	v := o.Like(o.Shape...)
	v.Variable = true
	return v
}

// mostParts is the most inputs that TFLite Micro's CONCATENATION takes.
const mostParts = 10

// join concatenates bands.
func (b *loop) join(axis int, parts ...*lite.Operand) *lite.Operand {
	if len(parts) == 1 {
		return parts[0]
	}
	if len(parts) > mostParts {
		return b.join(axis, slices.Insert(parts[mostParts:], 0, b.join(axis, parts[:mostParts]...))...)
	}
	var size int64
	for _, part := range parts {
		size += part.Shape[axis]
	}
	return b.add(lite.Concatenation, int64(axis), resized(parts[0], axis, size), parts...)
}

// cut returns the same rows of a band in every pass.
func (b *loop) cut(from *lite.Operand, first, rows int64) *lite.Operand {
	if rows == height(from) {
		return from
	}
	out := resized(from, rowAxis, rows)
	if !canGather(from) {
		return b.add(lite.Slice, 0, out, from, lite.Int32s(0, first, 0, 0), lite.Int32s(out.Shape...))
	}
	indices := make([]int64, rows)
	for i := range indices {
		indices[i] = first + int64(i)
	}
	return b.add(lite.Gather, rowAxis, out, from, lite.Int32s(indices...))
}

// canGather reports whether TFLite Micro's GATHER takes a tensor. It moves a row at once, and SLICE an element.
func canGather(o *lite.Operand) bool { return o.Type != graph.Int16 }

// pick returns other rows of a tensor in each pass.
func (b *loop) pick(from *lite.Operand, rows int64, index indexer) *lite.Operand {
	if canGather(from) {
		return b.add(lite.Gather, rowAxis, resized(from, rowAxis, rows), from, b.column(rows, index))
	}
	// A slice takes each run of rows that are neighbours in every pass.
	follows := func(place int64) bool {
		for pass := -b.warmUp; pass < b.passes; pass++ {
			if index(pass, place) != index(pass, place-1)+1 {
				return false
			}
		}
		return true
	}
	var parts []*lite.Operand
	for next := int64(0); next < rows; {
		first := next
		for next++; next < rows && follows(next); next++ {
		}
		part := resized(from, rowAxis, next-first)
		begin := b.corner(func(pass int64) int64 { return index(pass, first) })
		parts = append(parts, b.add(lite.Slice, 0, part, from, begin, lite.Int32s(part.Shape...)))
	}
	return b.join(rowAxis, parts...)
}

// column returns a list of indices that each pass takes from the table.
func (b *loop) column(length int64, index indexer) *lite.Operand {
	c := column{newInts(length), index}
	b.columns = append(b.columns, c)
	b.tableWide += length
	return c.Operand
}

// corner returns the position of the start of a row.
func (b *loop) corner(row func(pass int64) int64) *lite.Operand {
	return b.column(imageRank, func(pass, axis int64) int64 {
		if axis == rowAxis {
			return row(pass)
		}
		return 0
	})
}

// addCounter puts the reading of the table before the body, and the step of the counter after it.
// The counter is a position in the table, which is flat.
func (b *loop) addCounter() {
	rest := b.body
	b.body = nil
	b.table = lite.Int32s()
	width := lite.Int32s(b.tableWide)
	line := b.add(lite.Slice, 0, newInts(b.tableWide), b.table, b.counter, width)

	split := &lite.Operator{Op: lite.SplitV}
	var lengths []int64
	for _, c := range b.columns {
		split.Outputs, lengths = append(split.Outputs, c.Operand), append(lengths, c.Shape[0])
	}
	axis := lite.Int32s(0)
	axis.Shape = nil
	split.Inputs = []*lite.Operand{line, lite.Int32s(lengths...), axis}
	b.body = append(append(b.body, split), rest...)
	b.advance(b.counter, width)
}

// operators fills in the constants, and returns the WHILE with whatever must follow it.
func (b *loop) operators() []*lite.Operator {
	var indices []int64
	for pass := -b.warmUp; pass < b.passes; pass++ {
		for _, c := range b.columns {
			for place := range c.Shape[0] {
				indices = append(indices, c.index(pass, place))
			}
		}
	}
	*b.table = *lite.Int32s(indices...)
	for _, p := range b.paddings {
		p.Data = bytes.Repeat(p.fill, int(p.Elements()))
	}

	operators := []*lite.Operator{b.while(fmt.Sprintf("rows_%d_%d", b.start, b.end-1), int64(len(indices)))}
	if b.totals != nil {
		operators = append(operators, finishPool(b.layers[b.end-1], b.totals)...)
	}
	return operators
}

// A padding is a constant that is all one element.
type padding struct {
	*lite.Operand
	fill []byte
}

// padding returns a constant like o, all of one element.
func (b *loop) padding(o *lite.Operand, fill []byte) *lite.Operand {
	for _, p := range b.paddings {
		if p.Source == o.Source && slices.Equal(p.Shape, o.Shape) && bytes.Equal(p.fill, fill) {
			return p.Operand
		}
	}
	o.Data = []byte{}
	b.paddings = append(b.paddings, padding{o, fill})
	return o
}
