package executorch

import (
	"strings"
	"testing"

	pte "github.com/memstat/memstat/internal/graph/executorch"
	b "github.com/memstat/memstat/internal/graph/executorch/ptetest"
	"github.com/memstat/memstat/internal/target"
)

// The planner makes no such copies, so they are built here.
func TestCopyIsHeldToItsOriginal(t *testing.T) {
	const conv = "aten::convolution"
	chain := func(slots ...int64) b.Method {
		return b.Forward(640, b.Slots(slots...), b.Op(conv, 0, 1), b.Op(conv, 1, 2), b.Op(conv, 2, 3))
	}
	twoInputs := func(output int64) b.Method {
		m := b.Forward(640, b.Slots(0, 1, 2, 0, 1, output), b.Op(conv, 0, 1, 2), b.Op(conv, 2, 3), b.Op(conv, 3, 4))
		m.Instructions = append(m.Instructions, b.Op(conv, 4, 5))
		m.Inputs = []int32{0, 1}
		return m
	}
	stateAt := func(slot int64) b.Method {
		m := b.Forward(704, b.Slots(1, slot, 2, 1), b.Op(conv, 0, 1, 2), b.Op(conv, 2, 3))
		m.Name = "step"
		return m
	}
	second := func(offset int64) b.Method {
		return b.Forward(640, []b.Value{b.At(0, 64), b.At(offset, 64)}, b.Op(conv, 0, 1))
	}

	for want, files := range map[string][2][]b.Method{
		"a call would overwrite tensor 0":             {{chain(0, 1, 2, 3)}, {chain(0, 1, 0, 3)}},
		"setting the inputs would overwrite tensor 5": {{twoInputs(3)}, {twoInputs(0)}},
		`method "forward" would overwrite tensor 1`:   {{stateAt(10), chain(0, 1, 0, 1)}, {stateAt(0), chain(0, 1, 0, 1)}},
		"lose its alignment of 64":                    {{second(64)}, {second(80)}},
		"has only 640":                                {{chain(0, 1, 0, 1)}, {chain(0, 1, 0, 10)}},
	} {
		var parsed [2]*pte.File
		for i, methods := range files {
			file, err := pte.Parse(b.File(methods...))
			if err != nil {
				t.Fatal(err)
			}
			parsed[i] = file
		}
		p := &program{Program: &target.Program{}}
		p.methods, _ = study(parsed[0], false)
		if same, got := p.checkCopy(parsed[0], 0), p.checkCopy(parsed[1], 0); same != "" || !strings.Contains(got, want) {
			t.Errorf("the original has the fault %q, and the copy %q; want none, and one with %q", same, got, want)
		}
	}
}
