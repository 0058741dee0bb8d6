package browsertest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
)

const (
	example             = root + "/testdata/example.onnx"
	live, runtime, best = "charts[0]", "charts[1]", "charts[2]"
	firstRow            = "#tensors tbody tr"
)

func list(t *testing.T, rows string) string {
	path := filepath.Join(t.TempDir(), "list.csv")
	if err := os.WriteFile(path, []byte("id,lower,upper,size\n"+rows), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

const small = "early,0,40,4096\nmiddle,30,70,2048\nlate,60,100,1024\n"

func TestHover(t *testing.T) {
	p := open(t, list(t, small))
	p.hover(p.point(runtime, "50", "5000"))
	p.shows("#tooltip", "middle", "2,048 bytes", "30 to 69, live at the peak", "offset 4,096")
	p.hover(p.point(best, "65", "regions[2].best + 500"))
	p.shows("#tooltip", "late")
	p.hover(p.point(runtime, "10", "5000"))
	p.expect("byId('tooltip').hidden")
	p.hover(p.point(live, "30.5", "100"))
	p.shows("#tooltip", "Step 30, the peak", "6,144 bytes", "early")
}

func TestZoomAndPan(t *testing.T) {
	p := open(t, list(t, small))
	x, y := p.point(runtime, "50", "5000")
	p.scroll(x, y, -500, chromedp.ModifierCtrl)
	p.shows("#range", "steps 19 to 80")
	p.scroll(x, y, -500, chromedp.ModifierShift)
	p.expect("view.bytes.from > 1000")
	p.hover(x, y)
	p.shows("#tooltip", "middle")
	p.do(chromedp.DragAndDropXY(x, y, x+400, y))
	p.shows("#range", "steps 0 to 60")
	p.click("#zoom-peak")
	p.shows("#range", "steps 22 to 38")
	p.click("#zoom-reset")
	p.shows("#range", "steps 0 to 99")
	p.click("#zoom-in")
	p.shows("#range", "steps 25 to 74")
}

func TestTableAndSearch(t *testing.T) {
	p := open(t, list(t, small))
	p.shows(firstRow, "early", "4,096")
	p.click("th[aria-sort] button")
	p.shows(firstRow, "late")
	p.click("#at-peak")
	p.shows("#rows", "1 to 2 of 2")

	// How red the bottom left is.
	const earlyColour = "(({data, width, height}) => data[4 * (width * (height - 9) + 9)])(charts[1].image)"
	before := eval[int](p, earlyColour)
	p.search("MID")
	p.shows("#found", "1 of 3 regions")
	p.shows("#tensors tbody", "middle")
	if eval[int](p, earlyColour) == before {
		t.Error("a region that does not match kept its colour")
	}
	p.click(firstRow)
	p.shows("#range", "steps 10 to 89")
}

func TestOddNamesStayText(t *testing.T) {
	for _, name := range []string{`</script><img src=x onerror=console.log(1)>`, `=1+1 & "模型" ${x} <!--(`} {
		p := open(t, list(t, `"`+strings.ReplaceAll(name, `"`, `""`)+`",0,9,64`))
		p.hover(p.point(runtime, "4", "30"))
		p.search(name[len(name)-5:])
		p.shows(firstRow, name)
		p.hover(p.point(best, "4", "30"))
		p.shows("#tooltip", name)
		p.expect("document.images.length === 0")
	}
}

func TestNothingToDraw(t *testing.T) {
	open(t, list(t, "")).shows(".headline", "0 B")
	open(t, list(t, "empty,0,1,0")).shows(firstRow, "empty")
}

func TestModelInLightAndDark(t *testing.T) {
	p := open(t, example, "--dim", "batch=2")
	p.shows("#operators", "Conv")
	for scheme, want := range map[string]string{"light": "> 200", "dark": "< 50"} {
		features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
		media := emulation.SetEmulatedMediaParams{Features: features}
		if _, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, media); err != nil {
			t.Fatal(err)
		}
		p.do()
		p.expect("charts[1].image.data[0] " + want) // the map's background
	}
}

// TestManyRegions logs the time of a redraw: run it with -v.
func TestManyRegions(t *testing.T) {
	const n = 100_000
	var rows strings.Builder
	for i := range n {
		end := i + 2 + i%5
		if i%20 == 0 {
			end = 2*n - i // kept for a backward pass
		}
		fmt.Fprintf(&rows, "t%d.,%d,%d,%d\n", i, i, end, 64*(1+i*7919%1000))
	}
	p := open(t, list(t, rows.String()))
	p.shows("#rows", "of 100,000")
	const frames = 20
	start := p.cpuSeconds()
	for range frames {
		p.expect(`zoom("steps", 0.99), true`)
		p.do()
	}
	t.Logf("a frame of zooming takes %.0f ms of the page's CPU time", 1000*(p.cpuSeconds()-start)/frames)

	p.search("t77777.")
	p.shows("#found", "1 of 100,000")
	p.click(firstRow)
	x, y := p.point(best, "77778", "regions[77777].best + regions[77777].bytes")
	p.hover(x, y+1.5) // it is far thinner than a pixel, but a search result gets three
	p.shows("#tooltip", "t77777.")
}
