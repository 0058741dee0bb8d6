package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/memstat/memstat"
	"github.com/memstat/memstat/internal/carray"
)

// asArray returns a planned copy of a model as C source, with the size of its arena.
func (a *app) asArray(ctx context.Context, c *memstat.Compiled, plan *memstat.FilePlan) (found, error) {
	report, err := c.Totals(context.WithoutCancel(ctx))
	if err != nil {
		return found{}, err
	}
	var model bytes.Buffer
	if err := plan.WriteModel(&model); err != nil {
		return found{}, err
	}
	var flags []string
	for _, name := range slices.Sorted(maps.Keys(report.Settings)) {
		flags = append(flags, fmt.Sprintf("%s=%s", name, report.Settings[name]))
	}
	file := carray.File{
		Name:       a.planPath,
		Data:       model.Bytes(),
		ArenaBytes: plan.Summary.RAM.LimitBytes,
		Settings:   strings.Join(flags, " and "),
	}
	return found{plan.Summary, func(w io.Writer) error { return carray.Write(w, file) }}, nil
}
