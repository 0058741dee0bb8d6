package report

import (
	"cmp"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/stats"
)

// input describes p at the sizes b, which memory must be holding, in the plain lists that package stats takes.
// A quick one lists no steps or tensors.
func input(header stats.Header, p *target.Program, b dim.Binding, memory *target.Memory, quick bool) stats.Input {
	in := stats.Input{
		Header:     header,
		Memory:     stats.Memory{Caches: memory.Caches},
		Nodes:      stats.Nodes{Compiled: p.CompiledNodes()},
		Weights:    stats.Weights{InPlaceBytes: b.Range(p.InPlace).Hi},
		Alignment:  p.Pools[0].Align,
		StateBytes: b.Range(p.State).Hi,
		KVCache:    kvCache(p, b),
		Needs:      needs(p, b, memory.Streams[0]),
		Overlaps:   p.Overlaps,
		Gaps:       p.Gaps,
		Quick:      quick,

		InFlash:     p.Runtime.InFlash != nil && p.Runtime.InFlash(p.Settings),
		OwnPlanOnly: !p.Runtime.FollowsPlans,

		WeightsAccuracy:     p.Accuracy.Weights,
		CacheAccuracy:       p.Accuracy.Cache,
		ActivationsAccuracy: p.Accuracy.Activations,
		StateAccuracy:       p.Accuracy.State,
	}
	for _, pool := range p.Pools {
		in.Pools = append(in.Pools, stats.Pool{
			Control: pool.ControlID(), Name: pool.Record, Alignment: pool.Align, PaddingBytes: pool.Padding,
		})
	}
	if p.Model != nil {
		in.Nodes.Source, in.Weights.StoredBytes = p.Model.SourceNodes, p.Model.StoredBytes
		in.Weights.ConstantBytes = p.Model.ConstantBytes
	}
	if p.Scratch != dim.Zero {
		in.ScratchAccuracy = stats.Estimate
	}
	name := cmp.Or(p.Graph.Name, header.Model)
	for _, s := range memory.Streams {
		stream := stats.StreamMemory{Graph: name, Controls: s.Controls, Scratchpads: s.Scratchpads}
		in.Streams = append(in.Streams, stream)
	}
	switch {
	case quick:
	case p.Model == nil:
		listRows(&in)
	default:
		listTensors(&in, p, b)
		in.Loops = loops(p)
	}
	return in
}

func needs(p *target.Program, b dim.Binding, stream *target.Stream) []stats.Need {
	all := make([]stats.Need, len(p.Regions))
	for i := range p.Regions {
		r := &p.Regions[i]
		need := stats.Need{Region: r.Sized(b, target.BestPlanner), Name: r.Label(), Pool: r.Pool, ID: stream.IDs[i]}
		need.Accuracy = r.Accuracy(b)
		if need.ID == stats.Unmanaged {
			need.Held = stream.Blocks[i].Size()
		}
		all[i] = need
	}
	return all
}

// loops lists the nodes that repeat some steps.
func loops(p *target.Program) (all []stats.Loop) {
	for n := range p.Graph.AllNodes() {
		if (n.Op == graph.Loop || n.Op == graph.While) && n.Exit > n.Entry {
			all = append(all, stats.Loop{Node: n.Label(), Start: max(n.Entry, 0), End: min(n.Exit+1, len(p.Steps))})
		}
	}
	slices.SortStableFunc(all, func(a, b stats.Loop) int { return a.Start - b.Start })
	return all
}

// listRows shows each row of a lifetime list as a tensor of bytes.
func listRows(in *stats.Input) {
	in.Tensors = make([]stats.Tensor, len(in.Needs))
	for i, n := range in.Needs {
		in.Needs[i].Tensors = []int{i}
		in.Tensors[i] = stats.Tensor{
			ID: n.Name, Name: n.Name, Kind: stats.KindActivation,
			DType: graph.Uint8.String(), Shape: []int64{n.Size}, Bytes: n.Size, Exact: true,
			Producer: n.Start, LastReader: n.End - 1,
		}
	}
}

var kinds = map[graph.Kind]stats.Kind{
	graph.Input:    stats.KindInput,
	graph.Constant: stats.KindConstant,
	graph.State:    stats.KindState,
}

func listTensors(in *stats.Input, p *target.Program, b dim.Binding) {
	in.Tensors = make([]stats.Tensor, 0, len(p.Values))
	position := make([]int, p.NumValues) // by value ID, counted from 1
	index := func(v *graph.Value) int {
		if position[v.ID] == 0 {
			in.Tensors = append(in.Tensors, tensor(v, b))
			position[v.ID] = len(in.Tensors)
		}
		return position[v.ID] - 1
	}
	entry := func(v *graph.Value) *stats.Tensor { i := index(v); return &in.Tensors[i] }
	for _, v := range p.Values {
		index(v)
	}
	for _, v := range p.Graph.Outputs {
		if v.Kind == graph.Activation {
			entry(v).Kind = stats.KindOutput
		}
	}
	in.Steps = make([]stats.Step, len(p.Steps))
	for at, n := range p.Steps {
		step := stats.Step{Node: n.Label(), Op: cmp.Or(n.Type, string(n.Op))}
		for _, v := range n.Inputs {
			if v != nil {
				step.Inputs = append(step.Inputs, index(v))
				entry(v).LastReader = at
			}
		}
		for _, part := range n.Parts {
			step.Fused = append(step.Fused, part.Label())
			for _, v := range part.Outputs {
				if v != nil && !slices.Contains(n.Outputs, v) {
					entry(v).Storage = "fused away"
				}
			}
		}
		for _, v := range n.Outputs {
			if v != nil {
				entry(v).Producer = at
			}
		}
		in.Steps[at] = step
	}
	for i, r := range p.Regions {
		for _, m := range r.Members {
			in.Needs[i].Tensors = append(in.Needs[i].Tensors, index(m.Value))
			entry(m.Value).Storage = m.Why
		}
	}
}

func tensor(v *graph.Value, b dim.Binding) stats.Tensor {
	x := graph.Tensor{Type: v.Type, Shape: b.Sizes(v.Shape)}
	return stats.Tensor{
		ID: v.Key, Name: v.Name, DType: v.Type.String(), Shape: x.Shape, Bytes: bytes(v, b), Exact: v.ExactAt(b),
		Kind: cmp.Or(kinds[v.Kind], stats.KindActivation), Producer: -1, LastReader: -1,
	}
}

// bytes returns v's size. A table of strings counts as its stored text.
func bytes(v *graph.Value, b dim.Binding) int64 {
	if v.Type.Bits() < 0 && v.Weight != nil {
		return v.Weight.Bytes
	}
	return max(v.BytesAt(b), 0) // a placeholder has no type
}
