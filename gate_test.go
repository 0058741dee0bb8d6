package memstat_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/memstat/memstat"
	"github.com/memstat/memstat/internal/graph/executorch/ptetest"
	"github.com/memstat/memstat/internal/graph/onnx/random"
	tt "github.com/memstat/memstat/internal/graph/tflite/tflitetest"
	"github.com/memstat/memstat/stats"
)

// anyModel returns a file of any format. Some do not load on their own runtime, and some have a delegate that is not counted.
func anyModel(r *rand.Rand) (name string, data []byte) {
	size := 1 + r.Int32N(5000)
	switch r.IntN(6) {
	case 0:
		x := tt.Tensor{Type: []int8{tt.Float32, tt.Int64}[r.IntN(2)], Shape: []int32{size}}
		return "m.tflite", tt.File(tt.Graph([]tt.Tensor{x, x}, tt.Op(tt.Relu, 0, 1)))
	case 1:
		steps := []ptetest.Instruction{ptetest.Op("relu", 0, 1, 1), ptetest.Delegate("Vendor", 0, 1)}
		values := []ptetest.Value{ptetest.At(0, 64), ptetest.At(64, 64)}
		return "m.pte", ptetest.File(ptetest.Forward(128, values, steps[r.IntN(2)]))
	}
	return "m.onnx", random.Model(r.Uint64())
}

// TestNoWrongYes holds every target to what any report promises.
func TestNoWrongYes(t *testing.T) {
	r := rand.New(rand.NewPCG(21, 1))
	answers := map[stats.Answer]int{}
	for range 60 {
		name, data := anyModel(r)
		m, err := memstat.OpenBytes(name, data)
		if err != nil {
			t.Fatal(err)
		}
		dims := map[string]int64{}
		for _, dim := range m.Dims() {
			dims[dim] = random.Dims()[dim]
		}
		for _, target := range memstat.Targets() {
			o := memstat.Options{Target: target.Name, Dims: dims, Streams: 1 + r.IntN(3), SkipAdvice: true}
			o.Traffic = []string{"mixed", "fixed"}[r.IntN(2)]
			o.Planner = []string{"runtime", "best"}[r.IntN(2)]
			o.RAM = new(int64(1) << (8 + r.IntN(24)))
			c, err := m.CompileContext(t.Context(), o)
			if err != nil { // not every runtime takes every format
				continue
			}
			first := report(t, c)
			answers[first.Gate.Answer]++
			checkPromises(t, first, *o.RAM)
			checkReplay(t, r, c, first)
		}
	}
	if len(answers) != 3 {
		t.Errorf("the models gave only the answers %v", answers)
	}
}

func checkPromises(t *testing.T, r *stats.Report, allowed int64) {
	t.Helper()
	var allowances int64
	for _, a := range r.RAM.Allowances {
		allowances += a.Bytes
	}
	if r.RAM.LimitBytes != r.RAM.Bytes+allowances || allowances < 0 || r.RAM.RestBytes > r.RAM.Bytes {
		t.Errorf("%s on %s: the figures do not add up: %+v", r.File, r.Target, r.RAM)
	}
	mayPass := *r.Loads && r.RAM.NotCounted == nil && r.Warnings == nil && r.RAM.LimitBytes <= allowed
	if passes := r.Gate.Answer == stats.Yes; passes != mayPass {
		t.Errorf("%s on %s in %d bytes: %+v, with loads %v and %+v", r.File, r.Target, allowed, r.Gate, *r.Loads, r.RAM)
	}
}

// checkReplay goes on to other sizes, at none of which the process's peak may fall.
func checkReplay(t *testing.T, r *rand.Rand, c *memstat.Compiled, before *stats.Report) {
	t.Helper()
	for range 3 {
		dims := map[string]int64{}
		for _, name := range slices.Sorted(maps.Keys(before.Dims)) {
			dims[name] = 1 + r.Int64N(64)
		}
		if c.Replay(dims) != nil { // the graph does not take them
			continue
		}
		now := report(t, c)
		if now.RAM.Bytes < before.RAM.Bytes || now.RAM.LimitBytes < before.RAM.LimitBytes {
			t.Errorf("%s on %s: from %v to %v the RAM fell from %+v to %+v", now.File, now.Target, before.Dims, dims, before.RAM, now.RAM)
		}
		before = now
	}
}
