package ops

import (
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

func init() {
	define(Rule{Infer: attention}, "Attention")
	define(Rule{Infer: sameAsInput}, "RotaryEmbedding", "ms.RotaryEmbedding", "ms.MRotaryEmbedding")
	define(Rule{Infer: sameAsInput}, "ms.LongformerAttention")
	define(Rule{Infer: projectedAttention(4)}, "ms.Attention", "ms.DecoderMaskedSelfAttention")
	define(Rule{Infer: quantizedAttention}, "ms.QAttention")
	define(Rule{Infer: multiHeadAttention(6)}, "ms.MultiHeadAttention")
	define(Rule{Infer: multiHeadAttention(5)}, "ms.DecoderMaskedMultiHeadAttention")
	define(Rule{Infer: groupQueryAttention}, "ms.GroupQueryAttention")
	define(Rule{Infer: attentionInPlace}, "ms.PagedAttention", "ms.SparseAttention")
	define(Rule{Infer: decoderAttention}, "ms.DecoderAttention")
	define(Rule{Infer: func(c *Context) { c.Like(c.Exactly(0, 2)[0], projectedWidth(c)) }}, "ms.PackedAttention")
	define(Rule{Infer: packedMultiHeadAttention}, "ms.PackedMultiHeadAttention")
	define(Rule{Infer: removePadding}, "ms.RemovePadding")
	define(Rule{Infer: restorePadding}, "ms.RestorePadding")
	define(Rule{Infer: positionBias}, "ms.RelativePositionBias")
	define(Rule{Infer: gatedPositionBias}, "ms.GatedRelativePositionBias")
	define(Rule{Infer: rotateBoth}, "ms.GemmaRotaryEmbedding")
}

// heads is a query, key or value taken apart.
type heads struct{ batch, count, length, size dim.Expr }

// headsOf reads input i as [batch, heads, length, size], as [batch, length, heads × size] with the
// heads counted by an attribute, or as several packed together in [batch, length, heads, n, size].
func headsOf(c *Context, i int, count string) heads {
	switch s := c.Ranked(i, 3, 5); len(s) {
	case 3:
		return heads{s[0], c.Count(count), s[1], c.whole(s[2], c.Count(count))}
	case 4:
		return heads{s[0], s[1], s[2], s[3]}
	default:
		return heads{s[0], s[2], s[1], s[4]}
	}
}

// setCache gives output i the shape of a cache of h with the given length.
func (h heads) setCache(c *Context, i int, t graph.DType, length dim.Expr) {
	c.Set(i, t, h.batch, h.count, length, h.size)
}

// pastLength returns the length of the cache in input i, or 0 if there is none.
func pastLength(c *Context, i int) dim.Expr {
	if !c.Has(i) {
		return dim.Zero
	}
	s := c.Ranked(i, 4, 5)
	return s[len(s)-2]
}

func attention(c *Context) {
	q := headsOf(c, 0, "q_num_heads")
	k := headsOf(c, 1, "kv_num_heads")
	v := headsOf(c, 2, "kv_num_heads")
	c.Same(q.size, k.size)
	if len(c.Shape(0)) == 3 {
		c.Like(q.batch, q.length, q.count.Mul(v.size))
	} else {
		c.Like(q.batch, q.count, q.length, v.size)
	}
	total := pastLength(c, 4).Add(k.length)
	k.setCache(c, 1, c.Type(1), total)
	v.setCache(c, 2, c.Type(2), total)
	c.Set(3, c.Type(0), q.batch, q.count, q.length, total)
}

// projectedWidth returns the width of the values that the weights in input 1 make, beside queries and keys.
func projectedWidth(c *Context) dim.Expr {
	if widths := c.Ints("qkv_hidden_sizes"); len(widths) == 3 {
		return dim.Of(widths[2])
	}
	return c.whole(c.lastSize(1), dim.Of(3))
}

// projectedAttention has its own weights, and one cache for keys and values in the given input.
func projectedAttention(past int) func(*Context) {
	return func(c *Context) {
		x := c.Exactly(0, 3)
		width := projectedWidth(c)
		count := c.Count("num_heads")
		c.Like(x[0], x[1], width)
		total := pastLength(c, past)
		if !c.Flag("past_present_share_buffer", false) {
			total = total.Add(x[1])
		}
		c.Set(1, c.Type(0), dim.Of(2), x[0], count, total, c.Div(width, count))
	}
}

func quantizedAttention(c *Context) {
	x := *c.input(0)
	x.Type = c.Type(2)
	c.as("ms.Attention", nil, &x, c.input(1), nil, nil, c.Node.Input(8))
}

// multiHeadAttention has its caches in the given input and the next. If their
// used length follows them, they are buffers that it updates in place.
func multiHeadAttention(past int) func(*Context) {
	return func(c *Context) {
		q := headsOf(c, 0, "num_heads")
		if !c.Has(1) && len(c.Shape(0)) == 3 {
			q.size = c.whole(q.size, dim.Of(3))
		}
		k := q
		if c.Has(1) {
			k = headsOf(c, 1, "num_heads")
		}
		v := k
		if c.Has(2) {
			v = headsOf(c, 2, "num_heads")
		}
		c.Like(q.batch, q.length, q.count.Mul(v.size))
		total := pastLength(c, past).Add(k.length)
		attended := total
		if c.Has(past) && c.Has(past+2) {
			total = pastLength(c, past)
			attended = c.UpTo(total)
		}
		k.setCache(c, 1, c.Type(0), total)
		v.setCache(c, 2, c.Type(0), total)
		c.Set(3, c.Type(0), q.batch, q.count, q.length, attended)
	}
}

// groupedWidth returns the width of the queries in input 0, which also holds keys and values if input 1 is absent.
func groupedWidth(c *Context) dim.Expr {
	if c.Has(1) {
		return c.lastSize(0)
	}
	count := c.Count("num_heads")
	return c.whole(c.lastSize(0), count.Add(c.Count("kv_num_heads").Times(2))).Mul(count)
}

// groupQueryAttention grows its caches to the total length in input 6, unless they are that long already.
func groupQueryAttention(c *Context) {
	x := c.Exactly(0, 3)
	width := groupedWidth(c)
	count := c.Count("num_heads")
	c.Like(x[0], x[1], width)
	past := pastLength(c, 3)
	total := c.Size("", 6)
	if !total.Exact() {
		total = clamp(total, x[1], past.Add(x[1]))
	}
	cache := heads{batch: x[0], count: c.Count("kv_num_heads"), size: c.Div(width, count)}
	length := dim.Max(past, total)
	if total.Exact() && atMost(past, total) {
		length = total
	}
	if c.Flag("sliding_window_cache", false) {
		length = past
	}
	for i := 1; i <= 2; i++ {
		if c.Has(2 + i) {
			cache.size = c.lastSize(2 + i) // a quantized cache may pack its elements
		}
		cache.setCache(c, i, c.typeOr(2+i, c.Type(0)), length)
	}
	c.Set(3, c.Type(0), x[0], count, x[1], total)
}

// attentionInPlace updates the caches in inputs 3 and 4.
func attentionInPlace(c *Context) {
	if size := c.Int("v_head_size", 0); size > 0 {
		c.Like(withLast(c.AtLeast(0, 2), c.Count("num_heads").Times(size))...)
	} else {
		c.Like(withLast(c.AtLeast(0, 2), groupedWidth(c))...)
	}
	for i := 1; i <= 2 && c.Has(2+i); i++ {
		c.Set(i, c.Type(2+i), c.Shape(2+i)...)
	}
}

// decoderAttention has the length first. Its flags are inputs: they choose whether
// the caches hold the keys, the past, or the past and the queries.
func decoderAttention(c *Context) {
	q := c.Exactly(0, 3)
	count := c.Count("num_heads")
	past := pastLength(c, 6)
	c.Like(q...)
	cache := heads{batch: q[1], count: count, size: c.Div(q[2], count)}
	keys := c.Exactly(1, 3)[0]
	length := c.UpTo(dim.Max(keys, past.Add(q[0])))
	cache.setCache(c, 1, c.Type(0), length)
	cache.setCache(c, 2, c.Type(0), length)
}

func packedMultiHeadAttention(c *Context) {
	if q := c.Ranked(0, 2, 4); len(q) == 4 {
		c.Like(q[0], q[1].Mul(q[3]))
	} else {
		c.Like(q[0], c.lastSize(2))
	}
}

func removePadding(c *Context) {
	x := c.Exactly(0, 3)
	c.Like(c.UpTo(x[0].Mul(x[1])), x[2])
	c.Set(1, graph.Int32, x[:2]...)
	c.Set(2, graph.Int32, x[0].Plus(1))
	c.Set(3, graph.Int32, dim.One)
}

// restorePadding gives the tokens the batch and length of their offsets, in input 1.
func restorePadding(c *Context) { c.Like(withAxis(c.Exactly(1, 2), c.lastSize(0))...) }

// positionBias gives each head a bias for each query and key, which inputs 1 and 2 count.
func positionBias(c *Context) { c.Like(dim.One, c.lastSize(0), c.count("", 1), c.count("", 2)) }

func gatedPositionBias(c *Context) {
	tokens := 0
	if c.Has(6) { // the padding is removed, and these are the offsets
		tokens = 6
	}
	s := c.AtLeast(tokens, 2)
	c.Like(s[0], c.Count("num_heads"), s[1], s[1])
}

func rotateBoth(c *Context) {
	c.Set(0, c.Type(1), c.Shape(1)...)
	c.Set(1, c.Type(3), c.Shape(3)...)
}
