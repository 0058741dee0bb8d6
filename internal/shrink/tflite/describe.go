package tflite

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/graph"
	lite "github.com/memstat/memstat/internal/graph/tflite"
	"github.com/memstat/memstat/internal/shrink"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/stats"
)

// describe says what was done to a copy, and what its user must know.
func (s *shrinker) describe(c *candidate) *shrink.Copy {
	write := func(w io.Writer) error {
		_, err := w.Write(c.planned)
		return err
	}
	return &shrink.Copy{
		RAM: c.ram, ExtraWork: percent(c.extraWork(), c.work()), Write: write,
		Changes: s.changes(c), Notes: s.notesOn(c),
	}
}

func (s *shrinker) changes(c *candidate) []string {
	var changes []string
	switch {
	case c.folded == 1:
		changes = append(changes, "A PAD is folded into the convolution that follows it.")
	case c.folded > 1:
		changes = append(changes, fmt.Sprintf("%d PADs are folded into the convolutions that follow them.", c.folded))
	}
	if c.reordered {
		changes = append(changes, "The operators run in another order.")
	}
	for _, b := range c.loops {
		first, last := b.layers[b.start], b.layers[b.end-1]
		what := fmt.Sprintf("The %s that makes %s runs", last.Op, shapeOf(last.Outputs[0].Shape))
		if first != last {
			what = fmt.Sprintf("The %d operators from %s to %s run",
				b.end-b.start, shapeOf(first.Inputs[first.rows.byRows[0]].Shape), shapeOf(last.Outputs[0].Shape))
		}
		changes = append(changes, fmt.Sprintf("%s as a loop over rows, in %d passes.", what, b.warmUp+b.passes))
	}
	return append(changes, "An offline plan places the tensors.")
}

func (s *shrinker) notesOn(c *candidate) []string {
	var notes []string
	notef := func(format string, args ...any) { notes = append(notes, fmt.Sprintf(format, args...)) }

	before := operatorsOf(s.Program.Graph)
	added := slices.DeleteFunc(operatorsOf(c.program.Graph), func(name string) bool { return slices.Contains(before, name) })
	if len(added) > 0 {
		notef("The firmware must also register %s.", strings.Join(added, ", "))
	}
	flash := bytesize.Commas(int64(len(c.planned) - len(s.File)))
	if len(c.loops) == 0 {
		notef("The copy takes %s bytes more flash.", flash)
	} else {
		notef("The copy takes %s bytes more flash, and %s more multiply-accumulates in each call.",
			flash, bytesize.Commas(max(c.extraWork(), 0)))
		notef("Fill the inputs after any call of Reset(), which clears the loops' part of the arena.")
	}
	hasFreeBatch := func(b *loop) bool { return b.layers[b.start].Outputs[0].Source.Declared[batchAxis].Free }
	if slices.ContainsFunc(c.loops, hasFreeBatch) {
		notef("The loops take one image, so on LiteRT the batch can no longer be resized.")
	}
	if s.isLibraryNamed() {
		notef("Run the copy only with the %s kernels: with others it may compute wrong results, and report no error.",
			s.options.Given[kernelsSetting])
	} else {
		notef("The copy is safe with any kernel library. For one alone it may be smaller: add --set %s=NAME, which is %s.",
			kernelsSetting, target.Or(s.options.Runtime.Setting(kernelsSetting).Values()))
	}
	return notes
}

// operatorsOf returns the names of a graph's operators and of those in its bodies, each once and in order.
func operatorsOf(g *graph.Graph) []string {
	var names []string
	for n := range g.AllNodes() {
		names = append(names, n.Type)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// floor says what keeps a copy's arena from being smaller.
func (s *shrinker) floor(ctx context.Context, c *candidate) string {
	if s.Program.KeepOrder != "" {
		return "The file's offline plan relies on its operators as they are; shrink the model that it was made from."
	}
	if s.unpatchable != nil {
		return fmt.Sprintf("The model can only be planned, since %v.", s.unpatchable)
	}
	sentences := s.floorOfOthers(ctx, c)
	if c.saves || sentences == nil {
		peak, at := peakOf(c.program)
		sentences = append(sentences, s.floorOfHead(c, peak, at))
		if c.ram.Bytes > 2*peak {
			sentences = append(sentences, "The interpreter's own data takes more than the tensors do: "+
				"it keeps 8 bytes for each channel of each convolution.")
		}
	}
	return strings.Join(sentences, " ")
}

// isSetByOthers reports whether some library that is left open needs a much larger arena than the expected one.
func isSetByOthers(ram stats.RAM) bool {
	const muchMore = 1.2
	return float64(ram.LimitBytes) > muchMore*float64(ram.Bytes)
}

// floorOfOthers names the library that sets a copy's limit, if the expected one would need much less.
func (s *shrinker) floorOfOthers(ctx context.Context, c *candidate) []string {
	if !isSetByOthers(c.ram) {
		return nil
	}
	var sentences []string
	most, _ := peakOf(c.program)
	for _, library := range s.otherLibraries() {
		p, err := target.Compile(ctx, c.program.Model, s.under(library))
		if err != nil || p.Rejected != "" {
			continue
		}
		if peak, at := peakOf(p); peak > most {
			const format = "The scratch of the %s kernels sets the limit, at %s; if the firmware has others, " +
				"name them with --set %s=NAME."
			most, sentences = peak, []string{fmt.Sprintf(format, library, nameOf(at), kernelsSetting)}
		}
	}
	return sentences
}

// nameOf names a node by what it makes. Converters give very long names, and its place differs in the copy.
func nameOf(n *graph.Node) string {
	if !lite.View(n).Is(lite.While) {
		return fmt.Sprintf("the %s that makes %s", n.Type, shapeOf(lite.View(n).Out(0).Sizes()))
	}
	// A loop over rows hands on its last result last.
	return "the loop that makes " + shapeOf(lite.View(n).Out(len(n.Outputs)-1).Sizes())
}

// peakOf returns the most bytes that are live at once, and the top-level node at which they are.
func peakOf(p *target.Program) (bytes int64, at *graph.Node) {
	peak := p.Overlaps.LowerBound(p.Packable(p.Regions, p.Env.Binding()))
	for _, n := range p.Graph.Nodes {
		if at == nil || n.Entry <= peak.Step {
			at = n
		}
	}
	return peak.Bytes, at
}

// floorOfHead explains a peak of so many bytes at a node.
func (s *shrinker) floorOfHead(c *candidate, peak int64, at *graph.Node) string {
	const mostOfPeak = 0.6
	var unused int64
	for _, v := range c.program.Values {
		if v.Kind == graph.Unused {
			unused += arenaBytes(lite.Kept(v))
		}
	}
	if unused > 0 && float64(unused) >= mostOfPeak*float64(peak) {
		return fmt.Sprintf("%s bytes are tensors that the first subgraph never uses, and the interpreter plans them all the same; "+
			"export the model with one signature.", bytesize.Commas(unused))
	}

	// The inputs are whole when a call starts, and the outputs when it ends.
	for _, end := range []struct {
		name, when string
		operands   []*lite.Operand
	}{{"input", "starts", c.inputs}, {"output", "ends", c.outputs}} {
		var bytes int64
		for _, o := range end.operands {
			bytes += arenaBytes(o)
		}
		if bytes == 0 || float64(bytes) < mostOfPeak*float64(peak) {
			continue
		}
		largest := slices.MaxFunc(end.operands, func(a, b *lite.Operand) int { return cmp.Compare(arenaBytes(a), arenaBytes(b)) })
		remedy := "only a smaller " + end.name + " can go much lower"
		if largest.Type == graph.Float32 {
			remedy = "it is float32, and would take a quarter if the model were exported with an int8 " + end.name
		}
		return fmt.Sprintf("The %s %q takes %s bytes, and is whole when a call %s; %s.",
			end.name, largest.Source.Name, bytesize.Commas(arenaBytes(largest)), end.when, remedy)
	}

	live, why := bytesize.Commas(peak), "where a loop would cost more than it saves"
	switch {
	case at == nil:
		return "The model has no operators."
	case s.higherCap > 0:
		return fmt.Sprintf("The cap on extra work keeps the loops short; try --max-extra-work %.0f%%.", math.Ceil(s.higherCap))
	case lite.View(at).Is(lite.While):
		return fmt.Sprintf("%s bytes are live in %s, as whole images at its ends and rows between them; "+
			"only narrower layers there would need less.", live, nameOf(at))
	case newNetwork(&c.program.Inferred).layers[slices.Index(c.program.Graph.Nodes, at)].rows == nil:
		why = "which cannot run a few rows at a time"
	}
	return fmt.Sprintf("%s bytes are live at %s, %s; only smaller tensors there would need less.", live, nameOf(at), why)
}

// shapeOf writes a shape as in 1×48×48×16.
func shapeOf(sizes []int64) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(sizes), "[]"), " ", "×")
}
