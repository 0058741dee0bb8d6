package kernel

import (
	"math"
	"slices"

	"github.com/memstat/memstat/internal/graph/ops"
)

func init() { define(ops.Kernels{"Resize": resize}) }

// A sample is one input element's share of an output element, along one axis.
type sample struct {
	offset int
	weight float64
}

// coordinates map place x of the output to the input, whose length is in and which is scaled by scale to out.
var coordinates = map[string]func(x, in, out, scale float64) float64{
	"half_pixel":           func(x, _, _, scale float64) float64 { return (x+0.5)/scale - 0.5 },
	"tf_half_pixel_for_nn": func(x, _, _, scale float64) float64 { return (x + 0.5) / scale },
	"asymmetric":           func(x, _, _, scale float64) float64 { return x / scale },
	"align_corners":        func(x, in, out, _ float64) float64 { return x * (in - 1) / max(out-1, 1) },
	"half_pixel_symmetric": func(x, in, out, scale float64) float64 { return (in-out/scale)/2 + (x+0.5)/scale - 0.5 },
	"pytorch_half_pixel": func(x, _, out, scale float64) float64 {
		return ((x+0.5)/scale - 0.5) * float64(truth(out > 1))
	},
}

var roundings = map[string]func(float64) float64{
	"round_prefer_floor": func(x float64) float64 { return math.Ceil(x - 0.5) },
	"round_prefer_ceil":  func(x float64) float64 { return math.Floor(x + 0.5) },
	"floor":              math.Floor,
	"ceil":               math.Ceil,
}

func resize(c *ops.Context) {
	x := numbers(c, 0)
	out := numeric(c, c.Out[0])
	c.Need(len(x.Shape) == len(out.Shape) && len(x.Data) > 0, "cannot resize %v to %v", x.Shape, out.Shape)
	only(c, "keep_aspect_ratio_policy", "stretch")
	supports(c, !c.Flag("antialias", false), "antialiasing is not implemented")
	for _, n := range slices.Concat(c.Ints("pads_begin"), c.Ints("pads_end")) {
		supports(c, n == 0, "padding is not implemented")
	}
	toInput := option(c, "coordinate_transformation_mode", "half_pixel", coordinates)
	strides := dense(x.Shape).strides
	samples := make([][][]sample, len(x.Shape)) // by axis and place
	for axis, scale := range scalesOf(c) {
		in, n := x.Shape[axis], out.Shape[axis]
		for i := range n {
			from := toInput(float64(i), float64(in), float64(n), scale)
			samples[axis] = append(samples[axis], samplesAt(c, from, in, strides[axis]))
		}
	}
	index := make([]int64, len(out.Shape))
	var blend func(axis, at int) float64
	blend = func(axis, at int) (sum float64) {
		if axis == len(index) {
			return x.Float(at)
		}
		for _, s := range samples[axis][index[axis]] {
			sum += s.weight * blend(axis+1, at+s.offset)
		}
		return sum
	}
	for i := range out.Len() {
		out.SetFloat(i, blend(0, 0))
		advance(index, out.Shape)
	}
}

// scalesOf returns each axis's scale: as given, or else the ratio of its lengths.
func scalesOf(c *ops.Context) []float64 {
	scales := make([]float64, len(c.In[0].Shape))
	for axis, in := range c.In[0].Shape {
		scales[axis] = float64(c.Out[0].Shape[axis]) / float64(in)
	}
	if axes := c.Known("axes", 4); c.HasArg("scales", 2) {
		for i, scale := range c.Reals("scales", 2) {
			axis := int64(i)
			if i < len(axes) {
				axis = axes[i]
			}
			c.Need(scale > 0, "a scale is %v", scale)
			scales[c.Axis(axis, len(scales))] = scale
		}
	}
	return scales
}

// samplesAt returns the elements around place x of an axis of n.
func samplesAt(c *ops.Context, x float64, n int64, stride int) (samples []sample) {
	reach := 1.0
	weigh := func(d float64) float64 { return 1 - d }
	switch only(c, "mode", "nearest", "linear", "cubic") {
	case "nearest":
		x = option(c, "nearest_mode", "round_prefer_floor", roundings)(x)
	case "cubic":
		a := c.Float("cubic_coeff_a", -0.75)
		reach, weigh = 2, func(d float64) float64 {
			if d < 1 {
				return ((a+2)*d-(a+3))*d*d + 1
			}
			return ((a*d-5*a)*d+8*a)*d - 4*a
		}
	}
	c.Need(math.Abs(x) < 1<<52, "its scales are out of range")
	total := 0.0
	for i := math.Floor(x) - reach + 1; i < x+reach; i++ {
		if inside := min(max(i, 0), float64(n-1)); inside == i || !c.Flag("exclude_outside", false) {
			samples = append(samples, sample{int(inside) * stride, weigh(math.Abs(i - x))})
			total += samples[len(samples)-1].weight
		}
	}
	for i := range samples {
		samples[i].weight /= total
	}
	return slices.DeleteFunc(samples, func(s sample) bool { return s.weight == 0 })
}
