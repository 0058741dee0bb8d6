package stats

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A Flag is one option of a report, as the command takes it.
type Flag struct {
	Name  string // without its dashes
	Key   string // the dimension or the setting, for the flags that take one
	Value string

	Default  bool // it need not be given
	FromFile bool // it is what the model's file says of itself, and no choice of the user's
	Runtime  bool // it has a meaning only for the report's own target
}

// Label tells the flag from all others, as in "streams", "dim batch" or "set arena".
func (f Flag) Label() string { return strings.TrimSpace(f.Name + " " + f.Key) }

// Argument returns what follows the flag's name.
func (f Flag) Argument() string {
	if f.Key == "" {
		return f.Value
	}
	return f.Key + "=" + f.Value
}

// Flags lists the options that are neither sizes nor settings.
func (o *Options) Flags() []Flag {
	flag := func(name string, value, usual any) Flag {
		return Flag{Name: name, Value: fmt.Sprint(value), Default: value == usual}
	}
	ofRuntime := func(f Flag) Flag {
		f.Runtime = true
		return f
	}
	var base string
	if o.BaseBytes != nil {
		base = fmt.Sprint(*o.BaseBytes)
	}
	return []Flag{
		flag("entry", o.Entry, ""),
		flag("streams", o.StreamsCount, 1),
		flag("sockets", o.SocketsCount, 1),
		flag("traffic", cmp.Or(o.Traffic, TrafficMixed), TrafficMixed),
		flag("base", base, ""),
		flag("static", o.Static, false),
		flag("kv", cmp.Or(o.KV, "separate"), "separate"),
		flag("reorder", o.Reorder, false),
		ofRuntime(flag("precision", o.Precision, "")),
		ofRuntime(flag("disable-pass", strings.Join(slices.Sorted(slices.Values(o.DisabledPasses)), ","), "")),
	}
}

// Flags lists every option that the report records. A dump records none.
func (r *Report) Flags() []Flag {
	if r.IsDump() {
		return nil
	}
	planner := cmp.Or(r.Planner, "runtime")
	flags := []Flag{{Name: "target", Value: r.Target}, {Name: "planner", Value: planner, Default: planner == "runtime"}}
	for _, name := range slices.Sorted(maps.Keys(r.Dims)) {
		flag := Flag{Name: "dim", Key: name, Value: fmt.Sprint(r.Dims[name])}
		if r.Options != nil {
			flag.Value = cmp.Or(r.DimSets[name], flag.Value)
		}
		flags = append(flags, flag)
	}
	if r.Options == nil { // the first release recorded no more, but its lists show these
		streams, sockets := fmt.Sprint(len(r.Streams)), fmt.Sprint(len(r.WeightsCache))
		return append(flags, Flag{Name: "streams", Value: streams}, Flag{Name: "sockets", Value: sockets})
	}
	for _, name := range slices.Sorted(maps.Keys(r.Settings)) {
		fromFile := slices.Contains(r.SettingsFromFile, name)
		flags = append(flags, Flag{Name: "set", Key: name, Value: r.Settings[name], FromFile: fromFile, Runtime: true})
	}
	for _, s := range r.Shapes {
		flags = append(flags, Flag{Name: "shape", Value: s.Tensor + "=" + Tensor{Shape: s.Sizes}.ShapeText()})
	}
	if len(r.Shapes) == 0 {
		flags = append(flags, Flag{Name: "shape", Default: true})
	}
	return append(flags, r.Options.Flags()...)
}
