package openvino

import (
	"math"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/graph"
)

// decompression marks a Convert that widens stored weights, which the runtime may leave to their reader.
func decompression(l *layer) {
	if l.marked("decompression") {
		l.set("decompression", true)
	}
}

func division(l *layer) {
	if l.flag("m_pythondiv", true) && l.integral() {
		l.Op = "FloorDiv"
	}
}

func gelu(l *layer) {
	if l.text("approximation_mode") == "tanh" {
		l.set("approximate", "tanh")
	}
}

// broadcast picks the operator for the mode. Version 1 saves the explicit mode as none.
func broadcast(l *layer) {
	switch l.text("mode") {
	case "explicit", "none", "pdpd":
		l.Op = "BroadcastInDim"
	case "bidirectional":
	default:
		l.set("one_way", true)
	}
}

func depthOrder(l *layer) {
	if l.text("mode") == "depth_first" {
		l.set("mode", "CRD")
	}
}

func gatherND(l *layer) {
	if l.opset() < 8 {
		l.set("merge_batch", true)
	}
}

func reshape(l *layer) { l.set("allowzero", !l.flag("special_zero", false)) }

func reduction(l *layer) {
	switch how := l.text("reduction"); how {
	case "":
	case "sum":
		l.set("reduction", "add")
	case "prod":
		l.set("reduction", "mul")
	default:
		l.set("reduction", how)
	}
}

// masks turns lists of 0 and 1 into bit sets.
var masks = carry(func(l *layer, name string) any {
	var bits int64
	for i, bit := range l.ints(name) {
		bits |= (bit & 1) << i
	}
	return bits
})

func equation(l *layer) { l.set("equation", l.data.attr("equation")) }

func reduce(l *layer) {
	l.set("keepdims", l.flag("keep_dims", false))
	l.set("noop_with_empty_axes", true)
}

func topK(l *layer) {
	l.set("largest", l.text("mode") != "min")
	if l.text("sort") == "index" {
		l.set("variant", "sorting by index")
	}
}

func pads(l *layer) { l.set("pads", slices.Concat(l.ints("pads_begin"), l.ints("pads_end"))) }

func window(l *layer) {
	l.set("strides", l.ints("strides"))
	l.set("dilations", l.ints("dilations"))
	if mode := l.text("auto_pad"); mode == "valid" || strings.HasPrefix(mode, "same") {
		l.set("auto_pad", strings.ToUpper(mode))
	} else {
		pads(l)
	}
}

func pool(l *layer) {
	l.set("kernel_shape", l.ints("kernel"))
	l.set("ceil_mode", strings.HasPrefix(l.text("rounding_type"), "ceil"))
	l.set("keep_last_window", l.text("rounding_type") == "ceil")
	l.set("count_include_pad", !l.flag("exclude-pad", true))
}

// transposed moves the output's size past the place of a bias. Without one, automatic padding means none.
func transposed(l *layer) {
	l.set("output_padding", l.ints("output_padding"))
	if len(l.Inputs) > 2 {
		l.pick(0, 1, graph.None, 2)
		l.set("variant", "a given output size")
	} else {
		delete(l.Attrs, "auto_pad")
	}
}

func batchNorm(l *layer) {
	if l.opset() < 5 {
		l.pick(2, 0, 1, 3, 4)
	}
}

// interpolate arranges the inputs as Resize's data, region, scales and sizes, then the axes.
func interpolate(l *layer) {
	const none = graph.None
	l.set("mode", strings.TrimSuffix(l.text("mode"), "_onnx"))
	words("coordinate_transformation_mode", "nearest_mode")(l)
	reals("cube_coeff:cubic_coeff_a")(l)
	flags("antialias")(l)
	switch scales := l.text("shape_calculation_mode") == "scales"; {
	case l.opset() < 4:
		l.set("axes", l.ints("axes"))
		l.set("variant", "version 1 of Interpolate")
		l.pick(0, none, none, 1)
		return
	case l.opset() < 11 && scales:
		l.pick(0, none, 2, none, 3)
	case l.opset() < 11:
		l.pick(0, none, none, 1, 3)
	case scales:
		l.pick(0, none, 1, none, 2)
	default:
		l.pick(0, none, none, 1, 2)
	}
	padding := slices.Concat(l.ints("pads_begin"), l.ints("pads_end"))
	if slices.ContainsFunc(padding, func(n int64) bool { return n != 0 }) {
		lists("pads_begin", "pads_end")(l)
		l.set("variant", "padding")
	}
	l.set("scale_margin", 1e-6) // so that 3 times a third is not 0
}

func multiclass(l *layer) {
	ints("nms_top_k", "keep_top_k", "background_class")(l)
	dtypes("output_type:index_type")(l)
}

// paddedSuppression marks the old versions, which fill their one output up to a fixed length.
func paddedSuppression(l *layer) {
	if l.opset() < 5 {
		l.set("padded", true)
		l.set("one_list", l.opset() < 4)
	}
}

// priors counts the boxes at each position of a feature map.
func priors(l *layer) {
	distinct := map[float64]bool{1e6: true}
	for _, ratio := range l.floats("aspect_ratio") {
		distinct[math.Round(ratio*1e6)] = true
		if l.flag("flip", false) {
			distinct[math.Round(1e6/ratio)] = true
		}
	}
	count := func(name string) float64 { return float64(len(l.floats(name))) }
	ratios := float64(len(distinct))
	boxes := ratios*count("min_size") + count("max_size")
	if count("fixed_size") > 0 {
		boxes = ratios * count("fixed_size")
	} else if !l.flag("scale_all_sizes", true) {
		boxes = ratios + count("min_size") - 1
	}
	if count("fixed_ratio") > 0 {
		ratios = count("fixed_ratio")
	}
	for _, density := range l.floats("density") {
		boxes += ratios * (math.Trunc(density)*math.Trunc(density) - 1)
	}
	l.set("count", graph.Truncate(boxes))
}

func clusteredPriors(l *layer) { l.set("count", len(l.floats("width"))) }

func roiPool(l *layer) {
	size := l.ints("output_size")
	if size == nil {
		size = []int64{l.int("pooled_h", 0), l.int("pooled_w", 0)}
	}
	l.set("pooled_shape", size)
}

func reorg(l *layer) {
	l.set("blocksize", append(l.ints("stride"), 0)[0])
	l.set("variant", "Darknet's order")
}

// Steps that several types of layer share, or that are too long for the table.
var (
	indexType       = dtypes("index_element_type:index_type")
	countType       = dtypes("count_element_type:count_type")
	outputIndexType = dtypes("output_type:index_type")
	decodedTypes    = dtypes("classes_index_type:index_type", "sequence_length_type:count_type")
	pooledSize      = ints("pooled_h:output_height", "pooled_w:output_width")
	sliceMasks      = masks("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")
)

// deformable puts the weights before the offsets, and leaves room for a bias before the mask.
func deformable(l *layer) {
	l.pick(0, 2, 1, graph.None, 3)
	ints("group", "deformable_group:offset_group")(l)
}

func meanVariance(l *layer) {
	reals("eps:epsilon")(l)
	flags("normalize_variance", "across_channels")(l)
	words("eps_mode")(l)
}

func regionYolo(l *layer) {
	ints("axis", "end_axis", "classes", "coords")(l)
	lists("mask")(l)
	flags("do_softmax")(l)
}
