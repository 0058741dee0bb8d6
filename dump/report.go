package dump

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/page"
	"github.com/memstat/memstat/stats"
)

// maxRows is the longest table that is printed for people. Longer ones are left to CSV.
const maxRows = 5000

// top returns the first n items, and says so below the table if there are more.
func top[T any](p *page.Page, items []T, n int) []T {
	if len(items) <= n {
		return items
	}
	p.Say("And %s more: the csv and json formats list them all.", bytesize.Commas(len(items)-n))
	return items[:n]
}

// storedWeights names the Constant nodes' share unless it is slight, as most exports have a few sizes there.
func storedWeights(w stats.Weights) string {
	stored := bytesize.Format(w.StoredBytes)
	switch constant := bytesize.Format(w.ConstantBytes); {
	case w.ConstantBytes <= w.StoredBytes/100:
		return stored + " of stored weights"
	case w.StoredBytes == 0:
		return constant + " of weights in Constant nodes"
	default:
		return stored + " of stored weights, and " + constant + " in Constant nodes"
	}
}

// layReport shows all of a report, as far as its level asks.
func layReport(p *page.Page, r *stats.Report) {
	if r.RAM != nil {
		layRAM(p, r)
	} else {
		p.Section("%s", subject(&r.Header))
		for _, v := range verdictsOn(r) {
			p.Say("%s", v.Text)
		}
	}
	layAdvice(p, r.Advice)
	layBreakdown(p, r)
}

func layAdvice(p *page.Page, advice []stats.Advice) {
	p.Section("")
	for _, a := range advice {
		if a.Command == "" {
			p.Say("%s", a.Text)
			continue
		}
		p.Say("%s:", a.Text)
		p.Code(a.Command) // it is not wrapped, so that it can be pasted
	}
}

// layBreakdown gives the figures behind a report's answer.
func layBreakdown(p *page.Page, r *stats.Report) {
	if r.Models != nil {
		layModels(p, r)
		return
	}
	// The managers' records are for those who ask, unless they are all that there is.
	detailed := r.IsDump() || r.Level >= debugcaps.LevelBlocks
	layTotal(p, r, detailed || r.RAM == nil)
	if a := r.Activations; a != nil {
		p.Section("Activations of one request, %s", qualifier(a.Accuracy))
		layPlans(p, a.LowerBoundBytes, a.BestBytes, a.RuntimeBytes, a.Optimal)
	}
	if detailed {
		layPools(p, r)
		layManagers(p, r)
		layScratchAndCaches(p, r)
	}
	if r.Peak != nil {
		layPeak(p, r)
	}
	layDetail(p, r)
}

// layTotal gives the tensors and weights alone.
func layTotal(p *page.Page, r *stats.Report, withParts bool) {
	scope := ""
	if r.RAM != nil {
		scope = ", for the tensors and weights alone"
	}
	if withParts && (len(r.Streams) > 1 || len(r.WeightsCache) > 1) {
		scope += fmt.Sprintf(", for %s on %s",
			bytesize.Count(len(r.Streams), "stream"), bytesize.Count(len(r.WeightsCache), "socket"))
	}
	p.Section("Total: %s, %s%s", bytesize.Full(r.TotalBytes), qualifier(r.TotalAccuracy), scope)
	sayNodes(p, r)
	if !withParts {
		return
	}
	layParts(p, r.Parts, r.TotalBytes)
	if r.RAM == nil {
		sayKVCache(p, r.KVCache)
	}
	for _, f := range r.Extras {
		p.Say("%s (not added to the total): %s, %s.", capitalise(f.Name), bytesize.Full(f.Bytes), qualifier(f.Accuracy))
	}
}

func sayNodes(p *page.Page, r *stats.Report) {
	if r.Nodes.Source > 0 {
		p.Say("%s in the file, %s to run; %s.", bytesize.Count(r.Nodes.Source, "node"),
			bytesize.Commas(r.Nodes.Compiled), storedWeights(r.Weights))
	}
}

func layPools(p *page.Page, r *stats.Report) {
	p.Section("")
	t := p.Table("Control", "Pool", ">Lower bound", ">Best plan", ">Runtime's plan")
	for _, pool := range top(p, r.Pools, maxRows) {
		t.Row(pool.Control, shortManager(pool.Name),
			bytesize.Format(pool.LowerBoundBytes), bytesize.Format(pool.BestBytes), bytesize.Format(pool.RuntimeBytes))
	}
}

func capitalise(s string) string {
	if s != "" && 'a' <= s[0] && s[0] <= 'z' {
		return strings.ToUpper(s[:1]) + s[1:]
	}
	return s
}

func shortManager(name string) string {
	return cmp.Or(strings.TrimPrefix(name, "MemoryManager"), "(separate buffers)")
}

// layManagers lists every record.
func layManagers(p *page.Page, r *stats.Report) {
	p.Section("")
	t := p.Table(">Stream", "Control", "Manager", ">Regions", ">Unique blocks", ">Total", ">Optimal", ">Largest region")
	for i, s := range r.Streams {
		for _, c := range s.Controls {
			var stream, control string
			if len(r.Streams) > 1 {
				stream = fmt.Sprint(i)
			}
			if len(s.Controls) > 1 {
				control = c.ID
			}
			for _, m := range c.Managers {
				t.Row(stream, control, shortManager(m.Name),
					bytesize.Commas(m.Regions), bytesize.Commas(m.UniqueBlocks),
					bytesize.Format(m.TotalBytes), bytesize.Format(m.OptimalBytes), bytesize.Format(m.MaxRegionBytes))
			}
		}
	}
	var count, sum int64
	for _, b := range r.Blocks {
		if b.Manager == "" {
			count++
			sum += b.Bytes
		}
	}
	if count > 0 {
		n := bytesize.Commas(count)
		t.Row("", "", shortManager(""), n, n, bytesize.Format(sum), "", "")
	}
}

func layScratchAndCaches(p *page.Page, r *stats.Report) {
	p.Section("")
	t := p.Table("Other memory", ">Size", ">Objects")
	for i, s := range r.Streams {
		for _, pad := range s.Scratchpads {
			t.Row(fmt.Sprintf("stream %d, scratchpad %d", i, pad.ID), bytesize.Format(pad.Bytes), "")
		}
	}
	for _, c := range r.WeightsCache {
		t.Row(fmt.Sprintf("socket %d, weights cache", c.Socket), bytesize.Format(c.Bytes), bytesize.Commas(c.Objects))
	}
}

// firstName shortens a name that lists every node that was fused, as TFLite's do.
func firstName(name string) string {
	if first, _, fused := strings.Cut(name, ";"); fused && len(name) > 40 {
		return first + ";…"
	}
	return name
}

func peakTitle(peak *stats.Peak) string {
	regions := bytesize.Count(len(peak.Live), "region")
	s := fmt.Sprintf("Peak: %s in %s at step %d", bytesize.Format(peak.Bytes), regions, peak.Step)
	if peak.Node != "" {
		s += ", " + page.Elide(firstName(peak.Node), max(40, 95-len(s)-len(peak.Op)))
	}
	if peak.Op != "" && peak.Op != peak.Node {
		s += " (" + peak.Op + ")"
	}
	return s
}

func layPeak(p *page.Page, r *stats.Report) {
	p.Section("%s", peakTitle(r.Peak))
	layPeakTensors(p, r, peakTensors)
	if len(r.Peak.Layers) > 1 {
		layLayers(p, r.Peak, r.Level >= debugcaps.LevelBlocks)
	}
}

// peakTensors is how many of the peak's tensors are listed, unless the level asks for all.
const peakTensors = 5

// largestRegions returns what is live at the peak, by the size of the whole region, however much of it is shared.
func largestRegions(r *stats.Report) []stats.Live {
	return slices.SortedStableFunc(slices.Values(r.Peak.Live), func(a, b stats.Live) int {
		return cmp.Compare(r.Regions[b.Region].Bytes, r.Regions[a.Region].Bytes)
	})
}

// layPeakTensors lists so many of the peak's tensors, or all if the level asks for that.
func layPeakTensors(p *page.Page, r *stats.Report, most int) {
	whole := r.Level >= debugcaps.LevelBlocks
	t := p.Table("Tensor", "Type", ">Size", ">Of the peak", "Accuracy", "Producer", "Last reader")
	t.Whole = whole
	live := largestRegions(r)
	if whole {
		live = top(p, live, maxRows)
	} else {
		live = first(live, most)
	}

	// What a tensor adds to the peak gets a column only where some tensor's size would give a wrong idea of that.
	const slight = 100 // one part in so many
	withShares := slices.ContainsFunc(live, func(l stats.Live) bool {
		return max(l.Bytes-r.SizeOf(l), r.SizeOf(l)-l.Bytes) > r.Peak.Bytes/slight
	})
	for _, l := range live {
		kind, share, producer := "", "", l.Producer
		if withShares {
			share = bytesize.Format(l.Bytes)
		}
		if l.Tensor >= 0 {
			x := r.Tensors[l.Tensor]
			kind = typeText(x)
			// Most tensors are named after their producers, and a screen has no room to say it twice.
			if node := r.Node(x.Producer); !whole && node != "" && strings.HasPrefix(x.Name, node) {
				producer = "its " + r.Steps[x.Producer].Op
			}
		}
		if !whole {
			l.Name, producer, l.LastReader = firstName(l.Name), firstName(producer), firstName(l.LastReader)
		}
		size := bytesize.Format(r.SizeOf(l))
		t.Row(l.Name, kind, size, share, caveat(r.Regions[l.Region].Accuracy), producer, l.LastReader)
	}
}

func layLayers(p *page.Page, peak *stats.Peak, whole bool) {
	if whole {
		p.Section("The peak by layer")
		t := p.Table("Layer", ">Regions", ">Size", ">Share")
		for _, l := range top(p, peak.Layers, maxRows) {
			share := bytesize.Percent(l.Bytes, peak.Bytes)
			t.Row(layerName(l), bytesize.Commas(l.Regions), bytesize.Format(l.Bytes), share)
		}
		return
	}
	var shares []string
	for i, l := range peak.Layers[:min(4, len(peak.Layers))] {
		if i > 1 && l.Bytes < peak.Bytes/100 {
			break
		}
		shares = append(shares, page.Elide(layerName(l), 32)+" "+bytesize.Percent(l.Bytes, peak.Bytes))
	}
	if rest := len(peak.Layers) - len(shares); rest > 0 {
		shares = append(shares, fmt.Sprintf("%d more", rest))
	}
	p.Say("By layer: %s.", strings.Join(shares, ", "))
}

func layerName(l stats.Layer) string { return cmp.Or(l.Prefix, "(top level)") }

// layDetail lists the blocks and regions, as far as the level asks.
func layDetail(p *page.Page, r *stats.Report) {
	if r.Level >= debugcaps.LevelBlocks && len(r.Blocks) > 0 {
		p.Section("Blocks")
		t := p.Table(">Block", "Manager", ">Regions", ">Bytes")
		for i, b := range top(p, r.Blocks, maxRows) {
			t.Row(fmt.Sprint(i), shortManager(b.Manager), bytesize.Commas(b.Regions), bytesize.Commas(b.Bytes))
		}
	}
	if r.Level >= debugcaps.LevelRegions && len(r.Regions) > 0 {
		p.Section("Regions, each live from its start up to but not including its end")
		t := p.Table(">Start", ">End", ">Bytes", "Accuracy", ">Block", ">Offset", ">Best offset", "Region")
		t.Whole = true
		for _, g := range top(p, r.Regions, maxRows) {
			t.Row(fmt.Sprint(g.Start), fmt.Sprint(g.End), bytesize.Commas(g.Bytes), caveat(g.Accuracy),
				fmt.Sprint(g.Block), bytesize.Commas(offsetInBlock(r, g)), bytesize.Commas(bestOffsetInPool(r, g)), g.Name)
		}
	}
}

func layTensors(p *page.Page, list *stats.TensorList) {
	p.Section("%s", subject(&list.Header))
	if list.Peak != nil {
		p.Section("%s", peakTitle(list.Peak))
	} else {
		p.Section("%s; written and read are steps", bytesize.Count(len(list.Tensors), "tensor"))
	}
	t := p.Table("Kind", "Type", ">Bytes", "Accuracy", ">Written", ">Last read", "Tensor", "Storage")
	t.Whole = true
	for _, x := range top(p, list.Tensors, maxRows) {
		name := cmp.Or(x.Name, x.ID)
		written, read := stepText(x.Producer), stepText(x.LastReader)
		accuracy := caveat(tensorAccuracy(x))
		t.Row(string(x.Kind), typeText(x), bytesize.Commas(x.Bytes), accuracy, written, read, name, x.Storage)
	}
}

func stepText(step int) string {
	if step < 0 {
		return ""
	}
	return fmt.Sprint(step)
}
