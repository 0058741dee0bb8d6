package litert_test

import (
	"math/rand/v2"
	"testing"

	"github.com/memstat/memstat/internal/graph/tflite"
	tt "github.com/memstat/memstat/internal/graph/tflite/tflitetest"
	"github.com/memstat/memstat/internal/report"
	"github.com/memstat/memstat/internal/target"
)

// FuzzLower starts from models that reach every kernel's rule, whose operands a file may leave out or misshape.
func FuzzLower(f *testing.F) {
	for _, build := range models() {
		if data := fileOf(build); len(data) < 16<<10 {
			f.Add(data)
		}
	}
	f.Fuzz(checkAnswers)
}

// checkAnswers holds that a file gets an error, or else a limit that is at least its RAM.
func checkAnswers(t *testing.T, file []byte) {
	if _, err := tflite.Read(file); err != nil {
		return
	}
	for _, delegate := range []string{"none", "xnnpack"} {
		p, err := question{delegate: delegate, threads: "2"}.compile(t, file)
		if err != nil {
			continue
		}
		if ram, err := report.RAM(t.Context(), p, 1, target.Traffic{}); err == nil && (ram.Bytes <= 0 || ram.LimitBytes < ram.Bytes) {
			t.Errorf("the RAM is %+v", ram)
		}
	}
}

// Nothing holds a file's operands to its operators, so each gets some that are missing, empty, huge or of any type.
func TestEveryOperatorSurvivesAnyOperands(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	operand := func() tt.Tensor {
		types := []int8{tt.Float32, tt.Float32, tt.Float32, tt.Int8, tt.Int16, tt.Int32, tt.Int4, tt.String, tt.Resource}
		x := tt.Tensor{Type: types[r.IntN(len(types))], Shape: make([]int32, r.IntN(6)), Scales: []float32{1}}
		for i := range x.Shape {
			x.Shape[i] = []int32{0, 1, 1, 2, 2, 3, 3, 1 << 20}[r.IntN(8)]
		}
		return x
	}
	for code := range tflite.Op("STABLEHLO_CASE").Code() + 1 {
		for range 8 {
			var b builder
			o := tt.Operator{Code: code, Options: tt.Table{1: r.Int32N(3), 2: r.Int32N(3)}}
			for range r.IntN(5) {
				if x := operand(); r.IntN(2) == 0 {
					o.Inputs = append(o.Inputs, b.inputOf(x))
				} else {
					x.Data = make([]byte, 64)
					o.Inputs = append(o.Inputs, []int32{b.add(x), b.add(x), absent}[r.IntN(3)])
				}
			}
			for range r.IntN(3) {
				o.Outputs = append(o.Outputs, b.add(operand()))
			}
			b.Operators, b.Outputs = []tt.Operator{o}, o.Outputs
			checkAnswers(t, b.file())
		}
	}
}
