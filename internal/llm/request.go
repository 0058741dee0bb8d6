package llm

import "fmt"

// A Request is the lengths that one call gives a model's inputs.
type Request struct {
	// Length is how many tokens the context has once the call is over.
	Length int64
	// Contradiction says which inputs disagree, as a phrase. It is empty if none do.
	Contradiction string
}

// A length is the size of one axis with a role.
type length struct {
	size  int64
	input string
	dim   string
}

func (l length) String() string {
	if l.dim != "" && oneWord.MatchString(l.dim) {
		return fmt.Sprintf("%s=%d", l.dim, l.size)
	}
	return fmt.Sprintf("%d in %q", l.size, l.input)
}

// Measure returns the request that has these shapes, by the name of each input.
// With a shared cache the past is a buffer, which may be longer than the context.
func Measure(m *Model, shapes map[string][]int64, sharedCache bool) Request {
	var r Request
	lengths := map[Role]length{}
	for _, in := range m.Inputs {
		shape := shapes[in.Name]
		for i, a := range in.Axes {
			// A fixed axis may be a window, or one that is broadcast.
			if a.Role == "" || a.Role == Batch || len(shape) != len(in.Axes) || a.Size >= 0 && a.Role != Tokens {
				continue
			}
			l := length{shape[i], in.Name, a.Dim}
			first, seen := lengths[a.Role]
			if !seen {
				lengths[a.Role] = l
			} else if first.size != l.size && a.Size < 0 && r.Contradiction == "" {
				r.Contradiction = fmt.Sprintf("%v and %v count the same tokens", first, l)
			}
		}
	}
	tokens := lengths[Tokens]
	past, hasPast := lengths[Past]
	total, hasTotal := lengths[Total]
	r.Length = max(total.size, past.size+tokens.size)
	switch {
	case !hasPast || !hasTotal || tokens.input == "" || total.size == past.size+tokens.size:
	case sharedCache && total.size <= past.size:
		r.Length = total.size
	default:
		const sum = "the total length (%v) should be the past (%v) plus the new tokens (%v), which is %d"
		r.Contradiction = fmt.Sprintf(sum, total, past, tokens, past.size+tokens.size)
		if total.dim != "" && past.dim != "" && tokens.dim != "" {
			r.Contradiction += fmt.Sprintf(", as %s=%s+%s gives", total.dim, past.dim, tokens.dim)
		}
	}
	return r
}
