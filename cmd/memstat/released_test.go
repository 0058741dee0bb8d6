package main

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/stats"
)

// released holds files as releases wrote them. They must open whole in every later one.
const released = "testdata/released/"

func checkOpensWhole(t *testing.T, report string) {
	t.Helper()
	saved, err := os.ReadFile(report)
	if err != nil {
		t.Fatal(err)
	}
	_, shown, _ := execute(t.Context(), "show", report, "--format", "json")
	if diff := cmp.Diff(string(saved), shown); diff != "" {
		t.Errorf("(-saved +shown):\n%s", diff)
	}
}

func TestAReleasedReportOpensWhole(t *testing.T) {
	const report = released + "report.json"
	checkOpensWhole(t, report)
	for _, format := range []string{"table", "markdown", "html", "csv"} {
		status, shown, _ := execute(t.Context(), "show", report, "--format", format)
		if status != exitOK || strings.Contains(shown, "RAM: ") {
			t.Errorf("as %s it gives status %d, or a RAM that it does not have", format, status)
		}
	}

	// It lends a model its target, streams and dimensions.
	d := result[stats.Diff](t, "diff", report, example, "--max-growth", "0")
	if d.Total.Growth() != 0 || d.RAM != nil || d.Options != nil {
		t.Errorf("against its own model: %+v, RAM %v, options %v", d.Total, d.RAM, d.Options)
	}
	for _, args := range [][]string{
		{"show", report, "--ram", "1GiB"},
		{"show", report, "--flash", "1GiB"},
		{"diff", report, example, "--max-ram-growth", "2%"},
	} {
		status, _, message := execute(t.Context(), args...)
		if status != exitBadInput || !strings.Contains(message, "save the report again") {
			t.Errorf("%v gives status %d: %s", args, status, message)
		}
	}
}

func TestReleasedPlansVerify(t *testing.T) {
	for name, want := range map[string]int64{"plan.csv": 1048576, "planned.tflite": 1200, "overlapped.h": 800, "in-place.pte": 7680} {
		if v := result[stats.Verdict](t, "verify", released+name); !v.Valid || v.ArenaBytes != want {
			t.Errorf("%s: %+v, want a valid plan of %d bytes", name, v, want)
		}
	}
}

func TestAReleasedReportKeepsItsBudget(t *testing.T) {
	const report = released + "budget.json"
	checkOpensWhole(t, report)
	if d := result[stats.Diff](t, "diff", report, example, "--max-ram-growth", "2%"); d.Gate.Answer != stats.Yes {
		t.Errorf("against its own model: %+v", d.Gate)
	}
}

// A C array's record says which kernels its overlaps are safe with.
func TestAReleasedArrayKeepsItsKernels(t *testing.T) {
	r := result[stats.Report](t, released+"overlapped.h", "--set", "pointer=32", "--ram", "3KiB")
	if r.Settings["kernels"] != "reference" || !r.Activations.Overlapped {
		t.Errorf("settings %v, activations %+v", r.Settings, r.Activations)
	}
}
