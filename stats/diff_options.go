package stats

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// An OptionChange is an option or a size that two reports do not share.
type OptionChange struct {
	Name string `json:"name"` // the flag that sets it, as in "streams", "dim batch" or "set arena"
	Old  string `json:"old"`
	New  string `json:"new"`
}

// knownOptions spells each option that a report records, by name. A dump records none.
func (r *Report) knownOptions() map[string]string {
	known := map[string]string{}
	if r.Activations == nil {
		return known
	}
	known["target"] = cmp.Or(r.Target, "none")
	known["planner"] = cmp.Or(r.Planner, "runtime")
	known["streams"] = fmt.Sprint(len(r.Streams))
	known["sockets"] = fmt.Sprint(len(r.WeightsCache))
	for name, size := range r.Dims {
		known["dim "+name] = fmt.Sprint(size)
	}
	if r.Options == nil {
		return known
	}
	for name, value := range r.Settings {
		known["set "+name] = value
	}
	shapes := map[string]bool{}
	for _, s := range r.Shapes {
		shapes[s.Tensor+"="+Tensor{Shape: s.Sizes}.ShapeText()] = true
	}
	known["shape"] = cmp.Or(strings.Join(slices.Sorted(maps.Keys(shapes)), " "), "none")
	known["static"] = fmt.Sprint(r.Static)
	known["precision"] = cmp.Or(r.Precision, "the runtime's")
	known["kv"] = cmp.Or(r.KV, "separate")
	known["reorder"] = fmt.Sprint(r.Reorder)
	known["disable-pass"] = cmp.Or(strings.Join(slices.Sorted(slices.Values(r.DisabledPasses)), ","), "none")
	known["entry"] = cmp.Or(r.Entry, "the default")
	return known
}

// compareOptions lists the options that both reports record, and that differ.
func compareOptions(before, after *Report) (changes []OptionChange) {
	olds, news := before.knownOptions(), after.knownOptions()
	for _, name := range slices.Sorted(maps.Keys(news)) {
		if old, known := olds[name]; known && old != news[name] {
			changes = append(changes, OptionChange{name, old, news[name]})
		}
	}
	return changes
}
