package browsertest

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const (
	released = root + "/cmd/memstat/testdata/released"
	planned  = released + "/planned.tflite"
)

// onDecoder returns the arguments for a report of the decoder. Its sizes are odd, so that regions are padded.
func onDecoder(target string, more ...string) []string {
	args := []string{decoder, "--target", target, "--dim", "batch=1", "--dim", "seq=33", "--dim", "past=6"}
	return slices.Clip(append(args, more...))
}

func (p tab) expectOnFirstScreen(selectors ...string) {
	p.Helper()
	for _, selector := range selectors {
		p.expect(fmt.Sprintf("document.querySelector(%q).getBoundingClientRect().bottom <= innerHeight", selector))
	}
}

func TestFirstScreenAnswers(t *testing.T) {
	args := onDecoder("onnxruntime", "--ram", "1MiB")
	firstLine, _, _ := strings.Cut(string(run(t, args...)), "\n")
	for _, p := range []tab{open(t, args...), openOnPhone(t, args...)} {
		if page := strings.Join(strings.Fields(p.text("body")), " "); !strings.HasPrefix(page, firstLine) {
			t.Errorf("the page starts with %.100q, and the command with %q", page, firstLine)
		}
		p.shows(".verdict.over", "1,048,576")
		p.shows("#kv-cache", "64 B per token")
		p.expectOnFirstScreen(".verdict", "#kv-cache", "#advice p")
	}

	p := open(t, planned, "--ram", "1MiB")
	p.shows(".headline", "Arena to declare")
	p.shows(".verdict.within", "1.00 MiB")
	p.shows("#advice pre", "memstat plan")
	p.expectOnFirstScreen("#advice pre")
}

func TestVerdictIsTheGates(t *testing.T) {
	open(t, list(t, small), "--ram", "1MiB").expect("!document.querySelector('.verdict.over')")
	open(t, list(t, small), "--ram", "1MiB", "--flash", "1MiB").shows(".verdict.over", "no model file")
	p := open(t, list(t, ""), "--ram", "1MiB")
	p.shows(".verdict.over", "no buffers")
	p.expect("!document.querySelector('.verdict.within')")
}

func TestAllowancesLeadToTheLimit(t *testing.T) {
	args := onDecoder("onnxruntime")
	p := open(t, args...)
	ram := result[report](t, args...).RAM
	if len(ram.Allowances) < 2 {
		t.Fatalf("the limit has %d allowances", len(ram.Allowances))
	}
	for i, a := range ram.Allowances {
		p.shows(fmt.Sprintf("#allowances tr:nth-child(%d)", i+2), a.Name, p.size(a.Bytes), a.Narrow)
	}
	p.shows("#allowances .sum", "Limit to set", p.size(ram.Limit))
	p.expectOnFirstScreen("#allowances")
}

func TestReportThatTheReleaseSaved(t *testing.T) {
	p := open(t, "show", released+"/report.json")
	p.shows(".headline", "Total")
	p.hover(p.point(live, "report.peak + 0.5", "1"))
	p.shows("#tooltip", "the peak")
}

// report is the part of memstat's JSON that the tests compare the page with.
type report struct {
	RAM struct {
		Bytes      int64
		Limit      int64 `json:"limit_bytes"`
		Allowances []struct {
			Name, Narrow string
			Bytes        int64
		}
	}
	Activations struct {
		RuntimeBytes int64 `json:"runtime_bytes"`
	}
	Regions []struct{ Name string }
	Tensors []struct{ Name string }
	Pools   []struct{ Name string }
	Peak    struct {
		Bytes int64
		Live  []struct {
			Name   string
			Region int
		}
	}
}

func TestPeakAgreesWithTheCommand(t *testing.T) {
	handedOver := 0
	for _, target := range []string{"openvino", "onnxruntime"} {
		args := onDecoder(target)
		var want []string
		for _, tensor := range result[report](t, append([]string{"tensors", "--at-peak"}, args...)...).Tensors {
			want = append(want, tensor.Name)
		}
		if !slices.Contains(want, "present.0.key") {
			t.Errorf("%s: the command lists %q, without the present", target, want)
		}

		p := open(t, args...)
		p.click("#at-peak")
		got := p.column("Tensor")
		if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			t.Errorf("%s: the page lists %q, and the command %q", target, got, want)
		}
		r := result[report](t, args...)
		if sum := sumOf(t, p.column("Of the peak")); sum != r.Peak.Bytes {
			t.Errorf("%s: the rows add up to %d, and the peak is %d", target, sum, r.Peak.Bytes)
		}

		for _, l := range r.Peak.Live {
			if l.Name != r.Regions[l.Region].Name {
				handedOver++
			}
			for chart, plan := range map[string]string{runtime: "runtime", best: "best"} {
				middle := fmt.Sprintf("regions[%d].%s + regions[%[1]d].bytes / 2", l.Region, plan)
				p.hover(p.point(chart, "report.peak + 0.5", middle))
				if got := p.text("#tooltip b"); got != l.Name {
					t.Errorf("%s: the %s map's tooltip names %q, want %q", target, plan, got, l.Name)
				}
			}
		}
	}
	if handedOver == 0 {
		t.Error("every region still holds its first tensor at the peak, so this model shows nothing")
	}
}

func sumOf(t *testing.T, cells []string) (sum int64) {
	for _, cell := range cells {
		n, err := strconv.ParseInt(strings.ReplaceAll(cell, ",", ""), 10, 64)
		if err != nil {
			t.Fatal(err)
		}
		sum += n
	}
	return sum
}

func TestSizesHaveOneSpelling(t *testing.T) {
	// Both lie halfway between two spellings.
	for bytes, want := range map[int]string{1_179_648: "1.12 MiB", 1_441_792: "1.38 MiB"} {
		p := open(t, list(t, fmt.Sprintf("a,0,1,%d", bytes)))
		p.shows(".headline", want)
		p.shows(firstRow, want)
	}
}

func TestPaddingIsNamed(t *testing.T) {
	p := open(t, onDecoder("onnxruntime")...)
	const tokens = `regions.find(r => r.name === "tokens")`
	p.hover(p.point(runtime, "0.5", tokens+".runtime + 1000"))
	p.shows("#tooltip", "(2,112 bytes)", "(2,304 bytes), padded")
}

func TestPatternLiesInsideTheArena(t *testing.T) {
	args := onDecoder("onnxruntime")
	p := open(t, args...)
	p.shows("#captions", "BFCArena", "do not add to it")
	bands := eval[[]string](p, "report.bands.runtime.map(b => b.name + (b.offset >= report.arena.offset ? ' in' : ''))")
	if want := []string{"inputs", "MemoryPattern in", "outputs in"}; !slices.Equal(bands, want) {
		t.Errorf("the bands are %q, want %q", bands, want)
	}
	// Each byte is drawn once.
	p.expect(fmt.Sprint("report.bands.runtime.reduce((sum, b) => sum + b.bytes, 0) === ", result[report](t, args...).Activations.RuntimeBytes))
	p.expect("regions.every(r => r.runtime + r.bytes <= arenaEnd)")
	p.expect(`report.activations.overlapped = true, findOverlaps("runtime").length === 0`)
}

func TestPoolsAreNamed(t *testing.T) {
	args := []string{planned, "--target", "litert"}
	pools := result[report](t, args...).Pools
	if len(pools) < 2 {
		t.Fatalf("the model has %d pools", len(pools))
	}
	p := open(t, args...)
	p.shows("#captions", pools[0].Name, pools[1].Name)
	p.expect("charts[1].bands.reduce((sum, b) => sum + b.bytes, 0) === report.activations.runtime_bytes")
	p.expect("charts[2].bands.reduce((sum, b) => sum + b.bytes, 0) === report.activations.best_bytes")
}

func TestOverlapsAreShown(t *testing.T) {
	overlapped := filepath.Join(t.TempDir(), "overlapped.tflite")
	run(t, "plan", planned, "--overlap", "--set", "kernels=reference", "-o", overlapped)
	p := open(t, overlapped)
	p.shows("#captions", "on purpose")
	const first = "overlaps.runtime[0]"
	p.hover(p.point(runtime, first+".start + 0.5", first+".offset + "+first+".bytes / 2"))
	p.shows("#tooltip", "Overlaps")
	p.hover(p.point(live, first+".start + 0.5", "1"))
	p.shows("#tooltip", "counted once")
	p.expect("liveChart.occupied.bytes.every(bytes => bytes <= report.activations.runtime_bytes)")
	p.expect("liveChart.live.bytes.some(bytes => bytes > report.activations.runtime_bytes)")
}

func TestTableNamesNodesAndHidesWhatIsFused(t *testing.T) {
	p := open(t, example, "--dim", "batch=1")
	p.search("block1/expand")
	if got := p.column("Storage"); slices.Contains(got, "fused away") {
		t.Errorf("a tensor that is fused away is listed: %q", got)
	}
	if got := p.column("Producer"); slices.Contains(got, "") {
		t.Errorf("the rows have the producers %q, so some tensor never exists", got)
	}
	p.shows(firstRow, "block1/expand/relu (Conv)", "block1/depthwise/relu (Conv)")
	p.click("#fused")
	p.shows("#tensors tbody", "fused away")
}

func TestNumbersSortAsNumbers(t *testing.T) {
	p := open(t, list(t, "layer10,9,12,1000\nlayer2,100,101,20\nlayer1,10,11,3\n"))
	for title, want := range map[string][]string{
		"Tensor":   {"layer1", "layer2", "layer10"},
		"Type":     {"layer1", "layer2", "layer10"},
		"Size":     {"layer10", "layer2", "layer1"},
		"Producer": {"layer10", "layer1", "layer2"},
	} {
		p.expect(fmt.Sprintf("table.headings.find(h => h.textContent === %q).click(), true", title))
		if got := p.column("Tensor"); !slices.Equal(got, want) {
			t.Errorf("by %s the rows are %q, want %q", title, got, want)
		}
	}
}

// edited returns a saved report of a list, as a function has changed it.
func edited(t *testing.T, rows string, edit func(report map[string]any, regions []any)) string {
	r := result[map[string]any](t, list(t, rows))
	edit(r, r["regions"].([]any))
	data, err := json.Marshal(r)
	path := filepath.Join(t.TempDir(), "report.json")
	if err := errors.Join(err, os.WriteFile(path, data, 0o644)); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestBytesThatThreeRegionsShareCountOnce(t *testing.T) {
	p := open(t, "show", edited(t, "a,0,1,4096\nb,0,1,4096\nc,0,2,1024\n", func(r map[string]any, regions []any) {
		r["activations"].(map[string]any)["overlapped"] = true
		for _, region := range regions {
			region.(map[string]any)["offset"] = 0
		}
	}))
	p.expect("liveChart.occupied.bytes.join() === '4096,1024,0'")
	p.hover(p.point(live, "0.25", "1"))
	p.shows("#tooltip", "(4,096 bytes)", "(5,120 bytes), counted once")
}

func TestBothOffsetsAreOnTheMapsScale(t *testing.T) {
	p := open(t, planned, "--target", "litert")
	const upper = "regions.find(r => r.runtime >= report.bands.runtime[1].offset)"
	p.hover(p.point(runtime, upper+".start + 0.5", upper+".runtime + "+upper+".bytes / 2"))
	for _, plan := range []string{"runtime", "best"} {
		p.shows("#tooltip", eval[string](p, fmt.Sprintf(
			"((at, pool) => `offset ${commas(at)}, or ${commas(at - pool.offset)} in ${pool.name}`)(%s.%s, report.bands.%[2]s[1])", upper, plan)))
	}
}

func TestStepsBeyondAScriptsNumbers(t *testing.T) {
	p := open(t, list(t, "first,9007199254740993,9007199254740996,4096\nsecond,9007199254740995,4000000000000000001,1024\n"))
	p.shows("#range", "steps 9,007,199,254,740,993 to 4,000,000,000,000,000,000")
	p.hover(p.point(live, "report.peak + 0.5", "1"))
	p.shows("#tooltip", "Step 9,007,199,254,740,995, the peak", "5,120 bytes")
	p.hover(p.point(runtime, "0.5", "regions[0].runtime + 2000"))
	p.shows("#tooltip", "first", "9,007,199,254,740,993 to 9,007,199,254,740,995")
}

func TestBothTablesGiveATensorOneSize(t *testing.T) {
	p := open(t, list(t, "large,0,1,9437184\nsmall,0,1,401408\n"))
	p.shows("#tensors", "392.00 KiB")
	p.shows("#details", "392.00 KiB")
}

func TestChartLeavesOutGaps(t *testing.T) {
	path := filepath.Join(t.TempDir(), "gaps.csv")
	if err := os.WriteFile(path, []byte("id,lower,upper,size,gaps\nidle,0,10,128,2-8\nbusy,3,7,64,\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	p := open(t, path)
	p.expect("Math.max(...liveChart.live.bytes) === report.peakBytes")
	p.hover(p.point(live, "4.5", "10"))
	p.shows("#tooltip", "busy, 64 B")
}
