package memplan

import (
	"cmp"
	"fmt"
	"math"

	"github.com/memstat/memstat/memplan/pack"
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

// An entry is a region that was inserted.
type entry struct {
	Region
	id    int
	block Block // as the runtime sees it; nil until solved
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

// packable describes entries to a packing rule, with size(i) bytes for the i-th,
// rounded up to whole units.
func packable(entries []*entry, unit int64, size func(i int) int64) ([]pack.Region, error) {
	last := horizon(len(entries), func(i int) (int, int) { return entries[i].Start, entries[i].End })
	regions := make([]pack.Region, len(entries))
	for i, e := range entries {
		n, align := size(i), cmp.Or(e.Align, 1)
		if n > math.MaxInt64-unit || align > math.MaxInt64/unit {
			return nil, e.wrap(fmt.Errorf("%d bytes aligned to %d do not fit in 63 bits", n, align))
		}
		if !e.Fixed {
			align *= unit / gcd(align, unit)
		}
		regions[i] = pack.Region{
			Start: e.Start, End: min(e.End, last), Size: (n + unit - 1) / unit * unit,
			Align: align, Fixed: e.Fixed, Offset: e.Offset,
		}
	}
	return regions, nil
}

func gcd(a, b int64) int64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// wrap names the entry in an error.
func (e *entry) wrap(err error) error {
	if e.Name == "" {
		return fmt.Errorf("region %d: %w", e.id, err)
	}
	return fmt.Errorf("region %q: %w", e.Name, err)
}
