package kernel

import (
	"math"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/ops"
)

func init() {
	define(ops.Kernels{
		"Softmax":               softmax(probability),
		"LogSoftmax":            softmax(subtract.floats),
		"LayerNormalization":    layerNorm(true),
		"RMSNormalization":      layerNorm(false),
		"InstanceNormalization": func(c *ops.Context) { groupNorm(c, exact(c.AtLeast(0, 2)[1])) },
		"GroupNormalization":    func(c *ops.Context) { groupNorm(c, exact(c.Count("num_groups"))) },
		"BatchNormalization":    batchNorm,
		"LRN":                   localResponseNorm,

		"MeanVarianceNormalization": meanVarianceNorm,
	})
}

// floats returns input 0 and the output, which are floats of one shape.
func floats(c *ops.Context) (x, out graph.Tensor) {
	x = numbers(c, 0)
	supports(c, x.Type.IsFloat() && c.Out[0].Type == x.Type, "cannot compute with %v", x.Type)
	return x, output(c, x.Shape...)
}

func softmax(finish func(x, logSum float64) float64) ops.Kernel {
	return func(c *ops.Context) {
		x, out := floats(c)
		axis := c.Axis(c.Int("axis", -1), len(x.Shape))
		if c.Flag("flatten", false) {
			x.Shape = []int64{int64(product(x.Shape[:axis])), int64(product(x.Shape[axis:]))}
			axis = 1
		}
		softmaxAlong(out, x, axis, finish)
	}
}

func probability(x, logSum float64) float64 { return math.Exp(x - logSum) }

// softmaxAlong finishes each element with the logarithm of its line's sum of exponentials.
func softmaxAlong(out, x graph.Tensor, axis int, finish func(x, logSum float64) float64) {
	lines(x.Shape, axis, func(_, start, n, step int) {
		top := math.Inf(-1)
		sum := 0.0
		for j := range n {
			top = max(top, x.Float(start+j*step))
		}
		for j := range n {
			sum += math.Exp(x.Float(start+j*step) - top)
		}
		logSum := math.Log(sum)
		for j := range n {
			out.SetFloat(start+j*step, finish(x.Float(start+j*step)-top, logSum))
		}
	})
}

// standardize scales each run of n elements to a mean square of 1, after centring it if asked.
// It gives each run's mean and scale to the outputs that want them.
func standardize(c *ops.Context, n int, centre bool) {
	x, out := floats(c)
	epsilon := c.Float("epsilon", 1e-5)
	runs := x.Len() / max(n, 1)
	for run := range runs {
		var mean, squares float64
		for i := run * n; centre && i < (run+1)*n; i++ {
			mean += x.Float(i) / float64(n)
		}
		for i := run * n; i < (run+1)*n; i++ {
			d := x.Float(i) - mean
			squares += d * d
		}
		scale := 1 / math.Sqrt(squares/float64(n)+epsilon)
		for i := run * n; i < (run+1)*n; i++ {
			out.SetFloat(i, (x.Float(i)-mean)*scale)
		}
		for i, figure := range []float64{mean, scale} {
			if i+1 < len(c.Out) && c.Out[i+1].Data != nil {
				numeric(c, counted(c, c.Out[i+1], runs)).SetFloat(run, figure)
			}
		}
	}
}

func layerNorm(centre bool) ops.Kernel {
	return func(c *ops.Context) {
		x, out := floats(c)
		standardize(c, product(x.Shape[c.Axis(c.Int("axis", -1), len(x.Shape)):]), centre)
		for i, f := range []arithmetic{multiply, add} {
			if c.Has(i + 1) {
				apply(c, f, out, out, c.In[i+1])
			}
		}
	}
}

// meanVarianceNorm adds its epsilon outside the root, as ONNX does, unless OpenVINO's eps_mode says otherwise.
func meanVarianceNorm(c *ops.Context) {
	x, out := floats(c)
	axes := c.Known("axes", 1)
	if axes == nil {
		supports(c, !c.HasArg("epsilon", graph.None), "the form with no axes is not implemented")
		axes = []int64{0, 2, 3}
	}
	reduced := c.AxisSet(axes, len(x.Shape))
	shape := slices.Clone(x.Shape)
	for _, axis := range axes {
		shape[c.Axis(axis, len(shape))] = 1
	}
	moment := temporary(c, graph.Float64, shape...)
	average.over(c, moment, x, reduced)
	apply(c, subtract, out, x, moment)
	if !c.Flag("normalize_variance", true) {
		return
	}
	inside := 0.0
	outside := c.Float("epsilon", 1e-9)
	if only(c, "eps_mode", "outside_sqrt", "inside_sqrt") == "inside_sqrt" {
		inside, outside = outside, inside
	}
	deviation := reduction{arithmetic: add, prepare: square}
	deviation.finish = func(total, n float64) float64 { return math.Sqrt(total/n+inside) + outside }
	deviation.over(c, moment, out, reduced)
	apply(c, divide, out, out, moment)
}

func groupNorm(c *ops.Context, groups int64) {
	only(c, "layout", "NCHW")
	c.AtLeast(0, 2)
	x, out := floats(c)
	c.Need(x.Shape[1]%groups == 0, "%d channels do not make %d groups", x.Shape[1], groups)
	standardize(c, product(x.Shape[1:])/int(groups), true)
	apply(c, multiply, out, out, perChannel(c, 1, x.Shape))
	apply(c, add, out, out, perChannel(c, 2, x.Shape))
}

func batchNorm(c *ops.Context) {
	only(c, "layout", "NCHW")
	supports(c, !c.Flag("training_mode", false) && len(c.Out) == 1, "training mode is not implemented")
	c.AtLeast(0, 2)
	x, out := floats(c)
	gain := perChannel(c, 1, x.Shape)
	bias := perChannel(c, 2, x.Shape)
	mean := perChannel(c, 3, x.Shape)
	variance := perChannel(c, 4, x.Shape)
	epsilon := c.Float("epsilon", 1e-5)
	batch, channels, n := around(x.Shape, 1)
	for plane := range batch * channels {
		k := plane % channels
		scale := gain.Float(k) / math.Sqrt(variance.Float(k)+epsilon)
		centre := mean.Float(k)
		shift := bias.Float(k)
		for i := plane * n; i < (plane+1)*n; i++ {
			out.SetFloat(i, (x.Float(i)-centre)*scale+shift)
		}
	}
}

func localResponseNorm(c *ops.Context) {
	only(c, "layout", "NCHW")
	c.AtLeast(0, 2)
	x, out := floats(c)
	acrossChannels := !c.Has(1) || slices.Equal(c.Known("", 1), []int64{1})
	supports(c, acrossChannels, "axes other than the channels are not implemented")
	size := int(exact(c.Count("size")))
	alpha := c.Float("alpha", 1e-4)
	beta := c.Float("beta", 0.75)
	bias := c.Float("bias", 1)
	lines(x.Shape, 1, func(_, start, n, step int) {
		for i := range n {
			first := max(i-(size-1)/2, 0)
			end := min(i+size/2+1, n)
			sum := dot(end-first, x.Float, start+first*step, step, x.Float, start+first*step, step)
			out.SetFloat(start+i*step, x.Float(start+i*step)/math.Pow(bias+alpha/float64(size)*sum, beta))
		}
	})
}
