package dump

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/page"
	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/stats"
)

// summaryLines is the height of a report at the default level: one screen.
const summaryLines = 32

// A room is how many items of each kind a summary shows.
type room struct {
	parts, advice, tensors, notes int
	layers                        bool // the peak's share by layer
}

// rooms are tried in order until the summary fits. Warnings, verdicts and allowances are never left out.
var rooms = []room{
	{parts: 12, advice: 2, tensors: peakTensors, notes: 9, layers: true},
	{parts: 6, advice: 2, tensors: 3, notes: 9},
	{parts: 5, advice: 2, tensors: 2, notes: 2},
	{parts: 5, advice: 1, tensors: 2, notes: 2},
	{parts: 4, advice: 1, tensors: 2, notes: 1},
	{parts: 3, advice: 1, notes: 1},
	{parts: 3, advice: 1},
}

// isSummary reports whether a report is shown on one screen, with one headline.
func isSummary(r *stats.Report) bool {
	return r.RAM != nil && r.Models == nil && r.Level < debugcaps.LevelBlocks
}

// summaryOf returns the fullest summary that fits the screen, or else the shortest.
func summaryOf(r *stats.Report) (p *page.Page) {
	for _, room := range rooms {
		p = laySummary(r, room)
		var text strings.Builder
		_ = p.Text(&text) // a Builder takes every write
		if strings.Count(text.String(), "\n") <= summaryLines {
			break
		}
	}
	return p
}

// laySummary gives the RAM and its limit, the best things to do, and what makes the peak.
func laySummary(whole *stats.Report, room room) *page.Page {
	r, ram := *whole, *whole.RAM
	ram.Parts = largestParts(ram.Parts, room.parts)
	r.RAM = &ram

	p := &page.Page{}
	layWarnings(p, &r.Header)
	layRAM(p, &r)
	layAdvice(p, first(r.Advice, room.advice))
	p.Section("")
	if r.Activations != nil {
		p.Say("%s", activationsText(r.Activations))
	}
	if r.Peak != nil {
		p.Say("%s", peakTitle(r.Peak))
		layPeakTensors(p, &r, room.tensors)
		if room.layers && len(r.Peak.Layers) > 1 {
			layLayers(p, r.Peak, false)
		}
	}

	notes := plainNotes(&r.Header)
	layNotes(p, first(notes, room.notes))
	if more := len(notes) - room.notes; more > 0 {
		p.Say("--level 2 has %s.", bytesize.Count(more, "more note"))
	}
	return p
}

func first[T any](items []T, n int) []T { return items[:min(len(items), n)] }

// largestParts keeps the order of the parts, and joins the smallest so that there are at most n.
func largestParts(parts []stats.Figure, n int) []stats.Figure {
	if len(parts) <= n {
		return parts
	}
	bySize := slices.SortedStableFunc(slices.Values(parts), func(a, b stats.Figure) int { return cmp.Compare(b.Bytes, a.Bytes) })
	small := bySize[n-1:]
	rest := stats.Figure{Name: fmt.Sprint(len(small), " smaller parts")}
	for _, part := range small {
		rest.Bytes = sat.Sum(rest.Bytes, part.Bytes)
		rest.Accuracy = max(rest.Accuracy, part.Accuracy)
	}
	isSmall := func(part stats.Figure) bool { return slices.Contains(small, part) }
	return append(slices.DeleteFunc(slices.Clone(parts), isSmall), rest)
}

// activationsText sets the actual size of the activations against the optimal.
func activationsText(a *stats.Activations) string {
	text := "Activations: " + bytesize.Format(a.RuntimeBytes) + " as the runtime plans them"
	best := bytesize.Format(a.BestBytes)
	switch {
	case !a.Optimal:
		return fmt.Sprintf("%s; the optimal is %s to %s.", text, bytesize.Format(a.LowerBoundBytes), best)
	case a.BestBytes < a.RuntimeBytes:
		return fmt.Sprintf("%s, %s over the optimal %s.", text, excess(a.RuntimeBytes, a.BestBytes), best)
	case a.Overlapped:
		return text + ", which is optimal with the file's overlaps."
	}
	return text + ", which is optimal for whole tensors."
}
