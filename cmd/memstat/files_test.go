package main

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	tt "github.com/memstat/memstat/internal/graph/tflite/tflitetest"
	"github.com/memstat/memstat/stats"
)

func write(t *testing.T, path string, data []byte) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, data, 0o644)); err != nil {
		t.Fatal(err)
	}
}

func wantStatus(t *testing.T, want int, message string, command string) {
	t.Helper()
	status, _, stderr := execute(t.Context(), strings.Fields(command)...)
	if status != want || !strings.Contains(stderr, message) {
		t.Errorf("memstat %s: status %d and %q, want %d and %q", command, status, stderr, want, message)
	}
}

func TestNoOutputGoesUnderAnotherKindsName(t *testing.T) {
	inFolderWithRectifier(t, tt.Float32)
	const kept = "what the user had"
	for _, command := range []string{
		"model.tflite -o b.tflite", "model.tflite -o model.h", "model.tflite -o B.LITE --format json", "model.tflite --trace x.onnx",
		"tune model.tflite -o x.html", "tensors model.tflite -o x.xlsx",
		"plan model.tflite -o x.onnx", "plan model.tflite -o x.task", "plan model.tflite -o x.html", "plan model.tflite -o x.pte",
	} {
		output := strings.Fields(strings.TrimSuffix(command, " --format json"))
		path := output[len(output)-1]
		write(t, path, []byte(kept))
		wantStatus(t, exitBadInput, "", command)
		if now, _ := os.ReadFile(path); string(now) != kept {
			t.Errorf("memstat %s replaced the file", command)
		}
	}
	wantStatus(t, exitOK, "", "plan model.tflite -o x.lite")
	if r := reportOf(t, "x.lite"); r.Format != "tflite" {
		t.Errorf("the copy is %s", r.Format)
	}
}

func TestAFolderHasOnlyItsModels(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "one/model.onnx", models["chain.onnx"])
	write(t, "one/pom.xml", []byte("<?xml version='1.0'?><project/>"))
	write(t, "one/config.json", []byte("{}"))
	wantStatus(t, exitOK, "", "one --dim batch=1")
	wantStatus(t, exitBadInput, "it is an input", "fit one --target plain --solve batch --ram 1MiB -o one/config.json")

	for _, name := range []string{"encoder_model", "encoder_model_int8", "decoder_model", "decoder_model_merged"} {
		write(t, "two/"+name+".onnx", models["chain.onnx"])
	}
	pipeline := filepath.FromSlash("two/encoder_model.onnx two/decoder_model_merged.onnx")
	wantStatus(t, exitBadInput, "in one process: memstat "+pipeline+"\n", "two")
	wantStatus(t, exitOK, "", pipeline+" --dim batch=2 --target onnxruntime -o both.json")
	wantStatus(t, exitOK, "", "show both.json --ram 1GiB")
	wantStatus(t, exitNo, "over the RAM", "show both.json --ram 1MiB -o both.html")
	wantStatus(t, exitOK, "", "diff both.json both.json --max-ram-growth 0")
}

func TestABundleCountsWhole(t *testing.T) {
	t.Chdir(t.TempDir())
	model := tt.File(tt.Graph([]tt.Tensor{tt.Floats(4), tt.Floats(4)}, tt.Op(tt.Relu, 0, 1)))
	bundle := func(names ...string) []byte {
		var file bytes.Buffer
		archive := zip.NewWriter(&file)
		for _, name := range names {
			member, _ := archive.CreateHeader(&zip.FileHeader{Name: name})
			member.Write(model)
		}
		archive.Close()
		return file.Bytes()
	}
	whole := bundle("a.tflite", "b.tflite")
	write(t, "two.task", whole)
	if got := *reportOf(t, "two.task", "--entry=a").FileBytes; got != int64(len(whole)) {
		t.Errorf("its size is %d, want %d", got, len(whole))
	}
	write(t, "twice.task", bundle("a.tflite", "a.tflite"))
	wantStatus(t, exitBadInput, `two members named "a.tflite"`, "twice.task --entry a")
}

func TestAFailureIsJSONToo(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "m.onnx", models["chain.onnx"])
	type detail struct {
		Kind  string
		Flags []string
	}
	for command, want := range map[string]detail{
		"m.onnx":                          {"missing_sizes", []string{"--dim=batch=1"}},
		"m.onnx --dim batch=1 --ram 1GiB": {"needs_target", []string{"--target=onnxruntime"}},
		"m.onnx --no-such-flag":           {"usage", []string{}},
		"absent.onnx":                     {"file", []string{}},
		"tune m.onnx --dim bacth=1":       {"bad_input", []string{}},
	} {
		status, stdout, stderr := execute(t.Context(), strings.Fields(command+" --format json")...)
		var got struct {
			Schema *stats.Schema
			Error  struct {
				detail
				Message string
			}
		}
		err := json.Unmarshal([]byte(stdout), &got)
		if status != exitBadInput || err != nil || got.Schema == nil || !strings.Contains(stderr, got.Error.Message+"\n") {
			t.Errorf("%s: status %d, %v: %s%s", command, status, err, stdout, stderr)
		}
		if diff := cmp.Diff(want, got.Error.detail); diff != "" {
			t.Errorf("%s (-want +got):\n%s", command, diff)
		}
	}
	if r := reportOf(t, "m.onnx", "--dim=batch=1", "--flash=1"); r.Gate.Answer != stats.No {
		t.Errorf("a no is a result like any other, but its gate is %+v", r.Gate)
	}
}

func TestTheDefaultTarget(t *testing.T) {
	inFolderWithRectifier(t, tt.Float32)
	write(t, "m.onnx", models["chain.onnx"])
	wide := tt.Tensor{Type: tt.Int64, Shape: []int32{8}}
	write(t, "phone.tflite", tt.File(tt.Graph([]tt.Tensor{wide, wide, wide}, tt.Op(tt.Add, 0, 1, 2))))
	for command, want := range map[string]string{
		"m.onnx --dim=batch=1":                  "onnxruntime",
		"m.onnx --dim=batch=1 --precision=bf16": "openvino",
		"m.onnx --dim=batch=1 --set=caches=off": "openvino",
		"m.onnx --dim=batch=1 --sockets=2":      "openvino",
		"plan m.onnx --dim=batch=1":             "openvino",
		"run m.onnx --dim=batch=1":              "openvino",
		"model.tflite":                          "tflm",
		"phone.tflite":                          "litert",
		"phone.tflite --set=pointer=32":         "tflm",
	} {
		if h := result[stats.Header](t, strings.Fields(command)...); h.Target != want || h.TargetNamed == nil {
			t.Errorf("%s: the target is %s, named %v; want %s", command, h.Target, h.TargetNamed, want)
		}
	}
	wantStatus(t, exitNo, "", "plan phone.tflite -o copy.tflite")
	wantStatus(t, exitNo, "would not load", "diff model.tflite phone.tflite --max-growth 1GiB")
	wantStatus(t, exitNo, "would not load", "m.onnx --dim batch=1 --target tflm --ram 1GiB")
}
