package ops_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/kernel"
	. "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
	"github.com/memstat/memstat/internal/graph/ops"
)

// spell prints needs: a digit is the axis that is sliced, * is whole, # is sizes, and a window is kernel/stride-padding.
func spell(needs []ops.Need, err error) string {
	if err != nil {
		return "blocks"
	}
	var words []string
	for _, n := range needs {
		w := fmt.Sprintf("(%d/%d-%v)", n.Window.Kernel, n.Window.Stride, n.Window.Before)
		words = append(words, map[ops.Access]string{
			ops.Whole: "*", ops.Sizes: "#", ops.Sliced: fmt.Sprint(n.Axis), ops.Windowed: "window" + w, ops.Spread: "spread" + w,
		}[n.Access])
	}
	return strings.Join(words, ",")
}

func TestNeeds(t *testing.T) {
	// Each node is a line as in operators.txt, and has an answer for each axis of its output.
	for _, tt := range []struct{ node, want string }{
		{"17 Add | f[2,3,4] f[3,1] | y", "0,* 1,0 2,*"},
		{"6 Add broadcast=1 axis=0 | f[3,3] f[3] | y", "blocks blocks"},
		{"17 Softmax axis=1 | f[2,3,4] | y", "0 blocks 2"},
		{"11 Softmax axis=1 | f[2,3,4] | y", "0 blocks blocks"},
		{"17 LayerNormalization axis=1 | f[2,3,4] f[3,4] | y", "0,* blocks blocks"},
		{"17 BatchNormalization | f[2,3,3] f[3] f[3] f[3] f[3] | y", "0,*,*,*,* blocks 2,*,*,*,*"},
		{"17 BatchNormalization training_mode=1 | f[2,3] f[3] f[3] f[3] f[3] | y", "blocks blocks"},
		{"17 InstanceNormalization | f[2,3,4] f[3] f[3] | y", "0,*,* blocks blocks"},
		{"17 ReduceMean axes=[1] keepdims=0 | f[2,3,4] | y", "0 2"},
		{"17 ReduceMean axes=[0] | f[2,3] | y", "blocks 1"},
		{"17 CumSum | f[2,3] i64[]=0 | y", "blocks 1,*"},
		{"17 TopK | f[2,9] i64[1]=9 | y y", "0,* blocks"},
		{"17 DequantizeLinear axis=0 | i8[3,3] f[3] | y", "blocks 1,*"},
		{"17 DynamicQuantizeLinear | f[2,3] | y y y", "blocks blocks"},
		{"17 Dropout | f[2] f[]=0.5 b[]=1 | y", "blocks"},
		{"17 RandomUniformLike | f[2] | y", "blocks"},
		{"17 MatMul | f[2,3,4] f[2,4,5] | y", "0,0 1,* blocks"},
		{"17 MatMulInteger | u8[3,4] u8[4,5] u8[3] | y", "blocks blocks"},
		{"17 Gemm transA=1 | f[4,3] f[4,5] f[3,1] | y", "1,*,0 blocks"},
		{"17 Einsum equation=bqd,bkd->bqk | f[2,3,4] f[2,5,4] | y", "0,0 1,* *,1"},
		{"17 Conv strides=[2] pads=[1,1] | f[2,3,8] f[4,3,3] | y", "0,* blocks window(3/2-1),*"},
		{"17 ConvTranspose strides=[2] | f[2,3,8] f[3,4,2] | y", "0,* blocks spread(2/2-0),*"},
		{"17 MaxPool kernel_shape=[2] | f[2,3,8] | y y", "blocks blocks blocks"},
		{"17 Resize mode=linear | f[2,4,4] _ f[3]=1,2,1.5 | y", "0,*,* spread(6/2-2),*,* blocks"},
		{"17 Resize coordinate_transformation_mode=align_corners | f[2,4] _ _ i64[2]=2,8 | y", "0,*,*,# blocks"},
		{"17 Pad | f[2,3] i64[4]=0,1,0,2 | y", "0,* window(1/1-1),*"},
		{"17 Pad mode=reflect | f[2,3] i64[4]=0,1,0,2 | y", "0,* blocks"},
		{"17 Transpose perm=[1,2,0] | f[2,3,4] | y", "1 2 0"},
		{"17 Reshape | f[2,6,5] i64[4]=2,2,3,5 | y", "0,# blocks blocks 2,#"},
		{"17 Reshape | f[2,3] i64[2]=3,2 | y", "blocks blocks"},
		{"17 Squeeze | f[2,1] | y", "blocks"},
		{"17 Expand | f[2,1] i64[2]=2,3 | y", "0,# *,#"},
		{"17 Tile | f[2,3] i64[2]=1,2 | y", "0,* blocks"},
		{"17 Concat axis=1 | f[2,3] f[2,4] | y", "0,0 blocks"},
		{"17 Slice | f[2,3,4] i64[2]=0,0 i64[2]=9,3000000000 | y", "blocks 1,*,* 2,*,*"},
		{"17 Gather axis=1 | f[2,9,4] i64[5,6] | y", "0,* *,0 *,1 2,*"},
		{"17 Trilu | f[2,3,3] | y", "0 blocks blocks"},
		{"23 Attention | f[2,2,3,4] f[2,2,5,4] f[2,2,5,4] f[3,5] | y", "0,0,0,* blocks 2,*,*,0 blocks"},
		{"23 Attention is_causal=1 | f[2,2,3,4] f[2,2,3,4] f[2,2,3,4] | y", "0,0,0 blocks blocks blocks"},
		{"17 ms.Attention num_heads=2 | f[2,3,8] f[8,24] f[24] i32[4] | y", "blocks blocks blocks"},
	} {
		model, _ := single(tt.node)
		inferred, err := ops.Infer(Read(t, model), ops.Options{Kernels: kernel.Builtin})
		if err != nil {
			t.Errorf("%s: %v", tt.node, err)
			continue
		}
		n := inferred.Graph.Nodes[0]
		var got []string
		for axis := range n.Outputs[0].Shape {
			got = append(got, spell(inferred.Needs(n, axis)))
		}
		if got := strings.Join(got, " "); got != tt.want {
			t.Errorf("%s needs %s, want %s", tt.node, got, tt.want)
		}
	}
}

func TestLocateComparesExpressionsNotValues(t *testing.T) {
	env := dim.NewEnv()
	batch, rows := env.Symbol("batch", 4), env.Symbol("rows", 4)
	if axis, outer, ok := ops.Locate(dim.Shape{rows.Mul(batch), dim.Of(8)}, rows, batch); !ok || axis != 0 || outer != rows {
		t.Errorf("the batch of [rows, batch, 8] lies in axis %d after %v (found: %v), want axis 0 after the rows", axis, outer, ok)
	}
	if _, _, ok := ops.Locate(dim.Shape{rows, batch}, dim.One, batch); ok {
		t.Error("the batch of [batch, rows] was found in [rows, batch]")
	}
}
