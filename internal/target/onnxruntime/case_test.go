package onnxruntime_test

import (
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/memstat/memstat"
	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/corpus"
	"github.com/memstat/memstat/internal/recorded"
	"github.com/memstat/memstat/stats"
)

const mib = 1 << 20

// A testCase is a line of memstat's arguments, as the recorders in tools/oracle take them.
// Unless it says otherwise, its traffic is fixed. It has no base, since records hold the growth over an idle process.
type testCase struct {
	models  []string
	options memstat.Options
	then    []map[string]int64 // the sizes of later requests
}

func parseCase(t testing.TB, line string) testCase {
	t.Helper()
	c := testCase{options: memstat.Options{
		Target: "onnxruntime", Traffic: "fixed", Base: new(int64), SkipAdvice: true,
		Dims: map[string]int64{}, Debug: &debugcaps.Config{},
	}}
	words := strings.Fields(line)
	for ; len(words) > 0 && !strings.HasPrefix(words[0], "--"); words = words[1:] {
		c.models = append(c.models, words[0])
	}
	for pair := range slices.Chunk(words, 2) {
		name, value, _ := strings.Cut(pair[1], "=")
		size, notOneSize := strconv.ParseInt(value, 10, 64)
		switch flag := strings.TrimPrefix(pair[0], "--"); {
		case flag == "requests": // the recorder's own
		case flag == "then":
			c.then = append(c.then, map[string]int64{name: size})
		case flag == "dim" && notOneSize == nil:
			c.options.Dims[name] = size
		default:
			must(t, c.options.Set(flag, pair[1]))
		}
	}
	return c
}

// ramOf returns the RAM of a process with the models of a line. They are those of models_test.go,
// unless a name has a folder, which is then the corpus's.
func ramOf(t testing.TB, line string) stats.RAM {
	t.Helper()
	c := parseCase(t, line)
	var loaded []*memstat.Model
	for _, name := range c.models {
		var file []byte
		if model := models[strings.TrimSuffix(name, ".onnx")]; model != nil {
			file = build(model)
		} else {
			file = corpus.Read(t, name+".onnx")
		}
		m, err := memstat.OpenBytes(path.Base(name), file)
		must(t, err)
		defer m.Close()
		loaded = append(loaded, m)
	}
	r, err := memstat.Report(t.Context(), loaded, c.options)
	must(t, err)
	return *r.RAM
}

// flags returns a flag for each of the pairs in a text such as "batch=8;seq=256".
func flags(flag, pairs string) (line string) {
	for pair := range strings.FieldsFuncSeq(pairs, func(r rune) bool { return r == ';' }) {
		line += " " + flag + " " + pair
	}
	return line
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (c testCase) compile(t testing.TB, path string) *memstat.Compiled {
	t.Helper()
	m, err := memstat.Open(path)
	must(t, err)
	t.Cleanup(func() { m.Close() })
	compiled, err := m.Compile(c.options)
	must(t, err)
	return compiled
}

// report returns the totals after the case's last request.
func (c testCase) report(t testing.TB, path string) *stats.Report {
	t.Helper()
	compiled := c.compile(t, path)
	r, err := compiled.Totals(t.Context())
	must(t, err)
	for _, dims := range c.then {
		must(t, compiled.Replay(dims))
		r, err = compiled.Totals(t.Context())
		must(t, err)
	}
	return r
}

// record returns the total of the first stream's record of that name, or 0.
func record(r *stats.Report, name string) int64 {
	for _, control := range r.Streams[0].Controls {
		for _, m := range control.Managers {
			if control.ID == "main" && m.Name == name {
				return int64(m.TotalBytes)
			}
		}
	}
	return 0
}

// closeEnough is the goal for a resident size: within 15%, or 8 MiB.
func closeEnough(got, want int64) bool {
	return recorded.Within(got, want, 0.15) || max(got-want, want-got) <= 8*mib
}
