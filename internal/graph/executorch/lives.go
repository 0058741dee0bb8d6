package executorch

import "slices"

// A tensor is needed from its first mention to its last, and for as long as another points at it.
// A branch hands over its result by pointing, not by copying:
//
//	0  JumpFalse c, 4
//	1  a = relu(x)
//	2  Move a -> y      y now points at a's bytes
//	3  Jump 6
//	4  b = tanh(x)
//	5  Move b -> y
//	6  z = neg(y)
//
// Nothing mentions a after step 2, nor b after step 5, yet both must live through step 6.

// A Span is the steps [Start, End).
type Span struct{ Start, End int }

// With returns the least span that covers both.
func (s Span) With(other Span) Span { return Span{min(s.Start, other.Start), max(s.End, other.End)} }

// liveWhileMentioned gives each item the steps that mention it. Inputs and outputs reach one
// step beyond the method, so that they cross the end of a loop that begins or ends it.
func (f *flow) liveWhileMentioned(steps int) {
	for i := range f.items {
		it := &f.items[i]
		it.life = Span{steps, 0} // it adds nothing to another
		if len(it.steps) > 0 {
			it.life = Span{it.steps[0], it.steps[len(it.steps)-1] + 1}
		}
		if it.input || it.state {
			it.life = it.life.With(Span{beforeStart, 0})
		}
		if it.output || it.state {
			it.life = it.life.With(Span{steps, steps + 1})
		}
	}
}

// liveWhilePointedAt makes each item live as long as any that points at it, directly or through others.
func (f *flow) liveWhilePointedAt(steps int) {
	// List what each pointer may point at.
	sources := map[int][]int{}
	var pointers []int
	for step, a := range f.accesses {
		if !a.Aliases {
			continue
		}
		source, pointer := a.Reads[0], a.Writes[0]
		if sources[pointer] == nil {
			pointers = append(pointers, pointer)
			// A pointer stays until it is set again, so a use before it is set reaches the source of the call before.
			if f.items[pointer].life.Start < step {
				f.items[pointer].life = Span{0, steps}
				f.items[source].life = Span{0, steps}
			}
		}
		sources[pointer] = append(sources[pointer], source)
		// A view that is planned at its base's offset joins that region. Any other pointer stays outside it.
		from, to := &f.items[source], &f.items[pointer]
		joins := f.Instructions[step].Kind != MoveCall && from.planned() && to.planned() &&
			from.Memory == to.Memory && from.Offset == to.Offset
		from.aliased = from.aliased || !joins
	}

	// Hand each pointer's end down to all that it reaches. The latest end goes first, so one visit to an item is enough.
	slices.SortStableFunc(pointers, func(a, b int) int { return f.items[b].life.End - f.items[a].life.End })
	reached := make([]bool, len(f.items))
	for _, pointer := range pointers {
		end := f.items[pointer].life.End
		for todo := []int{pointer}; len(todo) > 0; todo = todo[1:] {
			if i := todo[0]; !reached[i] {
				reached[i] = true
				f.items[i].life.End = max(f.items[i].life.End, end)
				todo = append(todo, sources[i]...)
			}
		}
	}
}
