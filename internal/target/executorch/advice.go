package executorch

import (
	"context"
	"fmt"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/stats"
)

// Advise implements [target.Adviser]. It names the commands that write a smaller copy, first that which holds for any kernels.
func (p *program) Advise(_ context.Context, r target.Request, _ stats.RAM, best int64) (advice []target.Advice) {
	if fault(p.file, p.chosen, 0) != "" {
		return nil
	}
	stored := r.Held.Activations.Bytes
	smallest := stored
	offer := func(means string, inPlace bool, flags ...string) {
		var planned int64
		for _, shown := range p.layouts {
			l, err := shown.plan(p.align(), inPlace)
			if err != nil {
				return
			}
			planned += l.size()
		}
		if planned >= smallest {
			return
		}
		smallest = planned
		advice = append(advice, target.Advice{
			Text: fmt.Sprintf("With %s, a copy would plan %s, %s less",
				means, bytesize.Format(planned), bytesize.Percent(stored-planned, stored)),
			SavedBytes: (stored - planned) * int64(r.Streams),
			Verb:       "plan",
			Output:     ".pte",
			Flags:      flags,
		})
	}
	// The report's best plan knows nothing of other methods, so it shows only whether a copy is worth planning.
	if best < stored {
		offer("new offsets alone", false)
	}
	if !p.hasVendorKernels() {
		offer("ExecuTorch's own element-wise kernels working in place", true, "--in-place")
	}
	return advice
}
