package ops_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/kernel"
	. "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
	"github.com/memstat/memstat/internal/graph/ops"
)

var shortTypes = map[string]graph.DType{
	"f": graph.Float32, "h": graph.Float16, "b": graph.Bool, "u8": graph.Uint8, "i8": graph.Int8, "i4": graph.Int4, "i32": graph.Int32, "i64": graph.Int64,
}

// operand declares an input such as f[2,3], or a constant such as i64[2]=4,5.
func operand(name, spec string) Part {
	spec, values, constant := strings.Cut(spec, "=")
	short, sizes, _ := strings.Cut(strings.TrimSuffix(spec, "]"), "[")
	var shape []int64
	var dims []any
	for size := range strings.FieldsFuncSeq(sizes, func(r rune) bool { return r == ',' }) {
		n, _ := strconv.Atoi(size)
		shape, dims = append(shape, int64(n)), append(dims, n)
	}
	if !constant {
		return Input(name, shortTypes[short], dims...)
	}
	x := graph.NewTensor(shortTypes[short], shape...)
	for i, value := range strings.Split(values, ",") {
		f, _ := strconv.ParseFloat(value, 64)
		x.SetFloat(i, f)
	}
	return Weight(name, x)
}

// describe prints values as operand reads them.
func describe(values []*graph.Value) string {
	var parts []string
	for _, v := range values {
		name := v.Type.String()
		for short, t := range shortTypes {
			if t == v.Type {
				name = short
			}
		}
		parts = append(parts, name+v.Shape.String())
	}
	return strings.Join(parts, " ")
}

// operatorCase is one node, with _ for an absent input or output.
type operatorCase struct {
	op, inputs, want string
	attrs            []any
}

func with(attrs ...any) []any { return attrs }

func (c operatorCase) model(opset int64) []byte {
	var parts []Part
	inputs, outputs := strings.Fields(c.inputs), strings.Fields(c.want)
	for i, spec := range inputs {
		if spec != "_" {
			inputs[i] = fmt.Sprint("x", i)
			parts = append(parts, operand(inputs[i], spec))
		}
	}
	for i, spec := range outputs {
		if spec != "_" {
			outputs[i] = fmt.Sprint("y", i)
			parts = append(parts, Output(outputs[i]))
		}
	}
	op := strings.Replace(c.op, "ms.", "com.microsoft.", 1)
	return Model(opset, append(parts, Node(op, strings.Join(inputs, " "), strings.Join(outputs, " "), c.attrs...))...)
}

const (
	u8Scale = " f[] u8[] " // a scale and a zero point
	i8Scale = " f[] i8[] "
)

// operatorCases holds, by operator set, what ONNX's own cases leave out.
var operatorCases = map[int64][]operatorCase{
	6: {{"Add", "f[1,3,4,5] f[3]", "f[1,3,4,5]", with("broadcast", 1, "axis", 1)}},
	7: {
		{"Upsample", "f[1,2,5,5]", "f[1,2,10,7]", with("scales", []float64{1, 1, 2, 1.5})},
		{"Dropout", "f[2,3]", "f[2,3] f[2,3]", nil},
		{"TopK", "f[2,9]", "f[2,4] i64[2,4]", with("k", 4)},
		{"Slice", "f[4,9]", "f[4,7]", with("starts", []int64{1}, "ends", []int64{-1}, "axes", []int64{1})},
		{"MaxRoiPool", "f[1,3,8,8] f[5,5]", "f[5,3,2,4]", with("pooled_shape", []int64{2, 4})},
		{"Multinomial", "f[2,5]", "i32[2,3]", with("sample_size", 3)},
		{"DynamicSlice", "f[4,9] i64[1]=1 i64[1]=3", "f[2,9]", nil},
		{"RandomNormal", "", "f[2,3]", with("shape", []int64{2, 3})},
	},
	10: {{"Resize", "f[1,1,10,10] f[4]=1,1,0.7,0.3", "f[1,1,7,3]", nil}},
	17: {
		{"Resize", "f[1,1,10,10] _ f[4]=1,1,0.9,1.1", "f[1,1,9,11]", nil},
		{"NonZero", "b[2,3]=1,0,1,1,0,0", "i64[2,3]", nil},
		{"NonZero", "f[2,3]", "i64[2,≤6]", nil},
		{"Compress", "f[2,3] b[5]", "f[≤5]", nil},
		{"TopK", "f[2,9] i64[1]", "f[2,≤9] i64[2,≤9]", nil},
		{"NonMaxSuppression", "f[2,50,4] f[2,3,50] i64[1]=10", "i64[≤60,3]", nil},
		{"Einsum", "f[5,1,2,3] f[1,4,3,6]", "f[5,4,6,2]", with("equation", "...zk, ...kA")},
		{"DFT", "f[1,10,4,1]", "f[1,6,4,2]", with("onesided", 1)},
		{"STFT", "f[2,400] i64[]=16 f[64]", "f[2,22,33,2]", nil},
		{"SimplifiedLayerNormalization", "f[2,3,8] f[8]", "f[2,3,8] f[2,3,1]", nil},

		{"ms.Attention", "f[2,3,8] f[8,28] f[28]", "f[2,3,12]", with("num_heads", 2, "qkv_hidden_sizes", []int64{8, 8, 12})},
		{"ms.Attention", "f[2,3,8] f[8,24] f[24] _ f[2,2,2,5,4]", "f[2,3,8] f[2,2,2,8,4]", with("num_heads", 2)},
		{"ms.QAttention", "u8[2,3,8] i8[8,24] f[24] f[] f[] _ u8[] i8[] f[2,2,2,5,4]", "f[2,3,8] f[2,2,2,8,4]", with("num_heads", 2)},
		{"ms.MultiHeadAttention", "f[2,3,8] f[2,4,8] f[2,4,8] _ _ _ f[2,2,5,4] f[2,2,5,4]", "f[2,3,8] f[2,2,9,4] f[2,2,9,4] f[2,2,3,9]", with("num_heads", 2)},
		{"ms.MultiHeadAttention", "f[2,3,8] f[2,2,7,4] f[2,2,7,4]", "f[2,3,8]", with("num_heads", 2)},
		{"ms.MultiHeadAttention", "f[2,3,8] f[2,4,8] f[2,4,12]", "f[2,3,12] f[2,2,4,4] f[2,2,4,6]", with("num_heads", 2)},
		{"ms.MultiHeadAttention", "h[2,3,2,3,4]", "h[2,3,8]", with("num_heads", 2)},
		{"ms.MultiHeadAttention", "h[2,3,8] h[2,7,2,2,4]", "h[2,3,8]", with("num_heads", 2)},
		{"ms.DecoderMaskedMultiHeadAttention", "f[1,1,8] f[1,1,8] f[1,1,8] _ _ f[1,2,9,4] f[1,2,9,4] i32[1]=3", "f[1,1,8] f[1,2,9,4] f[1,2,9,4]", with("num_heads", 2, "past_present_share_buffer", 1)},
		{"ms.GroupQueryAttention", "f[1,3,64] _ _ f[1,2,5,8] f[1,2,5,8] i32[1]=7 i32[]=8", "f[1,3,32] f[1,2,8,8] f[1,2,8,8]", with("num_heads", 4, "kv_num_heads", 2)},
		{"ms.GroupQueryAttention", "f[1,1,32] f[1,1,16] f[1,1,16] f[1,2,64,8] f[1,2,64,8] i32[1]=7 i32[]=8", "f[1,1,32] f[1,2,64,8] f[1,2,64,8]", with("num_heads", 4, "kv_num_heads", 2)},
		{"ms.GroupQueryAttention", "f[1,3,64] _ _ f[1,2,5,8] f[1,2,5,8] i32[1] i32[]", "f[1,3,32] f[1,2,≤8,8] f[1,2,≤8,8]", with("num_heads", 4, "kv_num_heads", 2)},
		{"ms.PagedAttention", "h[5,64] _ _ h[9,256,2,8] h[9,256,2,8] i32[3] i32[2] i32[2,4]", "h[5,32] h[9,256,2,8] h[9,256,2,8]", with("num_heads", 4, "kv_num_heads", 2)},
		{"ms.PackedAttention", "f[5,8] f[8,24] f[24] i32[2,3] i32[3]", "f[5,8]", with("num_heads", 2)},
		{"ms.PackedMultiHeadAttention", "h[5,2,3,4] _ _ _ i32[2,3] i32[3]", "h[5,8]", with("num_heads", 2)},
		{"ms.DecoderAttention", "f[1,2,8] f[4,2,8] f[8,8] f[8,16] f[24] _ f[2,2,6,4] f[2,2,6,4] b[] b[] b[] b[]", "f[1,2,8] f[2,2,≤7,4] f[2,2,≤7,4]", with("num_heads", 2)},
		{"ms.RemovePadding", "f[2,3,8] i32[2]", "f[≤6,8] i32[2,3] i32[3] i32[1]", nil},
		{"ms.RestorePadding", "f[5,8] i32[2,3]", "f[2,3,8]", nil},
		{"ms.RelativePositionBias", "f[32,4] i64[]=5 i64[]=5", "f[1,4,5,5]", with("max_distance", 128)},
		{"ms.GatedRelativePositionBias", "f[2,3,8] f[8] f[1,2,3,3] f[4,4] f[4] f[1,2,1,1]", "f[2,2,3,3]", with("num_heads", 2)},
		{"ms.RotaryEmbedding", "f[2,3,8] i64[2,3] f[9,2] f[9,2]", "f[2,3,8]", nil},
		{"ms.LinearAttention", "f[2,3,16] f[2,3,8] f[2,3,12]", "f[2,3,24] f[2,2,4,6]", with("q_num_heads", 4, "kv_num_heads", 2, "update_rule", "linear")},
		{"ms.CausalConvWithState", "f[2,6,5] f[6,1,4]", "f[2,6,5] f[2,6,3]", nil},

		{"ms.SkipLayerNormalization", "f[2,3,8] f[3,8] f[8]", "f[2,3,8] _ _ f[2,3,8]", nil},
		{"ms.SkipSimplifiedLayerNormalization", "f[2,3,8] f[2,3,8] f[8]", "f[2,3,8] f[2,3,1] f[2,3,1] f[2,3,8]", nil},
		{"ms.EmbedLayerNormalization", "i32[2,3] _ f[9,8] f[5,8] _ f[8] f[8]", "f[2,3,8] i32[2] f[2,3,8]", nil},
		{"ms.SkipGroupNorm", "h[2,4,4,8] f[8] f[8] h[2,8]", "h[2,4,4,8] h[2,4,4,8]", with("groups", 2, "activation", 0)},
		{"ms.BiasSplitGelu", "f[2,3,8] f[8]", "f[2,3,4]", nil},
		{"ms.SwiGLU", "h[2,8]", "h[2,4]", nil},
		{"ms.SwiGLU", "h[2,8] h[2,8]", "h[2,8]", nil},
		{"ms.MatMulBlockQuantizedFp4Weight", "h[2,3,32] u8[5,16] u8[5,2] f[]", "h[2,3,5]", nil},
		{"ms.MoE", "f[3,8] f[3,2] f[2,32,8] _ f[2,8,16]", "f[3,8]", with("activation_type", "swiglu", "swiglu_fusion", 1)},

		{"ms.MatMulNBits", "f[2,3,32] u8[5,2,8] f[10]", "f[2,3,5]", with("K", 32, "N", 5, "bits", 4, "block_size", 16)},
		{"ms.MatMulBnb4", "f[3,32] u8[80] f[10]", "f[3,5]", with("K", 32, "N", 5, "quant_type", 1, "block_size", 16)},
		{"ms.GatherBlockQuantized", "u8[9,16] i64[2,3] f[9,2]", "f[2,3,32]", with("block_size", 16)},
		{"ms.GatherBlockQuantized", "u8[9,16] i64[2,3] h[9,1]", "h[2,3,16]", with("block_size", 16, "bits", 8)},
		{"ms.GatherBlockQuantized", "i4[9,32] i64[2,3] f[9,2]", "f[2,3,32]", with("block_size", 16)},
		{"ms.FusedMatMul", "f[4,2,3] f[2,5,4]", "f[2,3,5]", with("transBatchA", 1, "transA", 1, "transB", 1)},
		{"ms.DynamicQuantizeMatMul", "f[2,3,4] i8[4,5] f[]", "f[2,3,5]", nil},
		{"ms.MatMulIntegerToFloat", "u8[2,3,4] i8[4,5] f[] f[]", "f[2,3,5]", nil},
		{"ms.QGemm", "u8[3,4]" + u8Scale + "i8[5,4]" + i8Scale, "f[3,5]", with("transB", 1)},
		{"ms.QGemm", "u8[3,4]" + u8Scale + "i8[4,5]" + i8Scale + "_" + u8Scale, "u8[3,5]", nil},
		{"ms.CDist", "f[3,4] f[5,4]", "f[3,5]", nil},
		{"ms.DynamicQuantizeLSTM", "f[5,2,3] u8[1,3,16] u8[1,4,16] _ _ _ _ _ f[1] u8[1] f[1] u8[1]", "f[5,1,2,4] f[1,2,4] f[1,2,4]", with("hidden_size", 4)},

		{"ms.FusedConv", "f[1,3,8,8] f[4,3,3,3]", "f[1,4,6,6]", with("activation", "Relu")},
		{"ms.NhwcConv", "f[1,8,9,3] f[4,3,2,3]", "f[1,6,8,4]", nil},
		{"ms.NhwcMaxPool", "u8[1,8,8,3]", "u8[1,4,4,3]", with("kernel_shape", []int64{2, 2}, "strides", []int64{2, 2})},
		{"ms.QLinearConv", "u8[1,8,9,3]" + u8Scale + "u8[4,3,3,2]" + u8Scale + u8Scale, "u8[1,6,8,4]", with("channels_last", 1)},
		{"ms.QLinearAdd", "u8[3,1]" + u8Scale + "u8[4]" + u8Scale + u8Scale, "u8[3,4]", nil},
		{"ms.QLinearWhere", "b[2,1,1] u8[3,1]" + u8Scale + "u8[4]" + u8Scale + u8Scale, "u8[2,3,4]", nil},
		{"ms.QLinearConcat", u8Scale + "u8[2,3]" + u8Scale + "u8[2,4]" + u8Scale, "u8[2,7]", with("axis", 1)},
		{"ms.QLinearAveragePool", "u8[1,3,8,8]" + u8Scale + u8Scale, "u8[1,3,6,7]", with("kernel_shape", []int64{3, 2})},
		{"ms.QLinearGlobalAveragePool", "u8[1,8,8,3]" + u8Scale + u8Scale, "u8[1,1,1,3]", with("channels_last", 1)},
		{"ms.CropAndResize", "f[1,3,8,8] f[5,4] i32[5] i32[2]=2,4", "f[5,3,2,4]", nil},
		{"ms.UnfoldTensor", "f[2,9]", "f[2,4,3]", with("size", 3, "step", 2)},
		{"ms.ExpandDims", "f[2,9] i32[]=-1", "f[2,9,1]", nil},
		{"ms.nchwc.ReorderInput", "f[1,32,5,5]", "f[1,32,5,5]", nil},
		{"ms.nchwc.ReorderInput", "f[1,24,5,5]", "f[1,≤32,5,5]", nil},
		{"ms.nchwc.ReorderOutput", "f[1,32,5,6]", "f[1,5,6,20]", with("channels", 20, "channels_last", 1)},
		{"ms.nchwc.Upsample", "f[1,16,5,5]", "f[1,16,10,15]", with("scales", []int64{1, 1, 2, 3})},
	},
	29: {
		{"Gemm", "f[2,5,3] f[7,5]", "f[2,3,7]", with("transA", 1, "transB", 1)},
		{"BitCast", "f[2,3]", "i32[2,3]", with("to", graph.Int32)},
		{"Pack", "u8[2,3]", "u8[2,2]", with("bits", 5)},
		{"Pack", "u8[11]", "u8[3]", with("radix", 3, "group_size", 5)},
		{"Unpack", "u8[2,2] i64[]=3", "u8[2,3]", with("bits", 5)},
		{"DequantizePacked", "u8[36]", "f[2,32]", with("format", "gguf:q4_0", "shape", []int64{2, 32})},
		{"GroupedMatMul", "f[5,4] f[3,6,4] i64[5,2]", "f[5,2,6]", with("transB", 1)},
		{"DFT", "f[1,6,2]", "f[1,10,1]", with("onesided", 1, "inverse", 1)},
	},
}

// outcome returns a model's outputs, or its error.
func outcome(t *testing.T, model []byte, o ops.Options) string {
	t.Helper()
	o.Kernels = kernel.Builtin
	inferred, err := ops.Infer(Read(t, model), o)
	if err != nil {
		return err.Error()
	}
	return describe(inferred.Graph.Outputs)
}

func TestOperators(t *testing.T) {
	for opset, cases := range operatorCases {
		for _, c := range cases {
			if got, want := outcome(t, c.model(opset), ops.Options{}), strings.ReplaceAll(c.want, "_ ", ""); got != want {
				t.Errorf("%s(%s) = %s, want %s", c.op, c.inputs, got, want)
			}
		}
	}
}
