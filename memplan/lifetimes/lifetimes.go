// Package lifetimes reads and writes lists of buffers in MiniMalloc's CSV format:
//
//	id,lower,upper,size
//	a,0,3,100
//
// A buffer needs size bytes over the steps [lower, upper). Three columns are
// optional, as is each of their cells: the offset must be a multiple of
// "alignment", "offset" fixes it, and "gaps" lists spans of steps in which the
// buffer needs no memory ("2-8") or only a window of its bytes ("9-12@16:48").
// A plan is a list with every offset given.
//
// MiniMalloc's older names are read as it reads them: "buffer" or "buffer_id",
// "start" or "begin", and "end", which is inclusive, as the ends of gaps then are.
// Any other column is kept but has no effect.
package lifetimes

import (
	"errors"
	"fmt"
	"slices"

	"github.com/memstat/memstat/memplan/pack"
)

// A List is a table of buffers. IDs, Regions and the cells of each extra column
// are equally long.
type List struct {
	IDs     []string
	Regions []pack.Region
	Extra   []Column
	Gaps    pack.Gaps

	// Only a list that was read has these.
	header []heading
	lines  []int
}

// A Column is text that goes along with the buffers.
type Column struct {
	Name  string
	Cells []string
}

// A field is what a column means.
type field int

const (
	id field = iota
	lower
	upper
	size
	alignment
	offset
	gaps
	extra
)

// names lists the names of each field, the usual one first.
var names = [extra][]string{
	id:        {"id", "buffer", "buffer_id"},
	lower:     {"lower", "start", "begin"},
	upper:     {"upper", inclusiveEnd},
	size:      {"size"},
	alignment: {"alignment"},
	offset:    {"offset"},
	gaps:      {"gaps"},
}

const inclusiveEnd = "end"

type heading struct {
	name  string
	field field
	extra int // the index in List.Extra, for an extra field
}

// Verify checks the plan that the list holds against a capacity, which may be
// [pack.NoCapacity], and returns the plan's size. If the plan is invalid the
// error wraps a [*pack.Violation]; any other error means that it is no whole plan.
func (l *List) Verify(capacity int64) (int64, error) {
	regions := slices.Clone(l.Regions)
	offsets := make([]int64, len(l.Regions))
	for i, r := range l.Regions {
		if !r.Fixed {
			return 0, fmt.Errorf("%s has no offset, so this is not a plan", l.describe(i))
		}
		regions[i].Fixed = false
		offsets[i] = r.Offset
	}
	if err := l.Gaps.Verify(regions, offsets, capacity); err != nil {
		return 0, l.Explain(err)
	}
	var end int64
	for _, r := range l.Regions {
		end = max(end, r.Offset+r.Size)
	}
	return end, nil
}

// Explain words an error of package pack about the list's regions in terms of
// ids and lines. The result wraps err. Other errors, and nil, are returned as they are.
func (l *List) Explain(err error) error {
	if e, ok := errors.AsType[*pack.RegionError](err); ok {
		return &explained{l.describe(e.Index) + ": " + e.Reason, err}
	}
	v, ok := errors.AsType[*pack.Violation](err)
	if !ok {
		return err
	}
	if v.Fault != pack.Collision {
		return &explained{fmt.Sprintf("%s %v", l.describe(v.Index), v.Fault), err}
	}
	first, second := l.describe(v.Index), l.describe(v.Other)
	text := fmt.Sprintf("%s and %s collide: they share bytes at step %d", first, second, v.Step)
	return &explained{text, err}
}

type explained struct {
	text string
	err  error
}

func (e *explained) Error() string { return e.text }
func (e *explained) Unwrap() error { return e.err }

func (l *List) describe(i int) string {
	if i < len(l.lines) {
		return fmt.Sprintf("buffer %.200q on line %d", l.IDs[i], l.lines[i])
	}
	return fmt.Sprintf("buffer %.200q", l.IDs[i])
}
