package memplan

import (
	"fmt"
	"math"
)

const (
	// Forever is the End of a region that lives until the last step.
	Forever = math.MaxInt
	// Unknown is the Size of a region that is sized at run time, by resizing its block.
	Unknown = -1
)

// Kind says what a region holds. Only Variable regions share memory.
type Kind uint8

// The kinds of region.
const (
	Variable    Kind = iota // an intermediate result
	Input                   // read from an input of the graph
	Output                  // written to an output of the graph
	InputOutput             // both at once
	Constant                // never changed by a run
)

// A Region is Size bytes that are needed over the steps [Start, End).
type Region struct {
	Name       string // for errors and reports; optional
	Start, End int
	Size       int64
	Kind       Kind

	Align  int64 // its offset in an arena is a multiple of this; 0 means any
	Fixed  bool  // it must lie at Offset; only for a Variable of known size
	Offset int64
}

func (r Region) check() error {
	switch {
	case r.Start < 0 || r.End <= r.Start:
		return fmt.Errorf("lifetime [%d, %d) is empty or starts before step 0", r.Start, r.End)
	case r.Size < Unknown:
		return fmt.Errorf("size %d is negative", r.Size)
	case r.Kind > Constant:
		return fmt.Errorf("there is no kind %d", r.Kind)
	case r.Align < 0:
		return fmt.Errorf("alignment %d is negative", r.Align)
	case r.Fixed && (r.Kind != Variable || r.Size == Unknown):
		return fmt.Errorf("it is fixed at offset %d, but only a variable region of known size can be", r.Offset)
	}
	return nil
}

// horizon returns the end that Forever stands for among n lifetimes.
func horizon(n int, lifetime func(i int) (start, end int)) int {
	last := 0
	for i := range n {
		start, end := lifetime(i)
		if end == Forever {
			end = start + 1
		}
		last = max(last, end)
	}
	return last
}
