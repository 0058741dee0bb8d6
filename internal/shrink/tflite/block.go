package tflite

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	lite "github.com/memstat/memstat/internal/graph/tflite"
)

// A block is a list of operators that is being written, usually as the body of a WHILE.
type block struct {
	body    []*lite.Operator
	carried []carried
}

// A carried value is handed from each pass to the next.
type carried struct {
	before, after *lite.Operand // in the network, around the loop
	in, out       *lite.Operand // in the body
}

func newInts(n int64) *lite.Operand { return &lite.Operand{Type: graph.Int32, Shape: []int64{n}} }

// add appends a new operator to the body, and returns its output.
func (b *block) add(op lite.Op, axis int64, output *lite.Operand, inputs ...*lite.Operand) *lite.Operand {
	b.body = append(b.body, &lite.Operator{Op: op, Axis: axis, Inputs: inputs, Outputs: []*lite.Operand{output}})
	return output
}

// advance ends the body with a step of a counter, which starts at 0 and is the first carried value.
func (b *block) advance(counter, step *lite.Operand) {
	next := b.add(lite.Add, 0, newInts(1), counter, step)
	b.carried = slices.Insert(b.carried, 0, carried{before: lite.Int32s(0), after: next, in: counter, out: next})
}

// while returns the WHILE that runs the body for as long as its counter is below a limit.
func (b *block) while(name string, limit int64) *lite.Operator {
	again := &lite.Operand{Type: graph.Bool, Shape: []int64{1}}
	less := &lite.Operator{Op: lite.Less, Inputs: []*lite.Operand{b.carried[0].in, lite.Int32s(limit)}, Outputs: []*lite.Operand{again}}
	condition := &lite.Subgraph{Name: name + "_condition", Operators: []*lite.Operator{less}, Outputs: less.Outputs}
	body := &lite.Subgraph{Name: name, Operators: b.body}
	while := &lite.Operator{Op: lite.While, Bodies: []*lite.Subgraph{condition, body}}
	for _, c := range b.carried {
		while.Inputs, while.Outputs = append(while.Inputs, c.before), append(while.Outputs, c.after)
		body.Inputs, body.Outputs = append(body.Inputs, c.in), append(body.Outputs, c.out)
	}
	condition.Inputs = body.Inputs
	return while
}
