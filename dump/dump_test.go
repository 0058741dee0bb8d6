package dump

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/google/go-cmp/cmp"
	"github.com/google/pprof/profile"

	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/stats"
)

var updateGolden = flag.Bool("update", false, "rewrite the golden files")

func TestGolden(t *testing.T) {
	results := everyResult(t, "hidden")
	for _, format := range []string{"table", "csv", "json", "markdown", "openvino", "openvino-csv"} {
		names := slices.Sorted(maps.Keys(results))
		switch format {
		case "markdown":
			names = []string{"diff"}
		case "openvino", "openvino-csv":
			names = []string{"detailed"}
		case "json":
			names = slices.DeleteFunc(names, func(name string) bool { return name == "report" })
		}
		var got strings.Builder
		for _, name := range names {
			fmt.Fprintf(&got, "-- %s --\n%s", name, printed(t, format, results[name]))
		}
		path := filepath.Join("testdata", format+".golden")
		if *updateGolden {
			noError(t, os.WriteFile(path, []byte(got.String()), 0o644))
		}
		want, err := os.ReadFile(path)
		noError(t, err)
		if diff := cmp.Diff(string(want), got.String()); diff != "" {
			t.Errorf("%s (-want +got):\n%s", format, diff)
		}
	}
}

func TestUsersTextStaysText(t *testing.T) {
	const name = "=1+1;=2,=3\"\x1b[2J\r\n\u009b|<b>\\"
	for kind, result := range everyResult(t, name) {
		for _, format := range []string{"table", "markdown", "csv", "json", "openvino", "openvino-csv"} {
			if _, isReport := result.(*stats.Report); !isReport && strings.HasPrefix(format, "openvino") {
				continue
			}
			out := printed(t, format, result)
			if strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && unicode.IsControl(r) }) {
				t.Errorf("%s as %s has a control character: %q", kind, format, out)
			}
			if format == "markdown" && strings.Contains(out, "<b>") || format == "json" && !json.Valid([]byte(out)) {
				t.Errorf("%s as %s is broken:\n%s", kind, format, out)
			}
			if !strings.HasSuffix(format, "csv") {
				continue
			}
			rows, err := [][]string{strings.FieldsFunc(out, func(r rune) bool { return strings.ContainsRune(";,\n", r) })}, error(nil)
			if format == "csv" {
				rows, err = csv.NewReader(strings.NewReader(out)).ReadAll() // which also checks that the table is flat
			}
			if err != nil || slices.ContainsFunc(slices.Concat(rows...), func(cell string) bool { return strings.HasPrefix(cell, "=") }) {
				t.Errorf("%s as %s has a formula or is not flat (%v):\n%s", kind, format, err, out)
			}
		}
	}
}

func TestEveryFormatReturnsWriteErrors(t *testing.T) {
	r, w := io.Pipe()
	r.Close()
	for kind, result := range everyResult(t, "a") {
		for _, f := range Formats() {
			if err := f.Write(w, result); !errors.Is(err, io.ErrClosedPipe) && !errors.Is(err, errors.ErrUnsupported) {
				t.Errorf("%s as %s: got %v", kind, f.Name, err)
			}
		}
	}
}

func TestPprof(t *testing.T) {
	p, err := profile.Parse(strings.NewReader(printed(t, "pprof", fourTensors(t, "hidden", 3000))))
	noError(t, err)
	got := map[string]int64{}
	for _, s := range p.Sample {
		var stack string
		for _, l := range s.Location {
			stack = "/" + l.Line[0].Function.Name + stack
		}
		got[stack] = s.Value[0]
	}
	want := map[string]int64{"/weights/stem/w": 2000, "/activations at the peak/stem/hidden": 3008,
		"/activations at the peak/head/found (upper bound)": 4000, "/activations at the peak/head/y": 32}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("samples (-want +got):\n%s", diff)
	}
}

func TestStatistics(t *testing.T) {
	r := fourTensors(t, "hidden", 3000)
	text := func(level int) string {
		var out strings.Builder
		noError(t, Statistics(&debugcaps.Config{StatisticsLevel: level}, &out, r))
		return out.String()
	}
	if text(0) != "" || text(1) != printed(t, "openvino", r) {
		t.Errorf("level 0 gave %q and level 1 %q", text(0), text(1))
	}
	for level := 2; level <= 3; level++ {
		if added, ok := strings.CutPrefix(text(level), text(level-1)); !ok || added == "" {
			t.Errorf("level %d does not add to the one before:\n%s", level, text(level))
		}
	}

	dir := t.TempDir()
	noError(t, Statistics(&debugcaps.Config{StatisticsLevel: 1, StatisticsPath: filepath.Join(dir, "mem.csv")}, nil, r))
	if got, err := os.ReadFile(filepath.Join(dir, "mem_Model0.csv")); string(got) != printed(t, "openvino-csv", r) {
		t.Errorf("the file holds %q (%v)", got, err)
	}
	if err := Statistics(nil, nil, r); !errors.Is(err, debugcaps.ErrNotSet) {
		t.Errorf("without a configuration: %v", err)
	}
}
