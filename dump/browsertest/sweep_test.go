package browsertest

import (
	"fmt"
	"slices"
	"testing"
)

// The charts of a sweep.
const activationsChart, totalChart, ramChart = 0, 1, 2

// dot returns where on the screen a chart has one of the sweep's points, on one of the curves that it shows.
func (p tab) dot(chart, point, curve int) (float64, float64) {
	p.Helper()
	at := eval[[2]float64](p, fmt.Sprintf(`(chart => {
		chart.canvas.scrollIntoView({block: "nearest"});
		const box = chart.canvas.getBoundingClientRect();
		const [x, y] = chart.dot(stops.find(stop => stop.point === sweep.points[%d]), chart.shown[%d]);
		return [box.left + x, box.top + y];
	})(curveCharts[%d])`, point, curve, chart))
	return at[0], at[1]
}

// drawnText returns all that a chart writes on its canvas.
func (p tab) drawnText(chart string) []string {
	p.Helper()
	return eval[[]string](p, fmt.Sprintf(`(chart => {
		const texts = [];
		chart.pen.fillText = text => texts.push(text);
		chart.paint();
		delete chart.pen.fillText;
		return texts;
	})(%s)`, chart))
}

func (p tab) draws(chart string, wants ...string) {
	p.Helper()
	got := p.drawnText(chart)
	for _, want := range wants {
		if !slices.Contains(got, want) {
			p.Errorf("%s draws %q, want %q", chart, got, want)
		}
	}
}

func TestSweep(t *testing.T) {
	p := open(t, "sweep", example, "--dim", "batch=8,1,4")
	p.hover(p.dot(activationsChart, 2, 1))
	p.shows("#tooltip", "batch=4", "lower bound", "runtime’s plan")

	p = open(t, "sweep", example, "--dim", "batch=8,1,4", "--replay")
	p.draws("curveCharts[0]", "request 1", "request 3")
	p.hover(p.dot(activationsChart, 1, 0))
	p.shows("#tooltip", "batch=1", "held so far")
}

func TestEveryDotGivesItsOwnFigures(t *testing.T) {
	// Some of these points have the same number of tokens, and the runtime dwarfs the differences in RAM.
	args := []string{"sweep", decoder, "--dim", "past=64", "--dim", "batch=1,2,4", "--dim", "seq=16,32,64"}
	type point struct {
		Dims map[string]int64
		RAM  struct {
			Bytes int64
			Limit int64 `json:"limit_bytes"`
		}
		Activations struct {
			Bound   int64 `json:"lower_bound_bytes"`
			Runtime int64 `json:"runtime_bytes"`
		}
		KVCache struct{ Bytes int64 } `json:"kv_cache"`
		Total   int64                 `json:"total_bytes"`
	}
	points := result[struct{ Points []point }](t, args...).Points
	p := open(t, args...)
	p.shows(".headline", "RAM")
	for curve := range 2 {
		for chart, id := range []string{"activations", "total", "ram"} {
			p.click(fmt.Sprintf("#%s-legend li:nth-child(%d) input", id, curve+1))
			for i, at := range points {
				bytes := [][]int64{
					activationsChart: {at.Activations.Runtime, at.Activations.Bound},
					totalChart:       {at.Total, at.KVCache.Bytes},
					ramChart:         {at.RAM.Bytes, at.RAM.Limit},
				}[chart][curve]
				p.expect(fmt.Sprintf("curveCharts[%d].shown[0].bytes(sweep.points[%d]) === %d", chart, i, bytes))
				p.hover(p.dot(chart, i, 0))
				p.shows("#tooltip b", fmt.Sprintf("batch=%d seq=%d", at.Dims["batch"], at.Dims["seq"]))
				p.shows("#tooltip", p.size(bytes))
			}
		}
	}
}

func TestSweepFillsItsChartsAndNamesEverything(t *testing.T) {
	p := open(t, "sweep", decoder, "--dim", "past=8", "--dim", "batch=1..40", "--dim", "seq=7,33,384,512")
	for _, chart := range []string{"curveCharts[0]", "curveCharts[1]", "curveCharts[2]"} {
		p.draws(chart, "seq=7", "seq=33", "seq=384", "seq=512")
		for batch := 1; batch <= 40; batch += 13 {
			p.draws(chart, fmt.Sprint("batch=", batch))
		}
		p.expect("!" + chart + ".logarithmic") // it would crowd these batches at the top
		p.expect(fmt.Sprintf(`(chart => {
			const ys = stops.map(stop => chart.dot(stop, chart.shown[0])[1]);
			return Math.max(...ys) - Math.min(...ys) > 0.8 * chart.height && chart.height >= 40 * labelHeight;
		})(%s)`, chart))
	}
}
