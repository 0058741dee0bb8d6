// Package openvino reads OpenVINO's XML files: models in IR 10 and 11, and the
// execution graphs that its CPU plugin writes.
package openvino

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/trace"
)

const remedy = "convert the model again"

var reading = trace.NewDomain("Reader_LT")

// Sniff reports whether data starts as OpenVINO's XML does.
func Sniff(data []byte) bool {
	head, _ := escapeIllegal(data[:min(len(data), 64<<10)])
	d := xml.NewDecoder(bytes.NewReader(head))
	for {
		token, err := d.RawToken()
		switch t := token.(type) {
		case xml.StartElement:
			return t.Name.Local == "net"
		case xml.CharData:
			if len(bytes.Trim(t, "\ufeff \t\r\n")) > 0 {
				return false
			}
		case nil: // cut short within the first tags
			_, malformed := errors.AsType[*xml.SyntaxError](err)
			return malformed && bytes.HasPrefix(data, []byte("<?xml"))
		}
	}
}

// Read translates an IR model or an execution graph. The weights file at binPath
// is opened only when the contents of a constant are loaded.
func Read(data []byte, binPath string) (*graph.Model, error) {
	stages := reading.Chain("OpenVINO")
	defer stages.Skip()
	stages.Next("Parse")
	net, err := parse(data)
	if err != nil {
		return nil, err
	}
	first := net.child("layers").child("layer")
	if net.name != "net" || first == nil {
		return nil, errors.New("the XML is not an OpenVINO model: it has no <net> with layers")
	}

	stages.Next("ConstructNodes")
	m := &graph.Model{
		Format:         graph.IR,
		Name:           net.attr("name"),
		Files:          []string{binPath},
		RuntimeOptions: runtimeOptions(net),
	}
	r := reader{Model: m, bin: binPath, weights: map[span]*graph.Weight{}}
	build := (*layer).translate
	if _, ok := first.child("data").lookup("execOrder"); ok {
		r.Format = graph.ExecGraph
		build = (*layer).translateCompiled
	} else if version := net.attr("version"); version != "10" && version != "11" {
		const advice = remedy + " with OpenVINO 2020 or later"
		return nil, fmt.Errorf("the model is in IR version %q, and only 10 and 11 can be read; %s", version, advice)
	}
	top, err := r.network(net, "", build)
	if err != nil {
		return nil, err
	}
	r.Graph = &top.Graph
	r.SourceNodes = len(top.layers)
	top.Others = append(top.Others, r.state...)

	stages.Next("Sort")
	if r.Format == graph.ExecGraph {
		r.finishCompiled()
	}
	if err := top.Sort(); err != nil {
		return nil, err
	}
	return r.Model, nil
}

// runtimeOptions returns the entries of rt_info/runtime_options. OpenVINO writes
// an entry as an element of its own name, or as an <info> with the name in an attribute.
func runtimeOptions(net *element) map[string]string {
	name := func(e *element) string { return cmp.Or(e.attr("name"), e.name) }
	info := net.child("rt_info")
	if info == nil {
		return nil
	}
	options := map[string]string{}
	for _, group := range info.children {
		if name(group) != "runtime_options" {
			continue
		}
		for _, option := range group.children {
			options[name(option)] = option.attr("value")
		}
	}
	return options
}

// reader holds what all the networks of a file share.
type reader struct {
	*graph.Model
	bin     string
	weights map[span]*graph.Weight
	state   []*graph.Value

	layers, nesting int
}

// network is the top graph or a body.
type network struct {
	graph.Graph
	layers map[string]*layer // by id
	ports  map[port]*graph.Value
	prefix string // makes keys unique, since each body numbers its layers afresh
}

type port struct{ layer, id string }

// network reads the layers and edges of e. Build gives each layer its place in the graph.
func (r *reader) network(e *element, prefix string, build func(*layer)) (*network, error) {
	net := &network{layers: map[string]*layer{}, ports: map[port]*graph.Value{}, prefix: prefix}
	net.Name = e.attr("name")
	var layers []*layer
	for e := range e.child("layers").all("layer") {
		r.layers++
		if r.layers > graph.MaxNodes {
			return nil, fmt.Errorf("the model has more than %d layers, which is the limit", graph.MaxNodes)
		}
		node := &graph.Node{Name: e.attr("name"), Type: e.attr("type")}
		l := &layer{Node: node, reader: r, net: net, xml: e, data: e.child("data"), id: e.attr("id")}
		l.declare()
		if l.err != nil {
			return nil, l.err
		}
		layers = append(layers, l)
	}
	sources, err := net.sources(e.child("edges"))
	if err != nil {
		return nil, err
	}
	for _, l := range layers {
		l.connect(sources)
		if l.err == nil {
			build(l)
		}
		if l.err != nil {
			return nil, l.err
		}
	}
	return net, nil
}

// sources returns the value that each input port reads.
func (net *network) sources(edges *element) (map[port]*graph.Value, error) {
	sources := make(map[port]*graph.Value, len(net.ports))
	for e := range edges.all("edge") {
		from := port{e.attr("from-layer"), e.attr("from-port")}
		to := port{e.attr("to-layer"), e.attr("to-port")}
		var fault string
		switch {
		case net.ports[from] == nil:
			fault = "starts at no output port"
		case net.layers[to.layer] == nil:
			fault = "ends at no layer"
		case sources[to] != nil:
			fault = "ends where another does"
		}
		if fault != "" {
			return nil, fmt.Errorf("the edge from %q to %q %s; %s", net.key(from), net.key(to), fault, remedy)
		}
		sources[to] = net.ports[from]
	}
	return sources, nil
}

func (net *network) key(p port) string { return net.prefix + p.layer + ":" + p.id }

// declare makes the values of the layer's output ports.
func (l *layer) declare() {
	if l.net.layers[l.id] != nil {
		l.failf("its id %q is also another layer's", l.id)
	}
	l.net.layers[l.id] = l
	for e := range l.xml.child("output").all("port") {
		p := port{l.id, e.attr("id")}
		if l.net.ports[p] != nil {
			l.failf("it has two output ports with the id %q", p.id)
		}
		v := &graph.Value{
			Key:      l.net.key(p),
			Name:     tensorName(e.attr("names")),
			Type:     elementType(e.attr("precision")),
			Declared: l.axes(e.dims),
		}
		if v.Name == "" && len(l.Outputs) > 0 {
			v.Name = fmt.Sprintf("%s.%d", l.Node.Name, len(l.Outputs))
		}
		v.Name = cmp.Or(v.Name, l.Node.Name, v.Key)
		l.net.ports[p] = v
		l.Outputs = append(l.Outputs, v)
	}
}

// connect gives the layer its inputs, in the order of their port ids.
func (l *layer) connect(sources map[port]*graph.Value) {
	ports := slices.Collect(l.xml.child("input").all("port"))
	id := func(e *element) int64 { return l.number(e, "id", 0) }
	slices.SortStableFunc(ports, func(a, b *element) int { return cmp.Compare(id(a), id(b)) })
	for _, e := range ports {
		v := sources[port{l.id, e.attr("id")}]
		if v == nil {
			l.failf("no edge leads to its input port %q", e.attr("id"))
		}
		l.Inputs = append(l.Inputs, v)
	}
}
