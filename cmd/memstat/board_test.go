package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	tt "github.com/memstat/memstat/internal/graph/tflite/tflitetest"
	"github.com/memstat/memstat/stats"
)

// inFolderWithRectifier goes on in a folder that holds model.tflite, a RELU on 1,024 elements.
func inFolderWithRectifier(t *testing.T, elementType int8) {
	t.Chdir(t.TempDir())
	x := tt.Tensor{Type: elementType, Shape: []int32{1024}}
	file := tt.File(tt.Graph([]tt.Tensor{x, x}, tt.Op(tt.Relu, 0, 1)))
	if err := os.WriteFile("model.tflite", file, 0o644); err != nil {
		t.Fatal(err)
	}
}

func reportOf(t *testing.T, args ...string) (r stats.Report) {
	t.Helper()
	_, stdout, stderr := execute(t.Context(), append(args, "--format=json")...)
	if err := json.Unmarshal([]byte(stdout), &r); err != nil {
		t.Fatalf("%v: %v: %s", args, err, stderr)
	}
	return r
}

func TestPlanWritesAnArrayWithItsArena(t *testing.T) {
	inFolderWithRectifier(t, tt.Float32)
	board := []string{"--set=pointer=32", "--set=kernels=reference"}
	for _, name := range []string{"net.h", "net.cc"} {
		plan := append([]string{"plan", "model.tflite", "--in-place", "-o", name}, board...)
		if status, _, stderr := execute(t.Context(), plan...); status != exitOK {
			t.Fatalf("%s: status %d: %s", name, status, stderr)
		}
		r := reportOf(t, append([]string{name}, board...)...)
		if r.Activations.RuntimeBytes != 4096 {
			t.Errorf("%s reads back with a head of %d, want 4096", name, r.Activations.RuntimeBytes)
		}
		source, _ := os.ReadFile(name)
		for _, want := range []string{
			fmt.Sprint("net_tflite_arena_size = ", r.RAM.LimitBytes),
			fmt.Sprint("net_tflite_len = ", *r.FileBytes),
			"kernels=reference and pointer=32",
		} {
			if !strings.Contains(string(source), want) {
				t.Errorf("%s lacks %q", name, want)
			}
		}
	}
}

func TestNoArrayForAModelThatCannotRun(t *testing.T) {
	inFolderWithRectifier(t, tt.Uint8)
	status, _, stderr := execute(t.Context(), "plan", "model.tflite", "-o", "net.h")
	if _, err := os.Stat("net.h"); status != exitNo || err == nil || !strings.Contains(stderr, "RELU") {
		t.Errorf("status %d, file error %v, message %q", status, err, stderr)
	}
}

func TestEachStreamHasAnArena(t *testing.T) {
	inFolderWithRectifier(t, tt.Float32)
	one, three := reportOf(t, "model.tflite").RAM, reportOf(t, "model.tflite", "--streams=3").RAM
	if three.Bytes != 3*one.Bytes || three.LimitBytes != 3*one.LimitBytes || three.Parts[0].Bytes != 3*8192 {
		t.Errorf("one stream takes %+v, and three %+v", one, three)
	}
}

// The weights stay in flash, and the tail does not: the plain target has both the other way round.
func TestRAMGateIsOnTheArenaThatBoots(t *testing.T) {
	t.Chdir(t.TempDir())
	weights := tt.Tensor{Shape: []int32{64, 64}, Data: make([]byte, 4*64*64)}
	dense := tt.Graph([]tt.Tensor{tt.Floats(1, 64), weights, tt.Floats(1, 64)}, tt.Op(tt.FullyConnected, 0, 1, -1, 2))
	wide := tt.Graph([]tt.Tensor{tt.Floats(480), tt.Floats(480)}, tt.Op(tt.Relu, 0, 1))
	for name, c := range map[string]struct {
		model      tt.Subgraph
		plain, ram int
	}{
		"heavy weights": {dense, exitNo, exitOK},
		"a full head":   {wide, exitOK, exitNo},
	} {
		if err := os.WriteFile("model.tflite", tt.File(c.model), 0o644); err != nil {
			t.Fatal(err)
		}
		plain, _, _ := execute(t.Context(), "model.tflite", "--target=plain", "--ram=4096")
		ram, _, _ := execute(t.Context(), "model.tflite", "--ram=4096")
		if plain != c.plain || ram != c.ram {
			t.Errorf("%s: plain exits with %d and tflm with %d, want %d and %d", name, plain, ram, c.plain, c.ram)
		}
	}
}

func TestPlanWritesACopyOnlyWithinTheRAM(t *testing.T) {
	for flags, want := range map[string]int{
		"--ram=6KiB":                        exitNo,
		"--ram=6KiB --in-place":             exitOK,
		"--ram=6KiB --in-place --streams=2": exitBadInput,
	} {
		inFolderWithRectifier(t, tt.Float32)
		status, _, stderr := execute(t.Context(), strings.Fields("plan model.tflite -o copy.tflite "+flags)...)
		_, err := os.Stat("copy.tflite")
		if status != want || (err == nil) != (want == exitOK) {
			t.Errorf("%s: status %d, want %d; file error %v; message %q", flags, status, want, err, stderr)
		}
	}
}

func TestNoTargetDropsAFixedOffset(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("list.csv", []byte("id,lower,upper,size,offset\na,0,4,64,1024\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"onnxruntime", "litert"} {
		status, _, stderr := execute(t.Context(), "list.csv", "--target", name)
		if status != exitBadInput || !strings.Contains(stderr, "fixed offsets") {
			t.Errorf("%s: status %d: %s", name, status, stderr)
		}
	}
	for _, name := range []string{"plain", "openvino", "tflm", "executorch"} {
		if got := reportOf(t, "list.csv", "--target", name).Activations.RuntimeBytes; got != 1088 {
			t.Errorf("%s: the arena is %d bytes, want 1088", name, got)
		}
	}
}
