package target

import (
	"regexp"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/llm"
)

// KVPair is one tensor of an attention cache, before and after a call.
type KVPair struct {
	Past, Present *graph.Value
	Axis          int // along which tokens are added; -1 if it does not grow, as in cross-attention
}

var (
	nameWords = regexp.MustCompile(`key_values?|[a-z]+|[0-9]+`)
	// roleWords are all that may tell the two names of a pair apart, as in past_key_values.0.key and present.0.key.
	roleWords = strings.Fields("key_value key_values past present in out input output new next updated")
)

// pairKey returns what the names of a past and its present have in common.
func pairKey(name string) string {
	words := nameWords.FindAllString(strings.ToLower(name), -1)
	return strings.Join(slices.DeleteFunc(words, func(w string) bool { return slices.Contains(roleWords, w) }), " ")
}

// findKV pairs inputs with outputs, and state with what is assigned to it, where the names say that they are a cache.
func findKV(g *graph.Graph) []KVPair {
	outputs, assigned := map[string]*graph.Value{}, map[string]*graph.Value{}
	for _, v := range g.Outputs {
		outputs[pairKey(v.Name)] = v
	}
	for _, n := range g.Nodes {
		if n.Op == op.Assign {
			assigned[graph.Attr(n, "variable", "")] = n.Input(0)
		}
	}
	var pairs []KVPair
	for _, past := range slices.Concat(g.Inputs, g.Others) {
		if len(past.Shape) < 3 || past.Weight != nil || !llm.IsCache(past.Name) {
			continue
		}
		present := outputs[pairKey(past.Name)]
		if past.Producer != nil {
			present = assigned[graph.Attr(past.Producer, "variable", "")]
		}
		if present != nil && len(present.Shape) == len(past.Shape) {
			pairs = append(pairs, KVPair{past, present, tokenAxis(past, present)})
		}
	}
	return pairs
}

func tokenAxis(past, present *graph.Value) int {
	if llm.IsOtherSequence(past.Name) { // its present may differ from its past, as the first call computes it
		return -1
	}
	for axis, size := range past.Shape {
		if !dim.Equal(size, present.Shape[axis]) {
			return axis
		}
	}
	return len(past.Shape) - 2 // a buffer of the full length, written in place
}

// shareKV makes each pair one region, as a runtime does that appends to its cache in place.
func (p *Program) shareKV() {
	regionOf := map[*graph.Value]*Region{}
	for i := range p.Regions {
		for _, m := range p.Regions[i].Members {
			regionOf[m.Value] = &p.Regions[i]
		}
	}
	for _, pair := range p.KV {
		past, present := regionOf[pair.Past], regionOf[pair.Present]
		if past == nil || present == nil || past == present || past.End == 0 || present.End == 0 {
			continue
		}
		for _, m := range past.Members {
			present.Members = append(present.Members, Member{Value: m.Value, Why: "shares the present's buffer"})
		}
		present.Start, present.End = min(past.Start, present.Start), max(past.End, present.End)
		present.Size, present.Dynamic = dim.Max(past.Size, present.Size), past.Dynamic || present.Dynamic
		past.End = 0
	}
	var kept []int
	for i, r := range p.Regions {
		if r.End != 0 {
			kept = append(kept, i)
		}
	}
	p.Regions, p.Overlaps = permuted(p.Regions, kept), p.Overlaps.Among(kept)
}
