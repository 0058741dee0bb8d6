package openvino

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/memstat/memstat/internal/graph"
)

// Limits on the XML. A model of 70 billion weights has some 10 MiB of it, in 300,000 elements.
const (
	maxBytes    = 256 << 20
	maxElements = 8_000_000
	maxDepth    = 3*graph.MaxNesting + 16 // a body lies three elements below its owner's
)

// element is an XML element. Its methods treat nil as an empty one.
type element struct {
	name     string
	attrs    []xml.Attr
	dims     []string // the text of each <dim> child, which is the only text that matters
	children []*element
}

// parse returns the root element. It takes half the time of xml.Unmarshal.
func parse(data []byte) (*element, error) {
	if len(data) > maxBytes {
		return nil, fmt.Errorf("the XML has %d bytes; the limit is %d", len(data), maxBytes)
	}
	data, escaped := escapeIllegal(data)
	d := xml.NewDecoder(bytes.NewReader(data))
	open := []*element{{}}
	var text []byte
	for count := 0; ; {
		token, err := d.RawToken()
		if err != nil {
			return nil, syntaxError(err, d.InputOffset() == int64(len(data)))
		}
		top := open[len(open)-1]
		switch t := token.(type) {
		case xml.StartElement:
			count++
			if count > maxElements {
				return nil, fmt.Errorf("the XML has more than %d elements, which is the limit", maxElements)
			}
			if len(open) > maxDepth {
				return nil, fmt.Errorf("the XML is nested more than %d deep, which is the limit", maxDepth)
			}
			if escaped {
				restoreIllegal(t.Attr)
			}
			open = append(open, &element{name: t.Name.Local, attrs: t.Attr})
			text = text[:0]
		case xml.CharData:
			if top.name == "dim" {
				text = append(text, t...)
			}
		case xml.EndElement:
			if t.Name.Local != top.name {
				line, _ := d.InputPos()
				fault := fmt.Sprintf("on line %d, </%s> closes <%s>", line, t.Name.Local, top.name)
				return nil, fmt.Errorf("the XML is damaged: %s; %s", fault, remedy)
			}
			open = open[:len(open)-1]
			if len(open) == 1 {
				return top, nil
			}
			if parent := open[len(open)-1]; top.name == "dim" {
				parent.dims = append(parent.dims, string(text))
			} else {
				parent.children = append(parent.children, top)
			}
		}
	}
}

func syntaxError(err error, atEnd bool) error {
	if atEnd || err == io.EOF {
		return errors.New("the XML is truncated; copy or download the file again")
	}
	return fmt.Errorf("%w; %s", err, remedy)
}

func (e *element) lookup(name string) (string, bool) {
	if e != nil {
		for _, a := range e.attrs {
			if a.Name.Local == name {
				return a.Value, true
			}
		}
	}
	return "", false
}

func (e *element) attr(name string) string {
	value, _ := e.lookup(name)
	return value
}

// all visits the children of one name.
func (e *element) all(name string) iter.Seq[*element] {
	return func(yield func(*element) bool) {
		if e == nil {
			return
		}
		for _, c := range e.children {
			if c.name == name && !yield(c) {
				return
			}
		}
	}
}

// child returns the first child of that name, or nil.
func (e *element) child(name string) *element {
	for c := range e.all(name) {
		return c
	}
	return nil
}
