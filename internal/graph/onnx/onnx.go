// Package onnx translates ONNX files into graphs. It holds no shape rules, and reads
// no weight until someone asks for its contents.
package onnx

import (
	"maps"
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/trace"
)

// Limits on what calls to functions multiply.
const (
	maxExpanded  = 300_000 // nodes
	maxCopied    = 1 << 27 // bytes of names and attributes, beyond those of the copies
	copies       = 16      // of the file, that its own nodes and values may take
	maxRevisited = 1 << 27 // fields, beyond those of the passes
	passes       = 4       // over the file, at most, in fields for each byte
)

// firstOverridableIR is the IR version from which a weight need not be listed as an input. One that still is
// listed has become an input with a default.
const firstOverridableIR = 4

var stages = trace.NewDomain("Reader_LT")

// Sniff reports whether data starts like an ONNX model. The rest may be missing.
func Sniff(data []byte) bool {
	var d decoder
	hasGraph := false
	for f := range d.fields(data) {
		switch {
		case f.num == modelIRVersion:
			// The version is small, and strings follow it. A lone tensor starts with two numbers.
			_, next, n := protowire.ConsumeTag(data[min(2, len(data)):])
			small := f.wire == protowire.VarintType && f.scalar < 100
			return small && (n < 0 || next == protowire.BytesType || hasGraph)
		case f.num > modelFunction+1:
			return false
		}
		hasGraph = hasGraph || f.num == modelGraph
	}
	return false
}

// reader is the state of one translation.
type reader struct {
	decoder
	path      string
	source    *Source // nil unless the model will be rewritten
	functions map[functionID]*function
	top       *scope
	innerKeys map[string]int // how often each key was wanted outside the top scope
	words     map[string]string
	files     map[string]bool              // of external data
	stored    int64                        // bytes of initializers, and of tables in attributes
	tables    int64                        // bytes of those tables
	mapValues map[*graph.Value]graph.DType // the type of each declared map's values
	constants int64                        // bytes in Constant nodes
	irVersion int64
	unsorted  bool
	stray     string          // see graph.Model.StrayAttribute
	unplanned map[string]bool // operators whose subgraphs are left out

	depth, nodes, expanded, copied int // counted against the limits
}

// Read translates the model at a path. External data is looked for beside that, and only when a weight is loaded.
// Weights refer to data, which must stay valid as long as they are used; nothing else does.
func Read(data []byte, path string) (*graph.Model, error) {
	return newReader(data, path).model(data)
}

func newReader(data []byte, path string) *reader {
	r := &reader{
		path:      path,
		functions: map[functionID]*function{},
		top:       &scope{},
		innerKeys: map[string]int{},
		words:     map[string]string{},
		files:     map[string]bool{},
		unplanned: map[string]bool{},
		mapValues: map[*graph.Value]graph.DType{},
	}
	// The limits are on what comes on top of the work that the file's own length explains.
	r.visited = -passes * len(data)
	r.copied = -copies * len(data)
	return r
}

func (r *reader) model(data []byte) (*graph.Model, error) {
	chain := stages.Chain("ONNX")
	defer chain.Skip()

	chain.Next("Header")
	message := r.header(data)

	chain.Next("Translate")
	g, count := r.graph(message, r.top)
	if r.err != nil {
		return nil, r.err
	}
	if r.unsorted {
		chain.Next("Sort")
		if err := g.Sort(); err != nil {
			return nil, err
		}
	}
	m := &graph.Model{
		Format:         graph.ONNX,
		Name:           g.Name,
		Graph:          g,
		SourceNodes:    count,
		StrayAttribute: r.stray,
		IRVersion:      r.irVersion,
		Opset:          r.top.opset,
		StoredBytes:    r.stored,
		ConstantBytes:  r.constants,
		AttributeBytes: r.tables,
		Files:          slices.Sorted(maps.Keys(r.files)),
	}
	for _, op := range slices.Sorted(maps.Keys(r.unplanned)) {
		note := "There is no rule for how " + op + " runs its subgraphs, so the tensors inside them are not counted."
		m.Notes = append(m.Notes, note)
	}
	return m, nil
}

// header reads the model's own fields, and returns its graph.
func (r *reader) header(data []byte) (message []byte) {
	if len(data) == 0 {
		r.failf("the file is empty; download or export the model again")
	}
	// Operator sets came with IR version 3. They follow the graph, so a cut can take just them.
	versioned := false
	for f := range r.fields(data) {
		switch f.num {
		case modelIRVersion:
			r.irVersion = int64(f.scalar)
			versioned = versioned || f.scalar < 3
		case modelOpset:
			versioned = true
			r.opset(f.data, &r.top.opset)
			if r.source != nil {
				domain, version := r.imported(f.data)
				r.source.opsets[domain] = version
			}
		case modelFunction:
			r.function(f.data)
		}
	}
	message = r.merged(data, modelGraph)
	if message == nil || !versioned {
		r.failf("%w", errTruncated)
	}
	return message
}

// opset sets version if the import is of the default domain.
func (r *reader) opset(message []byte, version *int64) {
	if domain, imported := r.imported(message); domain == "" {
		*version = imported
	}
}

// imported translates an OperatorSetIdProto.
func (r *reader) imported(message []byte) (domain string, version int64) {
	return r.domain(r.get(message, opsetDomain).data), int64(r.get(message, opsetVersion).scalar)
}

func (r *reader) domain(name []byte) string {
	if string(name) == "ai.onnx" {
		return ""
	}
	return r.word(name)
}

// word returns the one copy of a string that many nodes repeat.
func (r *reader) word(b []byte) string {
	word, ok := r.words[string(b)]
	if !ok {
		word = string(b)
		r.words[word] = word
	}
	return word
}

// uniqueKey returns the key of a value inside a body or a function, where names may repeat.
func (r *reader) uniqueKey(name string) string {
	key := name
	for r.top.names[key] != nil || r.innerKeys[key] > 0 {
		r.innerKeys[name]++
		key = name + "#" + strconv.Itoa(r.innerKeys[name])
	}
	r.innerKeys[key]++
	return key
}

// charge counts nodes, and the bytes copied for them, against the limits.
func (r *reader) charge(nodes, bytes int) {
	r.nodes += nodes
	r.copied += bytes
	const expanded = "once its functions are expanded, the model has more than the limit of "
	switch {
	case r.nodes > graph.MaxNodes:
		r.failf("the model has more than %d nodes, which is the limit", graph.MaxNodes)
	case r.copied > maxCopied:
		r.failf(expanded+"%d bytes of names and attributes", maxCopied)
	case r.visited > maxRevisited:
		r.failf(expanded+"%d fields", maxRevisited)
	}
}

// nested runs f one level deeper in bodies and functions.
func (r *reader) nested(f func()) {
	r.depth++
	if r.depth > graph.MaxNesting {
		r.failf("subgraphs and functions are nested more than %d deep, which is the limit", graph.MaxNesting)
	} else {
		f()
	}
	r.depth--
}
