package openvino

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/ops"
)

// compiled is an execution graph with blocked layouts, whose file order is not its order of execution.
func compiled() *draft {
	d := &draft{}
	const image = "f32[1,24,2,2]"
	x := d.layer("Input - execOrder=0 outputLayouts=abcd", nil, image)
	blocked := d.layer("Reorder - execOrder=2 outputLayouts=aBcd16b primitiveType=jit_uni_f32", x, image)
	weights := d.layer("Const - execOrder=1 outputLayouts=ABcd4b16a4b", nil, "i8[24,24,1,1]")
	const convolution = "Convolution - execOrder=3 outputLayouts=aBcd16b originalLayersNames=conv,add"
	sum := d.layer(convolution, []port{blocked[0], weights[0], blocked[0]}, image)
	mean := d.layer("Reduce - execOrder=5 outputLayouts=acdb", sum, "bf16[1,24,1,1]")
	d.layer("Split - execOrder=4 outputLayouts=aBcd8b", sum, "f32[1,4,2,2]", "f32[1,20,2,2]")
	plain := d.layer("Reorder - execOrder=6 outputLayouts=abcd primitiveType=reorder_bf16", mean, "bf16[1,24,1,1]")
	d.layer("Output - execOrder=7", plain)
	return d
}

func TestExecutionGraph(t *testing.T) {
	m := compiled().read(t)
	if m.Format != graph.ExecGraph || m.StoredBytes != 32*32 {
		t.Errorf("format %v with %d bytes of weights", m.Format, m.StoredBytes)
	}
	var nodes []string
	var outputs []*graph.Value
	for _, n := range infer(t, m).Nodes {
		const format = "%s:%s sum=%v axis=%v parts=%d"
		nodes = append(nodes, fmt.Sprintf(format, n.Type, n.Op, n.Attrs["sum"], n.Attrs["axis"], len(n.Parts)))
		outputs = append(outputs, n.Outputs...)
	}
	want := []string{
		"Reorder:Reorder sum=<nil> axis=<nil> parts=0",
		"Convolution:Conv sum=2 axis=<nil> parts=2",
		"Split:Split sum=<nil> axis=1 parts=0",
		"Reduce: sum=<nil> axis=<nil> parts=0",
		"Reorder:Reshape sum=<nil> axis=<nil> parts=0",
	}
	if diff := cmp.Diff(want, nodes); diff != "" {
		t.Errorf("nodes (-want +got):\n%s", diff)
	}
	const padded, mean = "f32[1,32,2,2]", "bf16[1,24,1,1]"
	checkTensors(t, outputs, padded, padded, "f32[1,8,2,2]", "f32[1,24,2,2]", mean, mean)
}

func TestUnusableExecutionGraphs(t *testing.T) {
	text := compiled().within("net")
	for _, tt := range []struct{ old, new, want string }{
		{"<dim>1<", "<dim>-1<", "compiled for dynamic shapes"},
		{"<dim>20<", "<dim>-1<", "only the fixed sizes"},
		{`"abcd"`, `"bfyx"`, "not the CPU plugin's"},
	} {
		m, err := Read([]byte(strings.Replace(text, tt.old, tt.new, 1)), "")
		if err == nil {
			_, err = ops.Infer(m, ops.Options{StoredShapes: true})
		}
		if !strings.Contains(fmt.Sprint(err), tt.want) {
			t.Errorf("with %s, got %v, want %s", tt.new, err, tt.want)
		}
	}
}
