package executorch

import "slices"

// loops says, for each step, how far a life that has an end there must reach for the sake of the loops around it.
type loops struct {
	// bodies has the span of each backward jump. Those that overlap without nesting are made one.
	bodies []Span
	outer  []int // by body: the next one out, or noLoop
	inner  []int // by step: the innermost body, or noLoop
}

const noLoop = -1

func (m *Method) loops(steps int) *loops {
	l := &loops{inner: make([]int, steps)}
	var outermost []int // the bodies so far that no other holds
	var bare []int      // the steps so far that no body holds
	for step := range steps {
		l.inner[step] = noLoop
		bare = append(bare, step)
		if step >= len(m.Instructions) {
			break
		}
		in := &m.Instructions[step]
		if in.Kind != JumpFalseCall || in.Destination > step {
			continue
		}
		body := Span{in.Destination, step + 1}
		for len(outermost) > 0 && l.bodies[outermost[len(outermost)-1]].End > body.Start {
			held := outermost[len(outermost)-1]
			outermost = outermost[:len(outermost)-1]
			body = body.With(l.bodies[held])
			l.outer[held] = len(l.bodies)
		}
		for len(bare) > 0 && bare[len(bare)-1] >= body.Start {
			l.inner[bare[len(bare)-1]] = len(l.bodies)
			bare = bare[:len(bare)-1]
		}
		outermost = append(outermost, len(l.bodies))
		l.bodies = append(l.bodies, body)
		l.outer = append(l.outer, noLoop)
	}
	return l
}

// nesting returns how deep the loops go.
func (l *loops) nesting() int {
	depths := make([]int, len(l.bodies))
	deepest := 0
	for i, outer := range slices.Backward(l.outer) {
		depths[i] = 1
		if outer != noLoop {
			depths[i] += depths[outer]
		}
		deepest = max(deepest, depths[i])
	}
	return deepest
}

// stretch makes a life that crosses either end of a loop last through all of it.
func (l *loops) stretch(life Span) Span {
	stretched := life
	for _, step := range []int{life.Start, life.End - 1} {
		if step < 0 || step >= len(l.inner) {
			continue
		}
		for i := l.inner[step]; i != noLoop; i = l.outer[i] {
			body := l.bodies[i]
			if body.Start <= life.Start && life.End <= body.End {
				break
			}
			stretched = stretched.With(body)
		}
	}
	return stretched
}
