package openvino

import (
	"regexp"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/graph"
)

// translation turns a layer into a node. Its steps set attributes and
// rearrange inputs, and may choose another operator for a variant.
type translation struct {
	op    graph.Op
	steps []step
}

type step = func(*layer)

func to(op graph.Op, steps ...step) translation { return translation{op, steps} }

// LayerTypes returns the operator that each known type of IR layer usually becomes.
func LayerTypes() map[string]graph.Op {
	types := make(map[string]graph.Op, len(layerTypes))
	for name, t := range layerTypes {
		types[name] = t.op
	}
	return types
}

// formerExtensions are the layers that OpenVINO reads even if an old file puts them in no operation set.
var formerExtensions = regexp.MustCompile(`^(ExperimentalDetectron.*|GRUCell|RNNCell|Proposal)$`)

// translate gives a layer of an IR model its place in the graph.
func (l *layer) translate() {
	switch l.Type {
	case "Parameter":
		parameter(l)
	case "Const", "Constant":
		constant(l)
	case "Result":
		result(l)
	default:
		if l.marked("DisableConstantFolding") {
			l.set("no_fold", true)
		}
		t := anyCase[strings.ToLower(l.Type)]
		if l.text("auto_broadcast") == "pdpd" { // Paddle's broadcasting has no rule
			t = translation{}
			l.set("pdpd", true)
		}
		if l.opset() == 0 && !formerExtensions.MatchString(l.Type) {
			l.set("extension", true)
		}
		l.apply(t)
	}
}

func (l *layer) apply(t translation) {
	l.Op = t.op
	for _, step := range t.steps {
		step(l)
	}
	for _, v := range l.Outputs {
		v.Producer = l.Node
	}
	l.net.Nodes = append(l.net.Nodes, l.Node)
}

// with sets an attribute that the layer's type implies.
func with(name string, value any) step { return func(l *layer) { l.set(name, value) } }

// order rearranges the inputs, as pick does.
func order(positions ...int) step { return func(l *layer) { l.pick(positions...) } }

// carry returns a maker of steps that copy those of the named attributes that a layer has.
// A name is the file's, or the file's and the vocabulary's with a colon between.
func carry(read func(l *layer, name string) any) func(names ...string) step {
	return func(names ...string) step {
		return func(l *layer) {
			for _, name := range names {
				from, to, renamed := strings.Cut(name, ":")
				if !renamed {
					to = from
				}
				if l.data.attr(from) != "" {
					l.set(to, read(l, from))
				}
			}
		}
	}
}

var (
	ints   = carry(func(l *layer, name string) any { return l.int(name, 0) })
	lists  = carry(func(l *layer, name string) any { return l.ints(name) })
	reals  = carry(func(l *layer, name string) any { return l.float(name, 0) })
	flags  = carry(func(l *layer, name string) any { return l.flag(name, false) })
	words  = carry(func(l *layer, name string) any { return l.text(name) })
	dtypes = carry(func(l *layer, name string) any { return elementType(l.text(name)) })
)

func (l *layer) integral() bool {
	return slices.ContainsFunc(l.Outputs, func(v *graph.Value) bool { return v.Type.IsInteger() })
}
