package openvino

import (
	"strings"

	"github.com/memstat/memstat/internal/graph"
)

// layerTypes translates OpenVINO's operation sets 1 to 16, and some of 17.
var layerTypes = map[string]translation{
	// Elementwise.
	"Add":                 to("Add"),
	"BitwiseLeftShift":    to("BitShift", with("direction", "LEFT")),
	"BitwiseRightShift":   to("BitShift", with("direction", "RIGHT")),
	"Ceiling":             to("Ceil"),
	"Clamp":               to("Clip", reals("min", "max")),
	"Convert":             to("Cast", dtypes("destination_type:to"), decompression),
	"ConvertLike":         to("CastLike"),
	"ConvertPromoteTypes": to("PromoteTypes"),
	"Divide":              to("Div", division),
	"Elu":                 to("Elu", reals("alpha")),
	"FakeQuantize":        to("FakeQuantize", ints("levels")),
	"FloorMod":            to("Mod"),
	"Gelu":                to("Gelu", gelu),
	"GreaterEqual":        to("GreaterOrEqual"),
	"HSigmoid":            to("HardSigmoid", with("alpha", 1.0/6), with("beta", 0.5)),
	"HSwish":              to("HardSwish"),
	"IsInf":               to("IsInf", flags("detect_negative", "detect_positive")),
	"LessEqual":           to("LessOrEqual"),
	"LogicalAnd":          to("And"),
	"LogicalNot":          to("Not"),
	"LogicalOr":           to("Or"),
	"LogicalXor":          to("Xor"),
	"Maximum":             to("Max"),
	"Minimum":             to("Min"),
	"Mod":                 to("Mod", with("fmod", true)),
	"Multiply":            to("Mul"),
	"Negative":            to("Neg"),
	"PReLU":               to("PRelu", with("per_channel", true)),
	"Power":               to("Pow"),
	"ReLU":                to("Relu"),
	"Round":               to("Round", words("mode")),
	"Select":              to("Where"),
	"SoftPlus":            to("Softplus"),
	"SoftSign":            to("Softsign"),
	"Subtract":            to("Sub"),

	// Shapes and data movement.
	"Broadcast":             to("Expand", broadcast),
	"Col2Im":                to("Col2Im", lists("strides", "dilations"), pads),
	"Concat":                to("Concat", ints("axis")),
	"DepthToSpace":          to("DepthToSpace", ints("block_size:blocksize"), depthOrder),
	"Eye":                   to("Eye", dtypes("output_type:dtype")),
	"Gather":                to("Gather", ints("batch_dims")),
	"GatherElements":        to("GatherElements", ints("axis")),
	"GatherND":              to("GatherND", ints("batch_dims"), gatherND),
	"NonZero":               to("NonZero", dtypes("output_type:dtype")),
	"OneHot":                to("OneHot", ints("axis")),
	"Pad":                   to("Pad", order(0, 1, 3, graph.None, 2), words("pad_mode:mode")),
	"Range":                 to("Range", dtypes("output_type:dtype")),
	"Reshape":               to("Reshape", reshape),
	"ReverseSequence":       to("ReverseSequence", ints("batch_axis", "seq_axis:time_axis")),
	"ScatterElementsUpdate": to("ScatterElements", reduction),
	"ScatterNDUpdate":       to("ScatterND", reduction),
	"ShapeOf":               to("Shape", dtypes("output_type:dtype")),
	"Slice":                 to("Slice", order(0, 1, 2, 4, 3)),
	"SpaceToDepth":          to("SpaceToDepth", ints("block_size:blocksize"), depthOrder),
	"Split":                 to("Split", order(0, graph.None, 1)),
	"Squeeze":               to("Squeeze", with("lenient", true)),
	"StridedSlice":          to("StridedSlice", sliceMasks),
	"Tile":                  to("Tile", with("lenient", true)),
	"Unsqueeze":             to("Unsqueeze", with("lenient", true)),
	"Unique":                to("Unique", flags("sorted"), indexType, countType),
	"VariadicSplit":         to("Split", order(0, 2, 1)),

	// Reductions, searches and products.
	"Bucketize":        to("Bucketize", dtypes("output_type:dtype")),
	"CumSum":           to("CumSum", flags("exclusive", "reverse")),
	"Einsum":           to("Einsum", equation),
	"GroupedMatMul":    to("ExpertMatMul"),
	"LogSoftmax":       to("LogSoftmax", with("axis", 1), ints("axis")),
	"MatMul":           to("MatMul", flags("transpose_a:transA", "transpose_b:transB")),
	"ReduceL1":         to("ReduceL1", reduce),
	"ReduceL2":         to("ReduceL2", reduce),
	"ReduceLogicalAnd": to("ReduceMin", reduce),
	"ReduceLogicalOr":  to("ReduceMax", reduce),
	"ReduceMax":        to("ReduceMax", reduce),
	"ReduceMean":       to("ReduceMean", reduce),
	"ReduceMin":        to("ReduceMin", reduce),
	"ReduceProd":       to("ReduceProd", reduce),
	"ReduceSum":        to("ReduceSum", reduce),
	"SearchSorted":     to("SearchSorted", dtypes("output_type:dtype")),
	"SoftMax":          to("Softmax", with("axis", 1), ints("axis")),
	"TopK":             to("TopK", ints("axis"), topK, with("index_type", graph.Int32), indexType),

	// Windows, resampling and norms.
	"AdaptiveMaxPool":              to("AdaptiveMaxPool", indexType),
	"AdaptiveAvgPool":              to("AdaptiveAveragePool"),
	"AvgPool":                      to("AveragePool", window, pool),
	"BatchNormInference":           to("BatchNormalization", reals("epsilon"), batchNorm),
	"BinaryConvolution":            to("Conv", window),
	"Convolution":                  to("Conv", window),
	"ConvolutionBackpropData":      to("ConvTranspose", window, transposed),
	"DeformableConvolution":        to("DeformConv", window, deformable),
	"ExtractImagePatches":          to("ImagePatches", window, lists("sizes:kernel_shape", "rates:dilations")),
	"GRN":                          to("LpNormalization", with("axis", 1)),
	"GridSample":                   to("GridSample", flags("align_corners"), words("padding_mode")),
	"GroupConvolution":             to("Conv", window, with("kernel_layout", "GOIHW")),
	"GroupConvolutionBackpropData": to("ConvTranspose", window, transposed, with("kernel_layout", "GOIHW")),
	"GroupNormalization":           to("GroupNormalization", ints("num_groups"), reals("epsilon")),
	"I420toBGR":                    to("YUVToRGB"),
	"I420toRGB":                    to("YUVToRGB"),
	"Interpolate":                  to("Resize", interpolate),
	"LRN":                          to("LRN", ints("size"), reals("alpha", "beta", "bias")),
	"MVN":                          to("MeanVarianceNormalization", meanVariance),
	"MaxPool":                      to("MaxPool", window, pool, indexType),
	"NV12toBGR":                    to("YUVToRGB"),
	"NV12toRGB":                    to("YUVToRGB"),
	"NormalizeL2":                  to("LpNormalization", reals("eps:epsilon")),

	// Detection.
	"DeformablePSROIPooling": to("PositionSensitiveRoiPool", ints("output_dim", "group_size")),
	"DetectionOutput":        to("DetectionOutput", ints("top_k"), lists("keep_top_k"), flags("normalized")),
	"GenerateProposals":      to("GenerateProposals", ints("post_nms_count:count"), dtypes("roi_num_type:index_type")),
	"MatrixNms":              to("MulticlassSuppression", multiclass),
	"MulticlassNms":          to("MulticlassSuppression", multiclass),
	"NMSRotated":             to("ScoredSuppression", outputIndexType),
	"NonMaxSuppression":      to("ScoredSuppression", outputIndexType, paddedSuppression),
	"PSROIPooling":           to("PositionSensitiveRoiPool", ints("output_dim", "group_size")),
	"PriorBox":               to("PriorBox", priors),
	"PriorBoxClustered":      to("PriorBox", clusteredPriors),
	"Proposal":               to("Proposal", ints("post_nms_topn:count")),
	"ROIAlign":               to("RoiAlign", pooledSize),
	"ROIAlignRotated":        to("RoiAlign", pooledSize, with("rotated", true)),
	"ROIPooling":             to("MaxRoiPool", roiPool),
	"RegionYolo":             to("RegionYolo", regionYolo),
	"ReorgYolo":              to("SpaceToDepth", reorg),

	// Detectron's stages.
	"ExperimentalDetectronDetectionOutput":              to("TopDetections", ints("max_detections_per_image:count")),
	"ExperimentalDetectronGenerateProposalsSingleImage": to("TopBoxes", ints("post_nms_count:count")),
	"ExperimentalDetectronPriorGridGenerator":           to("PriorGrid", flags("flatten")),
	"ExperimentalDetectronROIFeatureExtractor":          to("PyramidRoiAlign", ints("output_size")),
	"ExperimentalDetectronTopKROIs":                     to("TopBoxes", ints("max_rois:count")),

	// Sequences, signals and embeddings.
	"CTCGreedyDecoder":          to("CTCGreedyDecoder"),
	"CTCGreedyDecoderSeqLen":    to("CTCGreedyDecoderWithLengths", decodedTypes),
	"DFT":                       to("MultiAxisDFT"),
	"EmbeddingBagOffsets":       to("EmbeddingBag", with("bags", 2)),
	"EmbeddingBagOffsetsSum":    to("EmbeddingBag", with("bags", 2)),
	"EmbeddingBagPacked":        to("EmbeddingBag", with("bags", 1)),
	"EmbeddingBagPackedSum":     to("EmbeddingBag", with("bags", 1)),
	"EmbeddingSegmentsSum":      to("SegmentSumOfRows", order(0, 2, 3, 1, 4, 5)),
	"IDFT":                      to("MultiAxisDFT", with("inverse", true)),
	"IRDFT":                     to("MultiAxisDFT", with("inverse", true), with("real", true)),
	"ISTFT":                     to("InverseSTFT", flags("center")),
	"RDFT":                      to("MultiAxisDFT", with("real", true)),
	"STFT":                      to("RealSTFT", flags("transpose_frames")),
	"ScaledDotProductAttention": to("ScaledDotProductAttention", flags("causal:is_causal")),
	"SegmentMax":                to("SegmentMax"),

	// State and chance.
	"Assign":        to("Assign", assign),
	"Multinomial":   to("Multinomial", dtypes("convert_type:dtype")),
	"RandomUniform": to("RandomUniform", dtypes("output_type:dtype")),
	"ReadValue":     to("ReadValue", readValue),
}

// verbatim are the layer types that the vocabulary spells alike, and that have no attribute that matters.
var verbatim = []graph.Op{
	"Abs", "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "BatchToSpace", "BitwiseAnd", "BitwiseNot",
	"BitwiseOr", "BitwiseXor", "CTCLoss", "Cos", "Cosh", "Equal", "Erf", "ErfInv", "Exp", "FakeConvert", "Floor",
	"GRUCell", "GRUSequence", "GatherTree", "Greater", "HardSigmoid", "Identity", "Inverse", "IsFinite", "IsNaN",
	"LSTMCell", "LSTMSequence", "Less", "Log", "Mish", "NotEqual", "RNNCell", "RNNSequence", "Reverse", "Roll",
	"ScatterUpdate", "Selu", "ShuffleChannels", "Sigmoid", "Sign", "Sin", "Sinh", "SliceScatter", "SpaceToBatch",
	"SparseFillEmptyRows", "Sqrt", "SquaredDifference", "Swish", "Tan", "Tanh", "Transpose", "Xor",
}

// anyCase is layerTypes by lower-case name. OpenVINO ignores case, and its versions differ in it.
var anyCase = map[string]translation{}

func init() {
	for _, op := range verbatim {
		layerTypes[string(op)] = to(op)
	}
	// These read their bodies through the table, so they cannot be in its literal.
	layerTypes["If"] = to(graph.If, conditional)
	layerTypes["Loop"] = to(graph.Loop, loop)
	layerTypes["TensorIterator"] = to(graph.Loop, tensorIterator)
	for name, t := range layerTypes {
		anyCase[strings.ToLower(name)] = t
	}
}
