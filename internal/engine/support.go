package engine

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

// MissingError lists what a model needs that the engine lacks. A dry run needs none of it.
type MissingError struct{ Missing []string }

func (e *MissingError) Error() string {
	return "the engine lacks what this model needs: " + strings.Join(e.Missing, ", ")
}

// unrunnable says why the readers of some formats keep too little to compute with.
var unrunnable = map[graph.Format]string{
	graph.TFLite:    "TFLite's quantization, fused activations and layouts",
	graph.ExecGraph: "the attributes and weights that an execution graph leaves out",
}

// checkSupport looks at every node, those behind the constants too.
func checkSupport(x *executable, b dim.Binding) error {
	missing, seen := map[string]bool{}, map[*graph.Node]bool{nil: true}
	if what, ok := unrunnable[x.Model.Format]; ok {
		return &MissingError{[]string{what}}
	}
	if x.Runtime.DryOnly {
		return &MissingError{[]string{"the fused and blocked kernels of the " + x.Runtime.Name + " target"}}
	}
	todo := slices.Clone(x.nodes)
	need := func(values []*graph.Value) {
		for _, v := range values {
			if v == nil {
				continue
			}
			if !v.Type.Numeric() {
				missing[v.Type.String()+" tensors"] = true
			}
			if !b.Exact(v.Shape) {
				missing["sizes that depend on data"] = true
			}
			if v.Kind == graph.Constant && v.Weight == nil {
				todo = append(todo, v.Producer)
			}
		}
	}
	need(x.Graph.Outputs)
	for i := 0; i < len(todo); i++ {
		if n := todo[i]; !seen[n] {
			seen[n] = true
			if stacks(n) {
				need(slices.Concat(n.Outputs, n.Bodies[0].Outputs))
				todo = append(todo, bodyOf(n)...)
				continue
			}
			for _, part := range partsOf(n) {
				if need(slices.Concat(part.Inputs, part.Outputs)); x.choose(part).kernel == nil {
					missing[strconv.Quote(cmp.Or(part.Type, string(part.Op)))] = true
				}
			}
		}
	}
	if len(missing) > 0 {
		return &MissingError{slices.Sorted(maps.Keys(missing))}
	}
	return nil
}
