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
	head := stats.Header{Model: odd, Notes: []string{odd}}
	for name, result := range map[string]stats.Result{
		"report": &stats.Report{
			Header: head, Advice: []string{odd}, Parts: []stats.Figure{{Name: odd, Bytes: 1}},
			Activations: &stats.Activations{},
			Blocks:      []stats.Block{{Manager: odd}},
			Regions:     []stats.Region{{Name: odd, End: 1}},
			Steps:       []stats.Step{{Node: odd, Op: odd}},
			Tensors:     []stats.Tensor{{Name: odd, DType: odd}},
		},
		"dump":        stats.FromRecords(head, []stats.Stream{{Graph: odd}}, nil),
		"sweep":       &stats.Sweep{Header: head, Swept: []string{odd}, Points: []stats.Point{{Dims: map[string]int64{odd: 1}}}},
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
