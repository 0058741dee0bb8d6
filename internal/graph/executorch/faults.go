package executorch

import (
	"fmt"
	"strings"
)

// Computes reports whether an instruction is known to put new contents in its results. Another may only rename
// bytes or update them, so that it is no fault if its result lies on an argument that is still needed.
func (in *Instruction) Computes() bool {
	return in.Pure() && in.Name != viewOperator && !strings.HasSuffix(in.Name, "_nop")
}

// checkRead looks for a tensor that is read after another has taken its bytes.
func (f *flow) checkRead(i int, p piece, step int) {
	it := &f.items[i]
	harmless := p.step > beforeStart && (f.skippable[p.step] || f.updates[p.step])
	if it.written && !harmless {
		f.faultf("tensor %s is needed at step %d, but tensor %s has overwritten it in memory %d",
			it.Label(), step, f.items[p.holder].Label(), it.Memory)
	}
}

// checkOverwrite looks for a result that takes the bytes of state or of another result, or a part of its own input.
func (f *flow) checkOverwrite(i int, p piece, step int) {
	if step == beforeStart {
		return
	}
	it, old := &f.items[i], &f.items[p.holder]
	in := &f.Instructions[step]
	inUse := len(old.steps) > 0 && old.steps[len(old.steps)-1] == step
	if inUse && !in.Computes() || in.Kind == MoveCall {
		f.updates[step] = true
		return
	}
	inPlace := inUse && p.step != step && sameBytes(it.Tensor, old.Tensor)
	if p.holder != i && (inUse || old.markedAsState()) && !inPlace {
		f.faultf("step %d writes tensor %s over tensor %s, which is still needed, in memory %d",
			step, it.Label(), old.Label(), it.Memory)
	}
}

func (f *flow) faultf(format string, args ...any) {
	if f.fault == "" {
		f.fault = fmt.Sprintf(format, args...)
	}
}
