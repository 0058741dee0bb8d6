package memstat

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/report"
	"github.com/memstat/memstat/internal/sizes"
	"github.com/memstat/memstat/stats"
)

// A Side is one of the two things that a diff compares: a model, or else a report such as [dump.Read] gives.
type Side struct {
	Model  *Model
	Report *stats.Report
}

// GrowthLimits are how much a diff's figures may grow. Each is nil unless it is limited.
type GrowthLimits struct{ RAM, Total *stats.Growth }

// Diff compares two sides, and names the tensors responsible. The options apply to each side that is a model.
// One that is compared with a report takes from it every size and option that they leave open, so that
// a regression cannot hide behind another default. An error about a model names its file.
func Diff(ctx context.Context, old, now Side, o Options, limits GrowthLimits) (*stats.Diff, error) {
	sides := []Side{old, now}
	for i := range sides {
		own, other := &sides[i], sides[1-i]
		if own.Model == nil && own.Report == nil {
			return nil, errors.New("each side of a diff needs a model or a report")
		} else if own.Model == nil {
			continue
		}
		var err error
		if own.Report, err = own.Model.reportBeside(ctx, other, o, limits.RAM != nil); err != nil {
			return nil, fmt.Errorf("%s: %w", own.Model.loaded.Path, err)
		}
	}
	d := stats.Compare(sides[0].Report, sides[1].Report)
	asked := o.given()
	if slices.ContainsFunc(sides, func(s Side) bool { return s.Model != nil && s.Model.loaded.Entry != "" }) {
		asked = append(asked, "entry")
	}
	stats.Limits{Growth: limits.Total, RAMGrowth: limits.RAM, Asked: asked}.Check(d)
	return d, nil
}

// reportBeside reports on a model in the way of the other side of its diff.
func (m *Model) reportBeside(ctx context.Context, other Side, o Options, gatesRAM bool) (*stats.Report, error) {
	given := o.given()
	var saved []stats.Flag
	if other.Model == nil {
		saved = other.Report.Flags()
		o.Managers = o.Managers || other.Report.IsDump()
		if err := o.adopt(other.Report, given); err != nil {
			return nil, err
		}
	}
	q, err := m.ask(o)
	if err != nil {
		return nil, err
	}
	if other.Report != nil && other.Report.Format == m.Format() {
		q.usual = other.Report.Target // a model that the old one's runtime cannot load must not pass on another
	}

	// A dimension may be meant for the other model alone, or be left to the report.
	own, mentioned := m.Dims(), q.spec.Mentioned()
	if other.Model != nil {
		others := other.Model.Dims()
		q.spec = q.spec.Without(func(name string) bool {
			return slices.Contains(others, name) && !slices.Contains(own, name) && !mentioned[name]
		})
	}
	for _, f := range saved {
		isOpen := slices.Contains(own, f.Key) && !slices.Contains(given, "shape") // or else the shapes settle it
		if f.Name == "dim" && !q.spec.Has(f.Key) && (isOpen || mentioned[f.Key]) {
			q.spec.Set(f.Key, sizes.Size(f.Value))
		}
	}

	c, err := q.compile(ctx)
	if err != nil {
		return nil, Explain(ctx, err)
	}
	if gatesRAM {
		if err := c.requireTarget(ctx); err != nil {
			return nil, err
		}
	}
	r, err := c.now.Write(ctx, report.Figures, report.Findings{})
	if err != nil {
		return nil, err
	}
	return r, c.Close()
}

// adopt takes from a saved report each option that is not among those given, apart from its dimensions.
func (o *Options) adopt(saved *stats.Report, given []string) error {
	if saved.Models != nil {
		return errors.New("the other side is a process of several models; save a report of the new process, and compare the two")
	}
	sameRuntime := o.Target == "" || strings.EqualFold(o.Target, saved.Target)
	ownShapes := o.Shapes
	o.Shapes, o.DisablePasses = nil, slices.Clip(o.DisablePasses)
	for _, f := range saved.Flags() {
		switch {
		case f.Default || f.Value == "" || f.Name == "dim" || f.Name == "entry":
		case f.Name == "target" && saved.TargetNamed != nil: // it was only the default
		case f.FromFile: // the new file speaks for itself
		case f.Runtime && !sameRuntime:
		case f.Name == "shape" || !slices.Contains(given, f.Label()):
			if err := o.Set(f.Name, f.Argument()); err != nil {
				return fmt.Errorf("the saved report's %s: %w", f.Label(), err)
			}
		}
	}
	o.Shapes = append(o.Shapes, ownShapes...) // a later one wins
	return nil
}
