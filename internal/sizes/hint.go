package sizes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/load"
	"github.com/memstat/memstat/internal/nearest"
)

// Lacking reports whether an error says that some size must still be given.
func Lacking(err error) bool {
	_, unbound := errors.AsType[*ops.UnboundError](err)
	_, unknown := errors.AsType[*ops.UnknownShapeError](err)
	return unbound || unknown
}

// A Hint is sizes to give beside, or in place of, the user's.
type Hint struct {
	Text  string   // empty if none were found
	Sizes Spec     // those that Text offers first, if they were seen to work
	Notes []string // on those sizes, as sentences
}

// Trials compile a model at other sizes than the given ones, to find some that it takes.
type Trials struct {
	Given Spec
	Model *load.Model
	// Compile returns nil if the model takes some sizes, and otherwise why it does not. It fails once the context ends.
	Compile func(Spec) error
}

// maxUnknownShapes is how many tensors of unknown shape one hint names. Each takes another compilation to find.
const maxUnknownShapes = 8

// Complete returns the hint for a model that lacks sizes, as err says.
func (t Trials) Complete(ctx context.Context, err error, scale Scale) Hint {
	g := newGuesser(t.Model, scale)

	// The inputs come first. Only once they have sizes does inference get to tensors whose shapes it cannot tell.
	var added Spec
	advice := "try %v"
	if unbound, ok := errors.AsType[*ops.UnboundError](err); ok {
		advice = "set the sizes that you will use, as in: %v"
		added, err = t.settle(g.complete(unbound, t.Given))
	}
	var inner []string
	for range maxUnknownShapes {
		if unknown, ok := errors.AsType[*ops.UnknownShapeError](err); ok {
			added, err = t.addShape(g, added, unknown)
			inner = append(inner, unknown.Tensor)
		}
	}

	// A pattern may match more than it was made of, so it is tried too.
	if short := added.withWildcards(); err != nil || t.Compile(t.Given.With(short)) == nil {
		added = short
	}
	if err != nil && !Lacking(err) && ctx.Err() == nil {
		const none = "give %v, with a size for each ?; none of those tried will do: %v"
		return Hint{Text: fmt.Sprintf(none, added.replaceNumbers(func(int) Size { return unknown }), err)}
	}
	hint := Hint{Text: fmt.Sprintf(advice, added), Sizes: added}
	if inner != nil {
		unbounded := fmt.Sprintf("file does not bound %s: give the largest that your data will make", graph.Quoted(inner))
		hint.Text += " (the " + unbounded + ")"
		hint.Notes = []string{"The " + unbounded + "."}
	}
	return hint
}

// addShape adds a shape for a tensor, of the first rank that the model takes if that is unknown too.
func (t Trials) addShape(g *guesser, added Spec, unknown *ops.UnknownShapeError) (more Spec, err error) {
	templates := []string{unknown.Shape}
	if unknown.Shape == "" {
		templates = []string{"?x?", "?x?x?", "?x?x?x?", "?"}
	}
	for _, template := range templates {
		more, err = t.settle(added.With(Spec{Shapes: []Shape{g.innerShape(unknown.Tensor, template)}}))
		if err == nil || Lacking(err) {
			break
		}
	}
	return more, err
}

// settle tries guessed sizes after the given ones. If the model refuses them, it returns the nearest that it takes.
func (t Trials) settle(guessed Spec) (Spec, error) {
	refusal := t.Compile(t.Given.With(guessed))
	if refusal == nil || Lacking(refusal) {
		return guessed, refusal
	}
	// A tensor of unknown shape further on means that the model has taken these sizes.
	getsFurther := func(numbers []int64) error {
		if err := t.Compile(t.Given.With(guessed.withNumbers(numbers))); !Lacking(err) {
			return err
		}
		return nil
	}
	numbers := guessed.numbers()
	for _, g := range nearest.Groups(numbers, refusal, getsFurther) {
		for _, direction := range []nearest.Direction{nearest.Above, nearest.Below} {
			if moved := g.Move(numbers, direction); moved != nil {
				guessed = guessed.withNumbers(moved)
				return guessed, t.Compile(t.Given.With(guessed))
			}
		}
	}
	return guessed, refusal
}

// Nearest returns the hint for given sizes that the model refuses.
func (t Trials) Nearest(ctx context.Context) Hint {
	refusal := t.Compile(t.Given)
	if refusal == nil {
		return Hint{}
	}
	numbers := t.Given.numbers()
	try := func(numbers []int64) error { return t.Compile(t.Given.withNumbers(numbers)) }
	for _, g := range nearest.Groups(numbers, refusal, try) {
		smaller, larger := g.Move(numbers, nearest.Below), g.Move(numbers, nearest.Above)
		if smaller == nil && larger == nil {
			continue
		}
		isOnly := smaller == nil && g.IsLargest(larger)
		hint := t.describe(smaller, larger, isOnly, ctx.Err() == nil)

		var round []int64
		if larger != nil {
			round = g.Round(larger, +1)
		}
		if round == nil && smaller != nil {
			round = g.Round(smaller, -1)
		}
		if round != nil {
			hint.Text += fmt.Sprint("; a round one: ", t.changes(round))
		}
		return hint
	}
	return Hint{}
}

// describe words the nearest sizes in each direction, of which one may be nil.
// Only a search that ran to its end shows that a size is baked in.
func (t Trials) describe(smaller, larger []int64, isOnly, searchedAll bool) Hint {
	const bakedIn = "the size is baked into the model, so %s one needs a new export; %s: %v"
	first := smaller
	if first == nil {
		first = larger
	}
	offer := t.changes(first)
	switch {
	case smaller != nil && larger != nil && !slices.Equal(smaller, larger):
		return Hint{Text: fmt.Sprintf("the nearest sizes that work: %v, or %v", offer, t.changes(larger)), Sizes: offer}
	case larger == nil && searchedAll:
		return Hint{Text: fmt.Sprintf(bakedIn, "a larger", "the largest that works", offer), Sizes: offer}
	case isOnly && searchedAll:
		return Hint{Text: fmt.Sprintf(bakedIn, "another", "the one that works", offer), Sizes: offer}
	}
	return Hint{Text: fmt.Sprint("the nearest size that works: ", offer), Sizes: offer}
}

// changes returns those of the given sizes that differ once they have other numbers.
func (t Trials) changes(numbers []int64) Spec {
	moved := t.Given.withNumbers(numbers)
	different := moved.Without(func(name string) bool { return moved.Dim(name) == t.Given.Dim(name) })
	different.Shapes = nil
	for i, shape := range moved.Shapes {
		if !slices.Equal(shape.Sizes, t.Given.Shapes[i].Sizes) {
			different.Shapes = append(different.Shapes, shape)
		}
	}
	return different
}

// numbers returns the sizes that are plain numbers: the dimensions', and then the shapes'.
func (s Spec) numbers() (numbers []int64) {
	s.mapSizes(func(size Size) Size {
		if n, isNumber := size.Number(); isNumber {
			numbers = append(numbers, n)
		}
		return size
	})
	return numbers
}

// withNumbers returns a copy of s that has others in the places of its numbers.
func (s Spec) withNumbers(numbers []int64) Spec {
	return s.replaceNumbers(func(i int) Size { return Of(numbers[i]) })
}

func (s Spec) replaceNumbers(replacement func(index int) Size) Spec {
	seen := 0
	return s.mapSizes(func(size Size) Size {
		if _, isNumber := size.Number(); !isNumber {
			return size
		}
		seen++
		return replacement(seen - 1)
	})
}

// mapSizes returns a copy of s with each size passed through f, in order.
func (s Spec) mapSizes(f func(Size) Size) (mapped Spec) {
	for _, name := range s.names {
		mapped.Set(name, f(s.dims[name]))
	}
	for _, shape := range s.Shapes {
		sizes := make([]Size, len(shape.Sizes))
		for i, size := range shape.Sizes {
			sizes[i] = f(size)
		}
		mapped.Shapes = append(mapped.Shapes, Shape{shape.Tensor, sizes})
	}
	return mapped
}

// withWildcards joins the shapes whose names differ only from a number on, such as those of a KV cache's layers.
func (s Spec) withWildcards() Spec {
	byPrefix := map[string][]Shape{}
	var prefixes []string
	for _, shape := range s.Shapes {
		prefix := shape.Tensor[:max(strings.IndexAny(shape.Tensor, "0123456789"), 0)]
		if byPrefix[prefix] == nil {
			prefixes = append(prefixes, prefix)
		}
		byPrefix[prefix] = append(byPrefix[prefix], shape)
	}
	var patterns, named []Shape
	for _, prefix := range prefixes {
		shapes := byPrefix[prefix]
		differs := func(shape Shape) bool { return !slices.Equal(shape.Sizes, shapes[0].Sizes) }
		if prefix == "" || len(shapes) <= 2 || slices.ContainsFunc(shapes, differs) {
			named = append(named, shapes...)
		} else {
			patterns = append(patterns, Shape{prefix + "*", shapes[0].Sizes})
		}
	}
	// Patterns go first, so that a name which only happens to match one keeps its own shape.
	s.Shapes = append(patterns, named...)
	return s
}
