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
	Name string `json:"name"` // the label of its flag, as in "streams", "dim batch" or "set arena"
	Old  string `json:"old"`
	New  string `json:"new"`
	// FromFile says that each model's file gave its own value, so that the change is one of the model.
	FromFile bool `json:"from_file,omitempty"`

	flag Flag
}

// compareOptions lists the options that both reports record, and that differ.
func compareOptions(before, after *Report) (changes []OptionChange) {
	olds, news := byLabel(before.Flags()), byLabel(after.Flags())
	for _, label := range slices.Sorted(maps.Keys(news)) {
		now := news[label]
		if old, known := olds[label]; known && old.Value != now.Value {
			changes = append(changes, OptionChange{
				Name: label, Old: cmp.Or(old.Value, "none"), New: cmp.Or(now.Value, "none"),
				FromFile: old.FromFile && now.FromFile, flag: now,
			})
		}
	}
	return changes
}

// byLabel joins the values of a flag that is repeated.
func byLabel(flags []Flag) map[string]Flag {
	joined, values := map[string]Flag{}, map[string][]string{}
	for _, f := range flags {
		joined[f.Label()] = f
		values[f.Label()] = append(values[f.Label()], f.Value)
	}
	for label, f := range joined {
		f.Value = strings.Join(slices.Compact(slices.Sorted(slices.Values(values[label]))), " ")
		joined[label] = f
	}
	return joined
}

// unaskedChanges describes the changes that the user did not ask for, either by their own flags or by one that they follow from.
func unaskedChanges(changes []OptionChange, asked []string) (unasked []string) {
	has := func(label string) bool { return slices.Contains(asked, label) }
	hasSizes := slices.ContainsFunc(asked, func(label string) bool { return strings.HasPrefix(label, "dim ") })
	for _, c := range changes {
		follows := c.flag.Runtime && has("target") ||
			c.flag.Name == "dim" && (has("shape") || has("traffic")) ||
			c.flag.Name == "shape" && hasSizes
		if !has(c.Name) && !follows && !c.FromFile {
			unasked = append(unasked, fmt.Sprintf("%s (%s and %s)", c.Name, c.Old, c.New))
		}
	}
	return unasked
}
