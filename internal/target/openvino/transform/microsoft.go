package transform

import (
	"cmp"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
)

// This file takes apart the operators that onnxruntime's optimiser and model builder add, as OpenVINO's reader does.

// skipSum adds the input, the skip connection and any bias, and gives the sum to the output that asks for it.
func (b *builder) skipSum(bias *graph.Value) *graph.Value {
	n := b.Source
	sum := b.Alike(op.Add, nil, n.Inputs[0], n.Inputs[1])
	if bias != nil {
		sum = b.Alike(op.Add, nil, sum, bias)
	}
	if out := b.wanted(3); out != nil {
		b.FinishAs(out)
		return out
	}
	return sum
}

func (b *builder) isSkipNorm() bool {
	n := b.Source
	return b.givesOnlyResult() && n.Input(1) != nil && n.Input(2) != nil && len(n.Inputs[0].Shape) > 0
}

// microsoftEpsilon is the default of these operators' norms.
const microsoftEpsilon = 1e-12

func (b *builder) skipLayerNorm() {
	if !b.isSkipNorm() {
		return
	}
	n := b.Source
	sum := b.skipSum(n.Input(4))
	b.normalize(sum, len(sum.Shape)-1, graph.Attr(n, "epsilon", microsoftEpsilon), n.Inputs[2], n.Input(3))
	b.FinishAs(n.Outputs[0])
}

func (b *builder) skipRMSNorm() {
	if !b.isSkipNorm() {
		return
	}
	n := b.Source
	attrs := graph.Attrs{"epsilon": graph.Attr(n, "epsilon", microsoftEpsilon)}
	b.Alike(op.RMSNormalization, attrs, b.skipSum(n.Input(3)), n.Inputs[2])
	b.FinishAs(n.Outputs[0])
}

// The inputs of EmbedLayerNormalization.
const (
	embedIDs = iota
	embedSegmentIDs
	embedWords
	embedPositions
	embedSegments
	embedGain
	embedBias
	embedMask
	embedPositionIDs
)

func (b *builder) embedLayerNorm() {
	n := b.Source
	out := output(n, 0)
	hasTables := n.Input(embedWords) != nil && n.Input(embedPositions) != nil && n.Input(embedGain) != nil
	if out == nil || len(out.Shape) != 3 || !hasTables || b.wanted(2) != nil {
		return
	}
	ids := n.Inputs[embedIDs]
	words := b.Shaped(out.Shape, op.Gather, nil, n.Inputs[embedWords], ids)

	positions := b.Value("positions", out.Type, out.Shape)
	if chosen := n.Input(embedPositionIDs); chosen != nil {
		b.outline(positions, n.Inputs[embedPositions], chosen)
	} else {
		positions.Shape = out.Shape[1:] // the first rows of the table
		b.Sized(b.outline(positions, n.Inputs[embedPositions], ids))
	}
	sum := b.Alike(op.Add, nil, words, positions)
	if table, chosen := n.Input(embedSegments), n.Input(embedSegmentIDs); table != nil && chosen != nil {
		sum = b.Alike(op.Add, nil, sum, b.Shaped(out.Shape, op.Gather, nil, table, chosen))
	}
	b.normalize(sum, 2, graph.Attr(n, "epsilon", microsoftEpsilon), n.Inputs[embedGain], n.Input(embedBias))
	b.FinishAs(out)

	if lengths := b.wanted(1); lengths != nil {
		b.outline(lengths, cmp.Or(n.Input(embedMask), ids))
	}
}

// projectedAttention handles Attention, which makes its queries, keys and values by one product.
func (b *builder) projectedAttention() {
	n := b.Source
	x, weights, out := n.Inputs[0], n.Input(1), output(n, 0)
	count := graph.Attr(n, "num_heads", int64(0))
	hasCache := n.Input(4) != nil || b.wanted(1) != nil
	if out == nil || len(out.Shape) != 3 || weights == nil || len(weights.Shape) != 2 || count <= 0 || hasCache {
		return
	}
	batch, tokens, valueWidth := out.Shape[0], out.Shape[1], out.Shape[2]
	keyWidth := weights.Shape[1].Sub(valueWidth).Div(dim.Of(2))

	packed := b.Shaped(dim.Shape{batch, tokens, weights.Shape[1]}, op.MatMul, nil, x, weights)
	if bias := n.Input(2); bias != nil {
		packed = b.Alike(op.Add, nil, packed, bias)
	}
	pieces := b.Split(packed, 2, keyWidth, keyWidth, valueWidth)
	keys := b.Reshape(pieces[1], batch, tokens, dim.Of(count), keyWidth.Div(dim.Of(count)))

	inputs := []*graph.Value{pieces[0], b.Transpose(keys, 0, 2, 1, 3)}
	inputs = append(inputs, b.maskAndScale(n.Input(3), packed)...)
	if bias := n.Input(5); bias != nil {
		inputs = append(inputs, bias)
	}
	b.outline(out, append(inputs, pieces[2])...)
}

// maskAndScale returns the mask that attention makes of a mask index, if it has one, and the scale of its scores,
// if that is no constant. They follow from the shape of the first such layer's product, and later layers use them too.
func (b *builder) maskAndScale(index, packed *graph.Value) (made []*graph.Value) {
	if earlier, ok := b.masks[index]; ok {
		return earlier
	}
	if index != nil {
		mask := b.Value("mask", packed.Type, dim.Shape{packed.Shape[0], dim.One, dim.One, packed.Shape[1]})
		made = append(made, b.Sized(b.outline(mask, index)))
	}
	if !packed.Shape.Static() {
		made = append(made, b.outline(b.Value("scale", packed.Type, dim.Shape{dim.One}), packed))
	}
	if b.flat {
		b.masks[index] = made
	}
	return made
}

// The inputs of GroupQueryAttention.
const (
	groupQuery = iota
	groupKey
	groupValue
	groupPastKey
	groupPastValue
	groupLengths
	_ // the total length
	groupCosines
	groupSines
)

// groupQueryAttention transposes the heads, rotates them, extends the caches, and repeats these for each group.
func (b *builder) groupQueryAttention() {
	n := b.Source
	out, presentKeys, presentValues := output(n, 0), output(n, 1), output(n, 2)
	count := graph.Attr(n, "num_heads", int64(0))
	shared := graph.Attr(n, "kv_num_heads", int64(0))
	lengths := n.Input(groupLengths)
	switch {
	case out == nil || presentKeys == nil || presentValues == nil || lengths == nil || b.wanted(3) != nil:
		return
	case len(out.Shape) != 3 || len(presentKeys.Shape) != 4 || len(presentValues.Shape) != 4:
		return
	case shared <= 0 || count < shared || (n.Input(groupKey) == nil) != (n.Input(groupValue) == nil):
		return
	}
	batch, tokens, total := out.Shape[0], out.Shape[1], presentKeys.Shape[2]
	size := out.Shape[2].Div(dim.Of(count))
	heads := func(v *graph.Value, count int64) *graph.Value {
		return b.Transpose(b.Reshape(v, batch, tokens, dim.Of(count), size), 0, 2, 1, 3)
	}

	var q, k, v *graph.Value
	if n.Input(groupKey) == nil {
		pieces := b.Split(heads(n.Inputs[groupQuery], count+2*shared), 1, dim.Of(count), dim.Of(shared), dim.Of(shared))
		q, k, v = pieces[0], pieces[1], pieces[2]
	} else {
		q = heads(n.Inputs[groupQuery], count)
		k = heads(n.Inputs[groupKey], shared)
		v = heads(n.Inputs[groupValue], shared)
	}

	positions := b.Sized(b.outline(b.Value("positions", graph.Int32, dim.Shape{batch, tokens}), lengths, q))
	if cosines, sines := n.Input(groupCosines), n.Input(groupSines); cosines != nil && sines != nil {
		angles := dim.Shape{batch, tokens, size.Div(dim.Of(2))}
		cosines = b.Shaped(angles, op.Gather, nil, cosines, positions)
		sines = b.Shaped(angles, op.Gather, nil, sines, positions)
		q = b.Alike(op.RotaryEmbedding, nil, q, cosines, sines)
		k = b.Alike(op.RotaryEmbedding, nil, k, cosines, sines)
	}

	b.extendCache(presentKeys, n.Input(groupPastKey), k, positions)
	keys := b.repeatHeads(presentKeys, count/shared, true)
	keys = b.Transpose(keys, 0, 1, 3, 2)
	mask := b.Sized(b.outline(b.Value("mask", graph.Bool, dim.Shape{batch, dim.One, tokens, total}), positions))
	b.extendCache(presentValues, n.Input(groupPastValue), v, positions)
	values := b.repeatHeads(presentValues, count/shared, false)
	b.outline(out, q, keys, mask, values)
}

// extendCache makes present from the past and the new tokens. With dynamic
// shapes the sequences may differ in length, so the new tokens are then scattered to their places too.
func (b *builder) extendCache(present, past, fresh, positions *graph.Value) {
	pieces := slices.Collect(pass.Present([]*graph.Value{past, fresh}))
	joined := b.Shaped(present.Shape, op.Concat, graph.Attrs{"axis": int64(2)}, pieces...)
	if !present.Shape.Static() {
		places := b.Sized(b.outline(b.Value("places", graph.Int32, fresh.Shape[:3]), positions))
		flat := dim.Shape{present.Shape[:3].Elements(), present.Shape[3]}
		rows := b.Shaped(flat, op.ScatterUpdate, nil, joined, places, fresh)
		b.Sized(b.Reshape(rows, present.Shape...))
	}
	b.FinishAs(present)
}

// repeatHeads gives each head of a cache to as many heads of the queries, and scales them if they are keys.
func (b *builder) repeatHeads(cache *graph.Value, times int64, scaled bool) *graph.Value {
	s := cache.Shape
	repeated := cache
	if times > 1 {
		repeated = b.Sized(b.Reshape(cache, s[0], s[1], dim.One, s[2], s[3]))
		repeated = b.Shaped(repeated.Shape.With(2, dim.Of(times)), op.Tile, nil, repeated)
	}
	if scaled {
		const anyScale = 2 // only the buffer matters
		repeated = b.Alike(op.Mul, nil, repeated, b.Number(cache.Type, 0, anyScale))
	}
	return b.Sized(b.Reshape(repeated, s.With(1, s[1].Times(times))...))
}
