package memstat

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/sizes"
	"github.com/memstat/memstat/stats"
)

// Options are all that can be said of a model. The zero value asks about its usual runtime.
type Options struct {
	// Target names one of [Targets]. The default depends on the file's format.
	Target string
	// Settings holds values for the target's settings, by name. The others keep their defaults.
	Settings map[string]string
	// Managers asks for a default target whose tensors lie in managers or in a plan, as a dump, a plan and a run need.
	Managers bool

	// Dims gives the sizes of named dimensions.
	Dims map[string]int64
	// Formulas gives further dimensions as text, and wins over Dims. Each is a number, a formula with
	// + - * / % and parentheses, or the set of sizes that occur: "total=past+seq", "seq=32..256:32".
	Formulas []string
	// Shapes gives whole shapes. A later one wins.
	Shapes []Shape
	// Traffic is "mixed", the default, for any sizes up to those given, or "fixed" for exactly those.
	// Anything else is the path of a CSV file with a column for each dimension and a row for each request.
	Traffic string
	// Static fixes the sizes before compiling, where the runtime would compile for any.
	Static bool

	// Streams and Sockets default to 1.
	Streams, Sockets int
	// Base is the size of the user's own program, which the limit includes.
	// The default is an idle Python process for a runtime that most people use from one, and otherwise 0.
	Base *int64
	// Precision is "f32", "f16" or "bf16": the type that floating-point activations are computed in.
	Precision string
	// SharedKV keeps each past and present pair of a KV cache in one buffer.
	SharedKV bool

	// These three ask what would be, if the runtime worked otherwise. The RAM stays that of the file as it is.
	Planner       string   // "runtime", the default, or "best" to pack the managers with memstat's planners
	Reorder       bool     // search for an order of the nodes with a lower peak
	DisablePasses []string // the passes to leave out

	// RAM and Flash, if set, are limits. A result's Gate has the decision on them.
	RAM, Flash *int64

	// SkipAdvice spares a report the searches for savings. OtherRuntimes adds the RAM on each, if no Target is named.
	SkipAdvice, OtherRuntimes bool

	// Debug is shared with every pass and stream. If it is nil, it is read from the environment.
	Debug *debugcaps.Config
	// Stdout takes the statistics that Debug sends to standard output. The default is os.Stdout.
	Stdout io.Writer

	explicit []string // the flags that Set was given, which may have left a zero
}

// Shape gives a shape to each input or state whose name or id matches Tensor, in which * stands for
// any text. For any other tensor it supplies a shape that is unknown, or bounds one that depends on data.
type Shape struct {
	Tensor string
	Sizes  []int64
	// Formulas stand in place of Sizes if some of them follow from dimensions, as in {"n", "3", "side", "side"}.
	Formulas []string
}

// flags holds, by the name of its flag, each option that is one field.
func (o *Options) flags() map[string]any {
	return map[string]any{
		"target": &o.Target, "planner": &o.Planner, "precision": &o.Precision, "traffic": &o.Traffic,
		"static": &o.Static, "reorder": &o.Reorder, "kv": &o.SharedKV,
		"streams": &o.Streams, "sockets": &o.Sockets,
		"base": &o.Base, "ram": &o.RAM, "flash": &o.Flash,
		"disable-pass": &o.DisablePasses, "shape": &o.Shapes, "dim": &o.Formulas, "set": &o.Settings,
	}
}

// Set gives an option as the command's flag of that name does, as in Set("dim", "seq=128") or Set("ram", "2GiB").
func (o *Options) Set(flag, text string) (err error) {
	switch field := o.flags()[flag].(type) {
	case *string:
		*field = text
	case *bool:
		*field, err = parseSwitch(flag, text)
	case *int:
		if *field, err = strconv.Atoi(text); err != nil || *field < 1 {
			err = errors.New("it must be a whole number, at least 1")
		}
	case **int64:
		*field = new(int64)
		**field, err = bytesize.Parse(text)
	case *[]Shape:
		err = o.addShape(text)
	case *map[string]string:
		err = o.addSetting(text)
	case *[]string:
		if flag == "dim" {
			_, _, err = sizes.ParseDim(text)
			*field = append(*field, text)
		} else if text != "" {
			*field = append(*field, strings.Split(text, ",")...)
		}
	default:
		return fmt.Errorf("there is no option %q", flag)
	}
	if !slices.Contains(o.explicit, flag) {
		o.explicit = append(slices.Clip(o.explicit), flag)
	}
	return err
}

func parseSwitch(flag, text string) (bool, error) {
	if flag != "kv" {
		return strconv.ParseBool(text)
	}
	if text = strings.ToLower(text); text != "separate" && text != "shared" {
		return false, errors.New("choose separate or shared")
	}
	return text == "shared", nil
}

func (o *Options) addShape(text string) error {
	parsed, err := sizes.ParseShape(text)
	shape := Shape{Tensor: parsed.Tensor}
	for _, size := range parsed.Sizes {
		shape.Formulas = append(shape.Formulas, string(size))
	}
	o.Shapes = append(o.Shapes, shape)
	return err
}

func (o *Options) addSetting(text string) error {
	name, value, err := sizes.Cut(text, "arena=off")
	settings := map[string]string{} // a copy of the options may share the old ones
	maps.Copy(settings, o.Settings)
	settings[strings.ToLower(strings.TrimSpace(name))] = value
	o.Settings = settings
	return err
}

// given returns the labels of the options that have been set, as [stats.Flag.Label] spells them.
func (o *Options) given() (labels []string) {
	for name, field := range o.flags() {
		if slices.Contains(o.explicit, name) || !reflect.ValueOf(field).Elem().IsZero() {
			labels = append(labels, name)
		}
	}
	for name := range o.Settings {
		labels = append(labels, stats.Flag{Name: "set", Key: strings.ToLower(name)}.Label())
	}
	spec, _ := o.spec() // asking will say what is wrong with it
	for _, name := range spec.Names() {
		labels = append(labels, stats.Flag{Name: "dim", Key: name}.Label())
	}
	return labels
}

// spec returns all of the sizes.
func (o *Options) spec() (sizes.Spec, error) {
	spec := sizes.Spec{}.At(o.Dims)
	for _, text := range o.Formulas {
		name, size, err := sizes.ParseDim(text)
		if err != nil {
			return spec, fmt.Errorf("%q: %w", text, err)
		}
		spec.Set(name, size)
	}
	for _, given := range o.Shapes {
		spec.Shapes = append(spec.Shapes, given.parsed())
	}
	return spec, nil
}

func (s Shape) parsed() sizes.Shape {
	if s.Formulas == nil {
		return sizes.ShapeOf(s.Tensor, s.Sizes)
	}
	shape := sizes.Shape{Tensor: s.Tensor}
	for _, formula := range s.Formulas {
		shape.Sizes = append(shape.Sizes, sizes.Size(formula))
	}
	return shape
}

func (o *Options) limits() stats.Limits { return stats.Limits{RAM: o.RAM, Flash: o.Flash} }
