package lead

import (
	"math"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/tflite"
)

// A loop over rows has a lead as a kernel does. Each pass takes a few rows of an image X, and puts a few rows into
// an image Y, so Y may grow into the rows of X that no later pass takes. With rows of 100 bytes in X and 300 in Y:
//
//	pass   takes rows   writes up to byte   later passes need X from byte   lead
//	0      0 1 2        300                 200                             100
//	1      2 3 4        600                 400                             200
//	2      4 5 5        900                 nothing
//
// Y must start 200 bytes below X. No kernel's order matters, since each has finished before the next starts.

// A Loop is a WHILE that counts, and whose indices are cut from constant tables:
//
//	while counter < limit:
//		indices... = SPLIT_V(SLICE(table, counter, width))
//		...
//		counter += step
type Loop struct {
	condition, body *graph.Body
	counter         *graph.Value // as the body gets it
	first, step     int64
	passes          int
	known           map[*graph.Value][][]int64 // what vectors has found
	numbers         int64                      // how many it has handed out
}

// A loop beyond these limits gets fewer leads. They are well above the rows of any image, and its indices.
const (
	mostPasses  = 1 << 13
	mostNumbers = 1 << 22
)

// LoopOf returns the loop that a well-formed WHILE is, or nil if it has another form.
func LoopOf(n *graph.Node) *Loop {
	l := &Loop{condition: n.Bodies[0], body: n.Bodies[1], known: map[*graph.Value][][]int64{}}
	test := tflite.View(l.condition.Outputs[0].Producer)
	if !test.Is(tflite.Less) {
		return nil
	}
	k := slices.Index(l.condition.Inputs, test.Input(0))
	if k < 0 {
		return nil
	}
	l.counter = l.body.Inputs[k]
	advance := tflite.View(l.body.Outputs[k].Producer)
	if !advance.Is(tflite.Add) || advance.Input(0) != l.counter || advance.Activation() != tflite.NoActivation {
		return nil
	}
	first, step, limit := constantInts(n.Inputs[k]), constantInts(advance.Input(1)), constantInts(test.Input(1))
	if len(first) != 1 || len(step) != 1 || len(limit) != 1 || step[0] < 1 || limit[0]+step[0] > math.MaxInt32 {
		return nil
	}
	passes := (limit[0] - first[0] + step[0] - 1) / step[0]
	if passes < 1 || passes > mostPasses {
		return nil
	}
	l.first, l.step, l.passes = first[0], step[0], int(passes)
	return l
}

// vectors returns the contents of a list of int32: once if it is a constant, or else for each pass.
// It returns nil if they are not known. A nil loop knows only constants.
func (l *Loop) vectors(v *graph.Value) [][]int64 {
	if l == nil || v == nil {
		return once(constantInts(v))
	}
	if l.numbers > mostNumbers {
		return nil
	}
	vectors, found := l.known[v]
	if !found {
		vectors = l.derive(v)
		l.known[v] = vectors
	}
	for _, vector := range vectors {
		l.numbers += int64(len(vector))
	}
	return vectors
}

func once(vector []int64) [][]int64 {
	if vector == nil {
		return nil
	}
	return [][]int64{vector}
}

// inPass returns the one of some vectors that a pass sees.
func inPass(vectors [][]int64, pass int) []int64 { return vectors[min(pass, len(vectors)-1)] }

func (l *Loop) derive(v *graph.Value) [][]int64 {
	n := tflite.View(v.Producer)
	switch {
	case v.Type != graph.Int32 || stored(v).bytes() == 0:
		return nil
	case v.Weight != nil:
		return once(constantInts(v))
	case v == l.counter:
		counts := make([][]int64, l.passes)
		for pass := range counts {
			counts[pass] = []int64{l.first + int64(pass)*l.step}
		}
		return counts
	case n.Is(tflite.Reshape):
		return l.cut(n.Input(0), once([]int64{0}), v)
	case n.Node == nil || n.In(0).Rank() != 1:
		return nil
	case n.Is(tflite.Slice) && slices.Equal(constantInts(n.Input(2)), stored(v).shape):
		return l.cut(n.Input(0), l.vectors(n.Input(1)), v)
	case n.Is(tflite.Split, tflite.SplitV):
		var start int64
		for _, earlier := range n.Outputs[:slices.Index(n.Outputs, v)] {
			if stored(earlier).bytes() == 0 {
				return nil
			}
			start += stored(earlier).elements()
		}
		return l.cut(n.Input(0), once([]int64{start}), v)
	}
	return nil
}

// cut returns the vectors of a part of a list, which begins at the given starts.
func (l *Loop) cut(list *graph.Value, starts [][]int64, part *graph.Value) [][]int64 {
	wholes, length := l.vectors(list), stored(part).elements()
	if wholes == nil || starts == nil {
		return nil
	}
	parts := make([][]int64, max(len(wholes), len(starts)))
	for pass := range parts {
		whole, start := inPass(wholes, pass), inPass(starts, pass)[0]
		if start < 0 || start+length > int64(len(whole)) {
			return nil
		}
		parts[pass] = whole[start : start+length]
	}
	return parts
}

// An access is a node of the body that reads or writes rows of an image.
type access struct {
	order int     // its place in the body
	bytes []int64 // for each pass: where its first row starts if it reads, or where its last row ends if it writes
}

// Stage returns the lead of the image that the loop carries at position y over the one at position x.
// The body must pass x on as it is. It reports false if they must lie apart.
func (l *Loop) Stage(x, y int) (lead int64, ok bool) {
	reads, takesRows := l.reads(x)
	write, putsRows := l.write(y)
	if !takesRows || !putsRows {
		return 0, false
	}
	// Go backwards, with the lowest byte of X that is still to be read.
	needed := int64(math.MaxInt64)
	for pass := l.passes - 1; pass >= 0; pass-- {
		afterWrite := needed
		for _, read := range reads {
			needed = min(needed, read.bytes[pass])
			if read.order > write.order {
				afterWrite = min(afterWrite, read.bytes[pass])
			}
		}
		lead = max(lead, write.bytes[pass]-afterWrite)
	}
	return lead, lead < stored(l.body.Inputs[y]).bytes()
}

// image returns a carried value's tensor, if it is a single image that only the body reads.
func (l *Loop) image(k int) (tensor, bool) {
	t := stored(l.body.Inputs[k])
	return t, len(t.shape) == imageRank && t.shape[batchAxis] == 1 && readers(l.condition, l.condition.Inputs[k]) == nil
}

// readers returns the places of the nodes that read a value.
func readers(b *graph.Body, v *graph.Value) (places []int) {
	for i, n := range b.Nodes {
		if slices.Contains(n.Inputs, v) {
			places = append(places, i)
		}
	}
	return places
}

// reads returns the accesses to a carried image, if each takes whole rows that are known.
func (l *Loop) reads(k int) ([]access, bool) {
	x, ok := l.image(k)
	if !ok {
		return nil, false
	}
	var reads []access
	for _, order := range readers(l.body, l.body.Inputs[k]) {
		n := tflite.View(l.body.Nodes[order])
		vectors := l.vectors(n.Input(1))
		var firstRow func([]int64) int64
		switch {
		case vectors == nil:
			return nil, false
		case n.Is(tflite.Gather) && gatherAxis(n.Node) == heightAxis:
			firstRow = slices.Min[[]int64]
		case n.Is(tflite.Slice) && len(vectors[0]) == imageRank:
			firstRow = func(begin []int64) int64 { return begin[heightAxis] }
		default:
			return nil, false
		}
		read := access{order: order}
		for pass := range l.passes {
			read.bytes = append(read.bytes, firstRow(inPass(vectors, pass))*x.bytesFrom(widthAxis))
		}
		reads = append(reads, read)
	}
	return reads, true
}

// write returns the access to a carried image, if all that the body does is to update rows of it that are known.
func (l *Loop) write(k int) (access, bool) {
	y, ok := l.image(k)
	n := tflite.View(l.body.Outputs[k].Producer)
	places := readers(l.body, l.body.Inputs[k])
	if !ok || !n.Is(tflite.DynamicUpdateSlice) || n.Input(0) != l.body.Inputs[k] || len(places) != 1 {
		return access{}, false
	}
	update, starts := stored(n.Input(1)), l.vectors(n.Input(2))
	if len(update.shape) != imageRank || starts == nil || len(starts[0]) != imageRank {
		return access{}, false
	}
	write := access{order: places[0]}
	for pass := range l.passes {
		// The kernel moves the rows as little as it must to keep them inside the image.
		end := min(max(inPass(starts, pass)[heightAxis], 0)+update.shape[heightAxis], y.shape[heightAxis])
		write.bytes = append(write.bytes, end*y.bytesFrom(widthAxis))
	}
	return write, true
}
