package tflm

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/tflite"
	tt "github.com/memstat/memstat/internal/graph/tflite/tflitetest"
	"github.com/memstat/memstat/internal/process"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/stats"
)

// served returns what one interpreter is charged under a library, or under none that is named.
func served(t *testing.T, file []byte, kernels string) (target.Usage, stats.RAM) {
	t.Helper()
	p, err := compileWith(file, kernels, false)
	if err != nil || p.Rejected != "" {
		t.Fatal(err, p.Rejected)
	}
	plan, err := p.runtimePlan()
	if err != nil {
		t.Fatal(err)
	}
	held := target.Held{Activations: stats.Figure{Bytes: plan.Size}}
	usage, err := p.Serve(t.Context(), target.Request{Binding: p.Env.Binding(), Streams: 1, Held: held})
	if err != nil {
		t.Fatal(err)
	}
	return usage, process.RAMOf(usage.Bill, 1)
}

// dominated are models in which one thing takes most of the arena.
func dominated() map[string][]byte {
	one := f32.of(1)
	pieces := slices.Repeat([]tt.Tensor{one}, 400)
	return map[string][]byte{
		"tensors":  op(f32.of(4096), f32.of(4096)).file("RELU"),
		"scratch":  op(i8.of(2, 4096), tt.Ints(0), i8.of(4096)).with(27, false).file("MEAN"),
		"state":    op(f32.variable(8192), tt.Ints(0), one).with(27, false).file("SUM"),
		"copies":   op(f32.of(1, 128), f32.constant(128, 64), f32.of(1, 64)).with(101, false, false).file("BATCH_MATMUL"),
		"channels": op(i8.of(1, 1, 1, 1), i8.constant(4096, 1, 1, 1), absent, i8.of(1, 1, 1, 4096)).with(1, same, 1, 1).file("CONV_2D"),
		"borrowed": tt.File(tt.Graph(pieces, tt.Op(tt.Relu, 0, 399))),
		"library":  op(i8.of(1, 1, 1, 512), i8.constant(1, 5, 5, 512), absent, i8.of(1, 1, 1, 1)).with(1, same, 1, 1).file("CONV_2D"),
	}
}

func TestArenaHolds(t *testing.T) {
	// What 64-bit builds used once they had started, and the least arena in which they did.
	type recorded struct{ used, least int64 }
	real := map[string]map[string]recorded{
		"borrowed": {"reference": {16480, 38960}, "cmsis-nn": {16480, 38960}},
		"channels": {"reference": {37600, 37600}, "cmsis-nn": {37600, 37600}},
		"copies":   {"reference": {34192, 34192}, "cmsis-nn": {34208, 34208}},
		"library":  {"reference": {1280, 1296}, "cmsis-nn": {52480, 52480}},
		"scratch":  {"reference": {29376, 29376}, "cmsis-nn": {29376, 29376}},
		"state":    {"reference": {33344, 33744}, "cmsis-nn": {33344, 33744}},
		"tensors":  {"reference": {33328, 33328}, "cmsis-nn": {33328, 33328}},
	}
	for name, file := range dominated() {
		_, open := served(t, file, "")
		for kernels, want := range real[name] {
			_, ram := served(t, file, kernels)
			if over := ram.Bytes - want.used; over < 0 || over > mostOver {
				t.Errorf("%s with %s: the RAM is %d, and the build used %d", name, kernels, ram.Bytes, want.used)
			}
			// The recording allocator and an unaligned array must fit too.
			if spare := ram.LimitBytes - want.least; spare < 288+microAlign || spare > 1024 {
				t.Errorf("%s with %s: the arena is %d, and the build needs %d", name, kernels, ram.LimitBytes, want.least)
			}
			if open.LimitBytes < ram.LimitBytes || kernels == "reference" && open.Bytes != ram.Bytes {
				t.Errorf("%s: with no library named, the RAM is %d and the arena %d; with %s they are %d and %d",
					name, open.Bytes, open.LimitBytes, kernels, ram.Bytes, ram.LimitBytes)
			}
		}
	}
}

func TestArenaIsForEveryLibraryThatRunsTheModel(t *testing.T) {
	grouped := op(i8.of(1, 8, 8, 64), i8.constant(2, 3, 3, 32), absent, i8.of(1, 8, 8, 2)).with(1, same, 1, 1)
	uneven := op(i8.of(1, 8, 9, 16), i8.constant(1, 3, 3, 16), i8.bias(16), i8.of(1, 4, 5, 16)).with(2, same, 2, 2, 1)
	for name, c := range map[string]struct {
		file      []byte
		libraries string
	}{
		"all":     {dominated()["library"], "reference cmsis-nn cmsis-nn-mve esp-nn"},
		"grouped": {grouped.file("CONV_2D"), "reference cmsis-nn cmsis-nn-mve"},
		"uneven":  {uneven.file("DEPTHWISE_CONV_2D"), "reference cmsis-nn cmsis-nn-mve"},
	} {
		want := map[string]int64{}
		var largest int64
		for kernels := range strings.FieldsSeq(c.libraries) {
			usage, ram := served(t, c.file, kernels)
			if len(usage.Allowances) > 0 {
				t.Errorf("%s: naming %s leaves the allowances %v", name, kernels, usage.Allowances)
			}
			want[arenaWith+kernels] = ram.LimitBytes
			largest = max(largest, ram.LimitBytes)
		}
		usage, ram := served(t, c.file, "")
		got := map[string]int64{}
		for _, f := range usage.Extras {
			if strings.HasPrefix(f.Name, arenaWith) {
				got[f.Name] = f.Bytes
			}
		}
		if diff := cmp.Diff(want, got); diff != "" || ram.LimitBytes != largest || len(usage.Allowances) != 1 {
			t.Errorf("%s: the arena is %d, want %d, with one allowance (-want +got):\n%s", name, ram.LimitBytes, largest, diff)
		}
	}
}

func TestOtherFormatsDoNotLoad(t *testing.T) {
	m, err := tflite.Read(dominated()["tensors"])
	if err != nil {
		t.Fatal(err)
	}
	m.Format = graph.ONNX
	p, err := target.Compile(t.Context(), m, target.Options{Runtime: Runtime, Debug: &debugcaps.Config{}})
	if err != nil || !strings.Contains(p.Rejected, "only TFLite") || len(p.Regions) != 2 {
		t.Errorf("an ONNX model has %d regions, and is rejected with %q (%v)", len(p.Regions), p.Rejected, err)
	}
}
