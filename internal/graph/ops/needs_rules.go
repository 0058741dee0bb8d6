package ops

import (
	"math"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

// needRules is the table behind [Inferred.Needs]. An operator that is [MayOverwrite] is elementwise unless it is listed.
var needRules = map[graph.Op]func(*query){}

func init() {
	add := func(rule func(*query), names ...graph.Op) {
		for _, name := range names {
			needRules[name] = rule
		}
	}
	add(func(q *query) { q.slice(0, q.axis) }, "Identity", "CastLike")
	add(dropoutNeeds, "Dropout")
	add(quantizeNeeds, "QuantizeLinear", "DequantizeLinear")

	add(softmaxNeeds, "Softmax", "LogSoftmax", "Hardmax")
	add(apartFrom("axis", graph.None, -1), "LpNormalization", "TopK")
	add(apartFrom("", 1, 0), "CumSum")
	add(layerNormNeeds, "LayerNormalization", "RMSNormalization")
	add(layerNormNeeds, "ms.SkipLayerNormalization", "ms.SkipSimplifiedLayerNormalization")
	add(batchNormNeeds, "BatchNormalization")
	add(func(q *query) { q.only(q.axis != 1); q.slice(0, q.axis) }, "LRN", "ImageScaler")
	add(reduceNeeds, "ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceSumSquare")
	add(reduceNeeds, "ReduceMean", "ReduceSum", "ReduceProd", "ReduceMin", "ReduceMax", "ArgMax", "ArgMin")

	add(productNeeds(1), "MatMul")
	add(productNeeds(1, 2), "MatMulInteger")
	add(productNeeds(3, 1, 2, 6, 7), "QLinearMatMul")
	add(productNeeds(1, 2, 4), "ms.MatMulIntegerToFloat")
	add(fusedProductNeeds, "ms.FusedMatMul")
	add(gemmNeeds, "Gemm", "ms.FusedGemm")
	add(rowNeeds, "Dense", "ms.MatMulNBits", "ms.MatMulBnb4")
	add(einsumNeeds, "Einsum")

	add(slidingNeeds(1), "Conv", "ConvInteger")
	add(slidingNeeds(3), "QLinearConv")
	add(poolNeeds, "AveragePool", "LpPool", "MaxPool")
	add(convTransposeNeeds, "ConvTranspose")
	add(resizeNeeds, "Resize")
	add(batchNeeds(0), "GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool", "DepthToSpace", "SpaceToDepth")
	add(batchNeeds(0), "InstanceNormalization", "GroupNormalization", "ms.GroupNorm")
	add(batchNeeds(0), "ms.QLinearAveragePool", "ms.QLinearGlobalAveragePool")
	add(batchNeeds(0, 1), "GridSample")
	add(batchNeeds(0, 3), "ms.FusedConv")

	add(func(q *query) { q.slice(0, Permutation(q.Context)[q.axis]) }, "Transpose")
	add(func(q *query) { regroupNeeds(q); q.restate(1) }, "Reshape")
	add(regroupNeeds, "Flatten", "Unsqueeze")
	add(squeezeNeeds, "Squeeze")
	add(func(q *query) { q.align(0); q.restate(1) }, "Expand")
	add(tileNeeds, "Tile")
	add(concatNeeds, "Concat")
	add(func(q *query) { q.only(q.axis != SplitAxis(q.Context)); q.slice(0, q.axis) }, "Split")
	add(sliceNeeds, "Slice")
	add(sliceBySizeNeeds, "SliceBySize")
	add(stridedSliceNeeds, "StridedSlice")
	add(padNeeds, "Pad")
	add(gatherNeeds, "Gather")
	add(gatherNDNeeds, "GatherND")
	add(func(q *query) { q.only(q.fromEnd() >= 2); q.slice(0, q.axis) }, "Trilu")

	add(attentionNeeds, "Attention")
	add(rotaryNeeds, "RotaryEmbedding")
	add(projectedAttentionNeeds, "ms.Attention")
	add(multiHeadNeeds, "ms.MultiHeadAttention")
	add(groupQueryNeeds, "ms.GroupQueryAttention")
	add(func(q *query) { batchNeeds(0)(q); q.batchOf(1, 2) }, "ms.RotaryEmbedding")
	add(func(q *query) { batchNeeds(0, 1, 7)(q); q.batchOf(8, 2) }, "ms.EmbedLayerNormalization")
}

func elementwiseNeeds(q *query) {
	q.only(!q.Flag("broadcast", false)) // the old rule does not align axes from the end
	for i := range q.Node.Inputs {
		q.align(i)
	}
}

// dropoutNeeds passes a node that is sure not to be training.
func dropoutNeeds(q *query) {
	q.only(q.KnownInt("", 2, 0) == 0)
	q.slice(0, q.axis)
}

func quantizeNeeds(q *query) {
	perAxis := len(q.Shape(1)) == 1 && q.Int("block_size", 0) == 0
	q.only(q.single(1) || perAxis && q.axis != q.Axis(q.Int("axis", 1), len(q.out)))
	q.slice(0, q.axis)
}

// apartFrom is the rule of an operator that works along the one axis that an argument names.
func apartFrom(name string, input int, def int64) func(*query) {
	return func(q *query) {
		q.only(q.axis != q.Axis(q.KnownInt(name, input, def), len(q.out)))
		q.slice(0, q.axis)
	}
}

func softmaxNeeds(q *query) {
	along := q.Axis(q.Int("axis", -1), len(q.out))
	q.only(q.axis < along || q.axis > along && !q.Flag("flatten", false))
	q.slice(0, q.axis)
}

func layerNormNeeds(q *query) {
	q.only(q.axis < q.Axis(q.Int("axis", -1), len(q.out)))
	elementwiseNeeds(q)
}

// batchNormNeeds passes a node that uses its stored statistics, which are one for each channel.
func batchNormNeeds(q *query) {
	q.only(q.axis != 1 && q.oneOutput() && !q.Flag("training_mode", false) && q.Flag("spatial", true))
	q.slice(0, q.axis)
}

func reduceNeeds(q *query) {
	var kept []int // for each axis of the output, the input's
	for axis, reduced := range ReduceAxes(q.Context) {
		if !reduced {
			kept = append(kept, axis)
		} else if q.Flag("keepdims", true) {
			kept = append(kept, graph.None)
		}
	}
	q.slice(0, item(kept, q.axis, graph.None))
}

// productNeeds is the rule of a product of input 0 and input b. The listed scales and zero points must be
// single numbers, since they could otherwise run along the rows.
func productNeeds(b int, scalars ...int) func(*query) {
	return func(q *query) {
		a := q.AtLeast(0, 2)
		q.AtLeast(b, 2)
		for _, i := range scalars {
			q.only(q.single(i))
		}
		switch q.fromEnd() {
		case 0: // cutting the columns would cut the weights, which a runtime has packed
			q.only(false)
		case 1:
			rows := len(a) - 2
			if q.Flag("transA", false) {
				rows++
			}
			q.slice(0, rows)
		default:
			q.only(len(scalars) == 0 || len(q.Shape(b)) == 2) // a stack of matrices may have a stack of scales
			q.align(0, b)
		}
	}
}

func fusedProductNeeds(q *query) {
	q.only(!q.Flag("transBatchA", false) && !q.Flag("transBatchB", false))
	productNeeds(1)(q)
}

func gemmNeeds(q *query) {
	productNeeds(1)(q)
	q.align(2)
}

// rowNeeds is the rule of an operator that turns each row of input 0 into a row of the output.
func rowNeeds(q *query) {
	in := q.Shape(0)
	q.only(q.fromEnd() > 0 && len(in) == len(q.out) && in[q.axis] == q.out[q.axis])
	q.slice(0, q.axis)
}

// einsumNeeds cuts each operand that has the axis's label. An equation with an ellipsis blocks.
func einsumNeeds(q *query) {
	q.only(!strings.ContainsRune(q.Text("equation", ""), Ellipsis))
	inputs, output, _ := EinsumLabels(q.Context)
	label := output[q.axis]
	for i, labels := range inputs {
		if at := slices.Index(labels, label); at >= 0 && q.Shape(i)[at] != dim.One {
			q.only(!slices.Contains(labels[at+1:], label))
			q.slice(i, at)
		}
	}
}

// batchNeeds is the rule of an operator that keeps apart only the items of a batch, which the listed inputs have first.
func batchNeeds(inputs ...int) func(*query) {
	return func(q *query) {
		q.only(q.axis == 0)
		for _, i := range inputs {
			q.slice(i, 0)
		}
	}
}

// batchOf cuts an optional input that has a batch if it has this rank, unless that is 1 for all items.
func (q *query) batchOf(i, rank int) {
	if q.Has(i) && len(q.Shape(i)) == rank && q.Shape(i)[0] != dim.One {
		q.slice(i, 0)
	}
}

// image cuts the batch of input 0, or gives a spatial axis its window. The channels block.
func (q *query) image(access Access, windows []Window) {
	spatial := q.axis - 2
	if channelsLast(q.Context) {
		spatial = q.axis - 1
	}
	if q.axis == 0 {
		q.slice(0, 0)
		return
	}
	q.only(spatial >= 0 && spatial < len(windows))
	q.needs[0] = Need{Access: access, Axis: q.axis, Window: windows[spatial]}
}

func slidingNeeds(filter int) func(*query) {
	return func(q *query) { q.image(Windowed, windows(q.Context, filterOf(q.Context, filter).spatial, slide)) }
}

// poolNeeds blocks if the pool gives the places of its maxima, which count through the whole tensor.
func poolNeeds(q *query) {
	q.only(q.oneOutput())
	q.image(Windowed, WindowOf(q.Context))
}

func convTransposeNeeds(q *query) {
	if q.Has(3) {
		q.restate(3)
	} else if stated := q.Ints("output_shape"); stated != nil {
		q.only(q.axis == 0 && len(stated) < len(q.out))
	}
	q.image(Spread, WindowOf(q.Context))
}

// resizeReach is how many neighbours on each side of its nearest source an element of an enlargement may blend in.
var resizeReach = map[string]int64{"nearest": 1, "linear": 1, "cubic": 2}

// resizeNeeds passes an axis that keeps its size, and one that grows by a whole factor if the sampling is
// the same at every place.
func resizeNeeds(q *query) {
	in := q.Shape(0)
	sampling := q.Text("coordinate_transformation_mode", "half_pixel")
	padded := slices.ContainsFunc(slices.Concat(q.Ints("pads_begin"), q.Ints("pads_end")), func(n int64) bool { return n != 0 })
	q.only(sampling != "tf_crop_and_resize" && q.Text("keep_aspect_ratio_policy", "stretch") == "stretch" && !padded)

	// Find the factor, from the sizes or else from the scales.
	factor := 1.0
	at := slices.Index(q.axesOf(4, len(in)), q.axis)
	bySizes := q.HasArg("sizes", 3) && !(q.Has(3) && q.Shape(3).Elements() == dim.Zero)
	if at >= 0 && bySizes {
		q.restate(3)
		q.only(in[q.axis] != dim.Zero)
		whole, constant := q.out[q.axis].Div(in[q.axis]).Const()
		q.only(constant && in[q.axis].Times(whole) == q.out[q.axis])
		factor = float64(whole)
	} else if at >= 0 {
		factor = item(q.Reals("scales", 2), at, 0)
	}
	if factor == 1 && sampling != "tf_half_pixel_for_nn" {
		q.slice(0, q.axis)
		return
	}

	// Runtimes divide by the factor in single precision, which is exact only for a power of two.
	fraction, _ := math.Frexp(factor)
	reach, known := resizeReach[q.Text("mode", "nearest")]
	uniform := slices.Contains([]string{"half_pixel", "pytorch_half_pixel", "asymmetric"}, sampling)
	q.only(factor > 1 && factor <= math.MaxInt16 && fraction == 0.5 && known && uniform && !q.Flag("align_corners", false))
	stride := int64(factor)
	q.needs[0] = Need{Access: Spread, Axis: q.axis, Window: Window{
		Kernel: (2*reach + 1) * stride, Stride: stride, Dilation: 1,
		In: in[q.axis], Out: q.out[q.axis], Before: dim.Of(reach * stride),
	}}
}

// regroupNeeds passes an axis that a change of shape neither splits nor merges.
func regroupNeeds(q *query) {
	in := q.Shape(0)
	axis, _, found := Locate(in, q.out[:q.axis].Elements(), q.out[q.axis])
	q.only(found && in[axis] == q.out[q.axis])
	q.slice(0, axis)
}

// squeezeNeeds blocks a node that names no axes, which would also drop a piece of length 1.
func squeezeNeeds(q *query) {
	q.only(len(q.Known("axes", 1)) > 0 && !q.Flag("lenient", false))
	regroupNeeds(q)
}

func tileNeeds(q *query) {
	repeats := q.Sizes("repeats", 1)
	q.only(len(repeats) == len(q.Shape(0)) && repeats[q.axis] == dim.One)
	q.slice(0, q.axis)
}

func concatNeeds(q *query) {
	q.only(q.axis != q.Axis(q.Int("axis", 0), len(q.out)))
	for i := range q.Node.Inputs {
		q.slice(i, q.axis)
	}
}

// sliceNeeds passes an axis that the node does not name, or takes from its start to whatever end it has.
func sliceNeeds(q *query) {
	starts, ends := q.Sizes("starts", 1), q.Sizes("ends", 2)
	axes, steps := q.Known("axes", 3), q.Known("steps", 4)
	for i, start := range starts {
		if q.Axis(item(axes, i, int64(i)), len(q.out)) == q.axis {
			end, constant := item(ends, i, dim.Zero).Const()
			q.only(start == dim.Zero && constant && end >= math.MaxInt32 && item(steps, i, 1) == 1)
		}
	}
	q.slice(0, q.axis)
}

// sliceBySizeNeeds passes an axis that the node keeps whole.
func sliceBySizeNeeds(q *query) {
	q.only(q.Shape(0)[q.axis] == q.out[q.axis])
	q.slice(0, q.axis)
	q.restate(2)
}

// stridedSliceNeeds passes an axis of fixed size that the node keeps whole and in order.
// Its bounds on that axis then lie at or beyond the ends of any piece too.
func stridedSliceNeeds(q *query) {
	for _, option := range []string{"ellipsis_mask", "new_axis_mask", "shrink_axis_mask", "offset"} {
		q.only(q.Int(option, 0) == 0)
	}
	_, isFixed := q.out[q.axis].Const()
	q.only(isFixed && q.Shape(0)[q.axis] == q.out[q.axis] && item(q.Known("strides", 3), q.axis, 1) == 1)
	q.slice(0, q.axis)
}

// padNeeds sees padding with a constant as a window of one element. Its amount may vary a little with the sizes.
func padNeeds(q *query) {
	before, after := Pads(q.Context)
	if before[q.axis] == dim.Zero && after[q.axis] == dim.Zero {
		q.slice(0, q.axis)
		return
	}
	first, last := before[q.axis].Peek(), after[q.axis].Peek()
	known := first.Exact() && last.Exact() || q.anySize() && max(first.Hi, last.Hi) <= math.MaxInt16
	q.only(known && min(first.Lo, last.Lo) >= 0 && q.Text("mode", "constant") == "constant")
	q.needs[0] = Need{Access: Windowed, Axis: q.axis, Window: Window{
		Kernel: 1, Stride: 1, Dilation: 1, In: q.Shape(0)[q.axis], Out: q.out[q.axis], Before: before[q.axis],
	}}
}

// gatherNeeds cuts the indices on the axes that come from them, and the data on the others.
func gatherNeeds(q *query) {
	q.only(q.Int("batch_dims", 0) == 0)
	along, width := GatherAxis(q.Context), len(q.Shape(1))
	switch {
	case q.axis < along:
		q.slice(0, q.axis)
	case q.axis < along+width:
		q.slice(1, q.axis-along)
	default:
		q.slice(0, q.axis-width+1)
	}
}

func gatherNDNeeds(q *query) {
	q.only(q.Int("batch_dims", 0) == 0 && q.axis < len(q.Shape(1))-1)
	q.slice(1, q.axis)
}

// attentionNeeds passes the batch, and the queries unless their place matters.
func attentionNeeds(q *query) {
	maskAxis := 0 // of [batch, heads, queries, keys]
	if q.axis == 0 {
		batchNeeds(0, 1, 2, 4, 5, 6)(q)
	} else {
		placeMatters := q.Flag("is_causal", false) || q.Int("left_window_size", -1) >= 0 || q.Int("right_window_size", -1) >= 0
		q.only(q.fromEnd() == 1 && q.oneOutput() && !placeMatters && !q.Has(6))
		q.slice(0, q.axis)
		maskAxis = 2
	}
	if q.Has(3) {
		mask := q.Shape(3)
		if at := maskAxis - (4 - len(mask)); at >= 0 && mask[at] != dim.One {
			q.slice(3, at)
		}
	}
}

// rotaryNeeds cuts the positions or, if there are none, the tables, which then have a row for each token.
func rotaryNeeds(q *query) {
	batchNeeds(0)(q)
	q.batchOf(1, 3)
	q.batchOf(2, 3)
	q.batchOf(3, 2)
}

// maskOf cuts an optional mask that has one entry for each item. The packed kinds, which have more, block.
func (q *query) maskOf(i int) {
	q.only(!q.Has(i) || q.AtLeast(i, 1)[0] == q.out[0])
	q.slice(i, 0)
}

// projectedAttentionNeeds blocks with a cache, whose batch is not its first axis.
func projectedAttentionNeeds(q *query) {
	q.only(q.oneOutput() && !q.Has(4))
	batchNeeds(0)(q)
	q.maskOf(3)
	q.batchOf(5, 4)
}

// multiHeadNeeds blocks in a beam search, where one item reads the cache of another.
func multiHeadNeeds(q *query) {
	q.only(!q.Has(8) && !q.Has(9))
	batchNeeds(0, 1, 2, 6, 7)(q)
	q.maskOf(4)
	q.batchOf(5, 4)
}

// groupQueryNeeds blocks if the node is given positions: for a prompt, the first item's may serve them all.
func groupQueryNeeds(q *query) {
	q.only(!q.Has(9))
	batchNeeds(0, 1, 2, 3, 4, 5)(q)
	q.batchOf(10, 4)
}
