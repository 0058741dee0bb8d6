package onnxruntime

import (
	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/internal/target/onnxruntime/optimize"
)

// A weightsKey is the options that change how a session holds its weights.
type weightsKey struct {
	prepack       bool
	moveWeightsTo string
	mapFrom       int64
}

func (o options) weightsKey() weightsKey { return weightsKey{o.prepack, o.moveWeightsTo, o.mapFrom} }

// Retune implements [target.Retuner]. Only the optimiser's settings change the graph and its buffers.
func (s *session) Retune(settings target.Settings) (target.Lowered, bool) {
	program := *s.program
	program.Settings = settings
	program.Cached = nil // holdWeights lists them afresh, in the copy
	retuned := *s
	retuned.options, retuned.program = optionsOf(&program), &program

	// Running with no optimisation is so slow that it pays only where the optimiser makes copies of weights.
	if retuned.contradictory() || retuned.level == optimize.None && s.level > optimize.None && !s.weights.areRewritten() {
		return nil, true
	}
	// A lower level gives the same graph if the passes above it found no work.
	sameGraph := s.levelUsed <= retuned.level && retuned.level <= s.level
	sameKernels := retuned.vectorBits == s.vectorBits && retuned.threads == s.threads && retuned.maxLength == s.maxLength
	if !sameGraph || !sameKernels || s.contradictory() || retuned.prepack != s.prepack && s.run.followsPrepack {
		return nil, false
	}
	if key := retuned.weightsKey(); key != s.weightsKey() {
		retuned.weights, _ = s.run.weights.get(key, func() (weights, error) { return retuned.holdWeights(), nil })
	}
	return &retuned, true
}

// areRewritten reports whether the optimiser made or replaced enough constants for that to show in the RAM.
func (w *weights) areRewritten() bool {
	return sat.Sum(w.rewritten, w.discarded, w.replacedStored, w.replacedMade, w.widened, w.temporaries, w.packedMade) >= mib
}
