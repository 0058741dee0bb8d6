package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/internal/graph"
	ot "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
	"github.com/memstat/memstat/stats"
)

func TestAReportOnAShrunkCopyRepeatsItsFigures(t *testing.T) {
	small := filepath.Join(t.TempDir(), "small.onnx")
	for _, flags := range [][]string{
		{"--target=onnxruntime"}, {"--target=openvino", "--traffic=fixed"}, {"--target=onnxruntime", "--streams=2", "--set=pattern=off"},
	} {
		flags = append(flags, "--dim=batch=64")
		s := result[stats.Shrink](t, append([]string{"shrink", example, "-o", small}, flags...)...)
		for file, want := range map[string]stats.RAM{example: s.Before, small: s.After} {
			if diff := cmp.Diff(want, *result[stats.Report](t, append([]string{file}, flags...)...).RAM); diff != "" {
				t.Errorf("%s with %s (-shrink +report):\n%s", file, flags, diff)
			}
		}
		if s.Output != small || s.After.Bytes > s.Before.Bytes*2/3 {
			t.Errorf("with %s, %q takes %d bytes of %d", flags, s.Output, s.After.Bytes, s.Before.Bytes)
		}
	}
}

func TestShrinkAlsoWritesAPageWithBothModelsMaps(t *testing.T) {
	small, path := filepath.Join(t.TempDir(), "small.onnx"), filepath.Join(t.TempDir(), "page.html")
	result[stats.Shrink](t, "shrink", example, "-o", small, "--dim=batch=64", "--also", path)
	page, err := os.ReadFile(path)
	if maps := strings.Count(string(page), `<template class="pane"`); err != nil || maps != 2 {
		t.Errorf("the page has the maps of %d models (%v)", maps, err)
	}
}

func TestShrinkWritesNothingUnlessItSaysYes(t *testing.T) {
	folder := t.TempDir()
	small := filepath.Join(folder, "small.onnx")
	for _, tt := range []struct {
		flags  string
		status int
		want   string
	}{
		{"--dim batch=1 --max-extra-work 0%", exitNo, "no copy would lower"},
		{"--dim batch=64 --target onnxruntime --ram 1MiB", exitNo, "over the RAM"},
		{"--dim batch=64 --target tflm", exitNo, "no copy is written"},
		{"--dim batch=64 --ram 1GiB", exitBadInput, "--target onnxruntime"},
		{"--dim batch=64 --last-logits", exitBadInput, "last logits"},
		{"--dim batch=64 --max-extra-work 10", exitBadInput, "percentage"},
		{"", exitBadInput, "--dim batch="},
		{"--dim batch=64 -o " + example, exitBadInput, "it is an input"},
		{"--dim batch=64 -o " + filepath.Join(folder, "page.html"), exitBadInput, "--also PAGE.html"},
		{"--dim batch=64 -o -", exitBadInput, "-o COPY"},
		{"--dim batch=64 -o " + filepath.Join(folder, "small.tflite"), exitBadInput, "can only be .onnx"},
	} {
		status, _, stderr := execute(t.Context(), append([]string{"shrink", example, "-o", small}, strings.Fields(tt.flags)...)...)
		if written, _ := os.ReadDir(folder); status != tt.status || !strings.Contains(stderr, tt.want) || len(written) > 0 {
			t.Errorf("%s: status %d, files %v and %q; want %d, none and %q", tt.flags, status, written, stderr, tt.status, tt.want)
		}
	}
}

func TestAdviceToShrinkCanBeTaken(t *testing.T) {
	model, err := filepath.Abs(example)
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(t.TempDir())
	toShrink := func(a stats.Advice) bool { return strings.HasPrefix(a.Command, "memstat shrink") }
	for _, advice := range [][]stats.Advice{
		result[stats.Report](t, model, "--dim=batch=64").Advice,
		result[stats.Tuning](t, "tune", model, "--dim=batch=64", "--target=openvino").Advice,
	} {
		at := slices.IndexFunc(advice, toShrink)
		if at < 0 {
			t.Fatalf("the advice is %v, want some to shrink", advice)
		}
		_, flags, _ := strings.Cut(advice[at].Command, " -o ")
		if s := result[stats.Shrink](t, append([]string{"shrink", model, "-o"}, strings.Fields(flags)...)...); !s.Saves() {
			t.Errorf("%s saves nothing", advice[at].Command)
		}
	}
	if advice := result[stats.Report](t, model, "--dim=batch=1").Advice; slices.ContainsFunc(advice, toShrink) {
		t.Errorf("for one small image the advice is %v", advice)
	}
}

func TestACopyInAnotherFolderGetsItsWeights(t *testing.T) {
	t.Chdir(t.TempDir())
	model := ot.Model(17, ot.Input("x", graph.Float32, "n", 256, 4), ot.External("up", "weights/w", 0, graph.Float32, 4, 1024),
		ot.Zeros("down", graph.Float32, 1024, 1), ot.Node("MatMul", "x up", "wide"), ot.Node("MatMul", "wide down", "y"), ot.Output("y"))
	weights := fmt.Appendf(nil, "%016384d", 7)
	for _, err := range []error{
		os.Mkdir("weights", 0o777), os.Mkdir("out", 0o777), os.WriteFile("m.onnx", model, 0o666), os.WriteFile("weights/w", weights, 0o666),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	result[stats.Shrink](t, "shrink", "m.onnx", "-o", "out/small.onnx", "--dim=n=64")
	if copied, err := os.ReadFile("out/weights/w"); err != nil || !slices.Equal(copied, weights) {
		t.Errorf("the weights beside the copy have %d bytes (%v), want the original's", len(copied), err)
	}
	result[stats.Run](t, "run", "out/small.onnx", "--dim=n=3", "--target=plain")
}
