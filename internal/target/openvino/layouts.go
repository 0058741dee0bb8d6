package openvino

import (
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
	"github.com/memstat/memstat/internal/target/openvino/transform"
)

// A product with weights picks its kernel by the number of rows, and each kernel wants the weights laid out in its
// own way. The node keeps every layout that it has made, with the caches off too. So BERT's feed-forward weights
// are held four times once it has seen [1, 1], [1, 8], [1, 100] and [8, 1] tokens.

// A layoutSet has a bit for each layout.
type layoutSet uint8

const (
	narrowPointwise layoutSet = 1 << iota // a 1×1 convolution over a short axis
	widePointwise                         // over a longer one
	fewRows                               // an inner product of few rows
	anyRows                               // any other inner product

	pointwise = narrowPointwise | widePointwise
)

// The bounds are from the source of the plugin and of oneDNN, but for mostNarrow, which was measured.
const (
	leastChannels, mostChannels = 96, 4096
	mostExpansion               = 4 // outputs for each input
	mostPointwiseBytes          = 16 << 20
	leastWidth, mostWidth       = 2, 3136
	mostNarrow                  = 64
	leastFewRows, mostFewRows   = 7, 80
	fewRowsBlock                = 32 // that layout needs a multiple of so many outputs
)

// A dense is what decides the kernel and the layout of a product with weights.
type dense struct {
	width, rows dim.Expr // its input's last axis but one, and all but the last

	// plain says that it is all float32 and fuses nothing but a bias. One routine then serves all shapes.
	plain bool
	// relaid says that its weights are float32 to the kernel. Those of other types keep one layout.
	relaid    bool
	pointwise bool // it may run as a convolution
	blocked   bool // it may take the layout for few rows
}

func denseOf(n *graph.Node, weights *graph.Value) *dense {
	in, source := n.Inputs[0], transform.PackedFrom(weights)
	leading := in.Shape[:max(len(in.Shape)-1, 0)]
	d := &dense{width: leading.Along(-1), rows: leading.Elements()}

	widened := n.Op == op.MatMulInteger
	d.relaid = widened || in.Type == graph.Float32 && source.Type.IsFloat()
	asStored := source.Type == graph.Float32 && !pass.Is(source.Producer, op.Cast)
	d.plain = d.relaid && !widened && asStored && transform.PostOps(n) == 0

	inputs, _ := in.Shape.Along(-1).Const()
	outputs, _ := n.Outputs[0].Shape.Along(-1).Const()
	d.blocked = outputs%fewRowsBlock == 0
	d.pointwise = d.relaid && !widened && len(leading) <= 2 &&
		inputs >= leastChannels && inputs <= mostChannels &&
		outputs >= leastChannels && outputs <= mostExpansion*inputs &&
		inputs*outputs*floatBytes < mostPointwiseBytes
	return d
}

// layouts returns those that the sizes in a span may reach.
func (d dense) layouts(s span) layoutSet { return d.layoutsOf(s.of(d.rows), s.of(d.width)) }

func (d dense) layoutsOf(rows, width dim.Range) (reached layoutSet) {
	if d.pointwise {
		if meets(width, leastWidth, mostNarrow) {
			reached |= narrowPointwise
		}
		if meets(width, mostNarrow+1, mostWidth) {
			reached |= widePointwise
		}
		if within(width, leastWidth, mostWidth) {
			return reached
		}
		if width.Hi <= mostWidth {
			rows.Hi /= max(width.Hi, 1) // only a width of 1 is left
		}
	}
	if d.blocked && meets(rows, leastFewRows, mostFewRows) {
		reached |= fewRows
	}
	if !d.blocked || !within(rows, leastFewRows, mostFewRows) {
		reached |= anyRows
	}
	return reached
}

func meets(r dim.Range, least, most int64) bool  { return r.Lo <= most && r.Hi >= least }
func within(r dim.Range, least, most int64) bool { return r.Lo >= least && r.Hi <= most }

// relaidWeights are the weights that other sizes may make the plugin lay out again.
type relaidWeights struct {
	dense []denseWeights
	index map[dense]int // in dense
	// convolutions holds bytes by the size of a plane of the result. Some take a second layout when that varies.
	convolutions map[dim.Expr]int64
}

// denseWeights are those of all the products that choose their layouts alike.
type denseWeights struct {
	dense
	bytes int64 // in one layout
}

// add counts the weights v of node n, which the plugin repacks to so many bytes.
func (w *relaidWeights) add(n *graph.Node, v *graph.Value, packed dim.Expr) {
	bytes, _ := packed.Const()
	switch {
	case n.Input(0) == nil || n.Output(0) == nil:
	case pass.Is(n, convolutions...) || n.Op == op.ConvTranspose:
		shape := n.Outputs[0].Shape
		w.convolutions[shape[min(2, len(shape)):].Elements()] += bytes
	case pass.Is(n, products...):
		d := *denseOf(n, v)
		if !d.relaid || d.plain {
			return
		}
		if _, listed := w.index[d]; !listed {
			w.index[d] = len(w.dense)
			w.dense = append(w.dense, denseWeights{dense: d})
		}
		w.dense[w.index[d]].bytes += bytes
	}
}

// ofConvolutions returns the bytes of the weights of the convolutions whose planes vary within a span.
func (w *relaidWeights) ofConvolutions(s span) (bytes int64) {
	for plane, weights := range w.convolutions {
		if !s.of(plane).Exact() {
			bytes += weights
		}
	}
	return bytes
}
