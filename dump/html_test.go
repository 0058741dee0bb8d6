package dump_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/memstat/memstat/dump"
	"github.com/memstat/memstat/stats"
)

// What the page does in a browser is tested in the module under browsertest.
func TestHTMLKeepsNamesAsText(t *testing.T) {
	const odd = "</script><img src=x><!--\x1b"
	head := stats.Header{Model: odd, Notes: []string{odd, odd + "!"}, Warnings: []string{odd}}
	ram := &stats.RAM{LimitName: odd, Note: odd, NotCounted: []string{odd}, Parts: []stats.Figure{{Name: odd, Bytes: 1}}}
	ram.Allowances = []stats.Allowance{{Name: odd, Narrow: odd}}
	point := stats.Point{Dims: map[string]int64{odd: 1}, RAM: ram}
	mapped := &stats.Report{
		Header: head, Advice: []stats.Advice{{Text: odd, Command: "memstat " + odd}}, Parts: []stats.Figure{{Name: odd, Bytes: 1}},
		RAM:         ram,
		Others:      []stats.OtherRuntime{{Target: odd}},
		Peak:        &stats.Peak{Node: odd, Op: odd},
		Pools:       []stats.Pool{{Control: odd, RuntimeBytes: 1}, {Name: odd, RuntimeBytes: 1}},
		Activations: &stats.Activations{},
		Blocks:      []stats.Block{{Manager: odd}},
		Regions:     []stats.Region{{Name: odd, End: 1}},
		Steps:       []stats.Step{{Node: odd, Op: odd}},
		Tensors:     []stats.Tensor{{Name: odd, DType: odd}},
	}
	for name, result := range map[string]stats.Result{
		"report": mapped,
		"models": &stats.Report{Header: head, RAM: ram, Models: []*stats.Report{mapped, mapped}},
		"shrink": &stats.Shrink{
			Header: head, Output: odd, Changes: []string{odd}, Floor: odd, Original: mapped, Copy: mapped,
			Before: stats.RAM{LimitBytes: 2, Parts: ram.Parts}, After: *ram,
		},
		"dump":        stats.FromRecords(head, []stats.Stream{{Graph: odd}}, nil),
		"sweep":       &stats.Sweep{Header: head, Swept: []string{odd}, Points: []stats.Point{point}},
		"empty sweep": &stats.Sweep{Header: head},
		"verdict":     &stats.Verdict{Header: head, Fault: odd},
	} {
		var out strings.Builder
		if err := dump.HTML(&out, result); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if !strings.Contains(out.String(), `&lt;/script&gt;&lt;img src=x&gt;&lt;!--\x1b`) {
			t.Errorf("%s: the model's name is not on the page", name)
		}
		// ZgotmplZ is what html/template puts in place of a value that it distrusts.
		if found := regexp.MustCompile(`<img|<!--|\x1b|ZgotmplZ|https?://`).FindString(out.String()); found != "" {
			t.Errorf("%s: the page has %q", name, found)
		}
	}
}

func TestHTMLPassesOnlyWhatTheGatePasses(t *testing.T) {
	within := stats.NewBudget(100, 0)
	for name, tt := range map[string]struct {
		report stats.Report
		passes bool
	}{
		"within":        {stats.Report{RAM: &stats.RAM{}, RAMBudget: within}, true},
		"over":          {stats.Report{RAM: &stats.RAM{LimitBytes: 101}, RAMBudget: stats.NewBudget(100, 101)}, false},
		"not counted":   {stats.Report{RAM: &stats.RAM{NotCounted: []string{"a delegate"}}, RAMBudget: within}, false},
		"fails to load": {stats.Report{RAM: &stats.RAM{}, RAMBudget: within, Loads: new(false)}, false},
	} {
		var out strings.Builder
		if err := dump.HTML(&out, &tt.report); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if passes := strings.Contains(out.String(), `class="verdict within"`); passes != tt.passes {
			t.Errorf("%s: shown as passing is %v, want %v", name, passes, tt.passes)
		}
	}
}

func TestHTMLWarnsOnceAndBeforeAnyFigure(t *testing.T) {
	const warning = "It would not load."
	r := &stats.Report{RAM: &stats.RAM{}}
	r.Warn(warning)
	var out strings.Builder
	if err := dump.HTML(&out, r); err != nil {
		t.Fatal(err)
	}
	_, after, _ := strings.Cut(out.String(), warning)
	if !strings.Contains(after, "RAM: 0 B") || strings.Contains(after, warning) {
		t.Errorf("after the warning comes:\n%s", after)
	}
}
