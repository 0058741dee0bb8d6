package sizes

import (
	"regexp"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/llm"
	"github.com/memstat/memstat/internal/load"
)

// usualSpec gives a usual size to all that has none. The lengths of a language model get formulas that relate them.
func usualSpec(unbound *ops.UnboundError, language *llm.Model, given Spec) Spec {
	var related, rest Spec
	if language != nil {
		related, _ = relate(language, given)
	}
	for _, name := range unbound.Dims {
		if !related.Has(name) && !isSumOf(name, related) {
			rest.Set(name, Of(usual(name).size))
		}
	}
	relateByName(&rest, given.With(rest))
	shaped := map[string]bool{}
	for _, shape := range related.Shapes {
		shaped[shape.Tensor] = true
	}
	for _, shape := range unbound.Shapes {
		if tensor, template, _ := Cut(shape, ""); !shaped[tensor] {
			rest.Shapes = append(rest.Shapes, usualShape(tensor, template, 1))
		}
	}
	return related.With(rest)
}

// isSumOf reports whether a dimension's name is a formula of dimensions that have sizes.
func isSumOf(name string, s Spec) bool {
	words := Size(name).words()
	return len(words) > 1 && !slices.ContainsFunc(words, func(word string) bool { return !s.Has(word) })
}

// relateByName makes a total length the sum of a past and a sequence, where only the dimensions' names show them.
func relateByName(guessed *Spec, all Spec) {
	named := func(s Spec, word string) string {
		for _, name := range s.names {
			if Size(name).isName() && usual(name).word == word {
				return name
			}
		}
		return ""
	}
	total, past, tokens := named(*guessed, "total"), named(all, "past"), named(all, "seq")
	if total != "" && past != "" && tokens != "" {
		guessed.Set(total, Size(past).plus(Size(tokens)))
	}
}

var colourImage = regexp.MustCompile(`^[^x]+x(3x\?x\?|\?x\?x3)$`)

// usualShape fills in a template such as 1x3x?x?. A length of which nothing is known gets the size that is given.
func usualShape(tensor, template string, length int64) Shape {
	shape := Shape{Tensor: tensor}
	parts := strings.Split(template, "x")
	for i, part := range parts {
		size := Size(part)
		isBatch := i == 0 && strings.Count(template, string(unknown)) > 1
		switch {
		case size != unknown:
		case isBatch:
			size = Of(1)
		case i > 0 && usual(tensor).word == "past": // an empty past suits any input
			size = Of(0)
		case i > 0 && colourImage.MatchString(template):
			size = Of(224)
		default:
			size = Of(length)
		}
		shape.Sizes = append(shape.Sizes, size)
	}
	return shape
}

// A usualSize is for the dimensions whose names hold a word.
type usualSize struct {
	word string
	size int64
}

// usualSizes suit one another: with no past, the total length is the sequence's.
// The first word that a name holds counts.
var usualSizes = []usualSize{
	{"batch", 1}, {"total", 128}, {"past", 0}, {"seq", 128}, {"len", 128}, {"token", 128},
	{"height", 224}, {"width", 224}, {"channel", 3}, {"sample", 16000}, {"frame", 128},
}

func usual(name string) usualSize {
	for _, u := range usualSizes {
		if strings.Contains(strings.ToLower(name), u.word) {
			return u
		}
	}
	return usualSize{size: 1}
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

// Batch returns the dimension that was given for a model's batch, or "" if none was.
// That is one which is named so, or else the one on the first axis of the first input.
func (s Spec) Batch(m *load.Model) string {
	candidates := slices.DeleteFunc(slices.Clone(s.names), func(name string) bool { return usual(name).word != "batch" })
	if inputs := m.Graph.Graph.Inputs; len(inputs) > 0 && len(inputs[0].Declared) > 1 {
		candidates = append(candidates, inputs[0].Declared[0].Name)
	}
	for _, shape := range s.Shapes {
		if len(shape.Sizes) > 1 {
			candidates = append(candidates, string(shape.Sizes[0]))
		}
	}
	for _, name := range candidates {
		if _, isNumber := s.dims[name].Number(); isNumber {
			return name
		}
	}
	return ""
}
