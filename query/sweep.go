// Package query asks how a model's memory grows with its dimensions, and how far they
// can grow within a budget. It compiles nothing: it asks a [Reporter] about each size.
package query

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/memstat/memstat/stats"
)

// A Reporter reports on a compiled model with some dimensions set to these values.
type Reporter func(dims map[string]int64) (*stats.Report, error)

// Sweep reports on every combination of the axes' values. The first axis changes slowest.
// Progress, if not nil, is called after each point.
func Sweep(ctx context.Context, report Reporter, axes []Axis, progress func(done, all int)) (*stats.Sweep, error) {
	swept := []string{}
	count := 1
	for _, axis := range axes {
		if len(axis.Values) == 0 || slices.Contains(swept, axis.Dim) {
			return nil, fmt.Errorf("dimension %q needs one list of values", axis.Dim)
		}
		if count > MaxPoints/len(axis.Values) {
			return nil, errTooManyPoints
		}
		swept = append(swept, axis.Dim)
		count *= len(axis.Values)
	}
	return sweep(ctx, report, swept, count, func(i int) map[string]int64 { return pointAt(axes, i) }, progress)
}

// SweepRows is [Sweep] for points that are listed one by one, each with a value for every dimension.
func SweepRows(ctx context.Context, report Reporter, dims []string, rows [][]int64, progress func(done, all int)) (*stats.Sweep, error) {
	if len(rows) > MaxPoints {
		return nil, fmt.Errorf("a sweep may have at most %d points; a report takes a longer list of requests", MaxPoints)
	}
	point := func(row int) map[string]int64 {
		values := make(map[string]int64, len(dims))
		for i, dim := range dims {
			values[dim] = rows[row][i]
		}
		return values
	}
	return sweep(ctx, report, dims, len(rows), point, progress)
}

func sweep(
	ctx context.Context, report Reporter, swept []string, count int, point func(int) map[string]int64, progress func(done, all int),
) (*stats.Sweep, error) {
	s := &stats.Sweep{Swept: swept}
	for i := range count {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		dims := point(i)
		r, err := report(dims)
		if err != nil {
			return nil, pointError(dims, err)
		}
		addPoint(s, r)
		if progress != nil {
			progress(i+1, count)
		}
	}
	for _, dim := range s.Swept {
		delete(s.Dims, dim)
	}
	return s, nil
}

// FindPlateau marks a sweep whose reporter kept one set of managers from point to point, as
// a server would, and finds where the memory that they hold levels off.
func FindPlateau(s *stats.Sweep) {
	s.Replay = true
	s.Plateau = &stats.Plateau{}
	for i, p := range s.Points {
		s.Plateau.NeedBytes = max(s.Plateau.NeedBytes, p.Activations.LowerBoundBytes)
		if p.Activations.RuntimeBytes > s.Points[s.Plateau.Point].Activations.RuntimeBytes {
			s.Plateau.Point = i
		}
	}
}

func pointAt(axes []Axis, i int) map[string]int64 {
	dims := make(map[string]int64, len(axes))
	for _, axis := range slices.Backward(axes) {
		dims[axis.Dim] = axis.Values[i%len(axis.Values)]
		i /= len(axis.Values)
	}
	return dims
}

// maxNotes ends the gathering of notes, as one that quotes a size is new at every point.
const maxNotes = 12

// addPoint adds a report and its notes, and leaves in the header the sizes that all points share.
func addPoint(s *stats.Sweep, r *stats.Report) {
	if len(s.Points) == 0 {
		s.Header = r.Header
		s.Dims = maps.Clone(r.Dims)
		s.Notes = slices.Clone(r.Notes)
	}
	maps.DeleteFunc(s.Dims, func(dim string, value int64) bool { return r.Dims[dim] != value })
	if len(s.Warnings) == 0 { // those of the first point that has any stand for the rest
		for _, warning := range r.Warnings {
			s.Warn(warning)
		}
		s.Rejection = r.Rejection
	}
	for _, note := range r.Notes {
		if len(s.Notes) < maxNotes && !slices.Contains(s.Notes, note) && !slices.Contains(r.Warnings, note) {
			s.Notes = append(s.Notes, note)
		}
	}
	s.Points = append(s.Points, stats.Point{
		Dims: r.Dims, RAM: r.RAM, Activations: *r.Activations, KVCache: r.KVCache,
		TotalBytes: r.TotalBytes, TotalAccuracy: r.TotalAccuracy,
	})
}

func pointError(dims map[string]int64, err error) error {
	var at []string
	for _, dim := range slices.Sorted(maps.Keys(dims)) {
		at = append(at, fmt.Sprint(dim, "=", dims[dim]))
	}
	return fmt.Errorf("at %s: %w", strings.Join(at, " "), err)
}
