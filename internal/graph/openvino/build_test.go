package openvino

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/kernel"
	"github.com/memstat/memstat/internal/graph/ops"
)

// A draft writes a network. Tensors are spelt f32[2,3], and a constant adds its contents: i64[2]=0,-1.
type draft struct {
	layers, edges strings.Builder
	count         int
	bin           []byte
}

// layer adds a layer, given as its type, version and attributes, and returns its outputs.
func (d *draft) layer(head string, inputs []port, outputs ...string) []port {
	return d.owner(head, "", inputs, outputs...)
}

// owner is layer with further elements inside.
func (d *draft) owner(head, inside string, inputs []port, outputs ...string) (ports []port) {
	words := strings.Fields(head)
	id := strconv.Itoa(d.count)
	d.count++
	fmt.Fprintf(&d.layers, `<layer id="%s" name="n%[1]s" type="%s" version="%s"><data`, id, words[0], words[1])
	for _, attr := range words[2:] {
		name, value, _ := strings.Cut(attr, "=")
		fmt.Fprintf(&d.layers, ` %s="%s"`, name, value)
	}
	d.layers.WriteString("/><input>")
	for i, from := range inputs {
		fmt.Fprintf(&d.layers, `<port id="%d"/>`, i)
		const edge = `<edge from-layer="%s" from-port="%s" to-layer="%s" to-port="%d"/>`
		fmt.Fprintf(&d.edges, edge, from.layer, from.id, id, i)
	}
	d.layers.WriteString("</input><output>")
	for i, tensor := range outputs {
		ports = append(ports, port{id, strconv.Itoa(len(inputs) + i)})
		elements, dims, _ := spelling(tensor)
		fmt.Fprintf(&d.layers, `<port id="%s" precision="%s">`, ports[i].id, elements)
		for _, size := range split(dims) {
			fmt.Fprintf(&d.layers, "<dim>%s</dim>", size)
		}
		d.layers.WriteString("</port>")
	}
	d.layers.WriteString("</output>" + inside + "</layer>\n")
	return ports
}

func spelling(tensor string) (elements, dims, contents string) {
	elements, rest, _ := strings.Cut(tensor, "[")
	dims, contents, _ = strings.Cut(rest, "]")
	return elements, dims, contents
}

// sources adds a Parameter or a Const for each tensor.
func (d *draft) sources(tensors ...string) (ports []port) {
	for _, tensor := range tensors {
		elements, dims, contents := spelling(tensor)
		head := "Parameter opset1"
		if contents != "" {
			numbers := split(contents[1:])
			x := graph.NewTensor(elementType(elements), int64(len(numbers)))
			for i, text := range numbers {
				f, _ := strconv.ParseFloat(text, 64)
				x.SetFloat(i, f)
			}
			head = fmt.Sprintf("Const opset1 offset=%d size=%d", len(d.bin), len(x.Data))
			d.bin = append(d.bin, x.Data...)
		}
		ports = append(ports, d.layer(head+" element_type="+elements+" shape="+dims, nil, tensor)...)
	}
	return ports
}

func (d *draft) results(ports ...port) *draft {
	for _, p := range ports {
		d.layer("Result opset1", []port{p})
	}
	return d
}

func (d *draft) within(tag string) string {
	return fmt.Sprintf("<%s version=\"11\"><layers>\n%s</layers><edges>%s</edges></%[1]s>", tag, &d.layers, &d.edges)
}

func (d *draft) read(t *testing.T) *graph.Model {
	t.Helper()
	bin := filepath.Join(t.TempDir(), "model.bin")
	if err := os.WriteFile(bin, d.bin, 0o644); err != nil {
		t.Fatal(err)
	}
	m, err := Read([]byte(d.within("net")), bin)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func infer(t *testing.T, m *graph.Model, shapes ...ops.ShapeOverride) *graph.Graph {
	t.Helper()
	o := ops.Options{Shapes: shapes, Kernels: kernel.Builtin, StoredShapes: m.Format.StoresShapes()}
	inferred, err := ops.Infer(m, o)
	if err != nil {
		t.Fatal(err)
	}
	if err := graph.Check(inferred.Graph); err != nil {
		t.Error(err)
	}
	return inferred.Graph
}

// checkTensors compares values with their spellings.
func checkTensors(t *testing.T, got []*graph.Value, want ...string) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%d tensors, want %v", len(got), want)
	}
	for i, v := range got {
		if elements, dims, _ := spelling(want[i]); v.Type != elementType(elements) || v.Shape.String() != "["+dims+"]" {
			t.Errorf("tensor %d is %v%v, want %s", i, v.Type, v.Shape, want[i])
		}
	}
}
