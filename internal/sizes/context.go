package sizes

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/memstat/memstat/internal/llm"
	"github.com/memstat/memstat/query"
)

// What keeps a model's context from being solved for.
var (
	errNoLanguage = errors.New("found neither an input of tokens, such as input_ids, nor an attention cache, " +
		"such as past_key_values, so the model has no context to solve for; give --solve one of its dimensions")
	errNoTokens = errors.New("found an attention cache, but no input that holds the new tokens; " +
		"give --solve one of the model's dimensions")
	errNoCache = errors.New("the model has no attention cache, so its prompt cannot go in chunks; " +
		"leave out --chunk, or export it with a past")
)

// A Context has every length of a language model as a formula of its past and its new tokens.
type Context struct {
	Spec     Spec
	Unused   Spec // the lengths that the user gave, which the formulas replace
	Requests query.Requests

	past, tokens string // the dimensions; one is "" if the model fixes it
}

// At returns the dimensions of a request.
func (c *Context) At(past, tokens int64) map[string]int64 {
	dims := map[string]int64{c.past: past, c.tokens: tokens}
	delete(dims, "")
	return dims
}

// ContextOf relates the lengths of a model, which may be nil, whose prompt goes in so many tokens at a time, or whole for 0.
func ContextOf(model *llm.Model, given Spec, chunk int64) (*Context, error) {
	requests, err := requestsOf(model, chunk)
	if err != nil {
		return nil, err
	}
	isLength := map[string]bool{}
	for _, in := range model.Inputs {
		_, hasShape := given.shapeOf(in)
		for _, a := range in.Axes {
			if a.Role == "" || a.Role == llm.Batch {
				continue
			}
			if hasShape {
				const clash = "--solve context gives %q its shape, so leave out that --shape; --dim batch=N is allowed"
				return nil, fmt.Errorf(clash, in.Name)
			}
			isLength[a.Dim] = true
		}
	}
	kept := given.Without(func(name string) bool { return isLength[name] })
	related, names := relate(model, kept, 1, 1)
	c := &Context{Spec: kept.With(related), Unused: given.Without(kept.Has), Requests: requests}
	c.Unused.Shapes = nil
	if name := string(names[llm.Past]); c.Spec.Has(name) {
		c.past = name
	}
	if name := string(names[llm.Tokens]); c.Spec.Has(name) {
		c.tokens = name
	}
	return c, nil
}

// requestsOf returns how a model takes a prompt that the user would give it in chunks, or whole for 0.
func requestsOf(model *llm.Model, chunk int64) (query.Requests, error) {
	var none query.Requests
	if model == nil {
		return none, errNoLanguage
	}
	const bakedIn = "the context is baked into the model, as its %s has room for %d tokens: more need a new export"
	tokens := fixedSize(model, llm.Tokens)
	cache := cmp.Or(fixedSize(model, llm.Past), fixedSize(model, llm.Total))
	switch {
	case tokens == 0:
		return none, errNoTokens
	case cache > 0:
		return none, fmt.Errorf(bakedIn, "cache", cache)
	case cache == 0 && tokens > 0:
		return none, fmt.Errorf(bakedIn, "input", tokens)
	case cache == 0 && chunk > 0:
		return none, errNoCache
	case tokens > 0 && chunk > 0 && chunk != tokens:
		return none, fmt.Errorf("the model takes its new tokens exactly %d at a time; leave out --chunk", tokens)
	case tokens > 0:
		return query.Requests{Chunk: tokens, Fixed: true}, nil
	}
	return query.Requests{Chunk: chunk, NoCache: cache == 0}, nil
}
