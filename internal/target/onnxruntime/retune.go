package onnxruntime

import "github.com/memstat/memstat/internal/target"

// Retune implements [target.Retuner]. Only the optimiser's settings change the graph and its buffers.
func (s *session) Retune(settings target.Settings) (target.Lowered, bool) {
	program := *s.program
	program.Settings = settings
	program.Cached = nil // holdWeights lists them afresh, in the copy
	retuned := &session{options: optionsOf(&program), program: &program, depths: s.depths, run: s.run}
	if retuned.level != s.level || retuned.vectorBits != s.vectorBits || retuned.threads != s.threads || retuned.maxLength != s.maxLength {
		return nil, false
	}
	if retuned.contradictory() != s.contradictory() || retuned.prepack != s.prepack && s.run.followsPrepack {
		return nil, false
	}
	retuned.weights = s.weights
	if retuned.prepack != s.prepack || retuned.moveWeightsTo != s.moveWeightsTo || retuned.mapFrom != s.mapFrom {
		retuned.weights = retuned.holdWeights()
	}
	return retuned, true
}
