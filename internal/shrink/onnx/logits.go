package onnx

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/ops"
)

// tokenAxis is where logits of shape [batch, tokens, vocabulary] have their tokens.
const tokenAxis = 1

// logits returns the output that is named so or, failing that, the only one of three axes. It may be nil.
func (m *model) logits() *graph.Value {
	var found []*graph.Value
	for _, v := range m.Graph.Outputs {
		if len(v.Shape) != 3 && len(v.Declared) != 3 {
			continue
		}
		if v.Name == "logits" {
			return v
		}
		found = append(found, v)
	}
	if len(found) != 1 {
		return nil
	}
	return found[0]
}

// head returns the nodes from a language model's last product to its logits, which treat each token by itself.
func (m *model) head() (*region, error) {
	logits := m.logits()
	if logits == nil || logits.Producer == nil || !m.Proved(logits) {
		return nil, errors.New("the model has no output of the shape [batch, tokens, vocabulary] to take the last logits of")
	}
	if len(m.readers[logits]) > 0 {
		return nil, fmt.Errorf("%v reads all of %q, so it cannot keep only the last token's", m.readers[logits][0], logits.Name)
	}
	r := newRegion()
	r.exits = []*graph.Value{logits}
	r.asked[logits] = []cut{cutOf(logits, tokenAxis, 0)}
	hasProduct := false
	for _, n := range slices.Backward(m.nodes) {
		// Before the product, only what a runtime fuses with it joins.
		c, asked := r.request(n)
		if !asked || len(n.Outputs) != 1 || hasProduct && !m.glued(n.Outputs[0]) {
			continue
		}
		if joined, ok := m.join(n, c); ok {
			r.add(n, joined)
			hasProduct = hasProduct || ops.MultiplyAdds(n) != dim.Zero
		}
	}
	if !hasProduct {
		return nil, fmt.Errorf("%q does not come from a product that treats each token by itself, as logits do", logits.Name)
	}
	slices.Reverse(r.nodes)
	return r, nil
}

// mayKeepLast reports whether v is a language model's logits for several tokens, of which a copy could keep the last.
func (m *model) mayKeepLast(v *graph.Value) bool {
	if v != m.logits() || v.Name != "logits" || m.size(v, tokenAxis) < 2 {
		return false
	}
	_, err := m.head()
	return err == nil
}

// keepLastLogits makes that change in every copy.
func (s *search) keepLastLogits(ctx context.Context) error {
	head, err := s.model.head()
	if err != nil {
		return err
	}
	w, err := s.model.withLastLogits(head)
	if err != nil {
		return err
	}
	s.notes = append(s.notes, "The last token is the last position of each row, so pad a batch on the left.")
	return s.adopt(ctx, w, fmt.Sprintf("%q is computed for the last token alone, so its second axis has length 1.", head.exits[0].Name))
}

// withLastLogits returns the model whose head sees only the last token.
func (m *model) withLastLogits(head *region) (*rewrite, error) {
	return m.replace("last/", []*region{head}, func(top *builder, r *region) {
		logits := r.exits[0]
		count := dim.Min(logits.Shape[tokenAxis], dim.One)
		pieces := top.writePieces(r, window{
			count: func(cut) dim.Expr { return count },
			rows: func(c cut) *graph.Value {
				return top.apply(op.Add, top.upTo(count), top.number(c.length.Plus(-1)))
			},
		})
		top.rename(pieces[logits], logits)
		if logits.Declared != nil {
			top.declared[logits.Key] = slices.Clone(logits.Declared)
			top.declared[logits.Key][tokenAxis] = graph.Axis{Size: 1}
		}
	})
}
