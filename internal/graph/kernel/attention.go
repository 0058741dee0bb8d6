package kernel

import (
	"math"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/ops"
)

func init() { define(ops.Kernels{"RotaryEmbedding": rotaryEmbedding}) }

// heads is a tensor seen as [batch, heads, tokens, width].
type heads struct {
	graph.Tensor
	view
}

// headsOf takes x as it is, or cuts the last of three axes into the heads that an attribute counts.
func headsOf(c *ops.Context, x graph.Tensor, count string) heads {
	supports(c, x.Type.IsFloat() && x.Type.Numeric() && x.Type == c.Out[0].Type, "cannot compute with %v", x.Type)
	if len(x.Shape) == 4 {
		return heads{x, dense(x.Shape)}
	}
	n := exact(c.Count(count))
	order := []int{0, 2, 1, 3}
	c.Need(len(x.Shape) == 3 && x.Shape[2]%n == 0, "%v does not hold %d heads", x.Shape, n)
	shape := []int64{x.Shape[0], x.Shape[1], n, x.Shape[2] / n}
	x.Shape = permuted(shape, order)
	return heads{x, view{strides: permuted(dense(shape).strides, order)}}
}

// head returns one head's matrix of tokens.
func (h heads) head(batch, i int64) matrix {
	return matrix{h.Tensor, int(batch)*h.strides[0] + int(i)*h.strides[1], h.strides[2], 1}
}

// withPast returns the keys (i = 1) or values (i = 2), after any past ones. It joins them in the present output.
func withPast(c *ops.Context, i int) heads {
	now := headsOf(c, input(c, i), "kv_num_heads")
	if i >= len(c.Out) || c.Out[i].Type == graph.Undefined {
		supports(c, !c.Has(i+3), "a past without a present is not implemented")
		return now
	}
	parts := []heads{now}
	all := headsOf(c, c.Out[i], "kv_num_heads")
	if c.Has(i + 3) {
		parts = slices.Insert(parts, 0, headsOf(c, c.In[i+3], "kv_num_heads"))
	}
	to, left := all.view, all.Shape[2]
	for _, part := range parts {
		shaped(c, part.Tensor, all.Shape[0], all.Shape[1], min(part.Shape[2], left), all.Shape[3])
		newMover(c, all.Tensor, part.Tensor).views(part.Shape, to, part.view)
		to.start = to.start + int(part.Shape[2])*to.strides[2]
		left = left - part.Shape[2]
	}
	c.Need(left == 0, "the past and the new tokens do not fill %v", all.Shape)
	return all
}

func (mul multiplier) attention(c *ops.Context) {
	supports(c, !c.Has(6) && len(c.Out) <= 3, "padded caches and the scores output are not implemented")
	q := headsOf(c, input(c, 0), "q_num_heads")
	k := withPast(c, 1)
	v := withPast(c, 2)
	out := headsOf(c, c.Out[0], "q_num_heads")
	batch, count, tokens, width := q.Shape[0], q.Shape[1], q.Shape[2], q.Shape[3]
	keys := k.Shape[2]
	c.Need(k.Shape[1] > 0 && count%k.Shape[1] == 0, "%d heads cannot share %d", count, k.Shape[1])
	shaped(c, k.Tensor, batch, k.Shape[1], keys, width)
	shaped(c, v.Tensor, batch, k.Shape[1], keys, v.Shape[3])
	shaped(c, out.Tensor, batch, count, tokens, v.Shape[3])
	if len(out.Data) == 0 {
		return
	}
	scores := matrix{temporary(c, q.Type, tokens, keys), 0, int(keys), 1}
	bias := biasOf(c, batch, count, tokens, keys)
	scale := c.Float("scale", 1/math.Sqrt(float64(width)))
	limit := c.Float("softcap", 0)
	for i := range batch * count {
		b := i / count
		h := i % count
		shared := h / (count / k.Shape[1])
		key := k.head(b, shared)
		key.down, key.across = key.across, key.down
		mul(int(tokens), int(keys), int(width), q.head(b, h), key, scores)
		for j := range tokens * keys {
			score := scale * scores.Float(int(j))
			if limit > 0 {
				score = limit * math.Tanh(score/limit)
			}
			scores.SetFloat(int(j), score+bias(b, h, j/keys, j%keys))
		}
		softmaxAlong(scores.Tensor, scores.Tensor, 1, probability)
		mul(int(tokens), int(v.Shape[3]), int(keys), scores, v.head(b, shared), out.head(b, h))
	}
}

// scaledAttention is attention whose input 4 is the scale, and whose mask gives way to causality.
func (mul multiplier) scaledAttention(c *ops.Context) {
	input(c, 2)
	causal := c.Int("is_causal", 0)
	inputs := 3
	if c.Has(3) && causal == 0 {
		inputs++
	}
	in := slices.Clone(c.In[:inputs])
	out := []graph.Tensor{c.Out[0]}
	for _, x := range []*graph.Tensor{&in[0], &in[1], &in[2], &out[0]} {
		supports(c, len(x.Shape) <= 4, "more than two batch axes are not implemented")
		x.Shape = slices.Concat([]int64{1, 1, 1, 1}[len(x.Shape):], x.Shape)
	}
	attrs := graph.Attrs{"is_causal": causal, "scale": scalar(c, "", 4, 1/math.Sqrt(float64(in[0].Shape[3])))}
	node := &graph.Node{Attrs: attrs, Inputs: c.Node.Inputs[:inputs]}
	mul.attention(&ops.Context{Node: node, In: in, Out: out, Scratch: c.Scratch})
}

// biasOf returns what the mask and causality add to a score.
func biasOf(c *ops.Context, shape ...int64) func(batch, head, token, key int64) float64 {
	mask := graph.NewTensor(graph.Float32)
	causal := c.Flag("is_causal", false)
	past := int64(0)
	if c.Has(3) {
		mask = numbers(c, 3)
	}
	if c.Has(4) {
		past = exact(c.Exactly(4, 4)[2])
	}
	s := broadcast(c, mask.Shape, shape).strides
	return func(batch, head, token, key int64) float64 {
		m := mask.Float(int(batch)*s[0] + int(head)*s[1] + int(token)*s[2] + int(key)*s[3])
		switch {
		case causal && key > token+past, mask.Type == graph.Bool && m == 0:
			return math.Inf(-1)
		case mask.Type == graph.Bool:
			return 0
		}
		return m
	}
}

func rotaryEmbedding(c *ops.Context) {
	x := headsOf(c, input(c, 0), "num_heads")
	out := output(c, c.In[0].Shape...)
	cos := numbers(c, 1)
	rank := len(c.AtLeast(1, 2))
	sin := shaped(c, numbers(c, 2), cos.Shape...)
	half := int(cos.Shape[rank-1])
	c.Need(half > 0 && int64(half) <= x.Shape[3]/2, "the angles %v do not suit heads of %d", cos.Shape, x.Shape[3])
	rotated := c.Int("rotary_embedding_dim", 0)
	c.Need(rotated == 0 || rotated == int64(2*half), "rotary_embedding_dim does not suit the angles %v", cos.Shape)
	tokens := cos.Shape[:rank-1]
	row := same[int]
	if c.Has(3) {
		positions := numbers(c, 3)
		n := int64(cos.Len() / half)
		tokens = positions.Shape
		row = func(i int) int { return place(c, positions.Int(i), n) }
	}
	angles := broadcast(c, tokens, []int64{x.Shape[0], x.Shape[2]})
	angles.strides = slices.Insert(angles.strides, 1, 0)
	step, gap := 1, half // from one pair to the next, and within a pair
	if c.Flag("interleaved", false) {
		step = 2
		gap = 1
	}
	copy(out.Data, x.Data)
	each(x.Shape[:3], []view{{strides: x.strides[:3]}, angles}, func(at []int) {
		for i := range half {
			j := at[0] + i*step
			angle := row(at[1])*half + i
			re, im := x.Float(j), x.Float(j+gap)
			out.SetFloat(j, re*cos.Float(angle)-im*sin.Float(angle))
			out.SetFloat(j+gap, re*sin.Float(angle)+im*cos.Float(angle))
		}
	})
}
