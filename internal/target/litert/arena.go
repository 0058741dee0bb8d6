package litert

import (
	"fmt"
	"maps"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/tflite"
	"github.com/memstat/memstat/internal/target"
)

// runKernel adds the step of a builtin kernel, those of its bodies, and its results and temporaries.
func (s *subgraph) runKernel(n tflite.Node) {
	var k kernel
	if s.native {
		k = kernelOf(n)
		s.held.kinds[kind{n.Operator(), n.In(0).Type}] = true
	}
	s.Enter(n.Node)
	for _, b := range n.Bodies {
		if !b.Skipped {
			s.doubt("%s runs a subgraph, whose arena comes and goes", n.Type)
			if s.lowerGraph(&b.Graph, n.Node) {
				k.dynamic = true
			}
		}
	}
	s.Leave(n.Node)
	s.use(n.Reads())
	for i, v := range n.Outputs {
		if v != nil && !s.isPassedThrough(n.Node, i) {
			s.addResult(n, k, v)
		}
	}
	if k.temporaries != nil {
		s.addTemporaries(n, k)
	}
}

// isPassedThrough reports whether a loop hands back one of its inputs that nothing
// reads afterwards. It then makes no copy.
func (s *subgraph) isPassedThrough(n *graph.Node, i int) bool {
	if n.Op != graph.While || !s.native || len(s.uses[n.Outputs[i].ID]) > 0 || s.outputs[n.Outputs[i]] {
		return false
	}
	body := n.Bodies[1]
	return i < len(body.Inputs) && i < len(body.Outputs) && body.Inputs[i] == body.Outputs[i]
}

func (s *subgraph) addResult(n tflite.Node, k kernel, v *graph.Value) {
	if s.places[v.ID] == nowhere {
		s.places[v.ID] = s.placeOfResult(n, k, v)
	} else if s.places[v.ID] != inArena {
		return
	}
	if s.native && s.keepsPlaceholder(v) {
		s.held.uncounted(fmt.Sprintf("the result %q of %s, as a size is free (give it with --shape)", v.Name, n.Type))
	}
	lateShape := s.native && n.Is(tflite.Reshape) && !s.knownEarly(n, 1)
	switch s.places[v.ID] {
	case folded:
		s.held.temporaries = s.held.temporaries.Add(bytesOf(v))
	case persistent:
		s.keep(bytesOf(v))
	case onHeap:
		s.pause("%s sizes its result while it runs", n)
		r := s.regionFor(v, arenaPool, n.Entry, "on the heap, as its size is known only at run time")
		r.Unmanaged = true
		s.Add(r)
	case inArena:
		source, why := s.sharedInput(n, k, v)
		if region, shares := s.Index(source); shares {
			s.Join(region, target.Member{Value: v, Why: why})
			markOverwritten(n.Node, source)
		} else {
			s.allocate(v, n.Entry, why)
			if lateShape { // it has its room in the arena, and yet moves to the heap when it runs
				s.held.untouched[labelOf(s.RegionOf(v))] = true
				s.held.temporaries = s.held.temporaries.Add(bytesOf(v))
			}
		}
	}
	if lateShape {
		s.pause("%s gets its shape while it runs", n)
	}
	if n.Is(tflite.ReadVariable) {
		s.doubt("it has resource variables")
	}
}

// pause notes that the planner stops after the latest step, and places what is born later only once that has run.
func (s *subgraph) pause(reason string, n tflite.Node) {
	s.doubt(reason+", and the rest is planned only then", n.Type)
	s.dynamic = true
	s.held.pauses[s.pool] = append(s.held.pauses[s.pool], s.Now())
}

func (s *subgraph) placeOfResult(n tflite.Node, k kernel, v *graph.Value) place {
	const largestFoldedProduct = 8
	folds := k.folds && !slices.ContainsFunc(n.Inputs, s.isLate)
	if folds && n.Is(tflite.ReduceProd) {
		folds = !dim.Less(dim.Of(largestFoldedProduct), v.Shape.Elements())
	}
	switch {
	case !s.native:
		return inArena
	case folds || n.Is(tflite.Shape, tflite.Rank):
		return folded
	case k.persists != nil && k.persists(n):
		return persistent
	case k.dynamic || v.Type == graph.String || !s.knownEarly(n, k.sizedBy...):
		return onHeap
	case n.Is(tflite.Slice) && (isFree(v) || len(v.Declared) == 0) && (isFree(n.In(0).Value) || !s.knownEarly(n, 1, 2)):
		return onHeap // it trusts a stored shape that has no free size
	case n.Is(tflite.TopKV2) && isFree(n.In(0).Value):
		return onHeap
	case n.Is(tflite.TransposeConv) && !n.In(3).Stored(): // unlike the others, it takes no folded shape
		return onHeap
	case n.Is(tflite.ReadVariable) && len(v.Shape) == 0: // which it cannot tell from an unknown shape
		return onHeap
	}
	return inArena
}

// knownEarly reports whether n can read these inputs, where it has them, while it prepares.
func (s *subgraph) knownEarly(n tflite.Node, inputs ...int) bool {
	return !slices.ContainsFunc(inputs, func(i int) bool { return s.isLate(n.Input(i)) })
}

// isLate reports whether an input is present, and has no contents until the graph runs.
func (s *subgraph) isLate(v *graph.Value) bool { return v != nil && !s.places[v.ID].knownEarly() }

// markOverwritten tells a dry run that n's kernel may write over an input, even if its operator is not elementwise.
func markOverwritten(n *graph.Node, input *graph.Value) {
	n.Attrs = maps.Clone(n.Attrs)
	n.Attrs[graph.AttrOverwrites] = int64(slices.Index(n.Inputs, input))
}

// scalarBytes is the size up to which a tensor is never overwritten.
const scalarBytes = 4

// sharedInput returns the input whose bytes a result takes, if any, and says why it does or does not.
func (s *subgraph) sharedInput(n tflite.Node, k kernel, result *graph.Value) (*graph.Value, string) {
	candidates := k.overwrites
	if k.view {
		candidates = []int{0}
	}
	why := ""
	for _, i := range candidates {
		in := n.Input(i)
		switch {
		case s.RegionOf(in) == nil || s.places[in.ID] != inArena || !dim.Equal(bytesOf(in), bytesOf(result)):
		case s.outputs[result]:
			why = "a graph output gets its own bytes"
		case s.inputs[in]:
			why = "a graph input is never shared"
		case k.view:
			return in, "a view of its input"
		case !dim.Less(dim.Of(scalarBytes), bytesOf(in)):
		case s.countUses(in) > 1:
			why = "its input is read elsewhere too"
		case s.countUses(s.RegionOf(in).Members[0].Value) > 1:
			// The planner has settled on this input, and does not go on to the next.
			return nil, "its input is a view of a tensor that is read elsewhere too"
		default:
			return in, "overwrites its input"
		}
	}
	return nil, why
}

// countUses counts as the planner does: each input of a kernel, each partition that reads v, and being an output.
func (s *subgraph) countUses(v *graph.Value) (count int) {
	if s.outputs[v] {
		count++
	}
	var last *task
	for _, reader := range s.uses[v.ID] {
		if t := s.taskOf[reader]; t == nil || !t.partition || t != last {
			count++
			last = t
		}
		if count > 1 { // which is all that matters
			break
		}
	}
	return count
}

func (s *subgraph) addTemporaries(n tflite.Node, k kernel) {
	t := temporaries{Node: n, held: s.held, threads: s.threads, places: s.places}
	k.temporaries(&t)
	if t.guessed {
		s.doubt("the temporaries of %s are not all modelled", n.Type)
	}
	for _, r := range t.requests {
		if r.place == persistent {
			s.keep(r.size)
			continue
		}
		region := target.Region{
			Name: temporaryName(r.what, n.Node), Start: n.Entry, End: n.Exit + 1, Size: r.size, Pool: s.pool, Align: alignment,
		}
		s.Add(region)
		if r.untouched {
			s.held.untouched[labelOf(&region)] = true
		}
	}
}
