package openvino

import (
	"strings"
	"testing"

	"github.com/memstat/memstat/internal/graph"
	. "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
	"github.com/memstat/memstat/internal/target"
)

// The verdicts are those of OpenVINO 2026.5.1.
func TestOperatorsWithNoRuleAreRejected(t *testing.T) {
	for operator, loads := range map[string]bool{
		"Relu":                   true,
		"Det":                    false,
		"ai.onnx.ml.Normalizer":  true,
		"ai.onnx.ml.Binarizer":   false,
		"com.microsoft.FastGelu": true,
		"com.microsoft.Inverse":  false,
	} {
		file := Model(17, Input("x", graph.Float32, 4, 4), Node(operator, "x", "y"), Output("y"))
		why := forOpenVINO(t, Read(t, file), target.Options{}).Rejected
		name := operator[strings.LastIndex(operator, ".")+1:]
		if loads && why != "" || !loads && !strings.Contains(why, name+" node") {
			t.Errorf("%s: loads is %v, but the reason is %q", operator, loads, why)
		}
	}
}
