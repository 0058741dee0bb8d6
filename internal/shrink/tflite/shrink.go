// Package tflite rewrites a TFLite file so that the unmodified TFLite Micro runs it in a smaller arena.
//
// A plan can only move tensors, so the widest layer sets a floor. To go below it, runs of layers become loops
// that take a few rows at a time, and never hold the images between them. The results are the same, bit for bit.
//
// rules.go says which layers can do that, stage.go which rows each pass takes, and loop.go how that is written in
// builtin operators. search.go chooses among the stages by estimate.go's figures, and this file plans, compiles and
// judges its best answers.
package tflite

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"

	"github.com/memstat/memstat/internal/graph"
	lite "github.com/memstat/memstat/internal/graph/tflite"
	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/internal/shrink"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/stats"
)

// kernelsSetting names the firmware's kernel library.
const kernelsSetting = "kernels"

// Some of the search's answers are planned and compiled, since a plan may miss the estimate by a few percent.
// One may also fail to leave room for some library's scratch, and then a further answer is tried.
const (
	finalists     = 5
	mostFinalists = 10
	// mostJudged is the operators of all finalists together, after which any one that saves will do. It is about a second.
	mostJudged = 2500
)

// A shrinker makes and judges the copies of one job.
type shrinker struct {
	*shrink.Job
	options target.Options // for a patched file
	copies  []*candidate

	// unpatchable says why the file can only be planned, or is nil.
	unpatchable error
	// higherCap is a cap on extra work, in percent, with which the search expects a much smaller arena, or 0.
	higherCap float64
}

// A source is a file, with its first subgraph in some order.
type source struct {
	*network
	file      []byte
	folded    int // the PADs of the original that it lacks
	reordered bool
}

// A candidate is a planned copy, as it was read back.
type candidate struct {
	source
	loops   []*loop
	planned []byte
	program *target.Program
	ram     stats.RAM
	saves   bool // it differs from the original, and is larger with no library
}

// Shrink is the [shrink.Rewrite] of TFLite files.
func Shrink(ctx context.Context, job *shrink.Job) (shrink.Outcome, error) {
	if err := refusal(job.Program); err != nil {
		return shrink.Outcome{}, err
	}
	s := newShrinker(job)
	if err := s.run(ctx); err != nil {
		return shrink.Outcome{}, err
	}
	best := s.best()
	if best == nil {
		return shrink.Outcome{Floor: s.floor(ctx, s.copies[0])}, nil
	}
	return shrink.Outcome{Copies: []*shrink.Copy{s.describe(best)}, Floor: s.floor(ctx, best)}, nil
}

// refusal says why no copy can be made for a program, or is nil.
func refusal(p *target.Program) error {
	if _, plans := p.Lowered.(target.FilePlanner); !plans {
		return fmt.Errorf("a TFLite file can be shrunk only for TFLite Micro, not for the %s target; use --target tflm", p.Runtime.Name)
	}
	if p.Rejected != "" {
		return errors.New(p.Rejected)
	}
	for _, v := range p.Graph.Inputs {
		if !slices.Equal(lite.TensorOf(v).Sizes(), lite.Kept(v).Shape) {
			return fmt.Errorf("TFLite Micro runs input %q only at its stored shape; leave out --shape and --dim, "+
				"or export the model at that size", v.Name)
		}
	}
	return nil
}

func newShrinker(job *shrink.Job) *shrinker {
	p := job.Program
	s := &shrinker{Job: job, options: p.Options}
	s.options.Reorder = false
	// A patch drops the file's record, but the copy is for the same firmware.
	if library := p.Settings[kernelsSetting]; library == p.Model.Record.Kernels {
		s.options = s.under(library)
	}
	return s
}

// under returns the options for firmware with one library.
func (s *shrinker) under(library string) target.Options {
	o := s.options
	o.Given = map[string]string{}
	maps.Copy(o.Given, s.options.Given)
	o.Given[kernelsSetting] = library
	return o
}

// otherLibraries returns those that the firmware may have besides the expected one.
func (s *shrinker) otherLibraries() []string {
	if s.isLibraryNamed() {
		return nil
	}
	return s.options.Runtime.Setting(kernelsSetting).Values()[1:]
}

func (s *shrinker) isLibraryNamed() bool { return s.options.Given[kernelsSetting] != "" }

// run judges ever bolder copies: a plan alone, then without PADs, and then with loops.
func (s *shrinker) run(ctx context.Context) error {
	sources, err := s.planAsItIs(ctx, source{file: s.File}, s.Program.Model)
	if err != nil || s.Program.KeepOrder != "" || s.fits() {
		return err
	}
	err = s.rewrite(ctx, sources)
	if errors.Is(err, lite.ErrUnpatchable) {
		s.unpatchable, err = err, nil
	}
	return err
}

func (s *shrinker) rewrite(ctx context.Context, sources []source) error {
	if patch, folded := sources[0].foldPads(); folded > 0 {
		file, m, err := apply(patch, s.File)
		if err == nil {
			sources, err = s.planAsItIs(ctx, source{file: file, folded: folded}, m)
		}
		if err != nil || s.fits() {
			return err
		}
	}
	for _, src := range sources {
		if err := s.tryLoops(ctx, src); err != nil {
			return err
		}
	}
	return nil
}

// planAsItIs judges a file with the best order and plan. It returns the file in its own order, and in any better one.
func (s *shrinker) planAsItIs(ctx context.Context, src source, m *graph.Model) ([]source, error) {
	o := s.options
	o.Reorder = true
	p, err := target.Compile(ctx, m, o)
	if err != nil {
		return nil, err
	}
	src.network, src.reordered = newNetwork(&p.Inferred), p.Reordered()
	if err := s.judge(ctx, &candidate{source: src}, p, src.file); err != nil || !src.reordered {
		return []source{src}, err
	}
	own := src
	if p, err = target.Compile(ctx, m, s.options); err != nil {
		return nil, err
	}
	own.network, own.reordered = newNetwork(&p.Inferred), false
	return []source{own, src}, nil
}

// beyondCap is how many times the cap on extra work the search looks ahead, to say whether a higher one would help.
const beyondCap = 2

// tryLoops searches for the best stages of a source, and judges some of the answers.
func (s *shrinker) tryLoops(ctx context.Context, src source) error {
	total := src.work()
	mostWork := int64(min(float64(total)*s.MaxExtraWork/100, sat.Max/(2*beyondCap)))
	stages := src.stages(ctx, src.longestStage(), beyondCap*mostWork, func(int, int) bool { return true })
	if len(stages) == 0 {
		return context.Cause(ctx)
	}
	footprints, err := s.probe(ctx, src, stages)
	if err != nil {
		return err
	}
	e := newEstimator(src.network, footprints)
	edges := e.edges(ctx, stages, e.closely)
	paths := search(edges, mostWork)
	const muchSmaller = 0.95
	if bolder := search(edges, beyondCap*mostWork)[0]; float64(bolder.arena()) < muchSmaller*float64(paths[0].arena()) {
		s.higherCap = percent(bolder.work, total)
	}

	return s.tryPaths(ctx, src, paths)
}

// tryPaths judges the most promising of some paths, which come with the smallest arena first.
func (s *shrinker) tryPaths(ctx context.Context, src source, paths []*path) (err error) {
	tried := map[*path]*candidate{}
	try := func(p *path) *candidate {
		if tried[p] == nil && err == nil && p.last != nil {
			tried[p], err = s.tryPath(ctx, src, p)
		}
		return tried[p]
	}
	saving, judged := 0, 0
	for _, p := range varied(paths) {
		if c := try(p); c != nil && err == nil {
			judged += len(c.program.Steps)
			if c.saves {
				saving++
			}
		}
		if saving == finalists || len(tried) == mostFinalists || saving > 0 && judged > mostJudged {
			break
		}
	}
	if s.RAM != nil {
		// Along these paths the limit rises as the work falls, so the last that fits is wanted.
		cheaper := cheapening(paths)
		sort.Search(len(cheaper), func(i int) bool { return !s.isWithinRAM(try(cheaper[i])) })
	}
	return cmp.Or(err, context.Cause(ctx))
}

// tryPath judges a source with the stages of a path as loops.
func (s *shrinker) tryPath(ctx context.Context, src source, p *path) (*candidate, error) {
	c := &candidate{source: src}
	for _, stage := range p.stages() {
		c.loops = append(c.loops, newLoop(stage))
	}
	file, m, err := apply(src.patch(c.loops), src.file)
	if err != nil {
		return nil, err
	}
	program, err := target.Compile(ctx, m, s.options)
	if err != nil {
		return nil, err
	}
	return c, s.judge(ctx, c, program, file)
}

// apply returns a patched file, and what the reader makes of it.
func apply(patch *lite.Subgraph, file []byte) ([]byte, *graph.Model, error) {
	patched, err := patch.ApplyTo(file)
	if err != nil {
		return nil, nil, err
	}
	m, err := lite.Read(patched)
	return patched, m, err
}

// judge plans a file, from which p was compiled, reads the copy back, and adds it to the copies as c.
func (s *shrinker) judge(ctx context.Context, c *candidate, p *target.Program, file []byte) error {
	o := target.PlanOptions{InPlace: true, Overlap: s.isLibraryNamed(), Quick: true, Replaces: s.Program}
	planned, err := p.Lowered.(target.FilePlanner).PlanFile(ctx, file, o)
	if err != nil {
		return err
	}
	var out bytes.Buffer
	if err := planned.Write(&out); err != nil {
		return err
	}
	m, err := lite.Read(out.Bytes())
	if err != nil {
		return err
	}
	if c.program, err = target.Compile(ctx, m, s.options); err != nil {
		return err
	}
	if c.ram, err = s.Measure(ctx, c.program); err != nil {
		return err
	}
	if c.loops == nil { // the planner chooses the order
		c.reordered = !slices.EqualFunc(p.Model.Graph.Nodes, m.Graph.Nodes, func(a, b *graph.Node) bool {
			return lite.View(a).Out(0).Key == lite.View(b).Out(0).Key
		})
	}
	c.planned, c.saves = out.Bytes(), !planned.Unchanged && c.ram.LimitBytes < s.Before.LimitBytes
	s.copies = append(s.copies, c)
	return nil
}

func (s *shrinker) isWithinRAM(c *candidate) bool {
	return c != nil && c.saves && s.RAM != nil && c.ram.LimitBytes <= *s.RAM
}

// fits reports whether some copy is within the RAM that was asked for.
func (s *shrinker) fits() bool { return slices.ContainsFunc(s.copies, s.isWithinRAM) }

// best returns the cheapest copy that fits, or else the smallest, or nil if none saves anything.
func (s *shrinker) best() *candidate {
	copies := slices.DeleteFunc(slices.Clone(s.copies), func(c *candidate) bool {
		return !c.saves || s.fits() && !s.isWithinRAM(c)
	})
	if len(copies) == 0 {
		return nil
	}
	return slices.MinFunc(copies, func(a, b *candidate) int {
		switch {
		case s.fits() && a.extraWork() != b.extraWork():
			return cmp.Compare(a.extraWork(), b.extraWork())
		case s.RAM != nil:
			return cmp.Compare(a.ram.LimitBytes, b.ram.LimitBytes)
		}
		return cmp.Compare(a.ram.Bytes+a.ram.LimitBytes, b.ram.Bytes+b.ram.LimitBytes)
	})
}

// extraWork returns the multiply-accumulates that the loops add.
func (c *candidate) extraWork() (work int64) {
	for _, b := range c.loops {
		work += b.extraWork
	}
	return work
}

func percent(part, whole int64) float64 { return 100 * float64(part) / float64(max(whole, 1)) }
