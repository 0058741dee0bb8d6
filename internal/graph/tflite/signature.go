package tflite

import (
	"slices"

	"github.com/memstat/memstat/internal/flat"
	"github.com/memstat/memstat/internal/graph"
)

// A signature is a name by which a caller runs a subgraph.
type signature struct {
	name     string
	subgraph int64
}

func readSignatures(root flat.Table) []signature {
	var all []signature
	for _, t := range root.Tables(modelSignatures) {
		all = append(all, signature{t.Text(signatureKey), t.Int(signatureSubgraph)})
		// These say nothing of memory, but a file cut short in them should be noticed.
		for _, tensor := range slices.Concat(t.Tables(signatureInputs), t.Tables(signatureOutputs)) {
			tensor.Bytes(0)
		}
	}
	return all
}

// chooseSubgraph returns the subgraph of the signature named entry. With no name, every runtime runs subgraph 0.
func (r *reader) chooseSubgraph(signatures []signature, entry string) int64 {
	var names []string
	for _, s := range signatures {
		if entry != "" && s.name == entry {
			return s.subgraph
		}
		names = append(names, s.name)
	}
	switch {
	case entry != "" && len(names) == 0:
		r.Failf("there is no entry %q: the model has no signatures; leave the entry out", entry)
	case entry != "":
		r.Failf("there is no entry %q; the model's signatures are %s", entry, graph.Quoted(names))
	case len(names) > 1:
		r.notef("The model has the signatures %s; --entry chooses one.", graph.Quoted(names))
	}
	return 0
}
