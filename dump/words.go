package dump

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/page"
	"github.com/memstat/memstat/stats"
)

var formatNames = map[string]string{"onnx": "ONNX", "tflite": "TFLite", "openvino": "OpenVINO IR",
	"openvino-exec": "execution graph", "openvino-dump": "OpenVINO dump", "lifetimes": "lifetime list",
	"executorch": "ExecuTorch"}

// fileName returns the name by which the user knows a result's model.
func fileName(h *stats.Header) string {
	if h.File != "" {
		return filepath.Base(h.File)
	}
	return cmp.Or(h.Model, "unnamed model")
}

// subject names a result's model, target and dimensions.
func subject(h *stats.Header) string {
	s := fileName(h)
	var about []string
	if h.Format != "" {
		about = append(about, cmp.Or(formatNames[h.Format], h.Format))
	}
	if h.Target != "" {
		about = append(about, "target "+h.Target)
	}
	if h.Planner != "" && h.Planner != "runtime" {
		about = append(about, "planner "+h.Planner)
	}
	if len(about) > 0 {
		s += " (" + strings.Join(about, ", ") + ")"
	}
	if len(h.Dims) > 0 {
		s += " at " + pairsText(h.Dims)
	}
	return s
}

// pairsText spells dimensions or settings as NAME=VALUE.
func pairsText[V any](values map[string]V) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		pairs = append(pairs, fmt.Sprintf("%s=%v", name, values[name]))
	}
	return strings.Join(pairs, " ")
}

func typeText(t stats.Tensor) string {
	if t.DType == "" {
		return "" // a row of a lifetime list
	}
	return t.DType + " " + t.ShapeText()
}

func tensorAccuracy(t stats.Tensor) stats.Accuracy {
	if t.Exact {
		return stats.Exact
	}
	return stats.UpperBound
}

// qualifier ends a sentence about a figure.
func qualifier(a stats.Accuracy) string {
	return [...]string{"exact", "an upper bound", "an estimate"}[min(a, stats.Estimate)]
}

// caveat is the cell of an Accuracy column that is shown only if some figure is not exact.
func caveat(a stats.Accuracy) string {
	if a == stats.Exact {
		return ""
	}
	return a.String()
}

// signed writes a change in size.
func signed(n int64) string {
	if n > 0 {
		return "+" + bytesize.Format(n)
	}
	return bytesize.Format(n)
}

// signedPercent writes a change as a share of what there was.
func signedPercent(change, of int64) string {
	s := bytesize.Percent(change, of)
	if s == "0.0%" || s == "-0.0%" {
		return "0.0%"
	} else if s != "" && change > 0 {
		s = "+" + s
	}
	return s
}

// excess says by how much n is over a bound: as a share of it, or in bytes where that would round to nothing.
func excess(n, bound int64) string {
	if share := bytesize.Percent(n-bound, bound); share != "0.0%" && share != "" {
		return share
	}
	return bytesize.Format(n - bound)
}

// sayBudget sets what is needed against a limit, such as the "RAM" or the "capacity", if there is one.
func sayBudget(p *page.Page, limit string, needed int64, b *stats.Budget) {
	if b != nil {
		p.Say("%s", budgetText(limit, needed, b))
	}
}

func budgetText(limit string, needed int64, b *stats.Budget) string {
	if b.Exceeded() {
		return fmt.Sprintf("Over the %s by %s: needs %s bytes, allowed %s.",
			limit, bytesize.Full(b.ExcessBytes), bytesize.Commas(needed), bytesize.Commas(b.AllowedBytes))
	}
	spare := bytesize.Format(b.AllowedBytes - needed)
	return fmt.Sprintf("Within the %s of %s, with %s to spare.", limit, bytesize.Full(b.AllowedBytes), spare)
}

func sayKVCache(p *page.Page, kv *stats.KVCache) {
	if kv != nil {
		p.Say("%s", kvCacheText(kv))
	}
}

func kvCacheText(kv *stats.KVCache) string {
	buffers := "held twice (past and present)"
	if kv.Shared {
		buffers = "held once"
	}
	size, perToken := bytesize.Format(kv.Bytes), bytesize.Format(kv.BytesPerToken)
	return fmt.Sprintf("KV cache, counted above: %s a request; %s per token, %s.", size, perToken, buffers)
}

var partMeanings = map[string]string{
	stats.PartWeights:     "constants, used where they lie",
	stats.PartCache:       "constants that the runtime computes or rearranges",
	stats.PartActivations: "inputs, outputs and the tensors between them",
	stats.PartScratch:     "temporary space for kernels",
	stats.PartState:       "kept from one request to the next",
}

func layParts(p *page.Page, parts []stats.Figure, total int64) {
	t := p.Table("Part", ">Size", ">Share", "Accuracy", "What it is")
	t.Whole = true
	for _, part := range parts {
		if part.Bytes > 0 || part.Name != stats.PartCache {
			share := bytesize.Percent(part.Bytes, total)
			t.Row(part.Name, bytesize.Format(part.Bytes), share, part.Accuracy.String(), partMeanings[part.Name])
		}
	}
}

// layPlans sets the three activation figures side by side.
func layPlans(p *page.Page, bound, best, runtime int64, optimal bool) {
	t := p.Table("Plan", ">Size", ">Bytes", ">Over bound", "What it is")
	row := func(name string, n int64, meaning string) {
		over := ""
		if n > bound {
			over = signedPercent(n-bound, bound)
		}
		t.Row(name, bytesize.Format(n), bytesize.Commas(n), over, meaning)
	}
	row("lower bound", bound, "the most that is live at one step")
	if optimal {
		row("best plan", best, "the smallest arena, proved optimal")
	} else {
		row("best plan", best, "the smallest arena found")
	}
	if runtime > 0 || best == 0 { // a plan of very many regions is not compared
		row("runtime's plan", runtime, "what the target's planner holds")
	}
}
