package tflm

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/tflite"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/internal/target/tflm/lead"
	"github.com/memstat/memstat/memplan/pack"
)

// A layout is what a plan has to place, and what it may overlap, for one order of the operators.
// Most buffers are one tensor. A value that a loop carries is several, which must all have the same offset.
type layout struct {
	*interpreter
	share    sharing
	buffers  []buffer      // in the order of their first requests
	bufferOf []int         // by request; the requests for scratch, which come last, have none
	pairs    pack.Overlaps // of buffers

	left      map[string]bool            // the keys of the tensors that the plan must leave to the runtime
	requestOf map[*graph.Value]int       // for the tensors that may share bytes with others
	carried   map[*graph.Value]bool      // a subgraph's tensors whose buffers last as long as their loop
	rowLoopOf map[*graph.Node]*lead.Loop // for the nodes in the body of a loop that counts
}

// A buffer is the bytes of some requests, which are needed over the steps [start, end).
type buffer struct {
	requests   []int
	start, end int
}

// layoutFor returns the layout with some sharing. Without joinCarried, each buffer is one tensor all the same.
func (p *interpreter) layoutFor(share sharing, joinCarried bool) *layout {
	l := &layout{interpreter: p, share: share, left: p.leftToRuntime()}
	for i, r := range p.requests {
		if r.Members != nil {
			l.buffers = append(l.buffers, buffer{[]int{i}, r.Start, r.End})
			l.bufferOf = append(l.bufferOf, i)
		}
	}
	if share == apart || p.Model.Format != graph.TFLite {
		return l
	}

	// A subgraph with several callers has its tensors from the first call to the last, and so takes no part.
	l.requestOf = make(map[*graph.Value]int, len(l.bufferOf))
	for i := range l.bufferOf {
		v := p.tensorOf(i)
		hasContents := v.Kind != graph.Unused && (v.Kind != graph.State || p.placeholders[v] != nil)
		if len(p.requests[i].Members) == 1 && hasContents && hasStoredShape(v) && !l.left[v.Key] {
			l.requestOf[v] = i
		}
	}
	if joinCarried {
		l.joinCarried()
	}
	l.permitHandovers()
	return l
}

// bufferFor returns the buffer of a tensor that may share bytes with others.
func (l *layout) bufferFor(v *graph.Value) (int, bool) {
	request, ok := l.requestOf[v]
	if !ok {
		return 0, false
	}
	return l.bufferOf[request], true
}

// isJoined reports whether some buffer has several tensors.
func (l *layout) isJoined() bool { return len(l.buffers) < len(l.bufferOf) }

// regions returns a region for each buffer, and then one for each scratch buffer of a firmware. None is fixed.
func (l *layout) regions(firmware *interpreter) []target.Region {
	scratch := firmware.requests[len(l.bufferOf):]
	regions := make([]target.Region, 0, len(l.buffers)+len(scratch))
	for _, b := range l.buffers {
		region := target.Region{Start: b.start, End: b.end, Size: l.requests[b.requests[0]].Size}
		for _, request := range b.requests {
			region.Members = append(region.Members, l.requests[request].Members...)
		}
		for i := 1; len(b.requests) > 1 && i < len(region.Members); i++ {
			region.Members[i].Why = "carried by a loop"
		}
		regions = append(regions, region)
	}
	return append(regions, scratch...)
}

// offlinePlan returns the plan, by tensor key, that gives the buffers these offsets.
func (l *layout) offlinePlan(offsets []int64) map[string]int64 {
	plan := make(map[string]int64, len(l.bufferOf))
	for request, buffer := range l.bufferOf {
		if key := graph.Original(l.tensorOf(request).Key); !l.left[key] {
			plan[key] = offsets[buffer]
		}
	}
	return plan
}

// leftToRuntime returns the keys of the tensors that a new offline plan must not place.
func (p *interpreter) leftToRuntime() map[string]bool {
	left := map[string]bool{}
	var keys []string
	var variables []int
	for _, v := range p.Values {
		if graph.Original(v.Key) != v.Key {
			continue
		}
		keys = append(keys, v.Key)
		if isDecoded(v) { // it may not be in the arena at all
			left[v.Key] = true
		}
		if v.Kind == graph.State && p.placeholders[v] == nil {
			variables = append(variables, tflite.Index(v.Key))
		}
	}
	// To decide on a variable of any subgraph, the runtime looks its index up at the start of the plan, where
	// subgraph 0 is. If it finds an offset, the variable gets no memory at all.
	if variables != nil {
		slices.SortFunc(keys, tflite.CompareKeys)
	}
	for _, index := range variables {
		left[keys[index]] = true
	}
	return left
}
