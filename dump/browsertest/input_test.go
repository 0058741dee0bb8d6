package browsertest

import (
	"slices"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

func TestTouch(t *testing.T) {
	p := openOnPhone(t, list(t, small))
	x, y := p.point(runtime, "50", "5000")
	p.do(chromedp.TapXY(x, y))
	p.shows("#tooltip", "middle")
	p.expect("(box => box.left >= 0 && box.right <= innerWidth)(byId('tooltip').getBoundingClientRect())")

	p.slide(y, []float64{x - 30, x + 30}, []float64{x - 60, x + 60})
	p.expect("Math.abs(view.steps.from - 25) < 1 && Math.abs(view.steps.to - 75) < 1")
	p.expect("byId('tooltip').hidden && visualViewport.scale === 1")
	p.slide(y, []float64{x}, []float64{x - 100})
	p.expect("view.steps.from > 35")

	p = openOnPhone(t, "sweep", example, "--dim", "batch=8,1,4")
	p.do(chromedp.TapXY(p.dot(0, 2, 0)))
	p.shows("#tooltip", "batch=4")
}

func TestTableOnAPhone(t *testing.T) {
	p := openOnPhone(t, onDecoder("plain")...)
	p.expect("document.documentElement.scrollWidth <= 390")
	if names := p.column("Tensor"); !slices.Contains(names, "/model/layers.2/attention/softmax") {
		t.Errorf("the names are %q", names)
	}
	p.expect(`[...byId("tensors").tBodies[0].rows].every(({cells: [name, size]}) =>
		name.scrollWidth <= name.clientWidth && size.getBoundingClientRect().right <= innerWidth)`)
	p.shows("#peak", "/model/layers.10/mlp")
}

func TestKeys(t *testing.T) {
	p := open(t, list(t, small))
	p.click("#zoom-in")
	p.press(kb.ArrowRight)
	p.shows("#range", "steps 35 to 84")

	p.press(kb.Tab, kb.Tab, kb.Tab)
	p.expect("document.activeElement.id === 'live'")
	p.press(kb.ArrowLeft)
	p.shows("#range", "steps 25 to 74")
	p.press(kb.Enter)
	p.shows("#tooltip", "Step 30, the peak")
	p.press(slices.Repeat([]string{kb.ArrowLeft}, 6)...)
	p.shows("#tooltip", "Step 24")
	p.expect("view.steps.from <= 24")

	p.press("0", kb.Tab, kb.Enter)
	p.shows("#range", "steps 0 to 99")
	p.shows("#tooltip b", "early")
	p.press(kb.ArrowUp)
	p.shows("#tooltip b", "middle")
	p.press(kb.Escape)
	p.expect("byId('tooltip').hidden")
	p.press("+")
	before := eval[float64](p, "view.bytes.from")
	p.press(kb.ArrowUp)
	if after := eval[float64](p, "view.bytes.from"); after <= before {
		t.Errorf("the offsets start at %v, and did at %v", after, before)
	}
}

func TestKeysInASweep(t *testing.T) {
	p := open(t, "sweep", decoder, "--dim", "past=8", "--dim", "batch=1,4", "--dim", "seq=16,64")
	p.press(kb.Tab, kb.ArrowRight, kb.Tab, kb.Enter, kb.ArrowRight, kb.ArrowUp)
	p.expect("curveCharts[2].shown[0].name === 'limit to set'")
	p.shows("#tooltip b", "batch=4 seq=64")
}

func TestWheelScrollsThePage(t *testing.T) {
	p := open(t, example, "--dim", "batch=1")
	p.expect("scrollTo(0, 200), scrollY === 200")
	x, y := p.point(runtime, "10", "5000")
	p.scroll(x, y, -500)
	p.await("scrollY === 0")
	p.expect("view.steps === whole.steps")
}

func TestGoingBackKeepsTheFilter(t *testing.T) {
	p := open(t, list(t, small))
	// A page that listens for unload is not kept whole, so the browser runs it again and restores its controls.
	p.expect("addEventListener('unload', () => {}), true")
	p.search("a")
	p.click("#at-peak")
	p.do(chromedp.Navigate("about:blank"))
	p.do(chromedp.NavigateBack())
	p.await("document.getElementById('rows')?.textContent === '1 to 1 of 1'")
	p.shows(firstRow, "early")
}
