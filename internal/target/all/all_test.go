package all

import (
	"testing"

	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/graph/tflite"
	tt "github.com/memstat/memstat/internal/graph/tflite/tflitetest"
	"github.com/memstat/memstat/internal/target"
)

func TestVariablesAreStateUnderEveryTarget(t *testing.T) {
	variable := tt.Tensor{Shape: []int32{1, 8}, Variable: true}
	file := tt.File(tt.Graph([]tt.Tensor{tt.Floats(1, 8), variable, tt.Floats(1, 8)}, tt.Op(tt.Add, 0, 1, 2)))
	m, err := tflite.Read(file)
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"plain", "openvino", "tflm"} {
		runtime, err := Lookup(name)
		if err != nil {
			t.Fatal(err)
		}
		p, err := target.Compile(t.Context(), m, target.Options{Runtime: runtime, Debug: &debugcaps.Config{}})
		if err != nil {
			t.Fatal(err)
		}
		if state := p.State.Peek().Hi; state != 32 || len(p.Regions) != 2 {
			t.Errorf("%s: %d bytes of state and %d regions, want 32 and 2", name, state, len(p.Regions))
		}
	}
}
