package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/memstat/memstat"
)

// usageError is a mistake in a command's flags or arguments.
type usageError struct {
	cmd *cobra.Command
	error
}

// sizeError is a model's failure to compile at the sizes that the flags give.
type sizeError struct{ error }

func (e sizeError) Unwrap() error { return e.error }

func asSizeError(err error) error {
	if err == nil {
		return nil
	}
	return sizeError{err}
}

// hintedError is an error with a hint that took the open model to find.
type hintedError struct {
	error
	hint string
}

func (e hintedError) Unwrap() error { return e.error }

// hint says what to type next, for the errors that a flag can settle.
func hint(err error) string {
	if e, ok := errors.AsType[usageError](err); ok {
		return fmt.Sprintf("see %s --help", e.cmd.CommandPath())
	}
	if e, ok := errors.AsType[hintedError](err); ok {
		return e.hint
	}
	if _, ok := errors.AsType[*memstat.MissingError](err); ok {
		return "try --dry, which checks the memory plan of any model without computing"
	}
	return ""
}

// hintTime is how long the sizes for a hint are tried. Most models need a few milliseconds.
const hintTime = 5 * time.Second

// withHint adds to an error about sizes the flags that settle it. Each is tried on the model first.
func (s *session) withHint(err error) error {
	if _, ok := errors.AsType[sizeError](err); !ok {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), hintTime)
	defer cancel()
	t := trials{ctx: ctx, session: s}
	if lacksSizes(err) {
		return hintedError{err, t.completion(err)}
	}
	return hintedError{err, t.nearest()}
}

func lacksSizes(err error) bool {
	_, unbound := errors.AsType[*memstat.UnboundError](err)
	_, unknown := errors.AsType[*memstat.UnknownShapeError](err)
	return unbound || unknown
}

// maxUnknownShapes is how many tensors of unknown shape one hint names. Each takes another compilation to find.
const maxUnknownShapes = 8

// completion returns the hint for sizes that are missing: the flags to add.
func (t trials) completion(err error) string {
	given := t.session.given()
	var added sizeFlags
	advice := "set the sizes that you will use, as in: %v"
	if unbound, ok := errors.AsType[*memstat.UnboundError](err); ok {
		added = usualFlags(unbound, t.session.model.Language(), given)
		err = t.settle(given, &added)
	} else {
		advice = "try %v, with the tensor's real sizes"
	}
	for range maxUnknownShapes {
		if unknown, ok := errors.AsType[*memstat.UnknownShapeError](err); ok {
			err = t.addShape(given, &added, unknown)
		}
	}
	// A pattern may match more than it was made of, so it is tried too.
	if short := added.withWildcards(); err != nil || t.try(given.then(short)) == nil {
		added = short
	}
	if err == nil || lacksSizes(err) || t.ctx.Err() != nil {
		return fmt.Sprintf(advice, added)
	}
	for _, size := range numbersIn(&added) {
		*size = "?"
	}
	return fmt.Sprintf("give %v, with a size for each ?; none of those tried will do: %v", added, err)
}

// addShape adds a shape for a tensor, of the first rank that the model takes if that is unknown too.
func (t trials) addShape(given sizeFlags, added *sizeFlags, unknown *memstat.UnknownShapeError) (err error) {
	templates := []string{unknown.Shape}
	if unknown.Shape == "" {
		templates = []string{"?x?", "?x?x?", "?x?x?x?", "?"}
	}
	before := *added
	for _, template := range templates {
		*added = before.then(sizeFlags{shapes: []shapeFlag{usualShape(unknown.Tensor, template)}})
		if err = t.settle(given, added); err == nil || lacksSizes(err) {
			break
		}
	}
	return err
}

// usualFlags gives a usual size to all that has none. The lengths of a language model get formulas that relate them.
func usualFlags(unbound *memstat.UnboundError, language *memstat.LanguageModel, given sizeFlags) sizeFlags {
	var related, rest sizeFlags
	if language != nil {
		related, _ = relate(language, given)
	}
	for _, name := range unbound.Dims {
		if _, done := related.formula(name); !done && !isSumOf(name, related) {
			rest.dims = append(rest.dims, dimFlag{name, usualSize(name)})
		}
	}
	relateByName(rest.dims, given.then(rest).dims)
	shaped := map[string]bool{}
	for _, shape := range related.shapes {
		shaped[shape.tensor] = true
	}
	for _, shape := range unbound.Shapes {
		if tensor, template, _ := cutSetting(shape, ""); !shaped[tensor] {
			rest.shapes = append(rest.shapes, usualShape(tensor, template))
		}
	}
	return related.then(rest)
}

// isSumOf reports whether a dimension's name is a formula of dimensions that the flags give.
func isSumOf(name string, flags sizeFlags) bool {
	lacks := func(word string) bool {
		_, given := flags.formula(word)
		return !given
	}
	words := identifier.FindAllString(name, -1)
	return len(words) > 1 && !slices.ContainsFunc(words, lacks)
}

// relateByName makes a total length the sum of a past and a sequence, where only the dimensions' names show them.
func relateByName(guessed, all []dimFlag) {
	named := func(dims []dimFlag, word string) int {
		return slices.IndexFunc(dims, func(d dimFlag) bool { return isWord(d.name) && usualWord(d.name) == word })
	}
	total, past, tokens := named(guessed, "total"), named(all, "past"), named(all, "seq")
	if total >= 0 && past >= 0 && tokens >= 0 {
		guessed[total].formula = all[past].name + "+" + all[tokens].name
	}
}

var colourImage = regexp.MustCompile(`^[^x]+x(3x\?x\?|\?x\?x3)$`)

// usualShape fills in a template such as 1x3x?x?.
func usualShape(tensor, template string) shapeFlag {
	shape := shapeFlag{tensor, strings.Split(template, "x")}
	for i, size := range shape.sizes {
		switch {
		case size != "?":
		case i > 0 && usualWord(tensor) == "past": // an empty past suits any input; the first size is the batch
			shape.sizes[i] = "0"
		case i > 0 && colourImage.MatchString(template):
			shape.sizes[i] = "224"
		default:
			shape.sizes[i] = "1"
		}
	}
	return shape
}

// usualSizes suit one another: with no past, the total length is the sequence's.
// The first word that a name holds counts.
var usualSizes = []struct{ word, size string }{
	{"batch", "1"}, {"total", "128"}, {"past", "0"}, {"seq", "128"}, {"len", "128"}, {"token", "128"},
	{"height", "224"}, {"width", "224"}, {"channel", "3"}, {"sample", "16000"}, {"frame", "128"},
}

func usual(name string) (word, size string) {
	for _, u := range usualSizes {
		if strings.Contains(strings.ToLower(name), u.word) {
			return u.word, u.size
		}
	}
	return "", "1"
}

func usualWord(name string) string {
	word, _ := usual(name)
	return word
}

func usualSize(name string) string {
	_, size := usual(name)
	return size
}

// withWildcards joins the shapes whose names differ only from a number on, such as those of a KV cache's layers.
func (f sizeFlags) withWildcards() sizeFlags {
	prefixOf := func(shape shapeFlag) string {
		return shape.tensor[:max(strings.IndexAny(shape.tensor, "0123456789"), 0)]
	}
	byPrefix := map[string][]shapeFlag{}
	var prefixes []string
	for _, shape := range f.shapes {
		prefix := prefixOf(shape)
		if byPrefix[prefix] == nil {
			prefixes = append(prefixes, prefix)
		}
		byPrefix[prefix] = append(byPrefix[prefix], shape)
	}
	var patterns, named []shapeFlag
	for _, prefix := range prefixes {
		shapes := byPrefix[prefix]
		differs := func(shape shapeFlag) bool { return !slices.Equal(shape.sizes, shapes[0].sizes) }
		if prefix == "" || len(shapes) <= 2 || slices.ContainsFunc(shapes, differs) {
			named = append(named, shapes...)
		} else {
			patterns = append(patterns, shapeFlag{prefix + "*", shapes[0].sizes})
		}
	}
	// Patterns go first, so that a name which only happens to match one keeps its own shape.
	return sizeFlags{dims: f.dims, shapes: append(patterns, named...)}
}
