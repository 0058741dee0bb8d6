package dump

import (
	"fmt"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/page"
	"github.com/memstat/memstat/stats"
)

func laySweep(p *page.Page, s *stats.Sweep) {
	p.Section("%s", subject(&s.Header))
	runtime := ">Runtime's plan"
	if s.Replay {
		runtime = ">Held so far"
	}
	var titles []string
	for _, dim := range s.Swept {
		titles = append(titles, ">"+dim)
	}
	titles = append(titles, ">RAM", ">Limit", ">KV cache", ">Lower bound", ">Best plan", runtime, ">Total", "Accuracy")
	p.Section("The RAM, the activations of one request, and the total, at %s", bytesize.Count(len(s.Points), "point"))
	t := p.Table(titles...)
	for _, point := range top(p, s.Points, maxRows) {
		var cells []string
		for _, dim := range s.Swept {
			cells = append(cells, fmt.Sprint(point.Dims[dim]))
		}
		t.Row(append(cells, pointCells(point)...)...)
	}
	if s.Plateau != nil {
		sayPlateau(p, s)
	}
}

func pointCells(point stats.Point) []string {
	var ram, limit, kv string
	accuracy := point.TotalAccuracy
	if point.RAM != nil {
		ram = bytesize.Format(point.RAM.Bytes)
		limit = bytesize.Format(point.RAM.LimitBytes)
		accuracy = max(accuracy, point.RAM.Accuracy)
	}
	if point.KVCache != nil {
		kv = bytesize.Format(point.KVCache.Bytes)
	}
	a := point.Activations
	size := bytesize.Format[int64]
	return []string{
		ram, limit, kv, size(a.LowerBoundBytes), size(a.BestBytes), size(a.RuntimeBytes),
		size(point.TotalBytes), accuracy.String(),
	}
}

func sayPlateau(p *page.Page, s *stats.Sweep) {
	at := s.Plateau.Point
	held := s.Points[at].Activations.RuntimeBytes
	p.Section("")
	if last := s.Points[len(s.Points)-1].RAM; last != nil {
		p.Say("Over all these requests the RAM reaches %s. %s: %s.",
			bytesize.Format(last.Bytes), capitalise(limitName(last)), bytesize.Full(last.LimitBytes))
	}
	if at == len(s.Points)-1 {
		p.Say("The memory held for activations was still growing at the last point, at %s.", bytesize.Format(held))
	} else {
		p.Say("The memory held for activations levels off at %s from point %d of %d (%s).",
			bytesize.Format(held), at+1, len(s.Points), pairsText(s.Points[at].Dims))
	}
	need := s.Plateau.NeedBytes
	p.Say("That is %s (%s) above the most that any one request needs.",
		bytesize.Format(held-need), bytesize.Percent(held-need, max(1, need)))
}
