package executorch

import (
	"errors"
	"fmt"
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
		t.externalData(m)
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

// externalData counts the weights that a method's delegates take from a .ptd file.
func (t *translation) externalData(m *Method) {
	for _, d := range m.Delegates {
		if d.XNNPACK == nil {
			continue
		}
		for _, v := range d.XNNPACK.Values {
			for _, data := range []NamedData{v.Data, v.Scales} {
				if data.External {
					t.weight(&Tensor{Name: data.Key, Bytes: data.Bytes, External: true})
				}
			}
		}
	}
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

// method adds a method's inputs, a node for each of its steps, and its outputs.
func (t *translation) method(m *Method) {
	g := t.model.Graph
	s := &scope{
		Method:  m,
		values:  t.values(m),
		defined: make([]bool, len(m.Values)),
		wasRead: make([]bool, len(m.Values)),
		latest:  map[*Region]*graph.Value{},
	}
	for _, i := range m.Arguments() {
		if s.define(i) {
			g.Inputs = append(g.Inputs, s.values[i])
		}
	}
	for step := range m.Instructions {
		g.Nodes = append(g.Nodes, s.node(step))
	}
	if len(m.Instructions) == 0 { // its inputs and outputs still need a step to live in
		g.Nodes = append(g.Nodes, &graph.Node{Name: m.Name, Type: "Return"})
	}
	g.Outputs = append(g.Outputs, s.read(m.Results())...)

	// What is left has no producer: weights, state, views, and tensors that nothing mentions.
	for i, v := range s.values {
		if v != nil && !s.defined[i] {
			g.Others = append(g.Others, v)
		}
	}
}

// A scope turns one method's instructions into nodes. An instruction may write any tensor at any time,
// but a graph gives each value one producer, which comes before all its readers.
type scope struct {
	*Method
	values  []*graph.Value // by index; nil for what is not a tensor
	defined []bool         // it is an input, or has its producer
	wasRead []bool
	latest  map[*Region]*graph.Value // the last of each region's tensors to be defined
}

// define reports whether a write to a tensor is the one that the graph shows as making it, and if so records that.
func (s *scope) define(i int) bool {
	v := s.values[i]
	if v == nil || s.defined[i] || s.wasRead[i] || v.Kind == graph.State || v.Weight != nil {
		return false
	}
	s.defined[i] = true
	s.latest[s.RegionOf[i]] = v
	return true
}

// read returns the tensors among some values. A view has no producer, so the tensor behind it is read too.
func (s *scope) read(indices []int) []*graph.Value {
	var named, behind []*graph.Value
	for _, i := range indices {
		if s.values[i] == nil {
			continue
		}
		s.wasRead[i] = true
		named = append(named, s.values[i])
		if r := s.RegionOf[i]; r != nil && !s.defined[i] && s.latest[r] != nil {
			behind = append(behind, s.latest[r])
		}
	}
	return append(named, behind...)
}

func (s *scope) node(step int) *graph.Node {
	n := &graph.Node{Name: s.Name + "/" + strconv.Itoa(step), Type: s.Instructions[step].Type()}
	n.Inputs = s.read(s.Accesses[step].Reads)
	for _, i := range s.Accesses[step].Writes {
		v := s.values[i]
		isFirstInput := len(n.Inputs) > 0 && n.Inputs[0] == v
		if s.define(i) {
			v.Producer = n
			n.Outputs = append(n.Outputs, v)
		} else if v != nil && !isFirstInput { // any later write shows as a read
			n.Inputs = append(n.Inputs, v)
		}
	}
	return n
}
