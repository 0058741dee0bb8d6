package openvino

import (
	"slices"
	"strings"
	"testing"

	"github.com/memstat/memstat/internal/graph"
	. "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
	"github.com/memstat/memstat/internal/graph/openvino"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/target"
)

// The verdicts are those of OpenVINO 2026.5.1.
func TestOperatorsWithNoRuleAreRejected(t *testing.T) {
	for operator, loads := range map[string]bool{
		"Relu":                          true,
		"Det":                           false,
		"ai.onnx.ml.Normalizer":         true,
		"ai.onnx.ml.Binarizer":          false,
		"com.microsoft.FastGelu":        true,
		"com.microsoft.Inverse":         false,
		"com.example.Voxelize":          false,
		"com.example.Normalize":         false,
		"com.example.Relu":              false,
		"org.openvinotoolkit.Normalize": true,
	} {
		file := Model(17, Input("x", graph.Float32, 4, 4), Node(operator, "x", "y"), TypedOutput("y", graph.Float32, 4, 4))
		why := forOpenVINO(t, Read(t, file), target.Options{}).Rejected
		name := operator[strings.LastIndex(operator, ".")+1:]
		if loads && why != "" || !loads && !strings.Contains(why, name+" node") {
			t.Errorf("%s: loads is %v, but the reason is %q", operator, loads, why)
		}
	}
}

func TestLayersOfNoOperationSetAreRejected(t *testing.T) {
	const port = `<output><port id="1" precision="FP32"><dim>4</dim></port></output>`
	for layer, loads := range map[string]bool{
		`type="ReLU" version="opset1"`:     true,
		`type="Histc" version="opset17"`:   true,
		`type="ReLU" version="extension"`:  false,
		`type="Voxelize" version="opset1"`: false,
	} {
		m, err := openvino.Read([]byte(`<net version="11"><layers>
			<layer id="0" type="Parameter" version="opset1">`+port+`</layer>
			<layer id="1" `+layer+`><input><port id="0"/></input>`+port+`</layer>
			<layer id="2" type="Result" version="opset1"><input><port id="0"/></input></layer></layers><edges>
			<edge from-layer="0" from-port="1" to-layer="1" to-port="0"/>
			<edge from-layer="1" from-port="1" to-layer="2" to-port="0"/></edges></net>`), "")
		if err != nil {
			t.Fatal(err)
		}
		if why := forOpenVINO(t, m, target.Options{}).Rejected; loads != (why == "") {
			t.Errorf("%s: loads is %v, but the reason is %q", layer, loads, why)
		}
	}
}

// The verdicts are those of OpenVINO 2026.5.1, which loads each of these once its sizes are fixed.
func TestRanksThatVaryAreRejected(t *testing.T) {
	squeezeIfOne := func(axis string) []Part {
		return []Part{
			Node("Shape", "x", "s"), Node("Gather", "s "+axis, "g"), Node("Equal", "g 1", "c"),
			Node("If", "c", "y",
				"then_branch", Graph(Node("Squeeze", "x "+axis, "p"), Output("p")),
				"else_branch", Graph(Node("Identity", "x", "q"), Output("q"))),
		}
	}
	ones := []Part{Node("Shape", "x", "s"), Node("Slice", "s 0 1", "b"), Node("Expand", "1 b", "ones")}
	for name, tt := range map[string]struct {
		nodes   []Part
		culprit string // empty if it loads
	}{
		"a squeeze of all axes":      {[]Part{Node("Squeeze", "x", "y")}, "Squeeze node"},
		"a squeeze of named axes":    {[]Part{Node("Squeeze", "x 1", "y")}, ""},
		"a squeeze that is not read": {[]Part{Node("Squeeze", "x", "s"), Node("Relu", "x", "y")}, ""},
		"a shape of free length":     {append(ones, Node("ConstantOfShape", "ones", "y")), "ConstantOfShape node"},
		"a test of a free axis":      {squeezeIfOne("0"), "If node"},
		"a test of a fixed axis":     {squeezeIfOne("1"), ""},
	} {
		shared := []Part{Input("x", graph.Float32, "batch", 1, 4), Ints("0", 0), Ints("1", 1), Output("y")}
		m := Read(t, Model(18, slices.Concat(shared, tt.nodes)...))
		for _, batch := range []int64{1, 2} {
			sizes := ops.Options{Dims: map[string]int64{"batch": batch}}
			why := forOpenVINO(t, m, target.Options{Sizes: sizes}).Rejected
			if (why == "") != (tt.culprit == "") || !strings.Contains(why, tt.culprit) {
				t.Errorf("%s at batch %d: the reason is %q, want %q", name, batch, why, tt.culprit)
			}
			sizes.Static = true
			if why := forOpenVINO(t, m, target.Options{Sizes: sizes}).Rejected; why != "" {
				t.Errorf("%s with fixed sizes: %s", name, why)
			}
		}
	}

	merged := Model(18, Input("x", graph.Float32, 2, 4), Input("cached", graph.Bool), Output("y"),
		Node("If", "cached", "y",
			"then_branch", Graph(Zeros("empty", graph.Float32, 0, 4), Output("empty")),
			"else_branch", Graph(Node("Relu", "x", "q"), Output("q"))))
	if why := forOpenVINO(t, Read(t, merged), target.Options{}).Rejected; !strings.Contains(why, "If node") {
		t.Errorf("for a branch that gives an empty constant, the reason is %q", why)
	}

	m := Read(t, Model(18, ShapelessInput("x", graph.Float32), Node("Relu", "x", "y"), Output("y")))
	sizes := ops.Options{Shapes: []ops.ShapeOverride{{Tensor: "x", Shape: []int64{2, 3}}}}
	if why := forOpenVINO(t, m, target.Options{Sizes: sizes}).Rejected; !strings.Contains(why, `input "x"`) {
		t.Errorf("for an input with no shape, the reason is %q", why)
	}
}

// The verdicts are those of OpenVINO 2026.5.1.
func TestPackedWeightsMustBeStored(t *testing.T) {
	for weights, loads := range map[string]bool{"w": true, "same": true, "reshaped": false} {
		file := Model(18, Input("x", graph.Float32, 1, 32), Output("y"),
			Zeros("w", graph.Uint8, 4, 1, 16), Zeros("scales", graph.Float32, 4), Ints("shape", 4, 1, 16),
			Node("Identity", "w", "same"), Node("Reshape", "w shape", "reshaped"),
			Node("com.microsoft.MatMulNBits", "x "+weights+" scales", "y", "K", 32, "N", 4, "bits", 4, "block_size", 32))
		if why := forOpenVINO(t, Read(t, file), target.Options{}).Rejected; loads != (why == "") {
			t.Errorf("%s: loads is %v, but the reason is %q", weights, loads, why)
		}
	}
}
