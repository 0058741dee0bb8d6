package ops

import "github.com/memstat/memstat/internal/graph/dim"

func init() {
	define(Rule{Infer: rnn}, "GRU", "LSTM", "RNN")
	define(Rule{Infer: causalConv}, "CausalConvWithState")
	define(Rule{Infer: linearAttention}, "LinearAttention")
}

// rnn gives the output of every step, then the last of each state.
func rnn(c *Context) {
	x, directions := c.Exactly(0, 3), dim.One
	if c.Text("direction", "") == "bidirectional" {
		directions = dim.Of(2)
	}
	hidden := dim.Of(c.Int("hidden_size", 0))
	if hidden == dim.Zero {
		hidden = c.lastSize(2)
	}
	all, last := dim.Shape{x[0], directions, x[1], hidden}, dim.Shape{directions, x[1], hidden}
	if c.Flag("layout", false) { // the batch comes first
		all, last = dim.Shape{x[0], x[1], directions, hidden}, dim.Shape{x[0], directions, hidden}
	}
	c.Like(all...)
	c.Set(1, c.Type(0), last...)
	c.Set(2, c.Type(0), last...)
}

// causalConv keeps as state the samples that the next call's first window needs.
func causalConv(c *Context) {
	sameAsInput(c)
	c.Set(1, c.Type(0), withLast(c.AtLeast(0, 3), c.lastSize(1).Plus(-1).Times(c.Int("dilation", 1)))...)
}

// linearAttention keeps a matrix for each head of the values, in place of a cache.
func linearAttention(c *Context) {
	q, valueHeads := headsOf(c, 0, "q_num_heads"), "kv_num_heads"
	if c.Int("v_num_heads", 0) > 0 {
		valueHeads = "v_num_heads"
	}
	v, t := headsOf(c, 2, valueHeads), c.typeOr(3, c.Type(0))
	c.Like(q.batch, q.length, dim.Max(q.count, v.count).Mul(v.size))
	c.Set(1, t, q.batch, v.count, q.size, v.size)
	c.Set(2, t, q.batch, q.length, v.count, q.size, v.size)
}
