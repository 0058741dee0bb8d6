// Package llm finds what a language model's sizes stand for, and how long a context it takes.
// It reads the graph as the file gives it, so it needs no sizes.
package llm

import (
	"regexp"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/config"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/op"
)

// A Role is what an axis of an input counts. It is empty for an axis that counts something else.
type Role string

// The roles.
const (
	Batch  Role = "batch"
	Tokens Role = "tokens" // those that are new in a request
	Past   Role = "past"   // those that the cache holds before it
	Total  Role = "total"  // both together
)

// Model is what a graph shows of a language model.
type Model struct {
	Inputs []Input // the inputs, then the state
	// Limit is the most tokens that a context may have, or 0 if the model states none.
	Limit int64
	// LimitSource says where Limit was found, as a phrase such as `the table "cos_cache"`.
	LimitSource string
	// LimitInGraph is set if the limit is a table's, so that no runtime can go past it.
	LimitInGraph bool
	// Reserved is the length of the cache that onnxruntime-genai allocates before the first token, or 0 if the cache grows.
	Reserved int64
}

// Input is an input or a tensor of state.
type Input struct {
	Name string
	Axes []Axis
}

// Axis is one dimension of an input.
type Axis struct {
	Role Role
	Dim  string // its name in the file, if any
	Size int64  // -1 unless the file fixes it, or the configuration beside the file gives it
}

var (
	tokensName = regexp.MustCompile(`(?i)input_?ids|inputs?_embeds|^(\w+_)?tokens(:0)?$`)
	cacheName  = regexp.MustCompile(`(?i)past|cache|kv`)
	maskName   = regexp.MustCompile(`(?i)mask|attn_bias|attention_bias`)
	// otherSequence marks what belongs to an encoder or an image, whose length is not the context's.
	otherSequence = regexp.MustCompile(`(?i)encoder|cross|image|pixel|audio`)
	positionsName = regexp.MustCompile(`(?i)position|^pos$|input_pos`)
	oneWord       = regexp.MustCompile(`^[\pL\pN_.]*$`)
)

// IsCache reports whether a tensor's name is that of an attention cache.
func IsCache(name string) bool { return cacheName.MatchString(name) }

// IsOtherSequence reports whether a tensor's name says that it belongs to an encoder or an image, and so does not grow with the tokens.
func IsOtherSequence(name string) bool { return otherSequence.MatchString(name) }

// finder holds a graph while its roles are found.
type finder struct {
	graph   *graph.Graph
	sources []*graph.Value
	readers map[*graph.Value][]*graph.Node
	kept    map[*graph.Value]bool   // outputs, and what is assigned to state
	roles   map[*graph.Value][]Role // by axis
	tokens  *graph.Value            // the input that holds the token ids, or their embeddings
}

// Find returns nil for a graph that has neither an input of tokens nor an attention cache. The file's path leads to its
// configuration. An error says that this could not be read; the model is valid all the same.
func Find(g *graph.Graph, path string) (*Model, error) {
	if !mayBeLanguageModel(g) {
		return nil, nil
	}
	f := newFinder(g)
	hasCache := f.findCaches()
	f.tokens = f.findTokens()
	if f.tokens == nil && !hasCache {
		return nil, nil
	}
	f.assignRest(hasCache)
	m := &Model{}
	m.Limit, m.LimitSource = f.tableLimit()
	m.LimitInGraph = m.Limit > 0

	files, err := config.Read(path)
	if limit, key := files.Size(limitKeys); limit > 0 && !m.LimitInGraph && f.tokens != nil {
		m.Limit, m.LimitSource = limit, key.String()
	}
	if hasCache {
		m.Reserved = reservedLength(files)
	}
	headSize, _ := files.Size(headSizeKeys)
	for _, v := range f.sources {
		m.Inputs = append(m.Inputs, f.describe(v, headSize))
	}
	return m, err
}

// mayBeLanguageModel spares most other models a walk through their graphs.
func mayBeLanguageModel(g *graph.Graph) bool {
	return slices.ContainsFunc(slices.Concat(g.Inputs, g.Others), func(v *graph.Value) bool {
		if v.Weight != nil {
			return false
		}
		isIndex := v.Type == graph.Int32 || v.Type == graph.Int64
		return isIndex || v.Kind == graph.State || tokensName.MatchString(v.Name) || cacheName.MatchString(v.Name)
	})
}

func newFinder(g *graph.Graph) *finder {
	f := &finder{
		graph:   g,
		sources: slices.Clone(g.Inputs),
		readers: map[*graph.Value][]*graph.Node{},
		kept:    map[*graph.Value]bool{},
		roles:   map[*graph.Value][]Role{},
	}
	for _, v := range g.Others {
		if v.Kind == graph.State {
			f.sources = append(f.sources, v)
		}
	}
	for _, v := range f.sources {
		f.roles[v] = make([]Role, len(v.Declared))
	}
	for _, v := range g.Outputs {
		f.kept[v] = true
	}
	for n := range g.AllNodes() {
		for _, v := range n.Inputs {
			f.readers[v] = append(f.readers[v], n)
		}
		if n.Op == op.Assign {
			f.kept[n.Input(0)] = true
		}
	}
	return f
}

func (f *finder) describe(v *graph.Value, headSize int64) Input {
	in := Input{Name: v.Name}
	for i, a := range v.Declared {
		axis := Axis{Role: f.roles[v][i], Dim: a.Name, Size: a.Size}
		// Some exports by onnxruntime-genai leave the last axis of the cache open.
		isHeadSize := i == len(v.Declared)-1 && axis.Role == "" && slices.Contains(f.roles[v], Past)
		switch {
		case isFree(a) && isHeadSize && headSize > 0:
			axis.Size = headSize
		case isFree(a) && axis.Role != "":
			axis.Size = -1
		}
		in.Axes = append(in.Axes, axis)
	}
	return in
}

func isFree(a graph.Axis) bool { return a.Size < 0 || a.Free }

// findCaches gives the roles of the attention caches, and reports whether there are any.
func (f *finder) findCaches() (found bool) {
	for _, v := range f.sources {
		if len(v.Declared) < 3 || otherSequence.MatchString(v.Name) || maskName.MatchString(v.Name) {
			continue
		}
		axis, role := f.lengthAxis(v)
		if role == "" {
			continue
		}
		found = true
		f.roles[v][axis] = role
		for i, a := range v.Declared {
			// A name such as "batch x heads" is not the batch.
			if i != axis && i < 2 && isFree(a) && oneWord.MatchString(a.Name) {
				f.roles[v][i] = Batch
				break
			}
		}
	}
	return found
}

// lengthAxis returns the axis along which a cache holds its tokens. The role is empty if v is no cache.
func (f *finder) lengthAxis(v *graph.Value) (int, Role) {
	rank := len(v.Declared)
	named := cacheName.MatchString(v.Name)
	for _, use := range f.uses(v, op.Cast, op.Identity, op.Gather) { // a Gather picks the beams
		n := use.node
		switch n.Op {
		case op.Concat:
			axis := int(graph.Attr(n, "axis", int64(0)))
			extends := use.input == 0 && len(n.Outputs) == 1 && (named || f.kept[n.Outputs[0]] && v.Kind == graph.State)
			if extends && axis >= -rank && axis < rank {
				return (axis + rank) % rank, Past
			}
		case op.ScatterND, op.TensorScatter:
			if named && use.input == 0 { // a buffer of the whole length, written in place
				return rank - 2, Total
			}
		}
	}
	if !named {
		return 0, ""
	}
	for i, a := range v.Declared {
		if strings.Contains(strings.ToLower(a.Name), "past") {
			return i, Past
		}
	}
	if rank == 3 && !isFree(v.Declared[1]) { // the state of a convolution or a recurrence
		return 0, ""
	}
	return rank - 2, Past
}

// A use is one input of a node.
type use struct {
	node  *graph.Node
	input int
}

// maxChain is the most nodes that a trace passes through. Exporters put a handful between a tensor and its meaning.
const maxChain = 16

// uses returns where v is read, looking through the given operators where they take it as their first input.
func (f *finder) uses(v *graph.Value, through ...graph.Op) (found []use) {
	values := []*graph.Value{v}
	for i := 0; i < len(values) && i < maxChain; i++ {
		for _, n := range f.readers[values[i]] {
			input := slices.Index(n.Inputs, values[i])
			if input == 0 && len(n.Outputs) == 1 && n.Outputs[0] != nil && slices.Contains(through, n.Op) {
				values = append(values, n.Outputs[0])
			} else {
				found = append(found, use{n, input})
			}
		}
	}
	return found
}

// findTokens returns the input that is named for tokens, or else the matrix of ids that indexes the longest table.
func (f *finder) findTokens() (tokens *graph.Value) {
	var longest int64
	for _, v := range f.graph.Inputs {
		if len(v.Declared) == 0 || otherSequence.MatchString(v.Name) {
			continue
		}
		if tokensName.MatchString(v.Name) {
			return v
		}
		if len(v.Declared) != 2 || !isFree(v.Declared[1]) || positionsName.MatchString(v.Name) {
			continue
		}
		for _, use := range f.uses(v, op.Cast, op.Identity, op.Reshape) {
			if rows, _ := lookupRows(use.node); use.input == 1 && rows > longest {
				tokens, longest = v, rows
			}
		}
	}
	return tokens
}

// assignRest gives the roles of the inputs that are no cache: by what the input is, then by the name that an
// axis shares with one that has a role, and for an axis without a name by its place.
func (f *finder) assignRest(hasCache bool) {
	for _, v := range f.graph.Inputs {
		roles := f.roles[v]
		switch rank := len(roles); {
		case rank == 0 || f.isCache(v) || otherSequence.MatchString(v.Name):
		case v == f.tokens && rank == 1:
			roles[0] = Tokens
		case v == f.tokens:
			roles[0], roles[1] = Batch, Tokens
		case positionsName.MatchString(v.Name) && rank <= 3:
			endWith(roles, Batch, Tokens)
		case maskName.MatchString(v.Name) && hasCache && rank == 2:
			endWith(roles, Batch, Total)
		case maskName.MatchString(v.Name) && hasCache && rank > 2:
			roles[0] = Batch
			endWith(roles, Tokens, Total)
		}
	}
	f.spreadByName()
	for _, v := range f.sources {
		f.assignByPlace(v)
	}
	f.spreadByName()
}

func (f *finder) isCache(v *graph.Value) bool {
	return slices.Contains(f.roles[v], Past) || slices.Contains(f.roles[v], Total)
}

// endWith gives roles to the last axes, as far as there are any.
func endWith(roles []Role, last ...Role) {
	n := min(len(roles), len(last))
	copy(roles[len(roles)-n:], last[len(last)-n:])
}

func (f *finder) spreadByName() {
	byName := map[string]Role{}
	for _, v := range f.sources {
		for i, a := range v.Declared {
			if a.Name != "" && byName[a.Name] == "" {
				byName[a.Name] = f.roles[v][i]
			}
		}
	}
	for _, v := range f.sources {
		for i, a := range v.Declared {
			if f.roles[v][i] == "" {
				f.roles[v][i] = byName[a.Name]
			}
		}
	}
}

// assignByPlace takes a free first axis for the batch and the next free one for the tokens. A named axis
// is left alone unless the model has no input of tokens, as a single layer of attention has none.
func (f *finder) assignByPlace(v *graph.Value) {
	roles := f.roles[v]
	ownLength := otherSequence.MatchString(v.Name) || v.Kind == graph.State || f.isCache(v)
	for i, a := range v.Declared {
		switch {
		case roles[i] != "" || !isFree(a) || a.Name != "" && f.tokens != nil:
		case i == 0:
			roles[i] = Batch
		case !ownLength && !slices.Contains(roles, Tokens):
			roles[i] = Tokens
		}
	}
}
