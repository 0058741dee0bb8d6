package executorch

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/trace"
)

var stages = trace.NewDomain("Reader_LT")

// Read translates the named method of a file or, for "", all of them, one after another.
// The graph has one node for each step, and the model's Native is the [*File].
// weights is the path at which a .ptd file is usually kept; the program does not name it, and it is never opened.
func Read(data []byte, entry, weights string) (*graph.Model, error) {
	defer stages.BeginNamed("executorch", "::read").End()
	file, err := Parse(data)
	if err != nil {
		return nil, err
	}
	if err := file.choose(entry); err != nil {
		return nil, err
	}
	model := &graph.Model{Format: graph.PTE, Graph: &graph.Graph{}, Native: file}
	model.StoredBytes = file.DelegateBytes
	t := &translation{model: model, weights: map[weightKey]*graph.Weight{}}
	for _, m := range file.Entries {
		t.method(m)
		model.SourceNodes += len(m.Instructions)
	}
	if t.external {
		model.Files = []string{weights}
	}
	return model, nil
}

func (f *File) choose(entry string) error {
	if entry == "" {
		return nil
	}
	var names []string
	for _, m := range f.Methods {
		if m.Name == entry {
			f.Entries = []*Method{m}
			return nil
		}
		names = append(names, m.Name)
	}
	return fmt.Errorf("the file has no method %q; choose from %s", entry, graph.Quoted(names))
}

// Key returns the key of the graph's value for one of a method's.
func (m *Method) Key(index int) string { return m.Name + ":" + strconv.Itoa(index) }

type translation struct {
	model    *graph.Model
	weights  map[weightKey]*graph.Weight
	external bool // some weight is in a .ptd file
}

// A weightKey is the same for tensors that share stored contents, in any method.
type weightKey struct {
	data int64
	name string
}

func notRead() ([]byte, error) {
	return nil, errors.New("the weights of an ExecuTorch program are not read")
}

func (t *translation) weight(tensor *Tensor) *graph.Weight {
	key := weightKey{data: tensor.Data}
	if tensor.External {
		key = weightKey{name: tensor.Name}
		t.external = true
	}
	if t.weights[key] == nil {
		t.weights[key] = &graph.Weight{Bytes: tensor.Bytes, External: tensor.External, Load: notRead}
		t.model.StoredBytes += tensor.Bytes
	}
	return t.weights[key]
}

// values returns a value for each of a method's tensors, and nil for the rest.
func (t *translation) values(m *Method) []*graph.Value {
	values := make([]*graph.Value, len(m.Values))
	states := map[*Region]bool{}
	for i, stored := range m.Values {
		tensor := stored.Tensor
		if tensor == nil {
			continue
		}
		v := &graph.Value{Key: m.Key(i), Name: m.Key(i), Type: tensor.Type, Declared: graph.Fixed(tensor.Sizes...)}
		if tensor.Name != "" {
			v.Name = tensor.Name
		}
		if tensor.Constant() {
			v.Weight = t.weight(tensor)
		}
		// The first tensor of a region is the state, and any others are views of it.
		if r := m.RegionOf[i]; r != nil && r.State && !r.Input && !states[r] {
			v.Kind = graph.State
			states[r] = true
		}
		values[i] = v
	}
	return values
}

func (t *translation) method(m *Method) {
	g := t.model.Graph
	values := t.values(m)
	tensors := func(indices []int) (list []*graph.Value) {
		for _, i := range indices {
			if values[i] != nil {
				list = append(list, values[i])
			}
		}
		return list
	}
	// A graph gives each value one producer, so a tensor that is written again counts as read.
	defined := map[*graph.Value]bool{}
	latest := map[*Region]*graph.Value{} // to be defined
	define := func(i int) bool {
		v := values[i]
		if v == nil || defined[v] || v.Kind == graph.State || v.Weight != nil {
			return false
		}
		defined[v] = true
		latest[m.RegionOf[i]] = v
		return true
	}
	// A view has no producer, so whatever reads it also reads the tensor behind it.
	read := func(indices []int) []*graph.Value {
		list := tensors(indices)
		for _, i := range indices {
			if r := m.RegionOf[i]; r != nil && !defined[values[i]] && latest[r] != nil {
				list = append(list, latest[r])
			}
		}
		return list
	}

	for _, i := range m.expand(m.Inputs...) {
		if define(i) {
			g.Inputs = append(g.Inputs, values[i])
		}
	}
	mentioned := map[*graph.Value]bool{}
	for step, access := range m.Accesses {
		n := &graph.Node{Name: m.Name + "/" + strconv.Itoa(step), Type: m.Instructions[step].Type()}
		n.Inputs = read(access.Reads)
		for _, v := range n.Inputs {
			mentioned[v] = true
		}
		for _, i := range access.Writes {
			if v := values[i]; !mentioned[v] && define(i) {
				v.Producer = n
				n.Outputs = append(n.Outputs, v)
			} else if v != nil && !slices.Contains(n.Inputs[:min(len(n.Inputs), 1)], v) {
				n.Inputs = append(n.Inputs, v)
			}
		}
		g.Nodes = append(g.Nodes, n)
	}
	if len(m.Instructions) == 0 {
		g.Nodes = append(g.Nodes, &graph.Node{Name: m.Name, Type: "Return"})
	}
	g.Outputs = append(g.Outputs, read(m.Results())...)
	for _, v := range values {
		if v != nil && !defined[v] {
			g.Others = append(g.Others, v)
		}
	}
}
