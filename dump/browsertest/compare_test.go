package browsertest

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp/kb"
)

func TestSeveralModels(t *testing.T) {
	args := onDecoder("onnxruntime", example, example)
	process := result[struct {
		report
		Models []report
	}](t, args...)
	p := open(t, args...)
	p.shows(".headline", p.size(process.RAM.Bytes))
	p.shows("#allowances .sum", p.size(process.RAM.Limit))
	p.shows("#tabs", "decoder.onnx", "example.onnx", "example.onnx (2)")
	p.search("conv")
	for i, m := range process.Models {
		p.shows("#comparison", p.size(m.RAM.Bytes), p.size(m.RAM.Limit))
		tab := fmt.Sprintf("#tabs button:nth-of-type(%d)", i+1)
		p.expect(fmt.Sprintf("document.querySelector(%q).focus(), true", tab))
		p.press(kb.Enter)
		p.expect("document.activeElement.ariaPressed === 'true' && sought === 'conv'")
		p.shows("#found", fmt.Sprintf("of %d regions", len(m.Regions)))
		p.hover(p.point(live, "report.peak + 0.5", "report.peakBytes / 2"))
		p.shows("#tooltip", "the peak", p.size(m.Peak.Bytes))
	}
	openOnPhone(t, args...).expect("document.documentElement.scrollWidth <= 390")
}

// shrinking returns the arguments that shrink the example, and then those for a report of the copy.
func shrinking(t *testing.T) (shrink, onCopy []string) {
	copied := filepath.Join(t.TempDir(), "small.onnx")
	how := []string{"--target", "onnxruntime", "--dim", "batch=64"}
	return append([]string{"shrink", example, "-o", copied}, how...), append([]string{copied}, how...)
}

func TestBeforeAndAfter(t *testing.T) {
	args, onCopy := shrinking(t)
	p := open(t, args...)
	copied := result[report](t, onCopy...)
	original := result[report](t, append([]string{example}, onCopy[1:]...)...)
	p.shows(".headline", p.size(copied.RAM.Bytes)+", down from "+p.size(original.RAM.Bytes))
	p.shows("#before-and-after", p.size(original.RAM.Limit), p.size(copied.RAM.Limit))
	p.shows("#changes", "loop", "Wrote")
	p.expect("overviews.length === 2 && overviews[0].ys.to === overviews[1].ys.to")
	p.expectOnFirstScreen("#overview-1")

	p.shows("#peak", p.size(copied.Peak.Bytes))
	p.draws(live, "loop 1")
	p.click("#tabs button")
	p.shows("#peak", p.size(original.Peak.Bytes))
	p.expect("report.loops.length === 0")
	openOnPhone(t, args...).expect("document.documentElement.scrollWidth <= 390")
}

func TestCopyThatIsNotWritten(t *testing.T) {
	args, _ := shrinking(t)
	p := open(t, append(args, "--ram", "1MiB")...)
	p.shows(".verdict.over", "Over the RAM")
	p.shows("#changes", "No copy was written")

	p = open(t, "shrink", decoder, "-o", args[3], "--dim", "batch=1", "--dim", "seq=1", "--dim", "past=1")
	p.shows(".headline", "No copy would take less")
	p.shows("#peak", "Peak")
}

func TestLoopsOfACopy(t *testing.T) {
	args, onCopy := shrinking(t)
	run(t, args...)
	for _, target := range []string{"onnxruntime", "openvino"} {
		onCopy[2] = target
		r := result[struct {
			Loops []struct{ Start, End int }
			Steps []struct{ Op string }
		}](t, onCopy...)
		if len(r.Loops) == 0 || r.Steps[r.Loops[0].Start].Op != "Loop" {
			t.Fatalf("%s: the copy's loops are %v", target, r.Loops)
		}
		loop := r.Loops[0]
		p := open(t, onCopy...)
		p.shows("#captions", "marks a loop")
		p.draws(runtime, "loop 1")
		p.hover(p.point(live, fmt.Sprint(loop.Start, " + 1.5"), "report.peakBytes / 2"))
		p.shows("#tooltip", fmt.Sprintf("loop 1, steps %d to %d", loop.Start, loop.End-1))
	}
}
