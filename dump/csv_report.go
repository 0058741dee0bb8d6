package dump

import (
	"fmt"
	"slices"

	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/stats"
)

type reportRow struct {
	Section   string `csv:"section"`
	Name      text   `csv:"name"`
	Bytes     number `csv:"bytes"`
	Accuracy  string `csv:"accuracy"`
	Stream    number `csv:"stream"`
	Control   text   `csv:"control"`
	Count     number `csv:"count"` // of regions, or of a cache's objects
	Blocks    number `csv:"unique_blocks"`
	Optimal   number `csv:"optimal_bytes"`
	MaxRegion number `csv:"max_region_bytes"`
	Start     number `csv:"start"`
	End       number `csv:"end"`
	Block     number `csv:"block"`
	Offset    number `csv:"offset"`
	Dims      text   `csv:"dims"`
}

func figureRow(section, name string, bytes int64, a stats.Accuracy) reportRow {
	return reportRow{Section: section, Name: text(name), Bytes: num(bytes), Accuracy: a.String()}
}

func reportRows(r *stats.Report) []reportRow {
	rows := []reportRow{figureRow("total", "total", r.TotalBytes, r.TotalAccuracy)}
	add := func(section, name string, bytes int64, a stats.Accuracy) {
		rows = append(rows, figureRow(section, name, bytes, a))
	}
	for _, f := range r.Parts {
		add("part", f.Name, f.Bytes, f.Accuracy)
	}
	for _, f := range r.Extras {
		add("extra", f.Name, f.Bytes, f.Accuracy)
	}
	rows = append(rows, budgetRows("budget", r.Budget, r.TotalAccuracy)...)
	if a := r.Activations; a != nil {
		add("weights", "stored", r.Weights.StoredBytes, stats.Exact)
		add("activations", "lower bound", a.LowerBoundBytes, a.Accuracy)
		add("activations", "best plan", a.BestBytes, a.Accuracy)
		add("activations", "runtime", a.RuntimeBytes, a.Accuracy)
		if kv := r.KVCache; kv != nil {
			add("kv_cache", "total", kv.Bytes, a.Accuracy)
			add("kv_cache", "per token", kv.BytesPerToken, a.Accuracy)
		}
	}
	rows = slices.Concat(rows, ramRows(r), recordRows(r), placementRows(r))
	dims := text(pairsText(r.Dims))
	for i := range rows {
		rows[i].Dims = dims
	}
	return rows
}

func recordRows(r *stats.Report) (rows []reportRow) {
	record := func(section, name string, bytes uint64, part string) reportRow {
		return reportRow{Section: section, Name: text(name), Bytes: num(bytes), Accuracy: r.Part(part).Accuracy.String()}
	}
	for i, s := range r.Streams {
		for _, c := range s.Controls {
			for _, m := range c.Managers {
				row := record("manager", m.Name, m.TotalBytes, stats.PartActivations)
				row.Stream = num(i)
				row.Control = text(c.ID)
				row.Count = num(m.Regions)
				row.Blocks = num(m.UniqueBlocks)
				row.Optimal = num(m.OptimalBytes)
				row.MaxRegion = num(m.MaxRegionBytes)
				rows = append(rows, row)
			}
		}
		for _, pad := range s.Scratchpads {
			row := record("scratchpad", fmt.Sprint("scratchpad ", pad.ID), pad.Bytes, stats.PartScratch)
			row.Stream = num(i)
			rows = append(rows, row)
		}
	}
	for _, c := range r.WeightsCache {
		row := record("weights_cache", fmt.Sprint("socket ", c.Socket), c.Bytes, stats.PartCache)
		row.Count = num(c.Objects)
		rows = append(rows, row)
	}
	return rows
}

// offsetInBlock returns where a region starts within its own block.
func offsetInBlock(r *stats.Report, g stats.Region) int64 { return g.Offset - r.Blocks[g.Block].Offset }

// bestOffsetInPool counts from the start of the region's pool, as its offset in the runtime's plan does from its block's.
func bestOffsetInPool(r *stats.Report, g stats.Region) int64 {
	if len(r.Pools) == 0 {
		return g.BestOffset
	}
	return g.BestOffset - r.Pools[r.Blocks[g.Block].Pool].BestOffset
}

func placementRows(r *stats.Report) (rows []reportRow) {
	accuracy := r.Part(stats.PartActivations).Accuracy
	region := func(section, name string, g stats.Region) {
		row := figureRow(section, name, g.Bytes, g.Accuracy)
		row.Start, row.End = num(g.Start), num(g.End)
		row.Block = num(g.Block)
		row.Offset = num(offsetInBlock(r, g))
		rows = append(rows, row)
	}
	if r.Peak != nil {
		for _, l := range largestRegions(r) {
			region("peak", l.Name, r.Regions[l.Region])
		}
		for _, l := range r.Peak.Layers {
			row := figureRow("layer", layerName(l), l.Bytes, accuracy)
			row.Count = num(l.Regions)
			rows = append(rows, row)
		}
	}
	if r.Level >= debugcaps.LevelBlocks {
		for i, b := range r.Blocks {
			row := figureRow("block", b.Manager, b.Bytes, accuracy)
			row.Count, row.Block = num(b.Regions), num(i)
			rows = append(rows, row)
		}
	}
	if r.Level >= debugcaps.LevelRegions {
		for _, g := range r.Regions {
			region("region", g.Name, g)
		}
	}
	return rows
}
