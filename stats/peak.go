package stats

import (
	"cmp"
	"slices"
	"strings"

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
	slices.SortFunc(p.Live, func(a, b Live) int { return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), a.Region-b.Region) })
	p.Layers = rollUp(p.Live)
	return p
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
		shared[younger] = min(add(shared[younger], bytes), r.Regions[younger].Bytes)
	}
	return shared
}

// live names a region after its largest tensor, and among equals the last one written by the step.
func (r *Report) live(index, step int) Live {
	region := r.Regions[index]
	l := Live{Name: region.Name, Bytes: region.Bytes, Region: index, Tensor: -1,
		Producer: r.Node(region.Start), LastReader: r.Node(region.End - 1)}
	var best Tensor
	for _, i := range region.Tensors {
		t := r.Tensors[i]
		if l.Tensor < 0 || t.Bytes > best.Bytes || t.Bytes == best.Bytes && best.Producer < t.Producer && t.Producer <= step {
			l.Tensor, best = i, t
		}
	}
	if l.Tensor >= 0 {
		l.Name, l.Producer = best.Name, r.Node(best.Producer)
	}
	return l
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
			at, index[prefix] = len(layers), len(layers)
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
	} else if list.Peak = r.Peak; r.Peak != nil {
		for _, l := range r.Peak.Live {
			if l.Tensor >= 0 {
				list.Tensors = append(list.Tensors, r.Tensors[l.Tensor])
			}
		}
	}
	return list
}
