package litert

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/target"
)

// infer takes the file's shapes, unless an input's is only a placeholder.
func infer(m *graph.Model, o ops.Options) (*ops.Inferred, error) {
	if m.Format == graph.TFLite {
		if missing := placeholders(m.Graph, o.Shapes); missing != nil {
			return nil, missing
		}
	}
	return target.TrustStoredShapes(m, o)
}

// placeholders returns an error that lists the inputs which need a shape, or nil. For a free size the converter
// stores 1, and the caller resizes the input before it runs the model. Only for a batch is that a size that people use.
func placeholders(g *graph.Graph, given []ops.ShapeOverride) *ops.UnboundError {
	var missing *ops.UnboundError
	for _, v := range g.Inputs {
		if isGiven(v, given) {
			continue
		}
		sizes := make([]string, len(v.Declared))
		for i, a := range v.Declared {
			sizes[i] = strconv.FormatInt(a.Size, 10)
			if isBatch := i == 0 && len(v.Declared) > 1; a.Size < 0 || isPlaceholder(a) && !isBatch {
				sizes[i] = "?"
			}
		}
		if slices.Contains(sizes, "?") {
			missing = cmp.Or(missing, &ops.UnboundError{Input: v.Name, Shape: "[" + strings.Join(sizes, ",") + "]"})
			missing.Shapes = append(missing.Shapes, v.Name+"="+strings.Join(sizes, "x"))
		}
	}
	return missing
}

func isPlaceholder(a graph.Axis) bool { return a.Free && a.Size <= 1 }

func isFree(v *graph.Value) bool {
	return slices.ContainsFunc(v.Declared, func(a graph.Axis) bool { return a.Free })
}

func isGiven(v *graph.Value, given []ops.ShapeOverride) bool {
	return slices.ContainsFunc(given, func(o ops.ShapeOverride) bool { return names(o, v) })
}

// keepsPlaceholder reports whether a result has only the size that the file stores for a free one, since its operator has
// no shape rule. Its first axis is taken for the batch, unless the kernel sizes the result while it runs.
func (l *lowering) keepsPlaceholder(v *graph.Value) bool {
	axes := v.Declared
	if l.places[v.ID] != onHeap && len(axes) > 1 {
		axes = axes[1:]
	}
	return v.Producer != nil && v.Producer.Op == "" && slices.ContainsFunc(axes, isPlaceholder) && !isGiven(v, l.Sizes.Shapes)
}

func names(o ops.ShapeOverride, v *graph.Value) bool {
	return ops.Matches(o.Tensor, v.Name) || ops.Matches(o.Tensor, v.Key)
}
