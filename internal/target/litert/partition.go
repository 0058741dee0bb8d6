package litert

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/tflite"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/internal/target/xnnpack"
)

// A task is one entry of the interpreter's execution plan: a builtin kernel, or a partition that the delegate runs.
type task struct {
	nodes     []*graph.Node
	partition bool
}

// partition orders a graph as the interpreter does. It runs every node that it can of the first node's kind, taken or
// not, then every node that it can of the other kind, and so on. Nodes with side effects keep their order.
func partition(g *graph.Graph, taken map[*graph.Node]bool) []task {
	var rounds [][]*graph.Node
	roundOf := make(map[*graph.Node]int, len(g.Nodes))
	lastEffect := 0
	for _, n := range g.Nodes {
		// A node runs no earlier than those that it waits for, in the first round of its kind. The even ones are the first node's.
		round := 0
		for _, v := range n.Inputs {
			if v != nil && v.Producer != nil {
				round = max(round, roundOf[v.Producer])
			}
		}
		if hasSideEffect(n) {
			round = max(round, lastEffect)
		}
		if likeFirst := taken[n] == taken[g.Nodes[0]]; likeFirst != (round%2 == 0) {
			round++
		}
		if hasSideEffect(n) {
			lastEffect = round
		}
		if round == len(rounds) {
			rounds = append(rounds, nil)
		}
		roundOf[n] = round
		rounds[round] = append(rounds[round], n)
	}

	var tasks []task
	for _, nodes := range rounds {
		if taken[nodes[0]] {
			tasks = append(tasks, task{nodes: nodes, partition: true})
			continue
		}
		for i := range nodes {
			tasks = append(tasks, task{nodes: nodes[i : i+1]})
		}
	}
	return tasks
}

func hasSideEffect(n *graph.Node) bool {
	isHandle := func(v *graph.Value) bool { return v != nil && v.Type == graph.Resource }
	return len(n.Bodies) > 0 || slices.ContainsFunc(n.Inputs, isHandle) || slices.ContainsFunc(n.Outputs, isHandle)
}

// runPartition adds the steps of nodes that XNNPACK runs. Two planners then see them, each in its own way:
//
//	step          0      1      2
//	           x ─▶ Conv ─▶ a ─▶ Tanh ─▶ b ─▶ Conv ─▶ y
//	arena         x, y   x, y   x, y     to LiteRT all three are one operator
//	workspace     a      a, b   b        which all partitions share
func (s *subgraph) runPartition(nodes []*graph.Node) {
	first := len(s.Steps)
	for _, n := range nodes {
		s.Enter(n)
	}

	// LiteRT holds what enters and what leaves the partition, through all its steps.
	for _, n := range nodes {
		s.use(n.Inputs)
		if tflite.View(n).Is(tflite.AssignVariable) {
			s.held.assign(tflite.View(n))
		}
		for _, v := range n.Outputs {
			if v != nil {
				s.placeDelegated(v, first)
			}
		}
	}

	// XNNPACK holds the rest.
	t := translate(nodes, func(v *graph.Value) bool { return s.places[v.ID] == inWorkspace })
	runtime := xnnpack.Create(t.nodes)
	for _, b := range runtime.Buffers {
		s.addBuffer(t, b)
	}
	for i, operator := range runtime.Operators {
		weights := t.sources[i].Input(1)
		s.addCached(weights, operator.Packed)
		if s.widened[weights] && operator.Packed != dim.Zero {
			s.held.widened = append(s.held.widened, bytesOf(weights))
		}
	}
	s.held.pointerTables = s.held.pointerTables.Add(runtime.Indirection())
	s.held.delegated += int64(len(t.nodes))
	s.held.partitions = append(s.held.partitions, s.Now())
}

// placeDelegated decides where a result of a partition lies, and gives it a region if that is in the arena.
func (s *subgraph) placeDelegated(v *graph.Value, firstStep int) {
	n := tflite.View(v.Producer)
	switch {
	case v.Kind == graph.State || n.Is(tflite.VarHandle):
	case isUnpacked(tflite.TensorOf(v)):
		if isWidenedWhilePacking(n, s.uses[v.ID]) {
			s.widened[v] = true
		} else {
			s.addCached(v, bytesOf(v))
		}
		if n.Is(tflite.Densify) {
			s.doubt("it has sparse weights")
		}
		s.places[v.ID] = mapped
		if s.leaves(v) { // LiteRT makes room for it, although the later partition reads the delegate's copy
			s.places[v.ID] = inArena
			s.allocate(v, firstStep, "a weight that a later partition of the delegate reads")
			s.held.untouched[labelOf(s.RegionOf(v))] = true
		}
	case s.leaves(v):
		s.places[v.ID] = inArena
		s.allocate(v, firstStep, "leaves a partition of the delegate")
	case len(s.uses[v.ID]) > 0:
		s.places[v.ID] = inWorkspace
	}
}

// leaves reports whether something outside its partition reads a result.
func (s *subgraph) leaves(v *graph.Value) bool {
	elsewhere := func(reader *graph.Node) bool { return s.taskOf[reader] != s.taskOf[v.Producer] }
	return s.outputs[v] || slices.ContainsFunc(s.uses[v.ID], elsewhere)
}

// addBuffer adds the region of a buffer of the workspace, whose members are those of its tensors that the file has.
func (s *subgraph) addBuffer(t *translation, b xnnpack.Buffer) {
	maker := t.sources[b.Start]
	r := target.Region{Start: maker.Entry, End: t.sources[b.End-1].Entry + 1, Size: b.Size, Pool: workspacePool, Align: alignment}
	for _, value := range b.Values {
		v := t.tensors[value]
		if v == nil {
			continue
		}
		member := target.Member{Value: v}
		if last := len(r.Members) - 1; last >= 0 {
			member.Why = "overwrites its input"
			markOverwritten(v.Producer, r.Members[last].Value)
		}
		r.Members = append(r.Members, member)
	}
	if r.Members == nil {
		r.Name = temporaryName("XNNPACK's scratch", maker.Node)
	}
	s.Add(r)
}

// isWidenedWhilePacking reports whether a node unpacks float16 weights that only convolutions and dense layers read.
// Of any others the delegate keeps an unpacked copy.
func isWidenedWhilePacking(n tflite.Node, readers []*graph.Node) bool {
	weight := n.Output(0)
	needsCopy := func(reader *graph.Node) bool {
		packs := tflite.View(reader).Is(tflite.Conv2D, tflite.DepthwiseConv2D, tflite.FullyConnected)
		return !packs || reader.Input(0) == weight
	}
	return n.Is(tflite.Dequantize) && n.In(0).Type == graph.Float16 && !slices.ContainsFunc(readers, needsCopy)
}
