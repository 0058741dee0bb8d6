package tflite

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/debugcaps"
	lite "github.com/memstat/memstat/internal/graph/tflite"
	"github.com/memstat/memstat/internal/graph/tflite/tflitetest"
	"github.com/memstat/memstat/internal/report"
	"github.com/memstat/memstat/internal/shrink"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/internal/target/tflm"
	"github.com/memstat/memstat/memplan/pack"
	"github.com/memstat/memstat/stats"
)

var sameNumbers = cmp.Comparer(slices.Equal[[]float64])

// compile compiles a file for TFLite Micro, with settings such as "kernels=reference".
func compile(t testing.TB, file []byte, settings ...string) *target.Program {
	t.Helper()
	m, err := lite.Read(file)
	if err != nil {
		t.Fatal(err)
	}
	o := target.Options{Runtime: tflm.Runtime, Debug: &debugcaps.Config{}, Given: map[string]string{}}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		o.Given[name] = value
	}
	p, err := target.Compile(t.Context(), m, o)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func measure(ctx context.Context, p *target.Program) (stats.RAM, error) {
	return report.RAM(ctx, p, 1, target.Traffic{})
}

func ramOf(t testing.TB, file []byte, settings ...string) stats.RAM {
	t.Helper()
	ram, err := measure(t.Context(), compile(t, file, settings...))
	if err != nil {
		t.Fatal(err)
	}
	return ram
}

// A result is a copy with its bytes, or else only the floor.
type result struct {
	*shrink.Copy
	file  []byte
	floor string
}

var usual = shrink.Options{MaxExtraWork: 10}

func shrunk(t testing.TB, file []byte, o shrink.Options, settings ...string) result {
	t.Helper()
	job := &shrink.Job{Options: o, File: file, Program: compile(t, file, settings...), Measure: measure}
	job.Before = ramOf(t, file, settings...)
	outcome, err := Shrink(t.Context(), job)
	if err != nil {
		t.Fatal(err)
	}
	r := result{Copy: job.Choose(outcome.Copies), floor: outcome.Floor}
	if r.Copy != nil {
		var out bytes.Buffer
		if err := r.Write(&out); err != nil {
			t.Fatal(err)
		}
		r.file = out.Bytes()
	}
	return r
}

func (r result) says(text string) bool {
	return strings.Contains(strings.Join(slices.Concat(r.Changes, r.Notes), " "), text)
}

func TestCopiesComputeTheSameInTheirArena(t *testing.T) {
	const networks = 30
	looped := 0
	for seed := range uint64(networks) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			settings := [][]string{nil, {"kernels=reference"}}[seed%2]
			file := randomNetwork(seed, 96, 48)
			r := shrunk(t, file, shrink.Options{MaxExtraWork: 50}, settings...)
			if r.Copy == nil {
				return
			}
			if r.says("as a loop") {
				looped++
			}
			if !cmp.Equal(compute(t, file), compute(t, r.file), sameNumbers) {
				t.Errorf("the copy gives other outputs: %q", r.Changes)
			}
			if diff := cmp.Diff(r.RAM, ramOf(t, r.file, settings...)); diff != "" {
				t.Errorf("a report on the copy (-promised +got):\n%s", diff)
			}
			verdict, err := compile(t, r.file).Lowered.(target.FilePlanner).Verify(t.Context(), pack.NoCapacity)
			if err != nil || !verdict.Valid {
				t.Errorf("the verdict is %+v, with the error %v", verdict, err)
			}
			if settings != nil {
				return
			}
			for _, library := range tflm.Runtime.Setting(kernelsSetting).Values() {
				with := kernelsSetting + "=" + library
				if rejected := compile(t, r.file, with).Rejected; rejected != "" && compile(t, file, with).Rejected == "" {
					t.Errorf("with %s only the original loads: %s", with, rejected)
				} else if before, after := ramOf(t, file, with), ramOf(t, r.file, with); after.LimitBytes > before.LimitBytes {
					t.Errorf("with %s the arena grows from %d to %d", with, before.LimitBytes, after.LimitBytes)
				}
			}
		})
	}
	if looped < networks/3 {
		t.Errorf("only %d of %d copies have a loop", looped, networks)
	}
}

// bottlenecks returns a network whose widest images lie between narrow ones, as MobileNetV2's do.
func bottlenecks(element int8) []byte {
	b := newBuilder(0, element)
	x := b.conv(b.input(1, 64, 64, 3), square(same, 3, 2), 8)
	for _, stride := range []int32{1, 2, 1} {
		x = b.conv(b.depthwise(b.conv(x, square(same, 1, 1), 48), square(same, 3, stride)), square(same, 1, 1), 8)
	}
	b.Outputs = []int32{x}
	return tflitetest.File(b.Subgraph)
}

func TestWhatACopySays(t *testing.T) {
	r := shrunk(t, bottlenecks(tflitetest.Int8), usual)
	for _, want := range []string{
		"as a loop over rows", "bytes more flash", "safe with any kernel library",
		"must also register ADD, CONCATENATION, DYNAMIC_UPDATE_SLICE, GATHER, LESS, SLICE, SPLIT_V, WHILE.",
	} {
		if !r.says(want) {
			t.Errorf("%q and %q lack %q", r.Changes, r.Notes, want)
		}
	}
	if r := shrunk(t, bottlenecks(tflitetest.Float32), usual); !strings.Contains(r.floor, "exported with an int8 input") {
		t.Errorf("the floor of a float input is %q", r.floor)
	}
}

// CMSIS-NN's dense layer on an image asserts that four requests for scratch came before its own. Loops move those after it.
func TestACopyTripsNoAssertionThatItsOriginalPassed(t *testing.T) {
	network := func(convolutions int) []byte {
		b := newBuilder(0, tflitetest.Int8)
		x := b.input(1, 64, 64, 4)
		for i := range convolutions {
			x = b.conv(x, square(same, 3, 1), []int32{32, 4}[i%2])
		}
		weights := b.filter(1, 1, 2, 4)
		b.Tensors[weights].Shape = []int32{2, 4}
		b.Outputs = []int32{b.add(lite.FullyConnected, tflitetest.Table{2: true}, x, weights, b.image(1, 64, 64, 2))}
		return tflitetest.File(b.Subgraph)
	}
	needsNDEBUG := func(file []byte, settings ...string) bool {
		return strings.Contains(strings.Join(compile(t, file, settings...).Notes, " "), "NDEBUG")
	}
	hasLoop := func(r result) bool { return r.Copy != nil && r.says("as a loop over rows") }

	early, late := network(2), network(4)
	if !needsNDEBUG(early) || needsNDEBUG(early, "kernels=reference") || needsNDEBUG(late) {
		t.Error("only the layer that follows two convolutions trips the assertion, and only under CMSIS-NN")
	}
	if !hasLoop(shrunk(t, early, usual, "kernels=cmsis-nn")) || !hasLoop(shrunk(t, late, usual, "kernels=reference")) {
		t.Error("a copy that changes nothing for the assertion has no loop")
	}
	for _, settings := range [][]string{nil, {"kernels=cmsis-nn"}} {
		if r := shrunk(t, late, usual, settings...); r.Copy != nil && needsNDEBUG(r.file, settings...) {
			t.Errorf("with %q the copy trips it: %q", settings, r.Changes)
		}
	}
}

func TestASecondSignatureIsNamedAsTheFloor(t *testing.T) {
	b := newBuilder(0, tflitetest.Int8)
	b.Outputs = []int32{b.conv(b.conv(b.input(1, 64, 64, 1), square(same, 3, 1), 32), square(same, 3, 1), 1)}
	if r := shrunk(t, tflitetest.File(b.Subgraph, b.Subgraph), usual, onABoard...); !strings.Contains(r.floor, "with one signature") {
		t.Errorf("the floor is %q", r.floor)
	}
}

func TestTheCapAndTheRAMChooseTheCopy(t *testing.T) {
	file := bottlenecks(tflitetest.Int8)
	const settings = "kernels=reference"
	smallest := shrunk(t, file, usual, settings)
	if before := ramOf(t, file, settings); smallest.RAM.Bytes > before.Bytes/3 || smallest.ExtraWork > usual.MaxExtraWork {
		t.Errorf("the copy takes %d bytes of %d, for %.1f%% more work", smallest.RAM.Bytes, before.Bytes, smallest.ExtraWork)
	}
	free := shrunk(t, file, shrink.Options{}, settings)
	if free.ExtraWork > 0 || free.RAM.Bytes <= smallest.RAM.Bytes {
		t.Errorf("with a cap of 0, the copy takes %d bytes for %.1f%% more work", free.RAM.Bytes, free.ExtraWork)
	}
	ram := smallest.RAM.LimitBytes * 3 / 2
	cheap := shrunk(t, file, shrink.Options{MaxExtraWork: 10, RAM: &ram}, settings)
	if cheap.RAM.LimitBytes > ram || cheap.ExtraWork >= smallest.ExtraWork {
		t.Errorf("for %d bytes, the copy takes %d for %.1f%% more work", ram, cheap.RAM.LimitBytes, cheap.ExtraWork)
	}
}

// A transposed convolution keeps a sum of four bytes for each of its results, which is most of this network's arena.
func TestADecoderRunsOnBandsThatSuitTheCap(t *testing.T) {
	b := newBuilder(0, tflitetest.Int8)
	x := b.conv(b.input(1, 64, 64, 4), square(same, 5, 1), 8)
	out := []int32{1, 128, 128, 2}
	options := tflitetest.Table{0: same, 1: int32(2), 2: int32(2)}
	b.Outputs = []int32{b.add(lite.TransposeConv, options, b.ints(out...), b.filter(2, 4, 4, 8), x, b.image(out...))}
	file := tflitetest.File(b.Subgraph)
	r := shrunk(t, file, usual, "kernels=reference")
	if before := ramOf(t, file, "kernels=reference"); r.RAM.Bytes > before.Bytes/2 {
		t.Errorf("the copy takes %d bytes of %d: %q", r.RAM.Bytes, before.Bytes, r.Changes)
	}
	if !cmp.Equal(compute(t, file), compute(t, r.file), sameNumbers) {
		t.Error("the copy gives other outputs")
	}
}

func TestAGlobalPoolEndsALoop(t *testing.T) {
	for seed := range uint64(8) {
		b := newBuilder(seed, []int8{tflitetest.Int8, tflitetest.Float32}[seed%2])
		b.Outputs = []int32{b.globalPool(b.conv(b.input(1, 40, 24, 1), square(same, 3, 1), 96))}
		file := tflitetest.File(b.Subgraph)
		r := shrunk(t, file, usual)
		if before := ramOf(t, file); r.Copy == nil || r.RAM.Bytes > before.Bytes/2 {
			t.Fatalf("network %d: the copy of %d bytes is %+v", seed, before.Bytes, r.Copy)
		}
		if !cmp.Equal(compute(t, file), compute(t, r.file), sameNumbers) {
			t.Errorf("network %d: the copy gives other outputs", seed)
		}
	}
}

func TestShrinkingAgainDoesNoHarm(t *testing.T) {
	file := bottlenecks(tflitetest.Int8)
	want := compute(t, file)
	first := shrunk(t, file, shrink.Options{MaxExtraWork: 2})
	for _, settings := range [][]string{nil, {"kernels=reference"}} {
		again := shrunk(t, first.file, usual, settings...)
		if again.Copy != nil && !cmp.Equal(want, compute(t, again.file), sameNumbers) {
			t.Errorf("with %q, the second copy gives other outputs", settings)
		}
	}
}

func TestFoldPads(t *testing.T) {
	for name, tt := range map[string]struct {
		size, stride int32
		amounts      []int32
		alsoOutput   bool
		folded       int
	}{
		"as SAME pads":                          {8, 1, []int32{1, 1, 1, 1}, false, 1},
		"as SAME pads an even size by stride 2": {8, 2, []int32{0, 1, 0, 1}, false, 1},
		"as SAME pads an odd size by stride 2":  {9, 2, []int32{1, 1, 1, 1}, false, 1},
		"with a row that is never read":         {9, 2, []int32{1, 2, 1, 1}, false, 1},
		"a row early":                           {8, 2, []int32{1, 1, 1, 1}, false, 0},
		"with a further row of output":          {8, 1, []int32{1, 2, 1, 1}, false, 0},
		"only the height":                       {8, 1, []int32{1, 1, 0, 0}, false, 0},
		"whose result is an output":             {8, 1, []int32{1, 1, 1, 1}, true, 0},
	} {
		b := newBuilder(0, tflitetest.Int8)
		padded := b.pad(b.input(1, tt.size, tt.size, 2), tt.amounts...)
		b.Outputs = []int32{b.conv(padded, square(valid, 3, tt.stride), 2), b.depthwise(padded, square(valid, 3, tt.stride))}
		if tt.alsoOutput {
			b.Outputs = append(b.Outputs, padded)
		}
		file := tflitetest.File(b.Subgraph)
		patch, folded := newNetwork(&compile(t, file).Inferred).foldPads()
		patched, err := patch.ApplyTo(file)
		if err != nil {
			t.Fatal(err)
		}
		if isSame := cmp.Equal(compute(t, file), compute(t, patched), sameNumbers); folded != tt.folded || !isSame {
			t.Errorf("%s: folded %d, want %d; the same outputs: %v", name, folded, tt.folded, isSame)
		}
	}
}

func TestFoldingSuitsEveryLibrary(t *testing.T) {
	b := newBuilder(0, tflitetest.Int8)
	b.Outputs = []int32{b.depthwise(b.pad(b.input(1, 32, 33, 16), 0, 1, 1, 1), square(valid, 3, 2))}
	if _, folded := newNetwork(&compile(t, tflitetest.File(b.Subgraph)).Inferred).foldPads(); folded > 0 {
		t.Error("a depthwise convolution is padded at the left and not at the top, which ESP-NN cannot run")
	}
}

func TestACopyIsReorderedWhereThatSaves(t *testing.T) {
	// Two wide images are made before either is narrowed. No loop can take a SUM.
	b := newBuilder(0, tflitetest.Int8)
	x := b.input(1, 32, 32, 1)
	for _, wide := range []int32{b.conv(x, square(same, 1, 1), 32), b.conv(x, square(same, 1, 1), 32)} {
		b.Outputs = append(b.Outputs, b.add(lite.Sum, tflitetest.Table{0: true}, wide, b.ints(1, 2), b.image(1, 1, 1, 32)))
	}
	file := tflitetest.File(b.Subgraph)
	r := shrunk(t, file, usual, "kernels=reference")
	if !r.says("another order") || r.says("as a loop") || !strings.Contains(r.floor, "SUM that makes 1×1×1×32, which cannot run") {
		t.Errorf("the changes are %q, and the floor %q", r.Changes, r.floor)
	}
	if !cmp.Equal(compute(t, file), compute(t, r.file), sameNumbers) {
		t.Error("the copy gives other outputs")
	}
}

func TestAnImageOfFreeHeightStaysWhole(t *testing.T) {
	b := newBuilder(0, tflitetest.Int8)
	b.Outputs = []int32{b.conv(b.conv(b.input(1, 64, 64, 1), square(same, 3, 1), 32), square(same, 3, 1), 1)}
	b.Tensors[b.Inputs[0]].Signature = []int32{1, -1, 64, 1}
	if r := shrunk(t, tflitetest.File(b.Subgraph), usual); r.Copy != nil && r.says("as a loop") {
		t.Errorf("the changes are %q", r.Changes)
	}
}

func TestAdviceIsGivenOnlyWhereLoopsPay(t *testing.T) {
	file := bottlenecks(tflitetest.Int8)
	if advice := Advise(t.Context(), compile(t, file), stats.RAM{}); len(advice) != 1 || advice[0].Verb != "shrink" {
		t.Errorf("the advice is %+v", advice)
	}
	if advice := Advise(t.Context(), compile(t, shrunk(t, file, usual).file), stats.RAM{}); advice != nil {
		t.Errorf("the advice for a copy is %+v", advice)
	}
	advised := 0
	for seed := range uint64(8) {
		file := randomNetwork(seed, 96, 48)
		if Advise(t.Context(), compile(t, file), stats.RAM{}) == nil {
			continue
		}
		if advised++; shrunk(t, file, usual).Copy == nil {
			t.Errorf("network %d has advice, but no copy", seed)
		}
	}
	if advised == 0 {
		t.Error("no random network has advice")
	}
}

func FuzzShrink(f *testing.F) {
	f.Add(bottlenecks(tflitetest.Int8))
	for seed := range uint64(6) {
		f.Add(randomNetwork(seed, 64, 32))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		m, err := lite.Read(file)
		if err != nil {
			return
		}
		p, err := target.Compile(t.Context(), m, target.Options{Runtime: tflm.Runtime, Debug: &debugcaps.Config{}})
		if err != nil {
			return
		}
		Advise(t.Context(), p, stats.RAM{})
		job := &shrink.Job{Options: shrink.Options{MaxExtraWork: 50}, File: file, Program: p, Measure: measure}
		if job.Before, err = measure(t.Context(), p); err != nil {
			return
		}
		// The planner verifies each copy, and calls a failure a bug.
		if _, err := Shrink(t.Context(), job); err != nil && strings.Contains(err.Error(), "bug") {
			t.Error(err)
		}
	})
}

func BenchmarkDeepNetwork(b *testing.B) {
	for _, blocks := range []int{25, 250} {
		n := newBuilder(0, tflitetest.Int8)
		x := n.input(1, 96, 96, 4)
		for range blocks {
			x = n.sum(x, n.conv(n.depthwise(n.conv(x, square(same, 1, 1), 32), square(same, 3, 1)), square(same, 1, 1), 4))
		}
		n.Outputs = []int32{x}
		file := tflitetest.File(n.Subgraph)
		b.Run(fmt.Sprint(4*blocks, " layers"), func(b *testing.B) {
			for b.Loop() {
				shrunk(b, file, usual)
			}
		})
	}
}
