package openvino

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/ops"
)

func reshaping() *draft {
	d := &draft{}
	return d.results(d.layer("Reshape opset1 special_zero=true", d.sources("f32[2,6]", "i64[2]=-1,4"), "f32[-1,-1]")...)
}

func TestSniff(t *testing.T) {
	for text, want := range map[string]bool{
		`<?xml version="1.0"?><net name="a">`: true,
		"\ufeff\n<!-- a note -->\n<net>":      true,
		`<?xml version="1.0"?><net na`:        true,
		`<?xml version="1.0"?><svg>`:          false,
		"<network>":                           false,
		"id,lower,upper,size\n<net>":          false,
		"":                                    false,
	} {
		if got := Sniff([]byte(text)); got != want {
			t.Errorf("Sniff(%q) = %v", text, got)
		}
	}
}

func TestTruncated(t *testing.T) {
	text := reshaping().within("net")
	for n := range len(text) {
		if _, err := Read([]byte(text[:n]), ""); err == nil || !strings.Contains(err.Error(), "truncated") {
			t.Fatalf("the first %d bytes give %v", n, err)
		}
	}
}

func TestDamaged(t *testing.T) {
	for _, tt := range []struct{ old, new, want string }{
		{`version="11"`, `version="7"`, `IR version "7"`},
		{"layers>", "strata>", "not an OpenVINO model"},
		{"</input>", "</output>", "line 2"},
		{"<edges>", "<edges>" + strings.Repeat("<a>", 1000), "nested"},
		{`<layer id="1"`, `<layer id="0"`, "also another layer's"},
		{`from-layer="1"`, `from-layer="9"`, `"9:0" to "2:1" starts at no output port`},
		{`to-layer="3"`, `to-layer="9"`, "ends at no layer"},
		{`to-port="1"`, `to-port="0"`, "ends where another does"},
		{`to-port="1"`, `to-port="5"`, `Reshape layer "n2": no edge leads to its input port "1"`},
		{`from-layer="0" from-port="0"`, `from-layer="2" from-port="2"`, "cycle"},
		{"<dim>6<", "<dim>six<", `dimension is "six"`},
		{"<dim>6</dim>", strings.Repeat("<dim>1</dim>", 64), "limit is 64"},
		{`offset="0"`, "", "lacks an offset"},
		{`size="16"`, `size="9223372036854775807"`, "overflows"},
		{`"true"`, `"maybe"`, "special_zero"},
	} {
		_, err := Read([]byte(strings.ReplaceAll(reshaping().within("net"), tt.old, tt.new)), "")
		if err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%.40s in place of %s gives %v, want %s", tt.new, tt.old, err, tt.want)
		}
	}
}

// The verdicts are those of OpenVINO 2026.5.1.
func TestNumbersEndWhereOpenVINOEndsThem(t *testing.T) {
	for _, tt := range []struct {
		layer, name string
		want        any // nil if it is refused
	}{
		{"MaxPool opset8 kernel=2.0,3.9", "kernel_shape", []int64{2, 3}},
		{"MaxPool opset8 kernel=2e1,3x,", "kernel_shape", []int64{2, 3}},
		{"MaxPool opset8 kernel=.5,2", "kernel_shape", nil},
		{"MaxPool opset8 kernel=2,,3", "kernel_shape", nil},
		{"MaxPool opset8 kernel=[2,3]", "kernel_shape", nil},
		{"Concat opset1 axis=-1.5", "axis", int64(-1)},
		{"Elu opset1 alpha=1.5f", "alpha", 1.5},
		{"Elu opset1 alpha=2e1x", "alpha", 20.0},
		{"Elu opset1 alpha=x", "alpha", nil},
	} {
		d := &draft{}
		d.results(d.layer(tt.layer, d.layer("Parameter opset1", nil, "f32[1,8,4,4]"), "f32[...]")...)
		var got any
		if m, err := Read([]byte(d.within("net")), ""); err == nil {
			got = m.Graph.Nodes[0].Attrs[tt.name]
		}
		if diff := cmp.Diff(tt.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", tt.layer, diff)
		}
	}
}

func TestWeightsFile(t *testing.T) {
	d := reshaping()
	bin := filepath.Join(t.TempDir(), "model.bin")
	m, err := Read([]byte(d.within("net")), bin)
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []string{"model.bin: file does not exist", "model.bin is truncated"} {
		if _, err := ops.Infer(m, ops.Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
		if err := os.WriteFile(bin, d.bin[:len(d.bin)-1+i], 0o644); err != nil {
			t.Fatal(err)
		}
	}
	checkTensors(t, infer(t, m).Outputs, "f32[3,4]")
}

func TestStatedShapesNeedNoWeights(t *testing.T) {
	text := strings.Replace(reshaping().within("net"), "<dim>-1</dim><dim>-1</dim>", "<dim>3</dim><dim>4</dim>", 1)
	m, err := Read([]byte(text), "absent.bin")
	if err != nil {
		t.Fatal(err)
	}
	checkTensors(t, infer(t, m).Outputs, "f32[3,4]")
	_, err = ops.Infer(m, ops.Options{Shapes: []ops.ShapeOverride{{Tensor: "n0", Shape: []int64{4, 6}}}})
	if !strings.Contains(fmt.Sprint(err), "absent.bin") {
		t.Errorf("with a resized input, got %v", err)
	}
}

func TestSharedCompressedWeights(t *testing.T) {
	d := &draft{}
	for range 2 {
		packed := d.layer("Const opset1 element_type=u4 shape=3,3 offset=64 size=5", nil, "u4[3,3]")
		d.results(d.layer("Convert opset1 destination_type=f16", packed, "f16[...]")...)
	}
	m := d.read(t)
	g := infer(t, m)
	checkTensors(t, g.Outputs, "f16[3,3]", "f16[3,3]")
	if a, b := g.Others[0], g.Others[1]; m.StoredBytes != 5 || a.Weight != b.Weight || a.Bytes().Peek().Hi != 5 {
		t.Errorf("%d bytes are stored, as %+v and %+v; want one weight of 5", m.StoredBytes, a, b)
	}
}

func TestRangesLimitInputs(t *testing.T) {
	d := &draft{}
	m := d.results(d.layer("ReLU opset1", d.sources("f32[?,2..512,..8,3..]"), "f32[...]")...).read(t)
	_, err := ops.Infer(m, ops.Options{})
	if unbound, ok := errors.AsType[*ops.UnboundError](err); !ok || unbound.Shapes[0] != "n0=?x512x8x3" {
		t.Errorf("got %#v, want the upper ends in the hint", err)
	}
	sized := func(length int64) ops.Options {
		return ops.Options{Shapes: []ops.ShapeOverride{{Tensor: "n0", Shape: []int64{9, length, 8, 1000}}}}
	}
	for length, want := range map[int64]string{1: "at least 2", 2: "<nil>", 512: "<nil>", 513: "at most 512"} {
		if _, err := ops.Infer(m, sized(length)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("a length of %d gives %v, want %s", length, err, want)
		}
	}
}

func TestNamesMayHoldAnyByte(t *testing.T) {
	for written, want := range map[string]string{
		"a&#27;b":     "a\x1bb",
		"a&#x01;\x02": "a\x01\x02",
		"&amp;#27;é":  "&#27;é",
		"caf\xe9":     "café",
	} {
		data := []byte(strings.Replace(reshaping().within("net"), "<net", `<net name="`+written+`"`, 1))
		m, err := Read(data, "")
		if err != nil || !Sniff(data) {
			t.Fatalf("%q: Read = %v, Sniff = %v", written, err, Sniff(data))
		}
		if m.Name != want {
			t.Errorf("%q is read as %q, want %q", written, m.Name, want)
		}
	}
}

func TestRuntimeOptions(t *testing.T) {
	for _, info := range []string{
		`<runtime_options><KV_CACHE_PRECISION value="f16"/></runtime_options>`,
		`<info name="runtime_options"><info name="KV_CACHE_PRECISION" value="f16"/></info>`,
	} {
		text := strings.Replace(reshaping().within("net"), "</net>", "<rt_info>"+info+"</rt_info></net>", 1)
		m, err := Read([]byte(text), "")
		if err != nil {
			t.Fatal(err)
		}
		if got := m.RuntimeOptions["KV_CACHE_PRECISION"]; got != "f16" {
			t.Errorf("%s gives %q", info, got)
		}
	}
}

func TestTensorName(t *testing.T) {
	for names, want := range map[string]string{"": "", "17": "", "17,hidden.1,x": "hidden.1", `a\,b,c`: "a,b"} {
		if got := tensorName(names); got != want {
			t.Errorf("tensorName(%q) = %q, want %q", names, got, want)
		}
	}
}

func TestUnknownLayer(t *testing.T) {
	d := &draft{}
	d.results(d.layer("Mystery extension", d.sources("f32[2]"), "i32[7]")...)
	checkTensors(t, infer(t, d.read(t)).Outputs, "i32[7]")

	d = &draft{}
	d.results(d.layer("Mystery opset99", d.sources("f32[2]"), "f32[1..8]")...)
	_, err := ops.Infer(d.read(t), ops.Options{})
	if unknown, ok := errors.AsType[*ops.UnknownShapeError](err); !ok || !strings.Contains(unknown.Reason, "Mystery") {
		t.Errorf("got %v, want an unknown shape that names the layer's type", err)
	}
}

// cache grows a state by an input, and has an initial value as exported language models do.
func cache() *draft {
	d := &draft{}
	variable := " opset6 variable_id=past.0.keypresent.0.key"
	in := d.sources("f32[1,3]", "f32[1,0]=")
	past := d.layer("ReadValue"+variable+" variable_type=f32 variable_shape=?,?", in[1:], "f32[-1,-1]")
	all := d.layer("Concat opset1 axis=1", append(past, in[0]), "f32[-1,-1]")
	d.layer("Assign"+variable, all, "f32[-1,-1]")
	return d.results(all...)
}

func TestState(t *testing.T) {
	m := cache().read(t)
	if _, err := ops.Infer(m, ops.Options{}); !strings.Contains(fmt.Sprint(err), "past.0.key") {
		t.Errorf("with no size for the state, got %v", err)
	}
	g := infer(t, m, ops.ShapeOverride{Tensor: "past.*", Shape: []int64{1, 5}})
	read, write := g.Nodes[0], g.Nodes[2]
	checkTensors(t, []*graph.Value{read.Outputs[0], write.Outputs[0]}, "f32[1,5]", "f32[1,8]")
	paired := read.Attrs["variable"] == write.Attrs["variable"]
	if !paired || read.Outputs[0].Kind != graph.State || write.Outputs[0].Kind != graph.Unused {
		t.Errorf("ReadValue is %+v and Assign is %+v", read, write)
	}
}

// iterating adds slices of a sequence to a sum, and gives the last sum and all of them.
func iterating(slicing string) *draft {
	body, d := &draft{}, &draft{}
	body.results(body.layer("Add opset1", body.sources("f32[?,?]", "f32[?,?]"), "f32[-1,-1]")...)
	inside := `<port_map>
		<input external_port_id="0" internal_layer_id="0" axis="1" ` + slicing + `/>
		<input external_port_id="1" internal_layer_id="1"/>
		<output external_port_id="3" internal_layer_id="3" axis="1"/>
		<output external_port_id="2" internal_layer_id="3"/></port_map>
		<back_edges><edge from-layer="3" to-layer="1"/></back_edges>` + body.within("body")
	inputs := d.sources("f32[2,8]", "f32[2,1]")
	return d.results(d.owner("TensorIterator opset1", inside, inputs, "f32[...]", "f32[...]")...)
}

func TestTensorIterator(t *testing.T) {
	for slicing, want := range map[string]string{
		``:                                "f32[2,8]",
		`start="-1" end="0" stride="-1"`:  "f32[2,8]",
		`start="2" end="5"`:               "f32[2,4]",
		`start="-2" end="3" stride="-1" `: "f32[2,4]",
	} {
		checkTensors(t, infer(t, iterating(slicing).read(t)).Outputs, "f32[2,1]", want)
	}
}

// counting stacks the numbers of its five iterations.
func counting() *draft {
	body, d := &draft{}, &draft{}
	body.results(body.sources("i64[1]")...)
	inside := `<port_map><input external_port_id="-1" internal_layer_id="0" purpose="current_iteration"/>
		<output external_port_id="2" internal_layer_id="1" axis="0"/></port_map>` + body.within("body")
	return d.results(d.owner("Loop opset5", inside, d.sources("i64[]=5", "boolean[]=1"), "i64[...]")...)
}

func TestLoop(t *testing.T) { checkTensors(t, infer(t, counting().read(t)).Outputs, "i64[5]") }

// choosing gives one of two inputs. Its port maps count outputs from 0, as older files do.
func choosing(then, otherwise string) *draft {
	d := &draft{}
	inside := ""
	for i, name := range []string{"then", "else"} {
		body := &draft{}
		inside += body.results(body.sources("f32[...]")...).within(name+"_body") + fmt.Sprintf(`<%s_port_map>
			<input external_port_id="%d" internal_layer_id="0"/>
			<output external_port_id="0" internal_layer_id="1"/></%[1]s_port_map>`, name, i+1)
	}
	return d.results(d.owner("If opset8", inside, d.sources("boolean[]", then, otherwise), "f32[...]")...)
}

func TestIf(t *testing.T) {
	checkTensors(t, infer(t, choosing("f32[]", "f32[7]").read(t)).Outputs, "f32[≤7]")
	g := infer(t, choosing("f32[3]", "f32[7]").read(t))
	checkTensors(t, g.Outputs, "f32[≤7]")
	keys := map[string]bool{}
	for _, v := range g.Values() {
		if keys[v.Key] {
			t.Errorf("two values have the key %q", v.Key)
		}
		keys[v.Key] = true
	}
}

func TestNesting(t *testing.T) {
	inner := &draft{}
	for range graph.MaxNesting + 1 {
		outer := &draft{}
		outer.owner("Loop opset5", inner.within("body"), nil)
		inner = outer
	}
	_, err := Read([]byte(inner.within("net")), "")
	if !strings.Contains(fmt.Sprint(err), "nested more than 100") {
		t.Errorf("got %v, want the limit of nesting", err)
	}
}

// Seeds returns the text and the weights of each network that these tests make.
func Seeds() (files [][2][]byte) {
	drafts := []*draft{reshaping(), cache(), compiled()}
	drafts = append(drafts, iterating(`start="1"`), counting(), choosing("f32[3]", "f32[7]"))
	for _, line := range layerCases() {
		d, _ := single(line)
		drafts = append(drafts, d)
	}
	for _, d := range drafts {
		files = append(files, [2][]byte{[]byte(d.within("net")), d.bin})
	}
	return files
}

// BenchmarkChain reads chains of two lengths, which should go at one speed.
func BenchmarkChain(b *testing.B) {
	for _, layers := range []int{10_000, 100_000} {
		d := &draft{}
		last := d.sources("f32[1,8]")
		for range layers {
			last = d.layer("ReLU opset1", last, "f32[1,8]")
		}
		data := []byte(d.results(last...).within("net"))
		b.Run(fmt.Sprint(layers), func(b *testing.B) { benchmarkRead(b, data) })
	}
}

func benchmarkRead(b *testing.B, data []byte) {
	b.SetBytes(int64(len(data)))
	b.ReportAllocs()
	for b.Loop() {
		if _, err := Read(data, ""); err != nil {
			b.Fatal(err)
		}
	}
}
