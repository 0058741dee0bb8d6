package transform

import (
	"cmp"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
)

// Place says where a value lies.
type Place struct {
	Base   *graph.Value // owns the storage; it may be the value itself
	Offset dim.Expr
	Why    string // it shares storage, or does not although its operator allows it
}

// Place returns where v lies.
func (u *Unit) Place(v *graph.Value) Place {
	if v.ID >= len(u.places) {
		return Place{Base: v}
	}
	p := &u.places[v.ID]
	if p.Base == nil {
		return Place{Base: v, Why: p.Why}
	}
	if outer := u.Place(p.Base); outer.Base != p.Base { // a concatenation took the base in
		p.Base = outer.Base
		p.Offset = outer.Offset.Add(p.Offset)
	}
	return *p
}

// cluster describes the values that share one base.
type cluster struct {
	lastRead int          // the position after which no node needs any of them
	scope    *graph.Graph // in which they are written; nil for what the graph is given
	output   bool
}

type sharer struct {
	*Unit
	clusters []cluster // by the ID of the base
}

// shareStorage joins the values that the plugin keeps in one buffer: views, results
// that overwrite an operand, and the pieces of a concatenation or a split.
func shareStorage(u *Unit) error {
	u.Index()
	u.places = make([]Place, u.NumValues)
	s := &sharer{Unit: u, clusters: make([]cluster, u.NumValues)}
	s.findLastReads(u.Graph, 0)
	s.share(u.Graph, 0)
	return nil
}

// findLastReads makes each value a cluster of its own. A node's position comes after those of its bodies' nodes.
func (s *sharer) findLastReads(g *graph.Graph, at int) int {
	for _, n := range g.Nodes {
		for _, b := range n.Bodies {
			at = s.findLastReads(&b.Graph, at)
		}
		at++
		for _, v := range n.Reads() {
			s.clusters[v.ID].lastRead = at
		}
		for v := range pass.Present(n.Outputs) {
			if v.Kind == graph.Activation {
				s.clusters[v.ID].scope = g
			}
		}
	}
	for _, v := range g.Outputs {
		s.clusters[v.ID].output = true
	}
	return at
}

func (s *sharer) share(g *graph.Graph, at int) int {
	for _, n := range g.Nodes {
		for _, b := range n.Bodies {
			at = s.share(&b.Graph, at)
		}
		at++
		if n.Constant() || len(n.Outputs) == 0 || n.Outputs[0] == nil || n.Input(0) == nil {
			continue
		}
		switch sum := n.Addend(); {
		case pass.IsView(n):
			s.decide(n.Outputs[0], n.Input(0), "a view of its input", refuseView(n))
		case sum != nil:
			s.decide(n.Outputs[0], sum, "added in place to the other addend", s.refuseOverwrite(g, n, sum, at))
		case elementwise(n):
			why := cmp.Or(s.refuseOverwrite(g, n, n.Input(0), at), s.refuseElementwise(n))
			s.decide(n.Outputs[0], n.Input(0), "overwrites its input", why)
		case !s.Compiled && pass.Is(n, op.Softmax, op.MeanVarianceNormalization):
			why := cmp.Or(s.refuseOverwrite(g, n, n.Input(0), at), s.refuseWholeTensor(n))
			s.overwrite(n, "overwrites its input", why)
		case !s.Compiled && isStatelessAttention(n):
			why := cmp.Or(s.refuseOverwrite(g, n, n.Input(0), at), s.refuseElementwise(n))
			s.overwrite(n, "overwrites its queries", why)
		case movesNoBytes(n):
			s.overwrite(n, "the same bytes, read in another order", s.refuseReuse(g, n, n.Input(0), at))
		case pass.Is(n, op.Concat):
			const why = "written straight into a concatenation"
			s.lineUp(n.Outputs[0], n.Inputs, n.Outputs[:1], why, s.refuseConcat(g, n))
		case pass.Is(n, op.Split):
			s.lineUp(n.Input(0), n.Outputs, n.Outputs, "a piece of its input", s.refuseSplit(n))
		}
	}
	return at
}

func (s *sharer) cluster(v *graph.Value) *cluster { return &s.clusters[s.Place(v).Base.ID] }

// join puts v, with all that shares its storage, at an offset within host.
func (s *sharer) join(v, host *graph.Value, offset dim.Expr, why string) {
	from, into := s.cluster(v), s.cluster(host)
	into.lastRead = max(into.lastRead, from.lastRead)
	into.output = into.output || from.output

	at := s.Place(host)
	s.places[s.Place(v).Base.ID] = Place{Base: at.Base, Offset: at.Offset.Add(offset), Why: why}
}

const refused = "has its own buffer: "

func (s *sharer) decide(v, host *graph.Value, why, refusal string) {
	if refusal != "" {
		s.places[v.ID].Why = refused + refusal
		return
	}
	s.join(v, host, dim.Zero, why)
}

// overwrite is decide for a node that is not elementwise.
func (s *sharer) overwrite(n *graph.Node, why, refusal string) {
	s.decide(n.Outputs[0], n.Inputs[0], why, refusal)
	if refusal == "" {
		pass.SetAttr(n, graph.AttrOverwrites, int64(0))
	}
}

// lineUp lays pieces end to end in a whole, or else tells the results why not.
func (s *sharer) lineUp(whole *graph.Value, pieces, results []*graph.Value, why, refusal string) {
	if refusal != "" {
		for v := range pass.Present(results) {
			s.places[v.ID].Why = refused + refusal
		}
		return
	}
	offset := dim.Zero
	for _, v := range pieces {
		s.join(v, whole, offset, why)
		offset = offset.Add(v.Bytes())
	}
}

// Each function below returns the reason not to share, or "".

func refuseView(n *graph.Node) string {
	if pass.IsConstant(n.Input(0)) {
		return "its input is a constant"
	}
	return ""
}

// refuseOverwrite holds what safety needs before n writes its result over v.
func (s *sharer) refuseOverwrite(g *graph.Graph, n *graph.Node, v *graph.Value, at int) string {
	if !pass.IsConstant(v) && s.cluster(v).scope == g && !pass.SameShape(v, n.Outputs[0]) {
		return "its operand has another shape"
	}
	return s.refuseReuse(g, n, v, at)
}

// refuseReuse is refuseOverwrite for a result that has as many elements as v, in any shape.
func (s *sharer) refuseReuse(g *graph.Graph, n *graph.Node, v *graph.Value, at int) string {
	c := s.cluster(v)
	out := n.Outputs[0]
	switch {
	case pass.IsConstant(v):
		return "its first operand is a constant"
	case c.scope != g:
		return "its operand belongs to the caller"
	case v.Type.Bits() != out.Type.Bits():
		return "its operand has another element size"
	case c.lastRead > at || c.output:
		return "its operand is needed later"
	case slices.ContainsFunc(n.Reads(), func(in *graph.Value) bool { return in != v && s.cluster(in) == c }):
		return "two of its operands share a buffer"
	}
	return ""
}

// refuseElementwise holds the plugin's further, cautious conditions.
func (s *sharer) refuseElementwise(n *graph.Node) string {
	switch out := n.Outputs[0]; {
	case !out.Shape.Static():
		return "the runtime overwrites only fixed shapes"
	case s.Use(out).Count > 1:
		return "the runtime overwrites only for a single reader"
	case n.Attrs[attrRereads] != nil:
		return "it takes an operand twice"
	case slices.ContainsFunc(n.Reads(), s.hasSeveralReaders):
		return "an operand has other readers"
	case slices.ContainsFunc(n.Reads(), s.joinsSharedPieces):
		return "an operand is a concatenation of pieces that have other readers"
	}
	return ""
}

// refuseWholeTensor holds the plugin's further conditions for a softmax or a norm.
func (s *sharer) refuseWholeTensor(n *graph.Node) string {
	in := n.Inputs[0]
	switch {
	case !in.Shape.Static():
		return "the runtime overwrites only fixed shapes"
	case s.hasSeveralReaders(in):
		return "its operand has other readers"
	}
	return ""
}

// hasSeveralReaders reports whether more than one node reads v, or the node that makes it has other results.
func (s *sharer) hasSeveralReaders(v *graph.Value) bool {
	if pass.IsConstant(v) {
		return false
	}
	return s.Use(v).Count > 1 || v.Producer != nil && pass.Result(v.Producer) == nil
}

func (s *sharer) joinsSharedPieces(v *graph.Value) bool {
	from := pass.Producer(v)
	return pass.Is(from, op.Concat) && slices.ContainsFunc(from.Inputs, s.hasSeveralReaders)
}

func (s *sharer) refuseConcat(g *graph.Graph, n *graph.Node) string {
	if why := s.refusePieces(n, n.Outputs[0], n.Inputs); why != "" {
		return why
	}
	seen := map[*cluster]bool{}
	for _, v := range n.Inputs {
		switch c := s.cluster(v); {
		case pass.IsConstant(v):
			return "a piece is a constant"
		case c.scope != g || c.output:
			return "a piece belongs to the caller"
		case seen[c] || s.Place(v).Base.Bytes() != v.Bytes():
			return "a piece already lies in another tensor"
		default:
			seen[c] = true
		}
	}
	return ""
}

func (s *sharer) refuseSplit(n *graph.Node) string {
	if slices.ContainsFunc(n.Outputs, func(v *graph.Value) bool { return v == nil || s.Use(v).Output }) {
		return "a piece belongs to the caller"
	}
	if why := refuseView(n); why != "" {
		return why
	}
	return s.refusePieces(n, n.Input(0), n.Outputs)
}

// refusePieces requires that the pieces lie end to end in the whole, at fixed offsets.
func (s *sharer) refusePieces(n *graph.Node, whole *graph.Value, pieces []*graph.Value) string {
	switch {
	case s.Compiled && !strings.HasPrefix(graph.Attr(n, "primitive", ""), "unknown"):
		return "the execution graph records a copy"
	case graph.Attr(n, attrInterleaved, int64(0)) != 0:
		return "with the channels last, the pieces are interleaved"
	case !s.Compiled && len(n.Parts) > 0:
		return "its pieces are rescaled"
	}
	total := dim.Zero
	for _, v := range pieces {
		if v == nil || !v.Shape.Static() || !whole.Shape.Static() || v.Bytes() == dim.Zero {
			return "a piece is empty or has no fixed size"
		}
		if v.Type != whole.Type || v.Type.Bits()%8 != 0 || !contiguous(v.Shape, whole.Shape) {
			return "the pieces are interleaved"
		}
		total = total.Add(v.Bytes())
	}
	if total != whole.Bytes() {
		return "the pieces are padded"
	}
	return ""
}

// contiguous reports whether every axis before the one that is cut has length 1.
func contiguous(piece, whole dim.Shape) bool {
	for axis := range min(len(piece), len(whole)) {
		if piece[axis] != whole[axis] {
			return pass.LongAxes(whole[:axis]) == 0
		}
	}
	return true
}
