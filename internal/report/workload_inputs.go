package report

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/op"
)

// A WorkloadInput is an input, or a tensor of state, with what it takes to make up valid contents for it.
type WorkloadInput struct {
	Name  string `json:"name"`
	Type  string `json:"type"`
	State bool   `json:"state,omitempty"`
	Free  []int  `json:"free,omitempty"` // the axes whose sizes the file leaves open
	Rows  int64  `json:"rows,omitempty"` // of the smallest table that it indexes, if there is one
}

func (s *Scenario) describeInputs() []WorkloadInput {
	rows := s.indexedRows()
	inputs := []WorkloadInput{}
	for _, v := range s.fed() {
		input := WorkloadInput{Name: v.Name, Type: v.Type.String(), State: v.Kind == graph.State, Rows: rows[v.Key]}
		for axis, declared := range v.Declared {
			if declared.Free || declared.Size < 0 {
				input.Free = append(input.Free, axis)
			}
		}
		inputs = append(inputs, input)
	}
	return inputs
}

// fed returns the file's inputs, and then its state.
func (s *Scenario) fed() []*graph.Value {
	g := s.Model.Graph.Graph
	state := g.ValuesThat(func(v *graph.Value) bool { return v.Kind == graph.State })
	inputs := slices.DeleteFunc(slices.Clone(g.Inputs), func(v *graph.Value) bool { return v.Kind == graph.State })
	return append(inputs, state...)
}

// inferredShapes returns the function that gives the shape of one of the file's values, or nil if it has none.
func (s *Scenario) inferredShapes() func(*graph.Value) []int64 {
	inferred := map[string]*graph.Value{}
	for _, v := range slices.Backward(s.Program.Values) { // the first with a key is the file's
		inferred[v.Key] = v
	}
	return func(v *graph.Value) []int64 {
		if found := inferred[v.Key]; found != nil && found.Shape != nil {
			return s.Binding.Sizes(found.Shape)
		}
		var declared []int64 // a pass has replaced it, as happens to weights
		for _, axis := range v.Declared {
			declared = append(declared, max(axis.Size, 0))
		}
		return declared
	}
}

func (s *Scenario) inputShapes(fed []*graph.Value) [][]int64 {
	shapeOf := s.inferredShapes()
	shapes := [][]int64{}
	for _, v := range fed {
		shapes = append(shapes, append([]int64{}, shapeOf(v)...))
	}
	return shapes
}

// passOn are the operators whose result has the numbers of their first operand.
var passOn = []graph.Op{op.Cast, op.Identity, op.Reshape, op.Flatten, op.Squeeze, op.Unsqueeze, op.Transpose, op.Slice}

// indexedRows returns, by the key of a value such as a text's tokens, the rows of the smallest table that it indexes.
func (s *Scenario) indexedRows() map[string]int64 {
	shapeOf := s.inferredShapes()
	rows := map[string]int64{}
	for n := range s.Model.Graph.Graph.AllNodes() {
		if n.Op != op.Gather && n.Op != op.MSGatherBlockQuantized || n.Input(0) == nil {
			continue
		}
		index := n.Input(1)
		for index != nil && index.Producer != nil && slices.Contains(passOn, index.Producer.Op) {
			index = index.Producer.Input(0)
		}
		table := shapeOf(n.Input(0))
		if index == nil || len(table) == 0 {
			continue
		}
		size := table[0]
		axisIsOperand := n.Op == op.Gather && len(n.Inputs) > 2
		if axisIsOperand || graph.Attr(n, "axis", int64(0)) != 0 {
			size = slices.Min(table) // which is safe whatever the axis
		}
		if known, ok := rows[index.Key]; !ok || size < known {
			rows[index.Key] = size
		}
	}
	return rows
}
