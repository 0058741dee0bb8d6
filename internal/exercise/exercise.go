// Package exercise carries a fuzz target's file through all that the command can do with it.
package exercise

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/memstat/memstat"
	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/dump"
	"github.com/memstat/memstat/memplan/pack"
	"github.com/memstat/memstat/stats"
)

// options are the ways to compile.
var options = []memstat.Options{
	{},
	{Target: "plain"},
	{Target: "openvino", Static: true},
	{Target: "tflm", Reorder: true},
	{Target: "openvino", Planner: "best", Streams: 2, Sockets: 2, Precision: "bf16", Reorder: true},
	{Target: "plain", SharedKV: true},
	{Target: "onnxruntime"},
	{Target: "onnxruntime", Settings: map[string]string{"optimization": "none", "arena": "off"}, Streams: 3},
	{Target: "litert"},
	{Target: "litert", Settings: map[string]string{"delegate": "none", "threads": "2"}, Reorder: true},
	{Target: "onnxruntime", Streams: 2},
	{Target: "onnxruntime", Settings: map[string]string{"optimization": "none", "arena": "off"}, Static: true},
	{Target: "tflm", Settings: map[string]string{"kernels": "cmsis-nn-mve", "pointer": "32"}},
	{Target: "executorch"},
	{Shapes: []memstat.Shape{{Tensor: "*", Sizes: []int64{2, 2, 2, 4}}}},
}

// Write saves a file in a folder, and returns its path.
func Write(t *testing.T, folder, name string, data []byte) string {
	path := filepath.Join(folder, name)
	if err := os.WriteFile(path, data, 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// File may refuse a file at any stage, but what it answers must be sound. The choice picks the options and the format.
func File(t *testing.T, path string, choice uint8) {
	m, err := memstat.Open(path)
	if err != nil {
		return
	}
	defer m.Close()
	_, _ = m.Verify(t.Context(), memstat.Options{Debug: &debugcaps.Config{}}, pack.NoCapacity)

	o := options[int(choice)%len(options)]
	o.Debug, o.Dims = &debugcaps.Config{}, map[string]int64{}
	for _, name := range m.Dims() {
		o.Dims[name] = 2
	}
	c, err := m.Compile(o)
	if err != nil {
		return
	}
	defer c.Close()
	r, err := c.Report()
	if err != nil {
		return
	}
	a := r.Activations
	if !slices.IsSorted([]int64{0, a.LowerBoundBytes, a.BestBytes, a.RuntimeBytes, r.TotalBytes}) {
		t.Errorf("%+v is out of order with a total of %d", *a, r.TotalBytes)
	}
	checkSaved(t, r)
	_, _ = c.Tune(t.Context())
	formats := dump.Formats()
	format := formats[int(choice)%len(formats)]
	if err := format.Write(io.Discard, r); err != nil && !errors.Is(err, errors.ErrUnsupported) {
		t.Error(err)
	}
	plan(t, c)
	if r.TotalBytes < 1<<20 {
		_, _ = c.Run(t.Context(), slices.Values([]memstat.Request{{Dry: choice < 128}}), nil)
	}
}

// checkSaved reads a report back, which also makes sure that its parts add up.
func checkSaved(t *testing.T, r *stats.Report) {
	var saved bytes.Buffer
	if err := dump.JSON(&saved, r); err != nil {
		t.Fatal(err)
	}
	if _, err := dump.Read(&saved); err != nil {
		t.Errorf("the report does not read back: %v", err)
	}
}

func plan(t *testing.T, c *memstat.Compiled) {
	ctx, stop := context.WithCancel(t.Context())
	stop() // a search would last for ever
	if planned, err := c.PlanFile(ctx, memstat.FileOptions{InPlace: true}); err == nil {
		_ = planned.WriteModel(io.Discard)
	}
	if p, err := c.Plan(ctx, pack.Options{}); err == nil {
		if err := p.List.Gaps.Verify(p.List.Regions, p.Offsets, p.Summary.BestBytes); err != nil {
			t.Error(err)
		}
	}
}
