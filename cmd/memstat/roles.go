package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/llm"
	"github.com/memstat/memstat/query"
)

// A relation ties the sizes of a language model's inputs to three dimensions: the batch, the new tokens and the past.
type relation struct {
	model *llm.Model
	given sizeFlags
	names map[llm.Role]string // the dimension, or the user's formula, that stands for each role
	added sizeFlags
	used  map[llm.Role]bool // by what is added
}

const batchDim = "batch"

// roleDims names the roles that have no named dimension, and gives each a size. With no past, any prompt suits.
var roleDims = []struct {
	role       llm.Role
	name, size string
}{
	{llm.Batch, batchDim, "1"},
	{llm.Tokens, "seq", "128"},
	{llm.Past, "past", "0"},
}

// relate returns the flags that, after the given ones, size every axis with a role consistently.
// With them come the dimensions that stand for the roles.
func relate(model *llm.Model, given sizeFlags) (sizeFlags, map[llm.Role]string) {
	r := &relation{model: model, given: given, names: map[llm.Role]string{}, used: map[llm.Role]bool{}}
	r.nameGivenRoles()
	known := maps.Clone(r.names)
	r.nameOtherRoles()
	r.addFormulas()

	var first sizeFlags
	total, hasTotal := known[llm.Total]
	_, hasPast := known[llm.Past]
	_, hasTokens := known[llm.Tokens]
	for _, d := range roleDims {
		size := d.size
		_, ownDim := given.formula(r.names[d.role])
		switch {
		case known[d.role] != "" || ownDim || !r.used[d.role]:
			continue
		case d.role == llm.Tokens && hasTotal && hasPast:
			size = total + "-" + r.names[llm.Past]
		case d.role == llm.Tokens && hasTotal:
			size = total
		case d.role == llm.Tokens && hasPast:
			size = "1" // a past means generation
		case d.role == llm.Past && hasTotal && hasTokens:
			size = total + "-" + r.names[llm.Tokens]
		case d.role == llm.Tokens && model.Limit > 0:
			usual, _ := wholeNumber(size)
			size = strconv.FormatInt(min(usual, model.Limit), 10)
		}
		first.dims = append(first.dims, dimFlag{r.names[d.role], size})
	}
	return first.then(r.added), r.names
}

// nameGivenRoles finds the roles whose size the user has given, or that the file fixes.
func (r *relation) nameGivenRoles() {
	for _, in := range r.model.Inputs {
		shape, hasShape := r.given.shapeOf(in)
		for i, a := range in.Axes {
			_, hasDim := r.given.formula(a.Dim)
			switch {
			case a.Role == "" || r.names[a.Role] != "":
			case hasShape:
				r.names[a.Role] = operand(shape[i])
			case hasDim && isWord(a.Dim) && !slices.Contains(slices.Collect(maps.Values(r.names)), a.Dim):
				r.names[a.Role] = a.Dim
			case a.Size >= 0 && a.Role == llm.Tokens && fixedSize(r.model, a.Role) == a.Size:
				r.names[a.Role] = strconv.FormatInt(a.Size, 10)
			}
		}
	}
}

// nameOtherRoles takes the model's first name for each role that is left, or else makes one up.
func (r *relation) nameOtherRoles() {
	_, hasBatch := r.given.formula(batchDim)
	taken := map[string]bool{}
	for _, in := range r.model.Inputs {
		for _, a := range in.Axes {
			free := a.Size < 0 && a.Role != "" && a.Role != llm.Total
			ownBatch := a.Role == llm.Batch && hasBatch // which then stands for the model's, whatever its name
			if free && !ownBatch && r.names[a.Role] == "" && isWord(a.Dim) && !taken[a.Dim] {
				r.names[a.Role] = a.Dim
			}
			taken[a.Dim] = true
		}
	}
	for _, d := range roleDims {
		name := d.name
		for taken[name] {
			name += "_"
		}
		r.names[d.role] = cmp.Or(r.names[d.role], name)
	}
}

// formula returns the size of an axis with a role.
func (r *relation) formula(role llm.Role) string {
	if role == llm.Total && r.names[role] == "" {
		return r.formula(llm.Past) + "+" + r.formula(llm.Tokens)
	}
	r.used[role] = true
	return r.names[role]
}

// addFormulas gives each named dimension its role's formula. An input gets a whole shape if
// one of its axes has no name, or a name that stands for something else in an earlier input.
func (r *relation) addFormulas() {
	formulas := map[string]string{}
	for _, in := range r.model.Inputs {
		if _, given := r.given.shapeOf(in); given {
			continue
		}
		shape := shapeFlag{tensor: in.Name}
		needsShape, complete := false, true
		for _, a := range in.Axes {
			_, given := r.given.formula(a.Dim)
			size := strconv.FormatInt(a.Size, 10)
			switch {
			case given && isWord(a.Dim) && a.Role != llm.Total:
				size = a.Dim
			case a.Size < 0 && a.Role == "":
				complete = false
			case a.Size < 0:
				size = r.formula(a.Role)
			}
			shape.sizes = append(shape.sizes, size)

			switch earlier, seen := formulas[a.Dim]; {
			case a.Dim == "":
				needsShape = needsShape || a.Size < 0
			case seen:
				needsShape = needsShape || earlier != size
			case given:
				formulas[a.Dim] = size
			case a.Size >= 0 || a.Role != "":
				formulas[a.Dim] = size
				if !sameSum(a.Dim, size) {
					r.added.dims = append(r.added.dims, dimFlag{a.Dim, size})
				}
			}
		}
		if needsShape && complete {
			r.added.shapes = append(r.added.shapes, shape)
		}
	}
}

// sameSum reports whether two formulas add up the same words, as "seq + past" and "past+seq" do.
func sameSum(a, b string) bool {
	terms := func(sum string) []string {
		return slices.Sorted(strings.SplitSeq(strings.ReplaceAll(sum, " ", ""), "+"))
	}
	return slices.Equal(terms(a), terms(b))
}

func isWord(text string) bool { return text != "" && identifier.FindString(text) == text }

// operand returns a formula in a form that can be part of another.
func operand(formula string) string {
	if _, isNumber := wholeNumber(formula); isNumber || isWord(formula) {
		return formula
	}
	return "(" + formula + ")"
}

// shapeOf returns the sizes that the flags give an input as a whole.
func (f sizeFlags) shapeOf(in llm.Input) ([]string, bool) {
	for _, shape := range slices.Backward(f.shapes) {
		if len(shape.sizes) == len(in.Axes) && ops.Matches(shape.tensor, in.Name) {
			return shape.sizes, true
		}
	}
	return nil, false
}

// fixedSize returns the size that the file fixes for every axis with a role. It is 0 if
// no axis has the role, and -1 if one is free.
func fixedSize(model *llm.Model, role llm.Role) (size int64) {
	for _, in := range model.Inputs {
		for _, a := range in.Axes {
			if a.Role == role && a.Size < 0 {
				return -1
			} else if a.Role == role {
				size = max(size, a.Size)
			}
		}
	}
	return size
}

// What keeps a model's context from being solved for.
var (
	errNoLanguage = errors.New("found neither an input of tokens, such as input_ids, nor an attention cache, " +
		"such as past_key_values, so the model has no context to solve for; give --solve one of its dimensions")
	errNoTokens = errors.New("found an attention cache, but no input that holds the new tokens; " +
		"give --solve one of the model's dimensions")
	errNoCache = errors.New("the model has no attention cache, so its prompt cannot go in chunks; " +
		"leave out --chunk, or export it with a past")
)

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
