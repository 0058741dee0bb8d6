package main

import (
	"os"
	"strings"
	"testing"

	tt "github.com/memstat/memstat/internal/graph/tflite/tflitetest"
)

// planSource runs plan on a file, and fails unless it ends with the given status.
func planSource(t *testing.T, want int, args string) (output string) {
	t.Helper()
	status, stdout, stderr := execute(t.Context(), strings.Fields("plan "+args)...)
	if status != want {
		t.Fatalf("plan %s: status %d, want %d: %s", args, status, want, stderr)
	}
	return strings.Join(strings.Fields(stdout+stderr), " ")
}

func textOf(name string) string {
	text, _ := os.ReadFile(name)
	return string(text)
}

func TestSourceComesWithItsHeader(t *testing.T) {
	inFolderWithRectifier(t, tt.Float32)
	planSource(t, exitOK, "model.tflite -o net.cc")
	if header := textOf("net.h"); !strings.Contains(header, "net_tflite_op_count = 1") || strings.Contains(header, "#error") {
		t.Errorf("with no library named, the header is:\n%s", header)
	}
	planSource(t, exitOK, "model.tflite -o net.cc --symbol g_net --section .far --overlap --set kernels=reference")
	for name, wants := range map[string][]string{
		"net.h":  {"g_net_arena_size", "resolver.AddRelu()", "#error", "extern const unsigned char g_net[];"},
		"net.cc": {`section(".far")`, "g_net[] = {", "#error"},
	} {
		for _, want := range wants {
			if !strings.Contains(textOf(name), want) {
				t.Errorf("%s lacks %q", name, want)
			}
		}
	}
}

func TestHeaderReplacesNothingOfTheUsers(t *testing.T) {
	inFolderWithRectifier(t, tt.Float32)
	const own = "extern const unsigned char net_tflite[];\n"
	if err := os.WriteFile("net.h", []byte(own), 0o644); err != nil {
		t.Fatal(err)
	}
	output := planSource(t, exitOK, "model.tflite -o net.cc")
	if textOf("net.h") != own || textOf("net.cc") == "" || !strings.Contains(output, "net.h is not memstat's") {
		t.Errorf("the header is now %q, and the output %q", textOf("net.h"), output)
	}

	planSource(t, exitOK, "model.tflite -o whole.h")
	whole := textOf("whole.h")
	planSource(t, exitBadInput, "whole.h -o whole.cc")
	if textOf("whole.h") != whole || textOf("whole.cc") != "" {
		t.Error("a header took the place of the input, or its source was written without it")
	}
}

func TestBadSourceFlagsWriteNothing(t *testing.T) {
	inFolderWithRectifier(t, tt.Float32)
	for _, flags := range []string{"-o a.cc --symbol 1st", `-o a.h --section a"b`, "-o a.tflite --symbol net"} {
		planSource(t, exitBadInput, "model.tflite "+flags)
	}
	if files, _ := os.ReadDir("."); len(files) != 1 {
		t.Errorf("the folder holds %v", files)
	}
}
