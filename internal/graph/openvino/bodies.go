package openvino

import (
	"cmp"
	"slices"

	"github.com/memstat/memstat/internal/graph"
)

func conditional(l *layer) {
	l.set("scalar_as_vector", true) // where one branch gives a scalar and the other a vector
	l.body("then_body", "then_port_map", 0)
	l.body("else_body", "else_port_map", 0)
}

func loop(l *layer) { l.body("body", "port_map", 0) }

// tensorIterator is a Loop with no trip count and no condition: it runs once for each slice.
func tensorIterator(l *layer) {
	l.Inputs = append([]*graph.Value{nil, nil}, l.Inputs...)
	l.body("body", "port_map", 2)
}

// body adds a body to the node, whose inputs lie shift places after the layer's.
func (l *layer) body(name, mapName string, shift int) {
	r := l.reader
	if r.nesting >= graph.MaxNesting {
		l.failf("its bodies are nested more than %d deep, which is the limit", graph.MaxNesting)
	} else if l.xml.child(name) == nil {
		l.failf("it has no <%s>", name)
	}
	if l.err != nil {
		return
	}
	r.nesting++
	net, err := r.network(l.xml.child(name), l.net.prefix+l.id+"/"+name+"/", (*layer).translate)
	r.nesting--
	if err != nil {
		l.err = err
		return
	}
	m := portMap{layer: l, inner: net, xml: l.xml.child(mapName)}
	b := &graph.Body{Graph: net.Graph, Feeds: m.feeds(shift)}
	b.Name = name
	b.Yields, b.Again = m.yields()
	l.Bodies = append(l.Bodies, b)
}

// portMap joins a layer's ports to the Parameters and Results of a body.
type portMap struct {
	*layer
	inner *network
	xml   *element
}

// find returns the position of the Parameter or Result that an attribute names.
func (m portMap) find(e *element, attr, kind string) (int, bool) {
	inner := m.inner.layers[e.attr(attr)]
	if inner == nil || inner.Type != kind {
		m.failf("its body has no %s with the id %q", kind, e.attr(attr))
		return graph.None, false
	}
	return inner.slot, true
}

func (m portMap) feeds(shift int) []graph.Feed {
	feeds := slices.Repeat([]graph.Feed{{From: graph.None, Next: graph.None}}, len(m.inner.Inputs))
	for e := range m.xml.all("input") {
		from := m.number(e, "external_port_id", -1)
		switch i, ok := m.find(e, "internal_layer_id", "Parameter"); {
		case !ok:
		case e.attr("purpose") == "current_iteration":
			feeds[i].Counter = true
		case from < 0 || from >= int64(len(m.Inputs)-shift):
			m.failf("its port map reads input %d, which it lacks", from)
		default:
			feeds[i].From = int(from) + shift
			feeds[i].Slice = m.slicing(e)
		}
	}
	for e := range m.layer.xml.child("back_edges").all("edge") {
		if i, ok := m.find(e, "to-layer", "Parameter"); ok {
			feeds[i].Next, _ = m.find(e, "from-layer", "Result")
		}
	}
	return feeds
}

// yields goes by the order of the external ids, since some files give port ids and others positions.
func (m portMap) yields() (yields []graph.Yield, again int) {
	external := func(e *element) int64 { return m.number(e, "external_port_id", -1) }
	again = graph.None
	byExternal := func(a, b *element) int { return cmp.Compare(external(a), external(b)) }
	for _, e := range slices.SortedStableFunc(m.xml.all("output"), byExternal) {
		from, _ := m.find(e, "internal_layer_id", "Result")
		if e.attr("purpose") == "execution_condition" {
			again = from
		}
		if external(e) >= 0 {
			yields = append(yields, graph.Yield{From: from, Stack: m.slicing(e)})
		}
	}
	if len(yields) != len(m.Outputs) {
		m.failf("it has %d outputs, but its port map gives %d", len(m.Outputs), len(yields))
	}
	return yields, again
}

func (m portMap) slicing(e *element) *graph.Slicing {
	if _, sliced := e.lookup("axis"); !sliced {
		return nil
	}
	s := &graph.Slicing{
		Axis:    int(m.number(e, "axis", 0)),
		Part:    m.number(e, "part_size", 1),
		Reverse: m.number(e, "stride", 1) < 0,
	}
	span := [2]int{int(m.number(e, "start", 0)), int(m.number(e, "end", -1))}
	if span != [2]int{0, -1} && span != [2]int{-1, 0} {
		s.Span = &span
	}
	if s.Part < 1 {
		m.failf("its port map has a part_size of %d", s.Part)
	}
	return s
}
