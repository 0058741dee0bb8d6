package stats

import (
	"fmt"
	"slices"
)

// CheckValid returns an error if a size is negative or an index leads nowhere,
// as may happen in a saved report that was edited.
func (r *Report) CheckValid() error {
	badTensor := func(i int) bool { return i < 0 || i >= len(r.Tensors) }
	sizes := []int64{r.TotalBytes, r.Weights.StoredBytes, r.Weights.InPlaceBytes}
	if a := r.Activations; a != nil {
		sizes = append(sizes, a.LowerBoundBytes, a.BestBytes, a.RuntimeBytes)
	}
	figures := slices.Concat(r.Parts, r.Extras)
	if ram := r.RAM; ram != nil {
		sizes = append(sizes, ram.Bytes, ram.LimitBytes, ram.LoadBytes, ram.AnonymousBytes)
		figures = append(figures, ram.Parts...)
		for _, a := range ram.Allowances {
			sizes = append(sizes, a.Bytes)
		}
	}
	for i, model := range r.Models {
		if model == nil || model.RAM == nil || model.Models != nil {
			return fmt.Errorf("model %d has no report with a RAM of its own", i)
		} else if err := model.CheckValid(); err != nil {
			return fmt.Errorf("model %d: %w", i, err)
		}
	}
	for _, f := range figures {
		sizes = append(sizes, f.Bytes)
	}
	if least := slices.Min(sizes); least < 0 {
		return fmt.Errorf("a figure is negative: %d bytes", least)
	}
	for i, t := range r.Tensors {
		if t.Bytes < 0 {
			return fmt.Errorf("tensor %d (%q) has a negative size", i, t.Name)
		}
	}
	for i, s := range r.Steps {
		if slices.ContainsFunc(s.Inputs, badTensor) {
			return fmt.Errorf("step %d (%q) reads a tensor that is not listed", i, s.Node)
		}
	}
	for i, l := range r.Loops {
		if l.Start < 0 || l.End <= l.Start || l.End > len(r.Steps) {
			return fmt.Errorf("loop %d (%q) repeats steps that are not listed", i, l.Node)
		}
	}
	for i, b := range r.Blocks {
		if b.Pool < 0 || b.Pool >= max(len(r.Pools), 1) {
			return fmt.Errorf("block %d is in a pool that is not listed", i)
		}
	}
	for i, g := range r.Regions {
		switch {
		case min(g.Bytes, g.Offset, g.BestOffset) < 0 || g.Start < 0 || g.End <= g.Start:
			return fmt.Errorf("region %d (%q) has a negative size or offset, or an empty lifetime", i, g.Name)
		case g.Block < 0 || g.Block >= len(r.Blocks) || slices.ContainsFunc(g.Tensors, badTensor):
			return fmt.Errorf("region %d (%q) refers to a block or tensor that is not listed", i, g.Name)
		}
	}
	for i, gap := range r.Gaps {
		if gap.Region < 0 || gap.Region >= len(r.Regions) || gap.Bytes < 0 {
			return fmt.Errorf("gap %d has a negative size, or refers to a region that is not listed", i)
		}
	}
	if r.Peak == nil {
		return nil
	}
	if r.Activations == nil || r.Peak.Step < 0 {
		return fmt.Errorf("the peak has no activations, or a negative step")
	}
	for _, l := range r.Peak.Live {
		if l.Bytes < 0 || l.Region < 0 || l.Region >= len(r.Regions) || l.Tensor != -1 && badTensor(l.Tensor) {
			return fmt.Errorf("%q at the peak has a negative size, or refers to a region or tensor that is not listed", l.Name)
		}
	}
	return nil
}
