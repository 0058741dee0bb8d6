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
	rows = slices.Concat(rows, ramRows(r), recordRows(r), layoutRows(r))
	dims := text(pairsText(r.Dims))
	for i := range rows {
		rows[i].Dims = dims
	}
	return rows
}

func recordRows(r *stats.Report) (rows []reportRow) {
	activations, scratch, cache := r.Part(stats.PartActivations).Accuracy, r.Part(stats.PartScratch).Accuracy, r.Part(stats.PartCache).Accuracy
	for i, s := range r.Streams {
		for _, c := range s.Controls {
			for _, m := range c.Managers {
				rows = append(rows, reportRow{Section: "manager", Name: text(m.Name), Bytes: num(m.TotalBytes), Accuracy: activations.String(),
					Stream: num(i), Control: text(c.ID), Count: num(m.Regions), Blocks: num(m.UniqueBlocks), Optimal: num(m.OptimalBytes), MaxRegion: num(m.MaxRegionBytes)})
			}
		}
		for _, pad := range s.Scratchpads {
			rows = append(rows, reportRow{Section: "scratchpad", Name: text(fmt.Sprint("scratchpad ", pad.ID)), Bytes: num(pad.Bytes), Accuracy: scratch.String(), Stream: num(i)})
		}
	}
	for _, c := range r.WeightsCache {
		rows = append(rows, reportRow{Section: "weights_cache", Name: text(fmt.Sprint("socket ", c.Socket)), Bytes: num(c.Bytes), Accuracy: cache.String(), Count: num(c.Objects)})
	}
	return rows
}

func layoutRows(r *stats.Report) (rows []reportRow) {
	accuracy := r.Part(stats.PartActivations).Accuracy
	region := func(section, name string, g stats.Region) {
		row := figureRow(section, name, g.Bytes, g.Accuracy)
		row.Start, row.End, row.Block, row.Offset = num(g.Start), num(g.End), num(g.Block), num(g.Offset-r.Blocks[g.Block].Offset)
		rows = append(rows, row)
	}
	if r.Peak != nil {
		for _, l := range r.Peak.Live {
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
