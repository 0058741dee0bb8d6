package sizes

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/llm"
)

// A relation ties the sizes of a language model's inputs to three dimensions: the batch, the new tokens and the past.
//
// Take a decoder with the inputs ids[b,s], mask[b,t] and cache[?,8,?,64], whose user gave s=1. The new tokens
// have the name s, the batch b, and the past gets the name past. The relation adds:
//
//	b=1  past=0  t=past+s  cache=b,8,past,64
type relation struct {
	model *llm.Model
	given Spec
	names map[llm.Role]Size // the dimension, or the user's formula, that stands for each role
	added Spec
	used  map[llm.Role]bool // by what is added
}

const batchDim = "batch"

// roleDims names the roles that have no named dimension.
var roleDims = []struct {
	role llm.Role
	name Size
}{{llm.Batch, batchDim}, {llm.Tokens, "seq"}, {llm.Past, "past"}}

// relate returns the sizes that, after the given ones, size every axis with a role consistently.
// The batch and the tokens get these sizes if they are open. With them comes what stands for each role.
func relate(model *llm.Model, given Spec, batch, tokens int64) (Spec, map[llm.Role]Size) {
	r := &relation{model: model, given: given, names: map[llm.Role]Size{}, used: map[llm.Role]bool{}}

	// Name the three roles: by what the user gave, or else by the model's names or new ones.
	r.nameGivenRoles()
	known := maps.Clone(r.names)
	r.nameOtherRoles()

	// Express every other axis in those names.
	r.addFormulas()

	// The names that this has brought in need sizes of their own, which go first.
	var first Spec
	usual := map[llm.Role]int64{llm.Batch: batch, llm.Tokens: tokens, llm.Past: 0} // with no past, any prompt suits
	for _, d := range roleDims {
		if name := string(r.names[d.role]); r.used[d.role] && known[d.role] == "" && !given.Has(name) {
			first.Set(name, r.firstSize(d.role, usual[d.role], known))
		}
	}
	return first.With(r.added), r.names
}

// firstSize returns the size for a role that agrees with the known ones, or else the usual size.
func (r *relation) firstSize(role llm.Role, usual int64, known map[llm.Role]Size) Size {
	total, past, tokens := known[llm.Total], known[llm.Past], known[llm.Tokens]
	switch {
	case role == llm.Past && total != "" && tokens != "":
		return total.minus(tokens)
	case role != llm.Tokens:
		return Of(usual)
	case total != "" && past != "":
		return total.minus(past)
	case total != "":
		return total
	case past != "":
		return Of(1) // a past means generation
	}
	return Of(usual)
}

// nameGivenRoles finds the roles whose size the user has given, or that the file fixes.
func (r *relation) nameGivenRoles() {
	for _, in := range r.model.Inputs {
		shape, hasShape := r.given.shapeOf(in)
		for i, a := range in.Axes {
			name := Size(a.Dim)
			switch {
			case a.Role == "" || r.names[a.Role] != "":
			case hasShape:
				r.names[a.Role] = shape[i]
			case r.given.Has(a.Dim) && name.isName() && !slices.Contains(slices.Collect(maps.Values(r.names)), name):
				r.names[a.Role] = name
			case a.Size >= 0 && a.Role == llm.Tokens && fixedSize(r.model, a.Role) == a.Size:
				r.names[a.Role] = Of(a.Size)
			}
		}
	}
}

// nameOtherRoles takes the model's first name for each role that is left, or else makes one up.
func (r *relation) nameOtherRoles() {
	taken := map[Size]bool{}
	for _, in := range r.model.Inputs {
		for _, a := range in.Axes {
			name := Size(a.Dim)
			free := a.Size < 0 && a.Role != "" && a.Role != llm.Total
			ownBatch := a.Role == llm.Batch && r.given.Has(batchDim) // which then stands for the model's, whatever its name
			if free && !ownBatch && r.names[a.Role] == "" && name.isName() && !taken[name] {
				r.names[a.Role] = name
			}
			taken[name] = true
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
func (r *relation) formula(role llm.Role) Size {
	if role == llm.Total && r.names[role] == "" {
		return r.formula(llm.Past).plus(r.formula(llm.Tokens))
	}
	r.used[role] = true
	return r.names[role]
}

// sizeOf returns what an axis should be, or "" if it is free and has no role.
func (r *relation) sizeOf(a llm.Axis) Size {
	switch {
	case r.given.Has(a.Dim) && Size(a.Dim).isName() && a.Role != llm.Total:
		return Size(a.Dim)
	case a.Size >= 0:
		return Of(a.Size)
	case a.Role != "":
		return r.formula(a.Role)
	}
	return ""
}

// addFormulas gives each named dimension its role's formula, and a whole shape to each input for which that is not enough.
func (r *relation) addFormulas() {
	meaning := map[string]Size{} // of each name, where it was first seen
	for _, in := range r.model.Inputs {
		if _, given := r.given.shapeOf(in); given {
			continue
		}
		shape := Shape{Tensor: in.Name}
		needsShape := false
		for _, a := range in.Axes {
			size := r.sizeOf(a)
			shape.Sizes = append(shape.Sizes, size)
			switch earlier, seen := meaning[a.Dim]; {
			case a.Dim == "": // only a shape reaches an axis with no name
				needsShape = needsShape || a.Size < 0
			case seen: // or one whose name stands for something else in an earlier input
				needsShape = needsShape || earlier != size
			case r.given.Has(a.Dim):
				meaning[a.Dim] = size
			case size != "":
				meaning[a.Dim] = size
				if !sameSum(Size(a.Dim), size) { // a name such as "past + seq" is its own formula
					r.added.Set(a.Dim, size)
				}
			}
		}
		if needsShape && !slices.Contains(shape.Sizes, "") {
			r.added.Shapes = append(r.added.Shapes, shape)
		}
	}
}

// sameSum reports whether two formulas add up the same words, as "seq + past" and "past+seq" do.
func sameSum(a, b Size) bool {
	terms := func(sum Size) []string {
		return slices.Sorted(strings.SplitSeq(strings.ReplaceAll(string(sum), " ", ""), "+"))
	}
	return slices.Equal(terms(a), terms(b))
}

// shapeOf returns the sizes that an input is given as a whole.
func (s Spec) shapeOf(in llm.Input) ([]Size, bool) {
	for _, shape := range slices.Backward(s.Shapes) {
		if len(shape.Sizes) == len(in.Axes) && ops.Matches(shape.Tensor, in.Name) {
			return shape.Sizes, true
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
