package ops

import (
	"errors"
	"fmt"
	"strings"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

// errNoSize marks a rule that is stuck although the model is sound, so that a declared or given shape may stand in.
var (
	errNoSize = errors.New("no size")
	errNoRule = fmt.Errorf("%w: no rule", errNoSize)
)

// unsupported marks a failure that is memstat's limit and no clash of shapes, so that it does not rule a branch out.
type unsupported struct{ error }

func (e unsupported) Unwrap() error { return e.error }

// UnboundError says that the sizes of a model's inputs or state are not all known.
type UnboundError struct {
	Input string   // the first that lacks a size
	Shape string   // as the file declares it
	Dims  []string // every named dimension with no value
	// Shapes holds every input that needs a whole shape, as NAME=1x3x?x?, with ? where a size is missing.
	// Where the model limits a missing size, the upper end stands in its place.
	Shapes []string
}

func (e *UnboundError) Error() string {
	what := "a dimension has no name and no value"
	switch {
	case len(e.Dims) == 1:
		what = fmt.Sprintf("dimension %q has no value", e.Dims[0])
	case len(e.Dims) > 1:
		what = fmt.Sprintf("dimensions %s have no value", graph.Quoted(e.Dims))
	}
	return fmt.Sprintf("input %q has shape %s: %s", e.Input, e.Shape, what)
}

// UnknownShapeError says that a tensor's size cannot be worked out, and must be given.
type UnknownShapeError struct {
	Tensor string
	Reason string
	Shape  string // as far as it is known, such as 1x3x?x?; empty if even its rank is not
}

func (e *UnknownShapeError) Error() string {
	return fmt.Sprintf("the shape of %q is unknown: %s", e.Tensor, e.Reason)
}

// template prints a shape with ? for each size that has no bound.
func template(s dim.Shape) string {
	parts := make([]string, len(s))
	for i, e := range s {
		parts[i] = strings.TrimPrefix(e.String(), "≤")
	}
	return strings.Join(parts, "x")
}

// nodeError places an error at a node, with the shapes that it was given.
type nodeError struct {
	node *graph.Node
	err  error
}

func (e *nodeError) Unwrap() error { return e.err }

func (e *nodeError) Error() string {
	var in, out []string
	for _, v := range e.node.Inputs[:min(len(e.node.Inputs), 6)] {
		if v != nil {
			in = append(in, v.Shape.String())
		}
	}
	place := e.node.String()
	if len(in) > 0 {
		place += " on " + strings.Join(in, ", ")
	}
	for _, v := range e.node.Outputs {
		if v != nil && v.Name != e.node.Label() && !strings.Contains(e.err.Error(), v.Name) {
			out = append(out, v.Name)
		}
	}
	if len(out) > 0 {
		place += ", making " + graph.Quoted(out)
	}
	return place + ": " + e.err.Error()
}
