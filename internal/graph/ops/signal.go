package ops

import (
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

func init() {
	define(Rule{Infer: dft}, "DFT")
	define(Rule{Infer: stft}, "STFT")
	define(Rule{Infer: taper}, "BlackmanWindow", "HammingWindow", "HannWindow")
	define(Rule{Infer: melWeights}, "MelWeightMatrix")
}

// oneSided returns how many frequencies a real signal of some length has.
func oneSided(length dim.Expr) dim.Expr { return length.Div(dim.Of(2)).Plus(1) }

// dft's last axis holds the real part and, if it has two elements, the imaginary one.
func dft(c *Context) {
	s := c.AtLeast(0, 2)
	axis := c.Axis(c.KnownInt("axis", 2, -2), len(s))
	half := c.Flag("onesided", false)
	toReal := half && c.Flag("inverse", false)
	length := s[axis]
	if c.Has(1) {
		length = c.count("", 1)
	} else if toReal {
		length = length.Plus(-1).Times(2)
	}
	parts := dim.Of(2)
	if toReal {
		parts = dim.One
	} else if half {
		length = oneSided(length)
	}
	c.Like(withLast(s.With(axis, length), parts)...)
}

// stft also takes the signal without its last axis, as PyTorch exports it.
func stft(c *Context) {
	s := c.Ranked(0, 2, 3)
	length := s[1]
	if c.Has(3) {
		length = c.count("", 3)
	} else if c.Has(2) {
		length = c.lastSize(2)
	}
	frames := c.Div(s[1].Sub(length), c.count("", 1)).Plus(1)
	if c.Flag("onesided", true) {
		length = oneSided(length)
	}
	c.Like(s[0], frames, length, dim.Of(2))
}

func taper(c *Context) { c.Set(0, c.TypeAttr("output_datatype", graph.Float32), c.count("", 0)) }

func melWeights(c *Context) {
	c.Set(0, c.TypeAttr("output_datatype", graph.Float32), oneSided(c.count("", 1)), c.count("", 0))
}
