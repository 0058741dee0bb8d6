package engine

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"sort"
	"unsafe"

	"github.com/memstat/memstat/internal/graph"
)

// A tagger marks tensors' real bytes, and keeps the first fault that it finds.
//
// The addresses at which any tensor starts or ends cut memory into segments, and two tensors that
// overlap share a whole segment. So a tag at the start of each segment finds every overlap, while
// most pages are never touched.
type tagger struct {
	tensors []graph.Tensor // by value ID
	cuts    []uintptr      // ascending
	writers []any          // by segment: who tagged it last
	tags    [][]uint64     // by value ID, then by segment: what it should hold; nil until it is written
	source  *rand.PCG
	err     error
}

type span struct{ start, end uintptr }

func spanOf(data []byte) span {
	if len(data) == 0 {
		return span{}
	}
	start := uintptr(unsafe.Pointer(&data[0]))
	return span{start, start + uintptr(len(data))}
}

func (t *tagger) spanOf(v *graph.Value) span { return spanOf(t.tensors[v.ID].Data) }

func newTagger(tensors []graph.Tensor) *tagger {
	t := &tagger{tensors: tensors, tags: make([][]uint64, len(tensors)), source: rand.NewPCG(1, 2)}
	for _, x := range tensors {
		t.cuts = append(t.cuts, spanOf(x.Data).start, spanOf(x.Data).end)
	}
	slices.Sort(t.cuts)
	t.cuts = slices.Compact(t.cuts)
	t.writers = make([]any, len(t.cuts))
	return t
}

func (t *tagger) forget() { clear(t.tags) }

// segments visits each segment of v, with the bytes that take its tag.
func (t *tagger) segments(v *graph.Value, visit func(segment int, place []byte)) {
	if v == nil || t.err != nil {
		return
	}
	data, s := t.tensors[v.ID].Data, t.spanOf(v)
	for i, _ := slices.BinarySearch(t.cuts, s.start); t.cuts[i] < s.end; i++ {
		visit(i, data[t.cuts[i]-s.start:min(t.cuts[i]+8, t.cuts[i+1])-s.start])
	}
}

func tagIn(place []byte) uint64 {
	var tag [8]byte
	copy(tag[:], place)
	return binary.LittleEndian.Uint64(tag[:])
}

func (t *tagger) write(writer any, values ...*graph.Value) {
	for _, v := range values {
		t.writeAround(writer, v, nil)
	}
}

// writeAround gives v new tags, except where it lies on the kept spans, which are in order.
func (t *tagger) writeAround(writer any, v *graph.Value, kept []span) {
	if v == nil {
		return
	}
	tags := t.tags[v.ID][:0]
	t.segments(v, func(segment int, place []byte) {
		at := t.cuts[segment]
		next := sort.Search(len(kept), func(k int) bool { return at < kept[k].end })
		if next == len(kept) || at < kept[next].start {
			var tag [8]byte
			for old := tagIn(place); tagIn(place) == old; { // even a tag of one byte must change
				binary.LittleEndian.PutUint64(tag[:], t.source.Uint64())
				copy(place, tag[:])
			}
			t.writers[segment] = writer
		}
		tags = append(tags, tagIn(place))
	})
	t.tags[v.ID] = tags
}

func (t *tagger) check(reader any, values ...*graph.Value) {
	for _, v := range values {
		i := 0
		t.segments(v, func(segment int, place []byte) {
			switch tags := t.tags[v.ID]; {
			case t.err != nil:
			case tags == nil:
				t.err = &UnsoundError{v.Name, fmt.Sprintf("is read by %v before it is written", reader)}
			case tags[i] != tagIn(place):
				fault := fmt.Sprintf("is overwritten by %v while %v needs it", t.writers[segment], reader)
				t.err = &UnsoundError{v.Name, fault}
			}
			i++
		})
	}
}
