package tflite

import (
	"math"
	"slices"

	"github.com/memstat/memstat/internal/flat"
	"github.com/memstat/memstat/internal/graph"
)

// A translation is a node on its way into the vocabulary.
type translation struct {
	*graph.Node
	options flat.Table
	reader  *reader
}

type step func(translation)

func all(steps ...step) step {
	return func(t translation) {
		for _, s := range steps {
			s(t)
		}
	}
}

func set(name string, value any) step { return func(t translation) { t.Attrs[name] = value } }

func flag(name string, slot int) step { return flagOr(name, slot, 0) }

func flagOr(name string, slot int, def int64) step {
	return func(t translation) { t.Attrs[name] = t.options.Scalar(slot, 1, def) }
}

func number(name string, slot int) step {
	return func(t translation) { t.Attrs[name] = t.options.Int(slot) }
}

func fraction(name string, slot int) step {
	return func(t translation) { t.Attrs[name] = float64(math.Float32frombits(uint32(t.options.Int(slot)))) }
}

// numbers gathers a window's sizes, which default to 1.
func numbers(name string, slots ...int) step {
	return func(t translation) {
		values := make([]int64, len(slots))
		for i, slot := range slots {
			values[i] = t.options.Scalar(slot, 4, 1)
		}
		t.Attrs[name] = values
	}
}

func list(name string, slot int) step {
	return func(t translation) { t.Attrs[name] = t.options.Ints(slot) }
}

const activationAttr = "fused_activation"

func activation(slot int) step { return flag(activationAttr, slot) }

// sampling says which pixels a resize reads.
func sampling(alignCorners, halfPixel int) step {
	return all(flag("align_corners", alignCorners), flag("half_pixel_centers", halfPixel))
}

func clip(least, most float64) step { return all(set("min", least), set("max", most)) }

// directions names the recurrent weights and the state of each direction of a layer.
func directions(inputs ...int64) step { return set("directions", inputs) }

const gap = -1

// inputs puts the inputs in another order. Any beyond those named stay, last.
func inputs(order ...int) step {
	return func(t translation) {
		var arranged []*graph.Value
		for _, i := range order {
			arranged = append(arranged, t.Input(i))
		}
		t.Inputs = append(arranged, t.Inputs[min(slices.Max(order)+1, len(t.Inputs)):]...)
	}
}

func outputType(name string) step {
	return func(t translation) {
		if len(t.Outputs) > 0 && t.Outputs[0] != nil {
			t.Attrs[name] = int64(t.Outputs[0].Type)
		}
	}
}

func padding(t translation) {
	t.Attrs["auto_pad"] = "SAME_UPPER"
	if t.options.Byte(0) != 0 {
		t.Attrs["auto_pad"] = "VALID"
	}
}

// unlessActivated keeps shape arithmetic from mistaking a sum with a fused ReLU for a plain one.
func unlessActivated(t translation) {
	activation(0)(t)
	if View(t.Node).Activation() != NoActivation {
		t.Op = elementwise.op
	}
}

// selectRows handles a condition that picks whole rows, against NumPy's rule.
func selectRows(t translation) {
	condition, x := t.Input(0), t.Input(1)
	if condition != nil && x != nil && len(condition.Declared) == 1 && len(x.Declared) > 1 {
		t.Op = sameShape.op
		inputs(1, 2, 0)(t)
	}
}

// newShape takes the shape from the options, as the runtime does unless input 1 is a list of int32.
func newShape(t translation) {
	if v := t.Input(1); v != nil && v.Type == graph.Int32 && (len(v.Declared) == 1 || v.Declared == nil) {
		return
	}
	shape := t.options.Ints(0)
	if slices.Equal(shape, []int64{0}) { // how old converters wrote a scalar
		shape = []int64{}
	}
	t.Attrs["shape"] = shape
}

// variableName tells which resource variable a handle stands for.
func variableName(t translation) { t.Attrs["variable"] = t.options.Text(0) + "/" + t.options.Text(1) }

// fullLSTM leaves out the basic kernel, which has other inputs.
func fullLSTM(t translation) {
	if t.options.Byte(3) != 0 {
		t.Op = ""
	}
}

// inverseIndices moves Unique's second output to where the vocabulary has it.
func inverseIndices(t translation) {
	if len(t.Outputs) == 2 {
		t.Outputs = slices.Insert(t.Outputs, 1, nil)
	}
}

// body adds the subgraph that an option names, fed by the node's inputs from first on.
func body(slot, first int) step {
	return func(t translation) {
		b := &graph.Body{Graph: t.reader.subgraph(t.options.Int(slot)), Again: graph.None}
		for i := range b.Inputs {
			b.Feeds = append(b.Feeds, graph.Feed{From: first + i, Next: graph.None})
		}
		for i := range b.Outputs {
			b.Yields = append(b.Yields, graph.Yield{From: i})
		}
		t.Bodies = append(t.Bodies, b)
	}
}

// carry makes a loop of a condition and a body.
func carry(t translation) {
	t.Bodies[0].Yields = nil
	for i := range t.Bodies[1].Feeds {
		t.Bodies[1].Feeds[i].Next = i
	}
}
