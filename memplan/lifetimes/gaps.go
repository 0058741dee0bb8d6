package lifetimes

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/memstat/memstat/memplan/pack"
)

// maxGaps limits the gaps of all buffers together. Each costs a plan about as much as two buffers.
const maxGaps = 1_000_000

// gapSyntax is START-END, with an optional window @FROM:TO.
var gapSyntax = regexp.MustCompile(`^(\d+)-(\d+)(?:@(\d+):(\d+))?$`)

// endShift returns what must be added to the end of a gap in the file to make it exclusive.
func (l *List) endShift() int {
	if slices.Contains(l.header, heading{name: inclusiveEnd, field: upper}) {
		return 1
	}
	return 0
}

// readGaps appends the gaps that a cell lists for the next region.
func (l *List) readGaps(cell string) error {
	for text := range strings.FieldsSeq(cell) {
		if len(l.Gaps) == maxGaps {
			return fmt.Errorf("the list has more than %d gaps, which is the limit", maxGaps)
		}
		match := gapSyntax.FindStringSubmatch(text)
		if match == nil {
			return fmt.Errorf("gaps: %.40q is not a gap; write steps as 2-8, or with a window as 2-8@16:48", text)
		}
		var numbers [4]int64
		for k, digits := range match[1:] {
			if digits == "" {
				break // it has no window
			}
			bits := strconv.IntSize
			if k >= 2 {
				bits = 64
			}
			var err error
			numbers[k], err = strconv.ParseInt(digits, 10, bits)
			if err != nil {
				return fmt.Errorf("gaps: a number in %.40q is too large", text)
			}
		}
		l.Gaps = append(l.Gaps, pack.Gap{
			Region: len(l.Regions),
			Start:  int(numbers[0]),
			End:    int(numbers[1]) + l.endShift(),
			Offset: numbers[2],
			Size:   numbers[3] - numbers[2],
		})
	}
	return nil
}

// gapCells returns the text of each gap, by region.
func (l *List) gapCells() (map[int][]string, error) {
	if len(l.Gaps) == 0 {
		return nil, nil
	}
	if err := l.Gaps.Check(l.Regions); err != nil {
		return nil, l.Explain(err)
	}
	cells := map[int][]string{}
	shift := l.endShift()
	for _, gap := range l.Gaps {
		text := fmt.Sprintf("%d-%d", gap.Start, gap.End-shift)
		if gap.Size > 0 || gap.Offset > 0 {
			text += fmt.Sprintf("@%d:%d", gap.Offset, gap.Offset+gap.Size)
		}
		cells[gap.Region] = append(cells[gap.Region], text)
	}
	return cells, nil
}
