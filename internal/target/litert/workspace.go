package litert

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

// runPartition adds the steps of nodes that XNNPACK runs. To LiteRT they are one operator, whose inputs and
// results live through them all. The tensors between them are in the workspace, which all partitions share.
func (s *subgraph) runPartition(nodes []*graph.Node) {
	first := len(s.Steps)
	var edges []*graph.Value // the tensors that LiteRT sees
	for _, n := range nodes {
		s.addStep(n)
		for _, v := range n.Inputs {
			if v != nil && s.places[v.ID] == inArena && s.taskOf[v.Producer] != s.taskOf[n] {
				edges = append(edges, v)
			}
			s.useInside(v)
		}
		if weight := output(n); isUnpacked(weight) {
			s.places[weight.ID] = mapped
			if s.leaves(weight) { // LiteRT makes room for any result that a later partition reads
				s.places[weight.ID] = inArena
				s.allocate(weight, first, "a weight that a later partition of the delegate reads")
			}
			s.addCached(weight, unpackedCopy(n, s.uses[weight.ID]))
			if n.Type == "DENSIFY" {
				s.doubt("it has sparse weights")
			}
			continue
		}
		for _, v := range n.Outputs {
			if v != nil && v.Kind != graph.State && n.Type != "VAR_HANDLE" {
				s.addDelegatedResult(n, v, first)
			}
		}
		s.addOperatorSpace(n)
		s.addCached(n.Input(1), packedWeights(n))
		s.held.pointerTables = s.held.pointerTables.Add(pointerTable(n))
		s.held.delegated++
	}
	s.use(edges)
	for _, n := range nodes {
		for _, v := range n.Outputs {
			if r := s.regionOf(v); r != nil && r.Pool != workspacePool {
				r.End = len(s.Steps)
			}
		}
	}
}

// useInside keeps a tensor of the workspace alive through the latest step, or the source of one that is fused away.
func (s *subgraph) useInside(v *graph.Value) {
	if v != nil && s.places[v.ID] == inWorkspace && s.regionOf(v) == nil {
		v = v.Producer.Input(0)
	}
	if r := s.regionOf(v); r != nil && r.Pool == workspacePool {
		r.End = len(s.Steps)
	}
}

func (s *subgraph) addDelegatedResult(n *graph.Node, v *graph.Value, firstStep int) {
	if s.leaves(v) {
		s.places[v.ID] = inArena
	} else {
		s.places[v.ID] = inWorkspace
	}
	switch source := n.Input(0); {
	case s.isFusedClamp(n):
		s.join(v, source, "applied by the kernel that makes its input")
		if s.leaves(v) {
			r := s.regionOf(v)
			r.Pool, r.Start = s.pool, firstStep
			s.owned = append(s.owned, s.region[v.ID]-1)
		}
	case s.leaves(v):
		s.allocate(v, firstStep, "leaves a partition of the delegate")
	case s.isFusedPadding(n):
	default:
		if in := s.overwritten(n, v); in != nil {
			s.join(v, in, "overwrites its input")
			markOverwritten(n, in)
		} else {
			s.addRegion(v, workspacePool, n.Entry, "")
		}
	}
}

// leaves reports whether something outside its partition reads a result.
func (s *subgraph) leaves(v *graph.Value) bool {
	elsewhere := func(reader *graph.Node) bool { return s.taskOf[reader] != s.taskOf[v.Producer] }
	return s.outputs[v] || slices.ContainsFunc(s.uses[v.ID], elsewhere)
}

// isPrivate reports whether v is in the workspace and is read just once.
func (s *subgraph) isPrivate(v *graph.Value) bool {
	return v != nil && s.places[v.ID] == inWorkspace && len(s.uses[v.ID]) == 1
}

var (
	clamps = []string{"RELU", "RELU6", "RELU_N1_TO_1"}
	// clamping lists the operators whose kernels can limit their results.
	clamping = []string{
		"CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "AVERAGE_POOL_2D", "MAX_POOL_2D",
	}
)

func (s *subgraph) isFusedClamp(n *graph.Node) bool {
	in := n.Input(0)
	return slices.Contains(clamps, n.Type) && s.isPrivate(in) && slices.Contains(clamping, in.Producer.Type) &&
		dim.Equal(bytesOf(in), bytesOf(output(n)))
}

// isFusedPadding reports whether n only pads the height and width of an image, for a convolution that can do so itself.
func (s *subgraph) isFusedPadding(n *graph.Node) bool {
	if n.Type != "PAD" || !s.isPrivate(output(n)) {
		return false
	}
	reader := s.uses[output(n).ID][0]
	if reader.Type != "CONV_2D" && reader.Type != "DEPTHWISE_CONV_2D" || graph.Attr(reader, "auto_pad", "") != "VALID" {
		return false
	}
	pads, _ := storedInts(n.Input(1)) // before and after each axis
	return len(pads) == 8 && pads[0] == 0 && pads[1] == 0 && pads[6] == 0 && pads[7] == 0
}

// overwritten returns the input whose bytes XNNPACK gives to a result, if any. Each must have just one reader.
func (s *subgraph) overwritten(n *graph.Node, result *graph.Value) *graph.Value {
	if !delegates[n.Type].inPlace || !s.isPrivate(result) {
		return nil
	}
	for _, in := range n.Inputs {
		if s.isPrivate(in) && s.regionOf(in) != nil && dim.Equal(bytesOf(in), bytesOf(result)) {
			return in
		}
	}
	return nil
}

// addOperatorSpace adds what an operator takes from the workspace while it runs.
func (s *subgraph) addOperatorSpace(n *graph.Node) {
	x, y := n.Input(0), output(n)
	switch n.Type {
	case "CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL":
		if weights := n.Input(1); !isStored(weights) && !isUnpacked(weights) {
			s.addTemporary(n, "packed operand", workspacePool, bytesOf(weights))
		}
		if isHybrid(n, 1) {
			s.addTemporary(n, "quantised input", workspacePool, elements(x))
		}
	case "MEAN", "SUM":
		if isQuantised(x) {
			s.addTemporary(n, "accumulators", workspacePool, elements(y).Times(wordBytes))
		}
	}
}
