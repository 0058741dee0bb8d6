package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/memstat/memstat/internal/graph"
	ot "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
	"github.com/memstat/memstat/stats"
)

const example = "../../testdata/example.onnx"

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"memstat": main}) }

// chain is x, a, b, c, y in a row. Under the plain target it peaks at 2 tensors of 1024 bytes a row.
func chain(rows any, outputs string) []byte {
	return ot.Model(17, ot.Input("x", graph.Float32, rows, 256), ot.Node("Neg", "x", "a"), ot.Node("Abs", "a", "b"),
		ot.Node("Exp", "b", "c"), ot.Node("Relu", "c", "y"), ot.Output(outputs))
}

var models = map[string][]byte{
	"chain.onnx":   chain("batch", "y"),
	"leaky.onnx":   chain("batch", "y a"),
	"det.onnx":     ot.Model(17, ot.Input("x", graph.Float32, 2, 2), ot.Node("Det", "x", "y"), ot.Output("y")),
	"escape.onnx":  ot.Model(17, ot.Input("x", graph.Float32, 2), ot.Node("Neg", "x", "\u009by"), ot.Output("\u009by")),
	"square.onnx":  ot.Model(17, ot.Input("x", graph.Float32, "n", "n"), ot.Node("MatMul", "x x", "../y"), ot.Node("Neg", "x", "..:Y"), ot.Output("../y ..:Y")),
	"unnamed.onnx": chain("", "y"),
	"join.onnx": ot.Model(17, ot.Input("old", graph.Float32, "past"), ot.Input("new", graph.Float32, "seq"), ot.Input("mask", graph.Float32, "total"),
		ot.Node("Concat", "old new", "all", "axis", 0), ot.Node("Mul", "all mask", "y"), ot.Output("y")),
}

// TestScripts runs the scripts in testdata. In them, "exits N ARGS" runs memstat and checks its exact status.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) (err error) {
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			for name, data := range models {
				err = errors.Join(err, os.WriteFile(filepath.Join(env.WorkDir, name), data, 0o644))
			}
			return err
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": func(ts *testscript.TestScript, _ bool, args []string) {
			status := 0
			err := ts.Exec("memstat", args[1:]...)
			if exit, ok := errors.AsType[*exec.ExitError](err); ok {
				status, err = exit.ExitCode(), nil
			}
			if ts.Check(err); fmt.Sprint(status) != args[0] {
				ts.Fatalf("exit status %d", status)
			}
		}},
	})
}

func execute(ctx context.Context, args ...string) (status int, stdout, stderr string) {
	var out, errs strings.Builder
	status = run(ctx, args, &out, &errs)
	return status, out.String(), errs.String()
}

// result runs a command that must succeed, and decodes its JSON.
func result[T any](t testing.TB, args ...string) (r T) {
	t.Helper()
	status, stdout, stderr := execute(t.Context(), append(args, "--format", "json")...)
	if err := json.Unmarshal([]byte(stdout), &r); status != exitOK || err != nil {
		t.Fatalf("memstat %s: status %d, %v: %s", args, status, err, stderr)
	}
	return r
}

func TestEachPointEqualsItsReport(t *testing.T) {
	for _, flag := range []string{"--target=plain", "--target=openvino", "--static", "--planner=best", "--streams=3"} {
		for _, p := range result[stats.Sweep](t, "sweep", example, flag, "--dim", "batch=3,1,8").Points {
			r := result[stats.Report](t, example, flag, "--dim", fmt.Sprint("batch=", p.Dims["batch"]))
			if diff := cmp.Diff(*r.Activations, p.Activations); diff != "" || p.TotalBytes != r.TotalBytes || !cmp.Equal(p.RAM, r.RAM) {
				t.Errorf("%s at %v: total %d, want %d (-report +point):\n%s", flag, p.Dims, p.TotalBytes, r.TotalBytes, diff)
			}
		}
		gated := []string{example, "--target=onnxruntime", flag, "--ram=500MB"}
		f := result[stats.Fit](t, append([]string{"fit", "--solve=batch"}, gated...)...)
		for value, want := range map[int64]int{f.Value: exitOK, f.Value + 1: exitNo} {
			if status, _, _ := execute(t.Context(), append(gated, fmt.Sprint("--dim=batch=", value))...); status != want {
				t.Errorf("%s: fit gave %d, but batch=%d exits with %d", flag, f.Value, value, status)
			}
		}
	}
}

func TestReplayNeverFalls(t *testing.T) {
	s := result[stats.Sweep](t, "sweep", example, "--dim", "batch=2,1,8,1", "--replay")
	held := func(i int) int64 { return s.Points[i].Activations.RuntimeBytes }
	if held(0) != held(1) || held(1) >= held(2) || held(2) != held(3) || s.Plateau.Point != 2 {
		t.Errorf("got %+v with the plateau %+v", s.Points, s.Plateau)
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, syscall.ENOSPC }

func TestFailedWriteIsNoSuccess(t *testing.T) {
	for _, args := range [][]string{{example, "--dim=batch=1"}, {example, "--dim=batch=1", "--flash=1"}, {"plan", example, "--dim=batch=1"}, {"--help"}, {"completion", "bash"}} {
		var stderr bytes.Buffer
		if status := run(t.Context(), args, fullDisk{}, &stderr); status != exitBadInput || !strings.Contains(stderr.String(), "cannot write") {
			t.Errorf("%s: status %d: %s", args, status, &stderr)
		}
	}
}

func TestInterruptKeepsTheBestPlan(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	interrupt()
	path := filepath.Join(t.TempDir(), "plan.csv")
	if status, _, stderr := execute(ctx, "plan", example, "--dim=batch=1", "-o", path); status != exitOK || !strings.Contains(stderr, "interrupted") {
		t.Fatalf("status %d: %s", status, stderr)
	}
	if !result[stats.Verdict](t, "verify", path).Valid {
		t.Error("the plan is not valid")
	}
}

func TestProgressLine(t *testing.T) {
	var terminal strings.Builder
	p := &progress{terminal: &terminal}
	p.show("point %d", 10)
	p.clear()
	if want := "\rpoint 10\r        \r"; terminal.String() != want {
		t.Errorf("got %q, want %q", &terminal, want)
	}
	if (&app{stderr: io.Discard}).progress(0).terminal != nil {
		t.Error("progress is shown where there is no terminal")
	}
}

func FuzzFlagValues(f *testing.F) {
	for _, seed := range []string{"batch=2", "image=1x3x64x64", "image=[n,3,n*2,64]", "batch=1..4:x2", "2.5%", "1.5s", "batch=(3+4)/2"} {
		f.Add(seed)
	}
	path := filepath.Join(f.TempDir(), "chain.onnx")
	if err := os.WriteFile(path, models["chain.onnx"], 0o644); err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, value string) {
		for _, args := range [][]string{
			{path, "--dim=" + value},
			{path, "--dim=n=2", "--shape=" + value},
			{"diff", path, path, "--dim=batch=1", "--max-growth=" + value},
			{"plan", path, "--dim=batch=1", "--time-limit=" + value},
		} {
			if status, stdout, stderr := execute(t.Context(), args...); status == exitOK && stdout == "" || status != exitOK && stderr == "" || status == exitNo {
				t.Errorf("%q: status %d with %q and %q", args, status, stdout, stderr)
			}
		}
	})
}
