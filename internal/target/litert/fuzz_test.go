package litert_test

import (
	"testing"

	"github.com/memstat/memstat"
)

// FuzzLower starts from models that reach every kernel's rule, whose operands a file may leave out or misshape.
func FuzzLower(f *testing.F) {
	for _, build := range models() {
		if data := fileOf(build); len(data) < 16<<10 {
			f.Add(data)
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := memstat.OpenBytes("model.tflite", data)
		if err != nil {
			return
		}
		defer m.Close()
		for _, delegate := range []string{"none", "xnnpack"} {
			settings := map[string]string{"delegate": delegate, "threads": "2"}
			c, err := m.Compile(memstat.Options{Target: "litert", Settings: settings})
			if err != nil {
				continue
			}
			if r, err := c.Totals(); err == nil && (r.RAM.Bytes <= 0 || r.RAM.LimitBytes < r.RAM.Bytes) {
				t.Errorf("the RAM is %+v", r.RAM)
			}
		}
	})
}
