package browsertest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/performance"
	"github.com/chromedp/chromedp"
)

const root = "../.."

var (
	memstat string          // the command, built from this tree
	decoder string          // the model that dump/testdata/decoder writes
	browser context.Context // shared by all tests
)

func TestMain(m *testing.M) {
	if err := runWithBrowser(m); err != nil {
		log.Fatal(err)
	}
}

func runWithBrowser(m *testing.M) error {
	dir, err := os.MkdirTemp("", "browsertest")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	memstat = filepath.Join(dir, "memstat.exe") // the suffix is harmless outside Windows
	decoder = filepath.Join(dir, "decoder.onnx")
	for _, args := range [][]string{
		{"build", "-C", root, "-o", memstat, "./cmd/memstat"},
		{"run", "-C", root, "./dump/testdata/decoder", decoder},
	} {
		if out, err := exec.Command("go", args...).CombinedOutput(); err != nil {
			return fmt.Errorf("%w\n%s", err, out)
		}
	}
	// With chromedp's own flags, these keep the browser off the network.
	browser, _ = chromedp.NewContext(context.Background(), chromedp.WithAllocatorOptions(
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true), chromedp.DisableGPU))
	defer chromedp.Cancel(browser)
	if err := chromedp.Do(browser); err != nil {
		return fmt.Errorf("these tests need Chromium or Chrome: %w", err)
	}
	m.Run()
	return nil
}

// A tab shows one page.
type tab struct {
	*testing.T
	ctx context.Context
}

// run returns what memstat prints. A gate may refuse.
func run(t *testing.T, args ...string) []byte {
	t.Helper()
	const gateFailed = 1
	var stderr strings.Builder
	command := exec.Command(memstat, args...)
	command.Stderr = &stderr
	out, err := command.Output()
	if err != nil && command.ProcessState.ExitCode() != gateFailed {
		t.Fatalf("%v\n%s", err, &stderr)
	}
	return out
}

// result returns what memstat prints as JSON.
func result[T any](t *testing.T, args ...string) (value T) {
	t.Helper()
	if err := json.Unmarshal(run(t, append(args, "--format", "json")...), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

// open shows what memstat writes for these arguments. The test fails if the
// page ever writes to the console, which is where exceptions and blocked loads go.
func open(t *testing.T, args ...string) tab {
	t.Helper()
	return openOn(t, chromedp.EmulateViewport(1280, 1000), args...)
}

func openOnPhone(t *testing.T, args ...string) tab {
	t.Helper()
	return openOn(t, chromedp.EmulateViewport(390, 844, chromedp.EmulateMobile, chromedp.EmulateTouch), args...)
}

func openOn(t *testing.T, screen chromedp.Action[chromedp.Void], args ...string) tab {
	t.Helper()
	path := filepath.Join(t.TempDir(), "page.html")
	page, err := exec.Command(memstat, append(args, "--format", "html")...).Output()
	if refusal, failed := errors.AsType[*exec.ExitError](err); failed && len(page) == 0 { // a gate that refuses has its page too
		t.Fatalf("%v\n%s", err, refusal.Stderr)
	}
	if err := os.WriteFile(path, page, 0o644); err != nil {
		t.Fatal(err)
	}
	ctx, closeTab := chromedp.NewContext(browser)
	t.Cleanup(closeTab)
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	t.Cleanup(cancel)
	p, console := tab{t, ctx}, chromedp.Console(ctx)
	t.Cleanup(func() {
		const last = "end of test"
		p.expect(fmt.Sprintf("console.log(%q), true", last))
		for message, err := range console {
			if err != nil || message.Text == last {
				return
			}
			t.Errorf("console: %v", message)
		}
	})
	p.do(screen, chromedp.Navigate("file://"+filepath.ToSlash(path)))
	return p
}

// do takes steps, and waits until the page has drawn their result.
func (p tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.Helper()
	if err := chromedp.Do(p.ctx, steps...); err != nil {
		p.Fatal(err)
	}
	eval[bool](p, "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(() => done(true))))")
}

func eval[T any](p tab, script string) T {
	p.Helper()
	value, err := chromedp.Run(p.ctx, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise))
	if err != nil {
		p.Fatalf("%s: %v", script, err)
	}
	return value
}

func (p tab) expect(condition string) {
	p.Helper()
	if !eval[bool](p, condition) {
		p.Errorf("not true: %s", condition)
	}
}

// await waits for something that the browser does in its own time.
func (p tab) await(condition string) {
	p.Helper()
	const mostFrames = 300
	for i := 0; i < mostFrames && !eval[bool](p, condition); i++ {
		p.do()
	}
	p.expect(condition)
}

// text returns the visible text of an element.
func (p tab) text(selector string) string {
	p.Helper()
	const script = "(e => e.checkVisibility() ? e.innerText : '')(document.querySelector(%q))"
	return eval[string](p, fmt.Sprintf(script, selector))
}

// column returns the cells of the tensors' table under a title.
func (p tab) column(title string) []string {
	p.Helper()
	return eval[[]string](p, fmt.Sprintf(`(table => {
		const titles = [...table.tHead.rows[0].cells].filter(cell => !cell.hidden).map(cell => cell.textContent);
		return [...table.tBodies[0].rows].map(row => row.cells[titles.indexOf(%q)].textContent);
	})(byId("tensors"))`, title))
}

// shows checks the visible text of an element.
func (p tab) shows(selector string, wants ...string) {
	p.Helper()
	got := p.text(selector)
	for _, want := range wants {
		if !strings.Contains(got, want) {
			p.Errorf("%s shows %q, want %q", selector, got, want)
		}
	}
}

// size spells bytes as the page does.
func (p tab) size(bytes int64) string { return eval[string](p, fmt.Sprintf("size(%d)", bytes)) }

func (p tab) click(selector string) { p.do(chromedp.Click(chromedp.CSS(selector))) }

func (p tab) search(text string) { p.do(chromedp.SendKeys(chromedp.CSS("#search"), text)) }

// point returns where on the screen a chart has a value. All three are expressions of the page's.
func (p tab) point(chart, x, y string) (float64, float64) {
	p.Helper()
	at := eval[[2]float64](p, fmt.Sprintf(`(chart => {
		chart.canvas.scrollIntoView({block: "nearest"});
		const box = chart.canvas.getBoundingClientRect();
		return [box.left + chart.x(%s), box.top + chart.y(%s)];
	})(%s)`, x, y, chart))
	return at[0], at[1]
}

func (p tab) hover(x, y float64) {
	p.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, x, y))
}

func (p tab) scroll(x, y, delta float64, keys ...chromedp.Modifier) {
	// Chromium needs both deltas, and a 0 is not sent.
	p.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseWheel, x, y, chromedp.ButtonModifiers(keys...),
		func(e *input.DispatchMouseEventParams) { e.DeltaX, e.DeltaY = 1, delta }))
}

func (p tab) press(keys ...string) {
	for _, key := range keys {
		p.do(chromedp.KeyEvent(key))
	}
}

// slide puts a finger on each start, at one height, and moves them sideways to the ends.
func (p tab) slide(y float64, starts, ends []float64) {
	p.Helper()
	touch := func(kind input.DispatchTouchEventType, fingers []*input.TouchPoint) {
		event := input.DispatchTouchEventParams{Type: kind, TouchPoints: fingers}
		if _, err := chromedp.Call(p.ctx, input.DispatchTouchEvent, event); err != nil {
			p.Fatal(err)
		}
		p.do()
	}
	fingersAt := func(share float64) (fingers []*input.TouchPoint) {
		for i, start := range starts {
			fingers = append(fingers, &input.TouchPoint{X: start + share*(ends[i]-start), Y: y, ID: new(float64(i))})
		}
		return fingers
	}
	touch(input.DispatchTouchEventTypeTouchStart, fingersAt(0))
	touch(input.DispatchTouchEventTypeTouchMove, fingersAt(0.5))
	touch(input.DispatchTouchEventTypeTouchMove, fingersAt(1))
	touch(input.DispatchTouchEventTypeTouchEnd, []*input.TouchPoint{})
}

// cpuSeconds reads the CPU clock of the page's main thread.
func (p tab) cpuSeconds() float64 {
	p.Helper()
	if _, err := chromedp.Call(p.ctx, performance.Enable, performance.EnableParams{}); err != nil {
		p.Fatal(err)
	}
	result, err := chromedp.Call(p.ctx, performance.GetMetrics, cdp.Empty{})
	for _, metric := range result.Metrics {
		if metric.Name == "ThreadTime" {
			return metric.Value
		}
	}
	p.Fatalf("no thread time among the metrics (%v)", err)
	return 0
}
