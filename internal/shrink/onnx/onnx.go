// Package onnx rewrites an ONNX model so that its largest tensors never exist whole. It puts parts of the graph
// into standard Loop nodes, which work through the batch, through query rows, or through strips of an image.
//
// Shapes are inferred for all sizes at once, and the operators' rules then prove that a part may run in pieces,
// so a copy is right at every size. The user's sizes only decide which copy is best.
package onnx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/onnx"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/internal/shrink"
)

// search is one job's state.
type search struct {
	*shrink.Job
	source *onnx.Source
	files  files
	work   float64 // of the original
	model  *model  // after the changes that every copy has

	changes, notes []string // likewise
	judged         []*candidate
	best           *candidate
	rejected       int     // plans that were judged to be no better
	tooCostly      float64 // the least extra work of a plan that the cap ruled out, or 0
}

// A candidate is a rewrite that has been judged.
type candidate struct {
	*shrink.Copy
	rewrite *rewrite
	regions []*region
	patch   onnx.Patch
	file    *onnx.Copy
}

// Shrink is the [shrink.Rewrite] of ONNX files.
func Shrink(ctx context.Context, job *shrink.Job) (shrink.Outcome, error) {
	if opset := job.Program.Model.Opset; opset < opsetRange {
		const floor = "The model uses operator set %d, and a rewrite needs %d or later; convert it with onnx.version_converter."
		return shrink.Outcome{Floor: fmt.Sprintf(floor, opset, opsetRange)}, nil
	}
	s, err := newSearch(ctx, job)
	if err != nil {
		return shrink.Outcome{}, err
	}
	if err := s.run(ctx); err != nil {
		return shrink.Outcome{}, err
	}
	outcome := shrink.Outcome{Floor: s.floor(nil)}
	for _, c := range s.judged {
		c.Floor = s.floor(c)
		outcome.Copies = append(outcome.Copies, c.Copy)
	}
	return outcome, nil
}

func newSearch(ctx context.Context, job *shrink.Job) (*search, error) {
	source, err := onnx.Open(job.File, job.Path)
	if err != nil {
		return nil, err
	}
	s := &search{Job: job, source: source}
	if s.files, err = findFiles(source, job.Path, job.Output); err != nil {
		return nil, err
	}
	if err := s.startFrom(ctx, source.Graph, job.Program.Model); err != nil {
		return nil, err
	}
	s.model.prefix = source.Prefix("shrink")
	s.work = max(s.model.workWith(nil), 1)
	if err := s.dropScatters(ctx); err != nil {
		return nil, err
	}
	if job.LastLogits {
		if err := s.keepLastLogits(ctx); err != nil {
			return nil, err
		}
	}
	if len(s.changes) > 0 { // judge the copy that has no loop
		_, err = s.try(ctx, nil)
	}
	return s, err
}

// startFrom makes a graph the one that plans rewrite. The same model as a report reads it gives the measures.
func (s *search) startFrom(ctx context.Context, g *graph.Graph, asRead *graph.Model) (err error) {
	o := s.Program.Sizes
	o.Done = ctx.Done()
	sized, err := ops.Infer(asRead, o)
	if err != nil {
		return err
	}
	if s.model, err = analyze(ctx, s.source, g, o); err != nil {
		return err
	}
	s.model.measure(sized.Graph.Values(), sized.Env.Binding())
	return nil
}

// adopt makes a change in every copy: further ones start from the rewritten graph.
func (s *search) adopt(ctx context.Context, w *rewrite, change string) error {
	file, err := s.source.Apply(onnx.Patch{Graph: w.graph, Declared: w.declared})
	if err != nil {
		return err
	}
	asRead, err := file.Read(s.Output)
	if err != nil {
		return err
	}
	if err := s.startFrom(ctx, w.graph, asRead); err != nil {
		return err
	}
	s.model.prefix, s.model.declared = w.model.prefix, w.declared
	s.changes = append(s.changes, change)
	return nil
}

// maxWorse is how many local plans in a row may fail to improve on the best before the search ends. They come in order of
// falling threshold, and once weights or outputs set the peak, a lower one only adds loops.
const maxWorse = 2

func (s *search) run(ctx context.Context) error {
	// Chunks that keep the speed come first. Smaller ones are for when those save nothing, or not enough.
	for _, divisor := range []int64{1, 4, 16} {
		worse := 0
		for regions, local := range s.plans(divisor) {
			before := s.best
			judged, err := s.try(ctx, regions)
			if err != nil {
				return err
			}
			if s.best != before {
				worse = 0
			} else if judged && local {
				worse++
			}
			if worse == maxWorse {
				break
			}
		}
		if s.best != nil && (s.RAM == nil || s.Fits(s.best.Copy)) {
			break
		}
		if s.best == nil && s.rejected > 0 {
			break // loops at full speed did not help, so the peak is elsewhere
		}
	}
	return s.moveWeights(ctx)
}

// maxHalvings limits the thresholds: the lowest is the largest tensor, halved so often.
const maxHalvings = 7

// thresholds returns sizes of tensors, falling. Each is the largest that is at most half the one before.
func (m *model) thresholds() (thresholds []int64) {
	var sizes []int64
	for _, n := range m.nodes {
		if !n.Constant() {
			sizes = append(sizes, m.outputBytes(n))
		}
	}
	slices.SortFunc(sizes, func(a, b int64) int { return cmp.Compare(b, a) })
	for _, size := range sizes {
		above := sizes[0]
		if len(thresholds) > 0 {
			above = thresholds[len(thresholds)-1]
		}
		if size > above/2 || above == 0 {
			continue
		}
		thresholds = append(thresholds, size)
		if size < sizes[0]>>maxHalvings {
			break
		}
	}
	return thresholds
}

// onnxruntime frees the matrices that a body reads only when it has packed them all, so one loop around a large model
// holds them twice while it loads. Several loops in a row hold only a part twice.
const (
	leastSplitMatrices = 32 << 20 // bytes
	splitLoops         = 8        // at most
)

// plans yields sets of regions, the simplest first, with chunks that are a fraction of those that keep the speed.
// It also says whether the plan is one of the series of local ones.
func (s *search) plans(divisor int64) iter.Seq2[[]*region, bool] {
	m := s.model
	return func(yield func([]*region, bool) bool) {
		thresholds := m.thresholds()
		if len(thresholds) == 0 {
			return
		}
		batch := s.fit(m.batchRegions(thresholds[0], 0, s.Inexact), 0, divisor)
		if len(batch) > 0 && !yield(batch, false) {
			return
		}
		var matrices int64
		for _, n := range m.nodes {
			matrices += m.matrixBytes(n)
		}
		if len(batch) > 0 && matrices >= leastSplitMatrices {
			split := s.fit(m.batchRegions(thresholds[0], matrices/splitLoops, s.Inexact), 0, divisor)
			if len(split) > len(batch) && !yield(split, false) {
				return
			}
		}
		if wide := s.fit(m.localRegions(thresholds[0], divisor, true), 0, divisor); len(wide) > 0 && !yield(wide, false) {
			return
		}
		for _, threshold := range thresholds {
			if regions := s.fit(m.localRegions(threshold, divisor, false), threshold, divisor); len(regions) > 0 && !yield(regions, true) {
				return
			}
		}
	}
}

// haloShares are what halos may add to a region's work, in the order in which they are tried.
var haloShares = []float64{1, 0.75, 0.6, 0.5, 0.4, 0.32, 0.25, 0.2, 0.16, 0.12, 0.09, 0.06, 0.04, 0.02}

// usualHalos is the largest share that a small cap allows. Beyond it, strips cost much time and save little.
const usualHalos = 0.4

// fit gives regions the smallest chunks that keep within the cap on work, but no smaller than a threshold calls for.
// It returns those that are then worth a loop, or none if the cap cannot be kept.
func (s *search) fit(regions []*region, threshold, divisor int64) []*region {
	hasStrips := slices.ContainsFunc(regions, func(r *region) bool { return r.strips != nil })
	var needed float64 // the least extra work with which all are worth a loop
	for _, halos := range haloShares {
		if divisor == 1 && halos > max(usualHalos, s.MaxExtraWork/100) {
			continue
		}
		var looped []*region
		for _, r := range regions {
			if s.size(r, threshold, divisor, halos); s.model.share(r) <= maxShare {
				looped = append(looped, r)
			}
		}
		if len(looped) == 0 {
			break
		}
		extra := s.extraWork(looped)
		if extra <= s.MaxExtraWork {
			return looped
		}
		if len(looped) == len(regions) {
			needed = extra
		}
		if !hasStrips {
			break
		}
	}
	if needed > 0 && (s.tooCostly == 0 || needed < s.tooCostly) {
		s.tooCostly = needed
	}
	return nil
}

// size gives a region its chunk.
func (s *search) size(r *region, threshold, divisor int64, halos float64) {
	m := s.model
	copies := s.Program.Runtime.CopiesCaptured

	// Pieces gain nothing by being far smaller than the tensors that stay whole.
	halfThreshold := float64(m.units(r)) * float64(threshold) / 2 / float64(max(m.largest(r), 1))
	chunk := max(m.leastChunk(r)/divisor, int64(halfThreshold))
	if copies && divisor == 1 {
		chunk = max(chunk, ceilDiv(m.units(r), m.mostCopyingTrips(r)))
	}
	if r.perItem {
		chunk = 1
	}
	m.setChunk(r, chunk, min(maxRepeated, s.MaxExtraWork/100), halos)

	// Such a runtime holds a loop's results twice as it is. The price is speed on an odd batch of short rows.
	r.even = copies && r.chunk == 1
}

// maxShare is the most of its tensors that one trip may compute, if a loop is to be worth having.
const maxShare = 0.75

// extraWork returns what some loops add to the original's work, in percent.
func (s *search) extraWork(regions []*region) float64 {
	const hundredths = 100
	return float64(int64(math.Round((s.model.workWith(regions)/s.work-1)*100*hundredths))) / hundredths // never -0
}

// worthwhile is the share of the RAM by which a plan must lower the limit of a simpler one, in percent.
// Less is within the error of the estimate, and every loop slows a small request.
const worthwhile = 4

// try judges the model with a loop for each region. It reports false if that is no valid model.
func (s *search) try(ctx context.Context, regions []*region) (bool, error) {
	w, err := s.model.withLoops(regions)
	if err != nil {
		return false, nil // a size that a loop needs is known only after it
	}
	c := &candidate{rewrite: w, regions: regions, patch: onnx.Patch{Graph: w.graph, Declared: w.declared}}
	if err := s.judge(ctx, c); errors.Is(err, errUnfit) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	s.offer(c)
	return true, nil
}

// offer keeps a candidate that is clearly the best so far, or that is a cheaper way to fit.
func (s *search) offer(c *candidate) {
	toBeat := s.Before
	if s.best != nil {
		toBeat = s.best.RAM
	}
	switch {
	case s.LastLogits && len(c.regions) == 0, c.RAM.LimitBytes < toBeat.LimitBytes-sat.Percent(toBeat.Bytes, worthwhile):
		s.best = c
	case !s.Fits(c.Copy):
		s.rejected++
		return
	}
	s.judged = append(s.judged, c)
}

// errUnfit is for a copy that memstat cannot follow, or that the runtime would not load.
var errUnfit = errors.New("the copy is unfit")

// leastDataFile is the size from which weights in bodies get a file of their own. onnxruntime holds embedded ones
// several times over.
const leastDataFile = 1 << 20

// judge fills in a candidate's file and figures.
func (s *search) judge(ctx context.Context, c *candidate) (err error) {
	c.patch.DataFile = s.files.location
	if c.file, err = s.source.Apply(c.patch); err != nil {
		return err
	}
	switch {
	case c.file.TooLarge() && !c.patch.MoveAll:
		c.patch.MoveAll = true
		return s.judge(ctx, c)
	case c.file.DataBytes > 0 && c.file.DataBytes < leastDataFile:
		c.patch.DataFile = ""
		if c.file, err = s.source.Apply(c.patch); err != nil {
			return err
		}
	}
	asRead, err := c.file.Read(s.Output)
	if err != nil {
		return fmt.Errorf("%w: %w", errUnfit, err)
	}
	program, ram, err := s.Judge(ctx, asRead)
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errUnfit, err)
	}
	if program.Rejected != "" || c.file.TooLarge() {
		return fmt.Errorf("%w: %s", errUnfit, program.Rejected)
	}
	c.Copy = &shrink.Copy{
		Model: asRead, RAM: ram, ExtraWork: s.extraWork(c.regions),
		Changes: slices.Concat(s.changes, s.model.describe(c.regions)), Notes: slices.Concat(s.notes, s.model.cautions(c.regions)),
	}
	s.files.attach(c, s.Original)
	return nil
}

// moveWeights offers the best copy with all its embedded weights in a data file, which a runtime may map instead of copying.
func (s *search) moveWeights(ctx context.Context) error {
	embedded := func(v *graph.Value) bool {
		return v.Weight != nil && !v.Weight.External && v.Weight.Bytes >= smallWeight
	}
	if s.best == nil || s.best.patch.MoveAll || !slices.ContainsFunc(s.best.patch.Graph.Values(), embedded) {
		return nil
	}
	moved := *s.best
	moved.patch.MoveAll = true
	err := s.judge(ctx, &moved)
	if err == nil {
		s.offer(&moved)
	} else if !errors.Is(err, errUnfit) {
		return err
	}
	return nil
}
