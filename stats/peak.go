package stats

import (
	"cmp"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/memplan/pack"
)

// peakAt lists what is live at a step.
func (r *Report) peakAt(step int, pairs pack.Overlaps, gaps pack.Gaps) *Peak {
	shared := r.sharedAt(step, pairs)
	idle := map[int]bool{}
	for _, gap := range gaps {
		if gap.Start <= step && step < gap.End {
			shared[gap.Region] = r.Regions[gap.Region].Bytes - gap.Size
			idle[gap.Region] = gap.Size == 0
		}
	}
	p := &Peak{Step: step, Live: []Live{}}
	reads := map[int]bool{}
	if step < len(r.Steps) {
		p.Node, p.Op = r.Steps[step].Node, r.Steps[step].Op
		for _, t := range r.Steps[step].Inputs {
			reads[t] = true
		}
	}
	touched := func(t int) bool { return reads[t] || r.Tensors[t].Producer == step }
	for i, region := range r.Regions {
		if step < region.Start || region.End <= step || region.Bytes == 0 || idle[i] {
			continue
		}
		live := r.live(i, step)
		live.Bytes -= shared[i]
		p.Bytes += live.Bytes
		if region.End-region.Start == 1 || slices.ContainsFunc(region.Tensors, touched) {
			p.NodeBytes += live.Bytes
		}
		p.Live = append(p.Live, live)
	}
	slices.SortFunc(p.Live, func(a, b Live) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(r.SizeOf(b), r.SizeOf(a)), a.Region-b.Region)
	})
	p.Layers = rollUp(p.Live)
	return p
}

// SizeOf returns the size of the tensor that a region at the peak holds, or else the region's own.
// That is not what it adds to the peak: a region is padded, and may share bytes with another.
func (r *Report) SizeOf(l Live) int64 {
	if l.Tensor >= 0 {
		return r.Tensors[l.Tensor].Bytes
	}
	return r.Regions[l.Region].Bytes
}

// sharedAt returns, by region, the most bytes that it may share at a step with live regions that are older.
// The lower bound counts those bytes only for the older ones.
func (r *Report) sharedAt(step int, pairs pack.Overlaps) map[int]int64 {
	shared := map[int]int64{}
	for _, pair := range pairs {
		in, out := r.Regions[pair.Input], r.Regions[pair.Output]
		if step < max(in.Start, out.Start) || min(in.End, out.End) <= step {
			continue
		}
		younger := pair.Output
		if cmp.Or(in.Start-out.Start, in.End-out.End, pair.Input-pair.Output) > 0 {
			younger = pair.Input
		}
		bytes := min(in.Bytes, max(out.Bytes-pair.Lead, 0))
		shared[younger] = min(sat.Sum(shared[younger], bytes), r.Regions[younger].Bytes)
	}
	return shared
}

// live names a region after the tensor that it holds at a step.
func (r *Report) live(index, step int) Live {
	region := r.Regions[index]
	l := Live{Name: region.Name, Bytes: region.Bytes, Region: index, Tensor: r.heldAt(region, step),
		Producer: r.Node(region.Start), LastReader: r.Node(region.End - 1)}
	if l.Tensor >= 0 {
		held := r.Tensors[l.Tensor]
		l.Name = held.Name
		l.Producer = r.Node(held.Producer)
	}
	return l
}

// heldAt returns the tensor that a region holds at a step, or -1 if the region has none.
// dump/html/model.js follows the same rule, and the browser tests compare the two.
func (r *Report) heldAt(region Region, step int) int {
	if len(region.Tensors) == 0 {
		return -1
	}
	return slices.MaxFunc(region.Tensors, func(a, b int) int {
		return slices.Compare(claim(r.Tensors[a], step), claim(r.Tensors[b], step))
	})
}

// What a tensor is at some step, from the weakest claim on its region to the strongest.
const (
	unwritten = iota
	dead
	keptByCaller
	needed
)

// claim ranks the tensors of one region at a step. Of those that are still needed the largest wins, and then
// the newest. Failing that, the region holds what the caller keeps, what was written last, or what comes first.
func claim(t Tensor, step int) []int64 {
	written := int64(t.Producer)
	switch {
	case t.Producer > step:
		return []int64{unwritten, -written, t.Bytes}
	case t.Producer == step || t.LastReader >= step || t.Kind == KindOutput:
		return []int64{needed, t.Bytes, written}
	case t.Kind == KindInput || t.Kind == KindState:
		return []int64{keptByCaller, t.Bytes, written}
	default:
		return []int64{dead, written, t.Bytes}
	}
}

// LayerPath splits a node's or tensor's name into the layers that enclose it, such as
// "encoder", "layer.0", "query" and "MatMul". Exporters join them with slashes or else with dots.
func LayerPath(name string) []string {
	name, _, _ = strings.Cut(name, ";") // TFLite lists every node that was fused
	separator := '.'
	if strings.Contains(name, "/") {
		separator = '/'
	}
	var path []string
	for part := range strings.FieldsFuncSeq(name, func(c rune) bool { return c == separator }) {
		if len(path) > 0 && strings.Trim(part, "0123456789") == "" {
			path[len(path)-1] += string(separator) + part // an index means nothing without its list
		} else {
			path = append(path, part)
		}
	}
	return path
}

// rollUp groups regions, which are sorted by size, by their producers' layers. It takes the
// shortest prefixes that leave no layer with nearly everything, as that would explain nothing.
func rollUp(live []Live) []Layer {
	paths := make([][]string, len(live))
	var total int64
	deepest := 1
	for i, l := range live {
		path := LayerPath(cmp.Or(l.Producer, l.Name))
		paths[i] = path[:max(0, len(path)-1)]
		deepest = max(deepest, len(paths[i]))
		total += l.Bytes
	}
	const maxDepth = 8
	for depth := 1; ; depth++ {
		layers := groupByPrefix(live, paths, depth)
		if depth >= min(deepest, maxDepth) || layers[0].Bytes <= total-total/4 {
			return layers
		}
	}
}

func groupByPrefix(live []Live, paths [][]string, depth int) []Layer {
	layers := []Layer{}
	index := map[string]int{}
	for i, l := range live {
		prefix := strings.Join(paths[i][:min(depth, len(paths[i]))], "/")
		at, ok := index[prefix]
		if !ok {
			at = len(layers)
			index[prefix] = at
			layers = append(layers, Layer{Prefix: prefix})
		}
		layers[at].Bytes += l.Bytes
		layers[at].Regions++
	}
	slices.SortStableFunc(layers, func(a, b Layer) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return layers
}

// ListTensors lists every tensor, or else one for each region at the peak, the largest first.
func (r *Report) ListTensors(atPeak bool) *TensorList {
	list := &TensorList{Header: r.Header, Tensors: []Tensor{}, Steps: make([]string, len(r.Steps))}
	for i := range r.Steps {
		list.Steps[i] = r.Steps[i].Node
	}
	if !atPeak {
		list.Tensors = append(list.Tensors, r.Tensors...)
	} else if r.Peak != nil {
		list.Peak = r.Peak
		for _, l := range r.Peak.Live {
			// A report that an earlier release saved may name a dead tensor in l.Tensor.
			if held := r.heldAt(r.Regions[l.Region], r.Peak.Step); held >= 0 {
				list.Tensors = append(list.Tensors, r.Tensors[held])
			}
		}
		slices.SortStableFunc(list.Tensors, func(a, b Tensor) int { return cmp.Compare(b.Bytes, a.Bytes) })
	}
	return list
}
