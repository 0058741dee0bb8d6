package browsertest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
)

func TestSearchLightsOnlyTheStepsOfItsHit(t *testing.T) {
	// In onnxruntime's plan this tensor shares its region with some of another layer.
	p := open(t, onDecoder("onnxruntime")...)
	const name = "attention/softmax"
	p.search(name)
	p.expect("hits.length === 1 && hits[0].end - hits[0].start < regions[hits[0].region].end - regions[hits[0].region].start")
	p.expect("maps.every(map => map.labels.length === 1 && map.labels[0].text.includes(sought))")
	const middle = "regions[hits[0].region].runtime + regions[hits[0].region].bytes / 2"
	for _, step := range []string{"hits[0].start + 0.5", "hits[0].end - 0.5"} {
		p.hover(p.point(runtime, step, middle))
		p.shows("#tooltip b", name)
	}
}

func TestSearchGoesToItsHits(t *testing.T) {
	p := open(t, list(t, small+"last,97,99,64\n"))
	p.click("#zoom-peak")
	p.search("last")
	p.expect("view.steps.from <= 97 && view.steps.to >= 99")

	p.click("#zoom-reset")
	p.expect("byId('search').focus(), true")
	p.press(kb.Enter)
	p.shows("#range", "steps 82 to 99")
}

func TestFooterTellsTheMatchesFromThePeak(t *testing.T) {
	p := open(t, list(t, small))
	p.click("#at-peak")
	p.shows("#sizes", "adds up to 6.00 KiB (6,144 bytes).")
	p.search("middle")
	p.shows("#sizes", "(2,048 bytes) in the rows that match, out of 6.00 KiB")
}

func TestFocusIsNeverLost(t *testing.T) {
	var rows strings.Builder
	for i := range 30 {
		fmt.Fprintf(&rows, "t%d,%d,%d,%d\n", i, i, i+2, 64*(100-i))
	}
	p := open(t, list(t, rows.String()))
	const inView = "(box => box.top >= 0 && box.bottom <= innerHeight + 1)(document.activeElement.getBoundingClientRect())"

	p.expect("byId('next').focus(), true")
	p.press(kb.Enter, kb.Enter)
	p.shows("#rows", "21 to 30 of 30")
	p.expect("document.activeElement.id === 'next'")
	p.expect("byId('previous').focus(), true")
	p.press(kb.Enter, kb.Enter)
	p.shows("#rows", "1 to 20 of 30")
	p.expect("document.activeElement.id === 'previous'")

	p.expect("byId('tensors').tBodies[0].rows[19].focus(), true")
	p.press(kb.Enter)
	p.expect("document.activeElement.id === 'runtime-map' && " + inView)
	p.shows("#tooltip b", "t19")
	p.press(kb.Escape)
	p.expect("document.activeElement.title === 't19' && " + inView)
}

func TestScrollingEndsATooltip(t *testing.T) {
	for _, p := range []tab{open(t, example, "--dim", "batch=1"), open(t, "sweep", example, "--dim", "batch=1..30")} {
		p.expect("document.querySelector('canvas').focus(), true")
		p.press(kb.Enter)
		p.expect("!byId('tooltip').hidden")
		p.press(kb.PageDown)
		p.await("byId('tooltip').hidden")
	}
}
