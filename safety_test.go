package memstat_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/memstat/memstat"
	"github.com/memstat/memstat/internal/graph"
	ot "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
	tt "github.com/memstat/memstat/internal/graph/tflite/tflitetest"
	"github.com/memstat/memstat/memplan/pack"
)

// heavy is a model whose weights span many pages, and whose last shape is read from the end of its file.
var heavy = ot.Model(17,
	ot.Input("x", graph.Float32, "batch", 256), ot.Zeros("w", graph.Float32, 256, 256), ot.Ints("flat", -1),
	ot.Node("MatMul", "x w", "a"), ot.Node("Reshape", "a flat", "y"), ot.Output("y"))

func openWritten(t *testing.T, name string, data []byte) (*memstat.Model, string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	old := time.Now().Add(-time.Hour) // so that a write shows, however coarse the clock
	if err := errors.Join(os.WriteFile(path, data, 0o644), os.Chtimes(path, old, old)); err != nil {
		t.Fatal(err)
	}
	m, err := memstat.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { m.Close() })
	return m, path
}

func compileBatch(t *testing.T, m *memstat.Model) *memstat.Compiled {
	t.Helper()
	o := memstat.Options{Dims: map[string]int64{}}
	for _, name := range m.Dims() {
		o.Dims[name] = 1
	}
	c, err := m.Compile(o)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func wantError(t *testing.T, what string, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%s gives %v, want %q", what, err, want)
	}
}

func second[T any](_ T, err error) error { return err }

var oneRequest = slices.Values([]memstat.Request{{}})

func TestAFileThatChangesIsAnError(t *testing.T) {
	for name, change := range map[string]func(path string) error{
		"cut short": func(path string) error { return os.Truncate(path, 100) },
		"rewritten": func(path string) error { return os.WriteFile(path, heavy, 0o644) },
	} {
		t.Run(name, func(t *testing.T) {
			m, path := openWritten(t, "m.onnx", heavy)
			c := compileBatch(t, m)
			midway := func(yield func(memstat.Request) bool) {
				if err := change(path); err != nil {
					t.Log(err) // Windows lets nobody change a mapped file
					return
				}
				yield(memstat.Request{})
			}
			_, err := c.Run(t.Context(), midway, func(memstat.Response) error {
				t.Error("a response was computed from the changed file")
				return nil
			})
			const changed = "the file changed"
			wantError(t, "Run", err, changed)
			wantError(t, "Bind", c.Bind(map[string]int64{"batch": 2}), changed)
			wantError(t, "Report", second(c.Report()), changed)
			wantError(t, "Plan", second(c.Plan(t.Context(), pack.Options{})), changed)
			wantError(t, "Compile", second(m.Compile(memstat.Options{})), changed)
		})
	}
}

func TestAClosedModelIsAnError(t *testing.T) {
	m, _ := openWritten(t, "m.onnx", heavy)
	c := compileBatch(t, m)
	micro, _ := openWritten(t, "m.tflite", tt.File(tt.Graph([]tt.Tensor{tt.Floats(4), tt.Floats(4)}, tt.Op(tt.Relu, 0, 1))))
	planned := compileBatch(t, micro)
	var closing sync.WaitGroup
	for _, model := range []*memstat.Model{m, m, micro, micro} {
		closing.Go(func() {
			if err := model.Close(); err != nil {
				t.Error(err)
			}
		})
	}
	closing.Wait()
	wantError(t, "Compile", second(m.Compile(memstat.Options{})), "closed")
	wantError(t, "Passes", second(c.Passes(t.Context())), "closed")
	wantError(t, "Run", second(c.Run(t.Context(), oneRequest, nil)), "closed")
	wantError(t, "PlanFile", second(planned.PlanFile(t.Context(), memstat.FileOptions{Options: pack.Options{}})), "closed")
	wantError(t, "Verify", second(micro.Verify(t.Context(), memstat.Options{}, pack.NoCapacity)), "closed")
	if r, err := c.Report(); err != nil || r.Weights.StoredBytes != 256*256*4+8 {
		t.Errorf("a report needs no file, but gives %v", err)
	}
}

func TestCloseWaitsForARun(t *testing.T) {
	m, _ := openWritten(t, "m.onnx", heavy)
	closeFirst := func(yield func(memstat.Request) bool) {
		m.Close()
		yield(memstat.Request{})
	}
	if r, err := compileBatch(t, m).Run(t.Context(), closeFirst, nil); err != nil || r.Requests != 1 {
		t.Errorf("got %+v and %v, want one request", r, err)
	}
}
