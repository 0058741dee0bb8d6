package ops

import (
	"fmt"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

// Lengths that no model file gives. They are round guesses, which a note states and a given shape replaces.
const (
	assumedItems  = 16  // of a sequence or a map that comes from outside
	assumedTokens = 128 // of a string that is split
)

// doubts are the reasons why a value's size is only an estimate. Outputs inherit those of their inputs.
type doubts uint8

const (
	// assumedLength: it follows from a guessed length, so those of its sizes that are not exact are no true bounds.
	assumedLength doubts = 1 << iota
	// unsureRank: it follows from a tensor that has fewer axes for some data.
	unsureRank
)

// doubt marks the node's outputs.
func (c *Context) doubt(why doubts) {
	for _, v := range c.Node.Outputs {
		if v != nil {
			c.inf.facts[v.ID].doubts |= why
		}
	}
}

// assume returns a length of the node's output that depends on data, and is taken to be at most n.
func (c *Context) assume(n int64) dim.Expr {
	c.doubt(assumedLength)
	return c.UpTo(dim.Of(n))
}

func hasAssumedAxis(v *graph.Value) bool {
	return slices.ContainsFunc(v.Declared, func(a graph.Axis) bool { return a.Assumed })
}

// markEstimates sets Estimated on the values of g, and returns a note for each kind of assumption.
func (inf *inference) markEstimates(g *graph.Graph) (notes []string) {
	var text, entries, length, rank *graph.Value // the first of each kind
	first := func(kind **graph.Value, v *graph.Value, holds bool) {
		if holds && *kind == nil {
			*kind = v
		}
		v.Estimated = v.Estimated || holds
	}
	inexact := func(e dim.Expr) bool { return !e.Exact() }
	for _, v := range g.Values() {
		if v.Kind == graph.Constant || v.Kind == graph.Unused {
			continue
		}
		why := inf.facts[v.ID].doubts
		first(&text, v, v.Type == graph.String)
		first(&entries, v, v.Type == graph.Map)
		first(&length, v, why&assumedLength != 0 && slices.ContainsFunc(v.Shape, inexact))
		first(&rank, v, why&unsureRank != 0)
	}
	if text != nil {
		const note = "Strings, as in %q, are estimated at %d bytes each; longer ones take more."
		notes = append(notes, fmt.Sprintf(note, text.Name, graph.StringBytes))
	}
	if entries != nil {
		const note = "Maps, as in %q, are estimated at %d bytes an entry."
		notes = append(notes, fmt.Sprintf(note, entries.Name, graph.MapEntryBytes))
	}
	if length != nil {
		const note = "No model file gives the length of %q, so it is estimated to have the shape %s. " +
			"Give it a shape to change that."
		notes = append(notes, fmt.Sprintf(note, length.Name, template(length.Shape)))
	}
	if rank != nil {
		const note = "%q loses an axis if the data makes its size 1. " +
			"The sizes that follow from it are estimates, for the case that it does not."
		notes = append(notes, fmt.Sprintf(note, rank.Name))
	}
	return notes
}
