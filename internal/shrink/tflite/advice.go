package tflite

import (
	"context"
	"slices"

	"github.com/memstat/memstat/internal/shrink"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/stats"
)

// The advice comes from a small search, which must not slow a report.
const (
	adviceSaving = 0.2  // the share of the head that loops must save
	adviceLayers = 8    // the longest stage
	advicePeaks  = 48   // the most layers that may need a loop
	adviceDepth  = 5000 // the most layers. With more, the tail alone is over a megabyte.
)

// Advise offers to shrink a program's file, if loops over rows would lower its head by much more than they cost.
// It names no figure, since only a compiled copy can give one.
func Advise(ctx context.Context, p *target.Program, ram stats.RAM) []target.Advice {
	if refusal(p) != nil || p.KeepOrder != "" || len(p.Graph.Nodes) > adviceDepth {
		return nil
	}
	e := newEstimator(newNetwork(&p.Inferred), footprints{whole: footprintsIn(p)})
	goal := int64((1 - adviceSaving) * float64(e.peak(0, len(e.layers)).expected))
	isPeak := func(h head) bool { return h.expected > goal }
	if goal == 0 || isPeak(e.floor) {
		return nil
	}
	peaks := 0
	for _, h := range e.plain {
		if isPeak(h) {
			peaks++
		}
	}
	if peaks > advicePeaks {
		return nil
	}
	mostWork := e.work() / 100 * shrink.DefaultMaxExtraWork
	// A stage is worth building only if it holds a layer that is too wide, between images that are not.
	stages := e.stages(ctx, adviceLayers, mostWork, func(start, end int) bool {
		return slices.ContainsFunc(e.plain[start:end], isPeak) && e.entering[start] <= goal && e.entering[end] <= goal
	})
	if search(e.edges(ctx, stages, e.roughly), mostWork)[0].arena() > goal {
		return nil
	}
	text := "The widest layers can run a few rows at a time, with the same results, in a smaller arena"
	if p.Given[kernelsSetting] == "" && isSetByOthers(ram) {
		text += "; to save the most, name the firmware's library with --set " + kernelsSetting + "=NAME"
	}
	return []target.Advice{{Text: text, Verb: "shrink", Output: ".tflite"}}
}
