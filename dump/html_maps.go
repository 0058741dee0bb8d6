package dump

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/page"
	"github.com/memstat/memstat/stats"
)

// arenaRecord is onnxruntime's allocator. It has no blocks of its own in a report:
// every block but those of the caller's inputs lies inside it.
const arenaRecord = "BFCArena"

// memoryMaps is how a report's two plans are drawn.
type memoryMaps struct {
	Bands    []band // of the runtime's plan
	Pools    []band // of the best plan
	Arena    *band  // around the runtime's plan, if it can be drawn to scale
	Captions []string
	Data     map[string]any // for the scripts

	offsets []int64 // where each block is drawn
	steps   stepAxis
}

// A band is a named stretch of a map's offsets.
type band struct {
	Name   string `json:"name"`
	Offset int64  `json:"offset"`
	Bytes  int64  `json:"bytes"`
}

func mapsOf(r *stats.Report) *memoryMaps {
	m := &memoryMaps{steps: stepAxisOf(r)}
	for _, b := range r.Blocks {
		m.offsets = append(m.offsets, b.Offset)
	}
	for _, pool := range r.Pools {
		if pool.RuntimeBytes > 0 {
			name := poolName(r, pool)
			m.Bands = append(m.Bands, band{name, pool.Offset, pool.RuntimeBytes})
			m.Pools = append(m.Pools, band{name, pool.BestOffset, pool.BestBytes})
		}
	}
	if reserved := arenaBytes(r); reserved > 0 {
		m.nestInArena(r, reserved)
	}
	if len(m.Pools) > 1 {
		m.say("Each pool is planned by itself. The maps lay them end to end, from the bottom: %s.", listBands(m.Bands))
	}
	if slices.ContainsFunc(r.Regions, func(region stats.Region) bool { return len(region.Tensors) > 1 }) {
		m.say("A notch marks a further tensor in the same bytes: a view, a result written in place, or a reuse.")
	}
	if r.Activations.Overlapped {
		m.say("Hatched bytes belong to two regions at once, on purpose: " +
			"a kernel writes its output over input that it has already read.")
	}
	if len(r.Gaps) > 0 {
		m.say("A box covers its buffer's gaps too, so others may lie over it. The chart leaves the gaps out.")
	}
	if len(r.Loops) > 0 {
		m.say("A bar above a chart marks a loop. Its steps are drawn once, with the tensors of one trip, however often they run.")
	}
	if m.steps != nil {
		m.say("These steps are too high to draw to scale, so those where a region starts or ends are spaced evenly.")
	}
	m.Data = m.data(r)
	return m
}

func (m *memoryMaps) say(format string, args ...any) {
	m.Captions = append(m.Captions, fmt.Sprintf(format, args...))
}

func listBands(bands []band) string {
	const mostListed = 8
	var names []string
	for _, b := range bands[:min(len(bands), mostListed)] {
		names = append(names, fmt.Sprintf("%s (%s)", b.Name, bytesize.Format(b.Bytes)))
	}
	if rest := len(bands) - len(names); rest > 0 {
		names = append(names, fmt.Sprintf("and %d more", rest))
	}
	return strings.Join(names, ", ")
}

// poolName starts with the pool's control, such as a method, where the pools have several.
func poolName(r *stats.Report, pool stats.Pool) string {
	name := shortManager(pool.Name)
	if r.Pools[0].Control != r.Pools[len(r.Pools)-1].Control {
		name = pool.Control + " " + name
	}
	return page.Printable(name)
}

// arenaBytes returns what onnxruntime's arena reserves for all callers, or 0 if there is none.
func arenaBytes(r *stats.Report) int64 {
	if len(r.Streams) == 0 || len(r.Streams[0].Controls) == 0 {
		return 0
	}
	for _, record := range r.Streams[0].Controls[0].Managers {
		if record.Name == arenaRecord {
			return int64(record.TotalBytes)
		}
	}
	return 0
}

// nestInArena draws the caller's inputs first, and then the blocks that the arena holds.
// The plan so stays in one piece, and the arena is drawn around its upper part, not on top of it.
func (m *memoryMaps) nestInArena(r *stats.Report, reserved int64) {
	isInput := func(t int) bool { return r.Tensors[t].Kind == stats.KindInput }
	holdsInput := make([]bool, len(r.Blocks))
	for _, region := range r.Regions {
		if slices.ContainsFunc(region.Tensors, isInput) {
			holdsInput[region.Block] = true
		}
	}
	var inputs, planned, outputs []int
	for i, b := range r.Blocks {
		switch {
		case b.Manager != "":
			planned = append(planned, i)
		case holdsInput[i]:
			inputs = append(inputs, i)
		default:
			outputs = append(outputs, i)
		}
	}

	m.Bands = nil
	arenaStart := m.stack(r, "inputs", inputs, 0)
	end := arenaStart
	for _, i := range planned {
		end = m.stack(r, page.Printable(r.Blocks[i].Manager), []int{i}, end)
	}
	end = m.stack(r, "outputs", outputs, end)

	// Several callers share one arena, and one that shrinks ends smaller than its runs: neither frames one run.
	if len(r.Streams) == 1 && reserved >= end-arenaStart {
		m.Arena = &band{arenaRecord, arenaStart, reserved}
	}
	m.say("The runtime's arena (%s) reserves %s. The planned tensors, the outputs and the kernels' scratch "+
		"lie inside it, so they do not add to it. Only the pages that are touched take RAM.",
		arenaRecord, bytesize.Format(reserved))
}

// stack draws some blocks end to end as one band, and returns where that ends.
func (m *memoryMaps) stack(r *stats.Report, name string, blocks []int, start int64) (end int64) {
	end = start
	for _, i := range blocks {
		m.offsets[i] = end
		end += r.Blocks[i].Bytes
	}
	if end > start {
		m.Bands = append(m.Bands, band{name, start, end - start})
	}
	return end
}

// data is the part of a report that the scripts need, in the layout that
// html/model.js declares. Rows are lists, a third of the size of objects.
func (m *memoryMaps) data(r *stats.Report) map[string]any {
	peak := cmp.Or(r.Peak, &stats.Peak{Step: -1})
	blocks := make([][]any, len(r.Blocks))
	for i, b := range r.Blocks {
		blocks[i] = []any{page.Printable(shortManager(b.Manager)), m.offsets[i], b.Bytes}
	}
	place := m.steps.place
	return map[string]any{
		"stepNames":   m.steps.names(),
		"loops":       tuples(r.Loops, func(l stats.Loop) []any { return []any{l.Start, l.End} }),
		"activations": r.Activations,
		"arena":       m.Arena,
		"bands":       map[string][]band{"runtime": m.Bands, "best": m.Pools},
		"blocks":      blocks,
		"peak":        place(peak.Step),
		"peakBytes":   peak.Bytes,
		"atPeak":      tuples(peak.Live, func(l stats.Live) []any { return []any{l.Region, l.Bytes} }),
		"gaps": tuples(r.Gaps, func(gap stats.Gap) []any {
			return []any{gap.Region, place(gap.Start), place(gap.End), gap.Bytes}
		}),
		"steps": tuples(r.Steps, func(s stats.Step) []any {
			return []any{page.Printable(s.Node), page.Printable(s.Op)}
		}),
		"regions": tuples(r.Regions, func(g stats.Region) []any {
			offset := m.offsets[g.Block] + offsetInBlock(r, g)
			name := page.Printable(g.Name)
			return []any{name, place(g.Start), place(g.End), g.Bytes, caveat(g.Accuracy), g.Block, offset, g.BestOffset, g.Tensors}
		}),
		"tensors": tuples(r.Tensors, func(t stats.Tensor) []any {
			name := page.Printable(cmp.Or(t.Name, t.ID))
			accuracy := caveat(tensorAccuracy(t))
			storage := page.Printable(t.Storage)
			return []any{name, t.Kind, typeText(t), t.Bytes, accuracy, place(t.Producer), place(t.LastReader), storage}
		}),
	}
}

func tuples[T any](items []T, tuple func(T) []any) [][]any {
	rows := make([][]any, len(items))
	for i, item := range items {
		rows[i] = tuple(item)
	}
	return rows
}
