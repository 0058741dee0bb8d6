package dump

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/stats"
)

// labels holds the accuracies of a saved report as they were found, since a missing one would read as exact.
type labels struct {
	Total       *stats.Accuracy `json:"total_accuracy"`
	Parts       []label         `json:"parts"`
	Extras      []label         `json:"extras"`
	Activations *label          `json:"activations"`
	Regions     []label         `json:"regions"`
	RAM         *struct {
		label
		Bytes *int64  `json:"bytes"`
		Limit *int64  `json:"limit_bytes"`
		Parts []label `json:"parts"`
	} `json:"ram"`
}

type label struct {
	Accuracy *stats.Accuracy `json:"accuracy"`
}

// checkSaved refuses a saved report that lacks a key which a gate relies on, or whose figures contradict one another.
func checkSaved(data []byte, r *stats.Report) error {
	var found labels
	if err := json.Unmarshal(data, &found); err != nil {
		return err
	}
	if key := found.missing(); key != "" {
		return fmt.Errorf("the key %q is missing; save the report again", key)
	}
	if key := contradiction(r); key != "" {
		return fmt.Errorf("%q contradicts the figures that it follows from; save the report again", key)
	}
	return nil
}

func (l *labels) missing() string {
	lacks := func(list ...label) bool { return slices.Contains(list, label{}) }
	switch {
	case l.Total == nil:
		return "total_accuracy"
	case lacks(l.Parts...):
		return "parts.accuracy"
	case lacks(l.Extras...):
		return "extras.accuracy"
	case lacks(l.Regions...):
		return "regions.accuracy"
	case l.Activations != nil && lacks(*l.Activations):
		return "activations.accuracy"
	case l.RAM == nil:
		return ""
	case l.RAM.Bytes == nil:
		return "ram.bytes"
	case l.RAM.Limit == nil:
		return "ram.limit_bytes"
	case lacks(l.RAM.label):
		return "ram.accuracy"
	case lacks(l.RAM.Parts...):
		return "ram.parts.accuracy"
	}
	return ""
}

// contradiction returns the key of a figure that does not follow from the others, or "".
func contradiction(r *stats.Report) string {
	total := sumOf(r.Parts)
	switch {
	case r.TotalBytes != total.Bytes:
		return "total_bytes"
	case r.TotalAccuracy < total.Accuracy:
		return "total_accuracy"
	case !agrees(r.Budget, r.TotalBytes):
		return "budget"
	case r.FileBytes != nil && *r.FileBytes < 0:
		return "file_bytes"
	case r.FlashBudget != nil && (r.FileBytes == nil || !agrees(r.FlashBudget, *r.FileBytes)):
		return "flash_budget"
	case r.RAMBudget != nil && (r.RAM == nil || !agrees(r.RAMBudget, r.RAM.LimitBytes)):
		return "ram_budget"
	case r.RAM == nil:
		return ""
	}
	var allowed int64
	for _, a := range r.RAM.Allowances {
		allowed = sat.Sum(allowed, a.Bytes)
	}
	switch ram := sumOf(r.RAM.Parts); {
	case r.RAM.Bytes != ram.Bytes:
		return "ram.bytes"
	case r.RAM.LimitBytes < ram.Bytes, r.RAM.Allowances != nil && r.RAM.LimitBytes != sat.Sum(ram.Bytes, allowed):
		return "ram.limit_bytes"
	case r.RAM.Accuracy < ram.Accuracy:
		return "ram.accuracy"
	}
	return ""
}

// sumOf adds figures that are not negative, and stops at the largest int64.
func sumOf(figures []stats.Figure) (sum stats.Figure) {
	for _, f := range figures {
		sum.Bytes = sat.Sum(sum.Bytes, f.Bytes)
		sum.Accuracy = max(sum.Accuracy, f.Accuracy)
	}
	return sum
}

// agrees reports whether a budget, which may be nil, is the verdict on a size.
func agrees(b *stats.Budget, size int64) bool {
	return b == nil || b.AllowedBytes >= 0 && *b == *stats.NewBudget(b.AllowedBytes, size)
}
