package litert

import (
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

// runKernel adds the step of a builtin kernel, those of its bodies, and its results and temporaries.
func (s *subgraph) runKernel(n *graph.Node) {
	var k kernel
	if s.native {
		k = kernels[n.Type]
	}
	s.addStep(n)
	for _, b := range n.Bodies {
		if !b.Skipped {
			s.doubt("%s runs a subgraph, whose arena comes and goes", n.Type)
			s.lowerGraph(&b.Graph, n)
		}
	}
	n.Exit = len(s.Steps) - 1
	s.use(n.Reads())
	for i, v := range n.Outputs {
		if v != nil && !s.isPassedThrough(n, i) {
			s.addResult(n, k, v)
		}
	}
	s.addTemporaries(n, k)
	s.held.noteKernel(n)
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

func (s *subgraph) addResult(n *graph.Node, k kernel, v *graph.Value) {
	if s.places[v.ID] == nowhere {
		s.places[v.ID] = s.placeOfResult(n, k, v)
	} else if s.places[v.ID] != inArena {
		return
	}
	switch s.places[v.ID] {
	case folded:
		s.held.temporaries = s.held.temporaries.Add(bytesOf(v))
	case persistent:
		s.keep(bytesOf(v))
	case onHeap:
		s.doubt("%s sizes its result while it runs, and the rest is planned only then", n.Type)
		s.addRegion(v, arenaPool, n.Entry, "on the heap, as its size is known only at run time")
		s.regionOf(v).Unmanaged = true
	case inArena:
		if source, why := s.sharedInput(n, k, v); source != nil {
			s.join(v, source, why)
			markOverwritten(n, source)
		} else {
			s.allocate(v, n.Entry, why)
		}
	}
	if n.Type == "RESHAPE" && s.native && !s.knownEarly(n, 1) {
		s.doubt("RESHAPE gets its shape while it runs, and the rest is planned only then")
	}
	if n.Type == "READ_VARIABLE" {
		s.doubt("it has resource variables")
	}
}

func (s *subgraph) placeOfResult(n *graph.Node, k kernel, v *graph.Value) place {
	const largestFoldedProduct = 8
	allKnown := !slices.ContainsFunc(n.Inputs, s.isLate)
	switch {
	case !s.native:
		return inArena
	case n.Type == "SHAPE" || n.Type == "RANK":
		return folded
	case k.folds && allKnown && (n.Type != "REDUCE_PROD" || !dim.Less(dim.Of(largestFoldedProduct), elements(v))):
		return folded
	case k.persists != nil && k.persists(n):
		return persistent
	case k.dynamic || v.Type == graph.String || !s.knownEarly(n, k.sizedBy...):
		return onHeap
	case n.Type == "READ_VARIABLE" && len(v.Shape) == 0: // which it cannot tell from an unknown shape
		return onHeap
	}
	return inArena
}

// knownEarly reports whether n can read these inputs, where it has them, while it prepares.
func (s *subgraph) knownEarly(n *graph.Node, inputs ...int) bool {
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
func (s *subgraph) sharedInput(n *graph.Node, k kernel, result *graph.Value) (*graph.Value, string) {
	candidates := k.overwrites
	if k.view {
		candidates = []int{0}
	}
	why := ""
	for _, i := range candidates {
		in := n.Input(i)
		switch {
		case in == nil || s.places[in.ID] != inArena || !dim.Equal(bytesOf(in), bytesOf(result)):
		case s.outputs[result]:
			why = "a graph output gets its own bytes"
		case s.inputs[in]:
			why = "a graph input is never shared"
		case k.view:
			return in, "a view of its input"
		case !dim.Less(dim.Of(scalarBytes), bytesOf(in)):
		case s.countUses(in) > 1:
			why = "its input is read elsewhere too"
		case s.countUses(s.regionOf(in).Members[0].Value) > 1:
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

func (s *subgraph) addTemporaries(n *graph.Node, k kernel) {
	if s.native && isCustom(n) && k.temporaries == nil {
		s.doubt("the custom operator %s may take memory of its own", n.Type)
	}
	if k.temporaries == nil {
		return
	}
	t := temporaries{node: n, threads: s.threads, places: s.places}
	k.temporaries(&t)
	if t.guessed {
		s.doubt("the temporaries of %s are not all modelled", n.Type)
	}
	for _, r := range t.requests {
		switch r.place {
		case persistent:
			s.keep(r.size)
		case onHeap:
			s.held.temporaries = s.held.temporaries.Add(r.size)
		default:
			s.addTemporary(n, r.what, s.pool, r.size)
		}
	}
}

// tieOrders is how many other orders of tied tensors are tried. Ties are most often pairs, which the first reverses.
const tieOrders = 8

// checkTies finds out whether the arena depends on the order of tensors that have one size and are born
// together. LiteRT leaves that to a hash table and an unstable sort, so it differs between its builds.
func (l *lowering) checkTies() {
	if l.delegate || l.doubts != nil {
		return
	}
	type birth struct {
		step int
		size int64
	}
	regions := l.Packable(l.Regions, l.Env.Binding())
	born := map[birth][]int{}
	var ties []birth
	for i, r := range regions {
		if b := (birth{r.Start, r.Size}); r.Start > 0 || r.End < len(l.Steps) {
			born[b] = append(born[b], i)
			if len(born[b]) == 2 {
				ties = append(ties, b)
			}
		}
	}
	if ties == nil {
		return
	}
	first, err := placeInArena(regions)
	random := rand.New(rand.NewPCG(1, 1))
	for round := 0; round < tieOrders && err == nil; round++ {
		for _, b := range ties {
			tied := born[b]
			swap := func(i, j int) { regions[tied[i]], regions[tied[j]] = regions[tied[j]], regions[tied[i]] }
			if round == 0 {
				swap(0, len(tied)-1)
			} else {
				random.Shuffle(len(tied), swap)
			}
		}
		if other, _ := placeInArena(regions); arenaRequest(other.Size) != arenaRequest(first.Size) {
			l.doubt("their size depends on the order of equal tensors, which differs between builds of LiteRT")
			return
		}
	}
}

// persistentRequest returns what the persistent arena asks of the heap. Nothing in it is
// released, so the tensors lie one above the other, and the smallest is on top.
func persistentRequest(sizes []dim.Expr) dim.Expr {
	var sum, smallest dim.Expr
	for _, size := range sizes {
		if dim.Equal(size, dim.Zero) {
			continue
		}
		sum = sum.Add(padTo(size, alignment))
		if smallest == dim.Zero || dim.Less(size, smallest) {
			smallest = size
		}
	}
	if smallest == dim.Zero {
		return dim.Zero
	}
	top := sum.Sub(padTo(smallest, alignment)).Add(smallest)
	return padTo(top.Plus(alignment-1), alignment)
}
