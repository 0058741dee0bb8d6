package dim

import "slices"

// A loop's counter is a range, and ranges forget that two uses of it are the same. In 4 trips over 100 rows,
//
//	min(32×i + 32, 100) - 32×i
//
// is up to 100 by its ranges. Worked out for each i in turn it is 32, 32, 32 and 4: at most 32, and 100 in all.

// Limits on the work of a sweep. More trips than steps are taken several at a time, which gives a wider range.
const (
	maxSweepSteps = 1024
	maxSweepTerms = 64
)

// Over returns e with the range that it has when a counter takes each of its values in turn.
// It is e itself if the counter has no part in it.
func (e Expr) Over(counter Expr) Expr {
	if e.t == nil || counter.t == nil || counter.t.kind != between || e.t.id <= counter.t.id {
		return e
	}
	// Find the terms between the two. An earlier sweep is not entered, so that their costs do not multiply.
	var path []*term
	depends := map[*term]bool{counter.t: true}
	var visit func(t *term) bool
	visit = func(t *term) bool {
		if t == nil || t.id < counter.t.id || t.path != nil {
			return false
		}
		if _, seen := depends[t]; !seen && len(depends) <= maxSweepTerms {
			depends[t] = false
			for _, a := range t.args {
				depends[t] = visit(a.t) || depends[t]
			}
			if depends[t] {
				path = append(path, t)
			}
		}
		return depends[t]
	}
	if !visit(e.t) {
		return e
	}
	slices.SortFunc(path, func(a, b *term) int { return a.id - b.id })
	return e.t.env.add(&term{kind: swept, args: []Expr{e, counter}, path: path})
}

// Total returns the sum of e over all the values of a counter, if e is a multiple of what [Expr.Over] gave for it.
func (e Expr) Total(counter Expr) (Expr, bool) {
	if e.t == nil || e.t.kind != swept || e.t.args[1] != counter {
		return e, false
	}
	return e.t.env.add(&term{kind: totalled, args: e.t.args, path: e.t.path}).Times(e.n), true
}

// sweep evaluates a term that is swept or totalled. It changes b meanwhile, which nobody else has yet.
func (b Binding) sweep(t *term) Range {
	e, counter := t.args[0], t.args[1].t
	all := b[counter.id]
	if all.Lo < 0 || all.Hi == Inf {
		if t.kind == totalled {
			return Range{-Inf, Inf}
		}
		return b.Range(e)
	}
	saved := make([]Range, len(t.path))
	for i, on := range t.path {
		saved[i] = b[on.id]
	}

	extremes, total := Range{Inf, -Inf}, Range{}
	stride := (all.Hi-all.Lo)/maxSweepSteps + 1
	for first := all.Lo; first <= all.Hi; first = add(first, stride) {
		last := min(add(first, stride-1), all.Hi)
		b[counter.id] = Range{first, last}
		for _, on := range t.path {
			b[on.id] = b.eval(on)
		}
		r, trips := b.Range(e), last-first+1
		extremes = Range{min(extremes.Lo, r.Lo), max(extremes.Hi, r.Hi)}
		total = Range{add(total.Lo, mul(r.Lo, trips)), add(total.Hi, mul(r.Hi, trips))}
	}

	b[counter.id] = all
	for i, on := range t.path {
		b[on.id] = saved[i]
	}
	if t.kind == totalled {
		return total
	}
	return extremes
}
