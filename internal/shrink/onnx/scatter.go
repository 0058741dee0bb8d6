package onnx

import (
	"context"
	"fmt"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/op"
)

// dropScatters replaces each ScatterND that overwrites a whole tensor with its updates, in every copy. Exporters build
// causal masks so, and once attention runs in pieces, the indices are the largest tensors that are left.
func (s *search) dropScatters(ctx context.Context) error {
	m := s.model
	var scatters []*region
	var largest int64
	for _, n := range m.nodes {
		if m.Overwrites(n) && m.mayJoin(n) {
			scatters = append(scatters, &region{nodes: []*graph.Node{n}, exits: n.Outputs})
			largest = max(largest, m.bytes(n.Inputs[1]))
		}
	}
	if len(scatters) == 0 {
		return nil
	}
	w, err := m.replace("mask/", scatters, func(top *builder, r *region) {
		top.into(r.exits[0], op.Identity, nil, r.nodes[0].Inputs[2])
	})
	if err != nil {
		return nil // a size that only the indices show
	}
	const change = "A ScatterND that overwrites a whole tensor is replaced by its updates, so its indices of up to %s are not computed."
	return s.adopt(ctx, w, fmt.Sprintf(change, bytesize.Format(largest)))
}
