package tflm

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/graph/tflite"
	tt "github.com/memstat/memstat/internal/graph/tflite/tflitetest"
	"github.com/memstat/memstat/internal/recorded"
	"github.com/memstat/memstat/internal/target"
)

// testdata/recorded.csv says what real builds of the interpreter did with each sample: the head, the tail and, for
// some, the least arena in which it started. A cell is empty if the build refused the model, or failed an
// assertion on it. The Python package has no assertions, so its cell is also empty where that of x86-64 is.
// docs/targets/tflm.md describes the builds.
var recordedBuilds = map[string]struct {
	kernels, pointer string
	leastOver        int64 // how far below the real tail the estimate may be; the margin must cover that
}{
	"x86-64":       {"reference", "64", 0},
	"i386":         {"reference", "32", 0},
	"arm":          {"reference", "32", 0},
	"cmsis-nn":     {"cmsis-nn", "32", 0},
	"cmsis-nn-mve": {"cmsis-nn-mve", "32", 0},
	"esp-nn":       {"esp-nn", "32", 0},
	"python":       {"reference", "64", -288}, // it has the recording allocator
}

// mostOver is how far above the real tail the estimate may be.
const mostOver = 160

func compileFor(t *testing.T, file []byte, kernels, pointer string) *interpreter {
	t.Helper()
	m, err := tflite.Read(file)
	if err != nil {
		t.Fatal(err)
	}
	given := map[string]string{kernelsSetting: kernels, pointerSetting: pointer}
	p, err := target.Compile(t.Context(), m, target.Options{Runtime: Runtime, Given: given, Debug: &debugcaps.Config{}})
	if err != nil {
		t.Fatal(err)
	}
	return p.Lowered.(*interpreter)
}

// miscomputed are the samples that start, but whose kernel takes their numbers for another type.
var miscomputed = regexp.MustCompile(`^GREATER.i16$|^LOGICAL_(AND|OR)\.[fiu]`)

func TestRecordedBuilds(t *testing.T) {
	rows, files := recorded.File(t, "testdata/recorded.csv"), samples()
	if len(rows) != len(files) {
		t.Fatalf("%d rows for %d samples", len(rows), len(files))
	}
	for _, row := range rows {
		sample := row["sample"]
		for name, b := range recordedBuilds {
			if sample == "DEPTHWISE_CONV_2D.19" && name == "cmsis-nn-mve" {
				continue // its scratch depends on a stride that the kernel leaves unset
			}
			p, cell := compileFor(t, files[sample], b.kernels, b.pointer), row[name]
			// That build ran portable code in place of ESP-NN's, and so could not overrun.
			if miscomputed.MatchString(sample) || strings.Contains(p.Rejected, "ESP-NN writes past") {
				cell = ""
			}
			if fault := disagreement(p, cell, b.leastOver); fault != "" {
				t.Errorf("%s in the %s build: %s", sample, name, fault)
			}
		}
	}
}

func disagreement(p *interpreter, cell string, leastOver int64) string {
	if (cell == "") != (p.Rejected != "") {
		return fmt.Sprintf("the record is %q, but the rejection is %q", cell, p.Rejected)
	}
	if cell == "" {
		return ""
	}
	var head, tail, least int64
	fmt.Sscan(cell, &head, &tail, &least) // the last may be missing
	plan, err := p.runtimePlan()
	b := p.Env.Binding()
	over := b.Range(p.tail).Hi - tail
	arena := p.arenaToDeclare(b, plan.Size)
	switch {
	case err != nil || plan.Size != head:
		return fmt.Sprintf("the head is %d, want %d (%v)", plan.Size, head, err)
	case over < leastOver || over > mostOver:
		return fmt.Sprintf("the tail is %d over the real %d", over, tail)
	case arena < head+tail || arena-p.margin < least:
		return fmt.Sprintf("the arena is %d, its margin %d, its need %d", arena, p.margin, max(head+tail, least))
	}
	return ""
}

func TestRejectionNamesTheNode(t *testing.T) {
	files := samples()
	outside := tt.Tensor{Shape: []int32{2}, Outside: [2]int64{8, 8}}
	files["outside"] = tt.File(tt.Graph([]tt.Tensor{tt.Floats(2), outside, tt.Floats(2)}, tt.Op(tt.Add, 0, 1, 2)))
	files["growing"] = tt.File(tt.Graph([]tt.Tensor{tt.Floats(2), {Type: tt.Resource}, tt.Floats(3)}, tt.Op(tt.VarHandle, 1),
		tt.Operator{Code: tt.AssignVariable, Inputs: []int32{1, 0}}, tt.Op(tt.ReadVariable, 1, 2)))
	files["sparse"] = op(f32.of(8), shaped(f32.constant(2), 8), f32.of(8)).file("ADD")
	files["signal"] = op(f32.of(8), f32.of(8)).file("SignalEnergy")
	for name, want := range map[string]string{
		"growing":                "takes 12 bytes for a variable that has 8",
		"sparse":                 "stored sparse or compressed",
		"signal":                 "reads float32, but its kernel takes only int16",
		"FULLY_CONNECTED.hybrid": `node "0:2", operator 0 of subgraph 0, has float32 input with int8 weights`,
		"DEQUANTIZE.f16":         "reads float16, but its kernel takes only int8, uint8, int16",
		"CONCATENATION.11":       "has 11 inputs",
		"RESHAPE.contradicted":   "makes 128 elements, but the interpreter uses the stored shape [1,8]",
		"uncalled_flaw":          "operator 0 of subgraph 1, has no kernel",
		"outside":                `reads "0:1", whose data lies outside the flatbuffer`,
	} {
		got := compileFor(t, files[name], "reference", "64").Rejected
		if !strings.Contains(got, want) || !strings.Contains(got, "--target litert") {
			t.Errorf("%s is rejected with %q, want %q", name, got, want)
		}
	}
}

// FuzzKernels gives damaged operators to the checks and the size functions of every library.
func FuzzKernels(f *testing.F) {
	for name, file := range samples() {
		if strings.HasSuffix(name, ".i8") {
			f.Add(file)
		}
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		m, err := tflite.Read(file)
		if err != nil {
			return
		}
		for _, l := range libraries {
			options := target.Options{Runtime: Runtime, Debug: &debugcaps.Config{}}
			options.Given = map[string]string{kernelsSetting: l.name, pointerSetting: "32"}
			program, err := target.Compile(t.Context(), m, options)
			if err != nil {
				return
			}
			if tail := program.Env.Binding().Range(program.Lowered.(*interpreter).tail); tail.Lo <= 0 {
				t.Errorf("with %s the tail is %v", l.name, tail)
			}
		}
	})
}

func TestEveryCheckHasAKernel(t *testing.T) {
	for op := range referenceChecks {
		if _, ok := referenceKernels[op]; !ok {
			t.Errorf("%s has checks, but no kernel", op)
		}
	}
}
