package onnx

import (
	"maps"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/graph"
)

// The domains beside the default one.
const (
	classical = "ai.onnx.ml"
	microsoft = "com.microsoft"
)

// operators gives the vocabulary's name for each operator, by domain.
var operators = map[string]map[string]graph.Op{
	"": named("", defaultNames, map[string]graph.Op{
		"Scan":        graph.Loop,
		"Scatter":     "ScatterElements",
		"SequenceMap": graph.Loop,
		"Upsample":    "Resize",

		// These are onnxruntime's, although in this domain.
		"DynamicSlice":                 "Slice",
		"MemcpyFromHost":               "Identity",
		"MemcpyToHost":                 "Identity",
		"SimplifiedLayerNormalization": "RMSNormalization",
	}),
	classical: named("ml.", classicalNames, map[string]graph.Op{}),
	microsoft: named("ms.", microsoftNames, map[string]graph.Op{
		"DequantizeLinear": "DequantizeLinear",
		"ExpandDims":       "Unsqueeze",
		"GatherND":         "GatherND",
		"Gelu":             "Gelu",
		"GridSample":       "GridSample",
		"Pad":              "Pad",
		"QuantizeLinear":   "QuantizeLinear",
		"Range":            "Range",
		"SampleOp":         "Identity",
		"Trilu":            "Trilu",
	}),
	microsoft + ".nchwc": named("ms.nchwc.", "Conv ReorderInput ReorderOutput Upsample", map[string]graph.Op{
		"AveragePool":       "AveragePool",
		"GlobalAveragePool": "GlobalAveragePool",
		"GlobalMaxPool":     "GlobalMaxPool",
		"MaxPool":           "MaxPool",
	}),
}

const defaultNames = `
	Abs Acos Acosh Add Affine AffineGrid And ArgMax ArgMin Asin Asinh Atan Atanh Attention AveragePool
	BatchNormalization Bernoulli BitCast BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor BlackmanWindow Cast
	CastLike CausalConvWithState Ceil Celu CenterCropPad Clip Col2Im Compress Concat ConcatFromSequence Constant
	ConstantOfShape Conv ConvInteger ConvTranspose Cos Cosh Crop CumProd CumSum DFT DeformConv DepthToSpace
	DequantizeLinear DequantizePacked Det Div Dropout DynamicQuantizeLinear Einsum Elu Equal Erf Exp Expand
	Expm1 EyeLike Flatten Floor GRU Gather GatherElements GatherND GeGLU Gelu Gemm GlobalAveragePool
	GlobalLpPool GlobalMaxPool Greater GreaterOrEqual GridSample GroupNormalization GroupedMatMul HammingWindow
	HannWindow HardSigmoid HardSwish Hardmax Identity If ImageDecoder ImageScaler InstanceNormalization IsInf
	IsNaN LRN LSTM LayerNormalization LeakyRelu Less LessOrEqual LinearAttention Log Log1p LogCumSumExp
	LogSoftmax Loop LpNormalization LpPool MatMul MatMulInteger Max MaxPool MaxRoiPool MaxUnpool Mean
	MeanVarianceNormalization MelWeightMatrix Min Mish Mod Mul Multinomial Neg NegativeLogLikelihoodLoss
	NonMaxSuppression NonZero Not OneHot Optional OptionalGetElement OptionalHasElement Or PRelu Pack Pad
	ParametricSoftplus Pow QLinearConv QLinearMatMul QuantizeLinear RMSNormalization RNN RandomNormal
	RandomNormalLike RandomUniform RandomUniformLike Range Reciprocal ReduceL1 ReduceL2 ReduceLogSum
	ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare RegexFullMatch Relu
	Reshape Resize ReverseSequence RoiAlign RotaryEmbedding Round STFT Scale ScaledTanh ScatterElements
	ScatterND Selu SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceLength Shape
	Shrink Sigmoid Sign Sin Sinh Size Slice Softmax SoftmaxCrossEntropyLoss Softplus Softsign SpaceToDepth Split
	SplitToSequence Sqrt Squeeze StringConcat StringNormalizer StringSplit Sub Sum SwiGLU Swish Tan Tanh
	TensorScatter TfIdfVectorizer ThresholdedRelu Tile TopK Transpose Trilu Unique Unpack Unsqueeze Where Xor`

const classicalNames = `
	ArrayFeatureExtractor Binarizer CastMap CategoryMapper DictVectorizer FeatureVectorizer Imputer LabelEncoder
	LinearClassifier LinearRegressor Normalizer OneHotEncoder SVMClassifier SVMRegressor Scaler TreeEnsemble
	TreeEnsembleClassifier TreeEnsembleRegressor ZipMap`

const microsoftNames = `
	Attention AttnLSTM BeamSearch BiasAdd BiasDropout BiasGelu BiasSoftmax BiasSplitGelu BifurcationDetector
	BranchwiseRMSNorm CDist CausalConvWithState ComplexMul ComplexMulConj ConvTransposeWithDynamicPads
	CropAndResize DecoderAttention DecoderMaskedMultiHeadAttention DecoderMaskedSelfAttention
	DynamicQuantizeLSTM DynamicQuantizeMatMul DynamicTimeWarping EmbedLayerNormalization EngramGate FastGelu
	FusedConv FusedGemm FusedMatMul FusedMatMulActivation GatedAdd GatedDeltaNet GatedRMSNorm
	GatedRelativePositionBias GatherBlockQuantized GatherPacked GemmFastGelu GemmFloat8 GemmaRotaryEmbedding
	GreedySearch GroupNorm GroupQueryAttention HyperConnectionPostMix HyperConnectionPreMix Inverse
	LinearAttention LinearAttentionGate LongformerAttention MRotaryEmbedding MatMulBlockQuantizedFp4Weight
	MatMulBlockQuantizedFp8Weight MatMulBnb4 MatMulFpQ4 MatMulInteger16 MatMulIntegerToFloat MatMulNBits
	MatMulNBitsMlp MatMulNBitsQkv MaxpoolWithMask MoE MoEGroupRouter MultiHeadAttention MurmurHash3
	NGramHashMapping NGramRepeatBlock NhwcConv NhwcFusedConv NhwcMaxPool PackedAttention
	PackedMultiHeadAttention PagedAttention QAttention QEmbedLayerNormalization QGemm QLinearAdd
	QLinearAveragePool QLinearConcat QLinearConv QLinearGlobalAveragePool QLinearLeakyRelu QLinearMul
	QLinearReduceMean QLinearSigmoid QLinearSoftmax QLinearWhere QMoE QuickGelu RelativePositionBias
	RemovePadding RestorePadding RotaryEmbedding Sampling ScaledSiLU SkipGroupNorm SkipLayerNormalization
	SkipSimplifiedLayerNormalization SparseAttention SparseToDenseMatMul SwiGLU Tokenizer TorchEmbedding
	TransposeMatMul UnfoldTensor Unique VarlenCausalConvWithState VarlenNGramHashMapping WhisperBeamSearch
	WordConvEmbedding`

// named adds to a table the operators whose name in the vocabulary is their own after a prefix.
func named(prefix, names string, table map[string]graph.Op) map[string]graph.Op {
	for name := range strings.FieldsSeq(names) {
		table[name] = graph.Op(prefix + name)
	}
	return table
}

func operatorOf(domain, name string) graph.Op { return operators[domain][name] }

// Domains returns the domains that have known operators, sorted.
func Domains() []string { return slices.Sorted(maps.Keys(operators)) }

// Operators returns the vocabulary's name for each operator of a domain. The default domain is "".
func Operators(domain string) map[string]graph.Op { return maps.Clone(operators[domain]) }
