package onnx

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
)

// All trips of a loop have the same shapes, so that a runtime plans its body once, and memstat knows each size exactly.
// Seven rows in chunks of at most three take three trips:
//
//	rows gathered    0 1 2 | 3 4 5 | 6 6 6
//
// The Loop stacks the results, and the top graph joins them and drops the repeats. There is always one trip,
// so an empty input goes through the same nodes as in the original, and comes out with the same shape.
//
// Each count of rows ends in a minimum with the most that it can be. That changes no result,
// but where data decides the length, it is what bounds a piece for whoever reads the copy.

// A schedule is how a loop's trips cover its exits.
type schedule struct {
	trips, kept dim.Expr // kept is the rows of an exit that each trip gives
	even        bool     // no row is repeated
	window      window
	crop        *graph.Value // which rows of an exit's piece those are; nil for all
}

// loop adds the nodes that compute r's exits.
func (b *builder) loop(r *region, name string) {
	inner := b.newBuilder(b, b.prefix+name+"/")
	counter, going := inner.value("trip", graph.Int64), inner.value("going", graph.Bool)
	var s schedule
	if r.strips != nil {
		s = inner.inStrips(r, counter)
	} else {
		s = inner.inRows(r, counter)
	}
	pieces := inner.writePieces(r, s.window)

	body := &graph.Body{Graph: graph.Graph{Name: name, Inputs: []*graph.Value{counter, going}}}
	body.Outputs = []*graph.Value{inner.apply(op.Identity, going)}
	for _, v := range []*graph.Value{counter, going, body.Outputs[0]} {
		inner.declare(v, dim.Shape{})
	}
	yes := graph.NewTensor(graph.Bool)
	yes.SetInt(0, 1)
	n := &graph.Node{Op: graph.Loop, Type: string(graph.Loop), Bodies: []*graph.Body{body}}
	n.Inputs = []*graph.Value{b.number(s.trips), b.store("true", yes)}
	b.nodes = append(b.nodes, n)

	for _, exit := range r.exits {
		piece, axis := pieces[exit], r.members[exit.Producer].cut.axis
		if s.crop != nil {
			piece = inner.with(op.Gather, graph.Attrs{"axis": int64(axis)}, piece, s.crop)
		}
		inner.declare(piece, exit.Shape.With(axis, s.kept))
		body.Outputs = append(body.Outputs, piece)
		stacked := b.value("stacked", exit.Type)
		n.Outputs = append(n.Outputs, stacked)
		b.unstack(exit, stacked, axis, s)
	}
	body.Nodes, body.Others = inner.nodes, inner.weights
}

// rowsOfTrip returns the rows that a trip gives, some of which may lie past the end.
func (b *builder) rowsOfTrip(counter *graph.Value, kept dim.Expr) *graph.Value {
	return b.apply(op.Add, b.times(counter, kept), b.upTo(kept))
}

func (b *builder) inRows(r *region, counter *graph.Value) schedule {
	length := r.exitCut().length
	var s schedule
	if most := b.mostRows(r); most == dim.One || r.even {
		chunk := evenChunk(length, most)
		s = schedule{trips: dim.Max(length.Div(chunk), dim.One), kept: dim.Min(length, chunk), even: true}
	} else {
		s.trips = dim.Max(length.CeilDiv(most), dim.One)
		s.kept = dim.Min(length.CeilDiv(s.trips), most)
	}
	rows := b.rowsOfTrip(counter, s.kept)
	s.window = window{
		count: func(cut) dim.Expr { return s.kept },
		// Stopping at each source's own last row also serves one that has a single row for all.
		rows: func(c cut) *graph.Value { return b.least(rows, b.number(c.length.Plus(-1))) },
	}
	return s
}

// maxEvenChunk is the chunk from which even the shortest texts keep their speed.
const maxEvenChunk = 16

// evenChunk returns the largest power of two that divides a length, and is at most so many.
func evenChunk(length, most dim.Expr) dim.Expr {
	chunk := dim.One
	for power := int64(2); power <= maxEvenChunk && most != dim.One; power *= 2 {
		allowed := dim.Min(most.Div(dim.Of(power)), dim.One)
		divides := dim.One.Sub(dim.Min(length.Sub(length.Div(dim.Of(power)).Times(power)), dim.One))
		chunk = dim.Max(chunk, allowed.Mul(divides).Times(power))
	}
	return chunk
}

// mostRows returns the size of a chunk at any sizes. It holds as much of the largest source or exit as at the user's sizes,
// so a batch of short texts takes more of them in a trip, and keeps its speed.
func (m *model) mostRows(r *region) dim.Expr {
	largest, along := r.exits[0], r.exitCut()
	r.sources(func(v *graph.Value, c cut) {
		if c.plain() && v.Kind != graph.Constant && m.bytes(v) > m.bytes(largest) {
			largest, along = v, c
		}
	})
	row, given := dim.One, dim.One // the free sizes of one row
	for axis, e := range largest.Shape {
		if _, constant := fixed(e); !constant && axis != along.axis {
			row, given = row.Mul(e), given.Times(max(m.size(largest, axis), 1))
		}
	}
	if r.perItem || row == dim.One {
		return dim.Of(r.chunk)
	}
	return dim.Max(given.Times(r.chunk).Div(dim.Max(row, dim.One)), dim.One)
}

func (b *builder) inStrips(r *region, counter *graph.Value) schedule {
	exit := r.exitCut()
	slack := r.slack(exit.length)
	for _, c := range r.strips.guards {
		slack = dim.Min(slack, dim.Max(c.length.Plus(-2), dim.Zero).Div(dim.Of(c.step)))
	}
	most := dim.Of(r.chunk * exit.step)
	s := schedule{trips: dim.Max(exit.length.CeilDiv(most), dim.One), kept: dim.Min(exit.length, most)}

	// A strip starts a halo above the rows that it keeps, as far as the image allows.
	skipped := b.apply(op.Sub, b.times(counter, dim.Of(r.chunk)), b.number(dim.Of(r.strips.above)))
	skipped = b.least(b.greatest(skipped, b.number(dim.Zero)), b.number(slack))
	count := func(c cut) dim.Expr {
		rows := c.length.Sub(slack.Times(c.step))
		beyondUnits := c.length.Sub(exit.length.Div(dim.Of(exit.step)).Times(c.step)).Narrowed().Hi
		if r.strips.guards != nil || beyondUnits > maxHalo {
			return rows
		}
		return dim.Min(rows, dim.Of(beyondUnits+(r.chunk+r.strips.above+r.strips.below)*c.step))
	}
	s.window = window{count, func(c cut) *graph.Value {
		return b.apply(op.Add, b.times(skipped, dim.Of(c.step)), b.upTo(count(c)))
	}}
	rows := b.least(b.rowsOfTrip(counter, s.kept), b.number(exit.length.Plus(-1)))
	s.crop = b.apply(op.Sub, rows, b.times(skipped, dim.Of(exit.step)))
	return s
}

// unstack writes an exit, given its pieces along a new first axis.
func (b *builder) unstack(exit, stacked *graph.Value, axis int, s schedule) {
	// Bring the trips next to the rows.
	rank := len(exit.Shape) + 1
	if axis > 0 {
		var order []int64
		for i := 1; i < rank; i++ {
			order = append(order, int64(i))
		}
		stacked = b.with(op.Transpose, graph.Attrs{"perm": slices.Insert(order, axis, 0)}, stacked)
	}

	// Merge the two. To Reshape a size of 0 means the input's, so every other axis keeps its place until afterwards.
	length, rows := exit.Shape[axis], s.trips.Mul(s.kept)
	if s.even {
		rows = length
	}
	sizes := slices.Insert(exit.Shape.With(axis, rows), axis, dim.One)
	list := b.list(sizes...)
	if list.Weight == nil {
		// onnxruntime would put -1 in a list that it can see into, and then fail on an empty tensor.
		list = b.apply(op.Abs, list)
	}
	joined := b.alongAxis(op.Squeeze, b.apply(op.Reshape, stacked, list), axis)

	// Drop the repeated rows.
	if rows != length {
		joined = b.apply(op.Slice, joined, b.ints(0), b.list(length), b.ints(int64(axis)))
	}

	// OpenVINO loses sight of a fixed size in all that, and cannot compile some operators without it. So state each again.
	if _, constant := fixed(length); constant && list.Weight == nil {
		known := make([]int64, len(exit.Shape))
		for i, e := range exit.Shape {
			if n, constant := fixed(e); constant {
				known[i] = n
			}
		}
		joined = b.apply(op.Reshape, joined, b.ints(known...))
	}
	b.rename(joined, exit)
	if exit.Declared == nil && !b.outputs[exit] {
		b.declare(exit, exit.Shape)
	}
}

// rename makes the last node that writes one value write another instead. Nothing has read the first.
func (b *builder) rename(from, to *graph.Value) {
	for _, n := range slices.Backward(b.nodes) {
		if at := slices.Index(n.Outputs, from); at >= 0 {
			n.Outputs[at] = to
			delete(b.declared, from.Key)
			return
		}
	}
}
