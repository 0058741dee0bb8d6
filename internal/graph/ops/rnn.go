package ops

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

func init() {
	define(Rule{Infer: rnn}, "GRU", "LSTM", "RNN")
	define(Rule{Infer: causalConv}, "CausalConvWithState", "ms.CausalConvWithState")
	define(Rule{Infer: packedCausalConv}, "ms.VarlenCausalConvWithState")
	define(Rule{Infer: linearAttention}, "LinearAttention", "ms.LinearAttention")
	define(Rule{Infer: gatedDeltaNet}, "ms.GatedDeltaNet")
}

// rnn gives the output of every step, then the last of each state.
func rnn(c *Context) {
	x := c.Exactly(0, 3)
	directions := dim.One
	if c.Text("direction", "") == "bidirectional" {
		directions = dim.Of(2)
	}
	hidden := dim.Of(c.Int("hidden_size", 0))
	if hidden == dim.Zero {
		hidden = c.lastSize(2)
	}
	all := dim.Shape{x[0], directions, x[1], hidden}
	last := dim.Shape{directions, x[1], hidden}
	if c.Flag("layout", false) { // the batch comes first
		all = dim.Shape{x[0], x[1], directions, hidden}
		last = dim.Shape{x[0], directions, hidden}
	}
	c.Like(all...)
	c.Set(1, c.Type(0), last...)
	c.Set(2, c.Type(0), last...)
}

// causalConv keeps as state the samples that the next call's first window needs.
// With channels_last, the samples are axis 1, and all later axes are channels.
func causalConv(c *Context) {
	x := c.AtLeast(0, 3)
	history := c.lastSize(1).Plus(-1).Times(c.Int("dilation", 1))
	if length := c.Int("state_length", 0); length > 0 {
		history = dim.Of(length)
	}
	if channels := c.Int("input_channels", 0); channels > 0 {
		x = withLast(x, dim.Of(channels))
	}
	c.Like(x...)

	state := withLast(x, history)
	inputLast := c.Flag("channels_last", false)
	if inputLast {
		state = x.With(1, history)
	}
	if stateLast := c.Int("state_channels_last", -1); stateLast >= 0 && (stateLast == 1) != inputLast {
		state = dim.Shape{state[0], state[2], state[1]}
	}
	c.Set(1, c.Type(0), inWindow(c, state)...)
	c.Set(2, c.Type(0), x[0], updateCapacity(c), c.lastSize(0))
}

// inWindow gives a state a first axis if the node keeps those of several tokens.
func inWindow(c *Context, state dim.Shape) dim.Shape {
	if window := c.Int("state_window", 0); window > 0 {
		return slices.Concat(dim.ShapeOf(window), state)
	}
	return state
}

// updateCapacity returns for how many tokens a node records the changes to its state, so that they can be undone.
func updateCapacity(c *Context) dim.Expr { return dim.Of(c.Int("state_update_capacity", 0)) }

// packedBatch returns the number of sequences whose tokens lie end to end, by the offsets in input i.
func packedBatch(c *Context, i int) dim.Expr { return c.Exactly(i, 1)[0].Plus(-1) }

func packedCausalConv(c *Context) {
	sameAsInput(c)
	c.Set(1, c.Type(0), c.Shape(4)...)
	c.Set(2, c.Type(0), packedBatch(c, 2), updateCapacity(c), c.lastSize(0))
}

// linearAttention keeps a matrix for each head of the values, in place of a cache.
func linearAttention(c *Context) {
	valueHeads := "kv_num_heads"
	if c.Int("v_num_heads", 0) > 0 {
		valueHeads = "v_num_heads"
	}
	q := headsOf(c, 0, "q_num_heads")
	v := headsOf(c, 2, valueHeads)
	t := c.typeOr(3, c.Type(0))
	c.Like(q.batch, q.length, dim.Max(q.count, v.count).Mul(v.size))
	c.Set(1, t, inWindow(c, dim.Shape{q.batch, v.count, q.size, v.size})...)
	c.Set(2, t, q.batch, q.length, v.count, q.size, v.size)
}

// gatedDeltaNet is linear attention on [tokens, heads, size], where the tokens may be two axes of batch and length.
// Its state is [batch, value heads, value size, key size]. Queries, keys and values may be packed in one last axis.
func gatedDeltaNet(c *Context) {
	const offsets, decay, initial = 3, 4, 6 // inputs
	var tokens dim.Shape
	var valueHeads, valueSize, keySize, keyWidth dim.Expr
	if c.Has(1) {
		v := c.Ranked(2, 3, 4)
		k := c.Exactly(1, len(v))
		axes := len(v) - 2
		tokens = v[:axes]
		valueHeads, valueSize = v[axes], v[axes+1]
		keySize = k[axes+1]
		keyWidth = k[axes:].Elements()
	} else {
		packed := c.Ranked(0, 2, 3)
		state := c.Exactly(initial, 4)
		tokens = packed[:len(packed)-1]
		valueHeads, valueSize, keySize = state[1], state[2], state[3]
		keyWidth = c.lastSize(0).Sub(valueHeads.Mul(valueSize)).Div(dim.Of(2))
	}
	c.Like(slices.Concat(tokens, dim.Shape{valueHeads, valueSize})...)

	batch := tokens[0]
	if c.Has(offsets) {
		batch = packedBatch(c, offsets)
	} else if c.Has(initial) {
		batch = c.Exactly(initial, 4)[0]
	}
	c.Set(1, graph.Float32, batch, valueHeads, valueSize, keySize)

	decayWidth := valueHeads
	if c.Has(decay) {
		decayWidth = c.AtLeast(decay, len(tokens))[len(tokens):].Elements()
	}
	update := decayWidth.Add(keyWidth).Add(valueHeads.Mul(valueSize))
	c.Set(2, graph.Float32, batch, update.Mul(updateCapacity(c)))
}
