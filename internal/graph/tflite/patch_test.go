package tflite

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/internal/flat/flattest"
	"github.com/memstat/memstat/internal/graph"
)

// twoRelus returns the tables of a → RELU → b → RELU → c, with a signature, metadata and a plan.
func twoRelus() (model, second flattest.Table) {
	type table = flattest.Table
	tensor := func(name string) table {
		return table{tensorShape: []int32{1, 4}, tensorName: name, tensorQuantization: table{quantZeroPoint: []int64{7}}}
	}
	relu := func(from, to int32) table { return table{operatorInputs: []int32{from}, operatorOutputs: []int32{to}} }
	second = relu(1, 2)
	return table{
		modelVersion:       int32(3),
		modelDescription:   "described",
		modelOperatorCodes: []table{{codeNarrow: int8(Relu.Code())}},
		modelSubgraphs: []table{{
			subgraphTensors: []table{tensor("a"), tensor("b"), tensor("c")}, subgraphName: "main",
			subgraphInputs: []int32{0}, subgraphOutputs: []int32{2}, subgraphOperators: []table{relu(0, 1), second},
		}},
		modelBuffers:  []table{{}, {bufferData: []byte("1.5.0")}, {bufferData: Int32s(1, 0, 3, 0, 16, 0).Data}},
		modelMetadata: []table{{metadataName: "version", metadataBuffer: int32(1)}, {metadataName: planName, metadataBuffer: int32(2)}},
		modelSignatures: []table{{
			signatureKey: "serve", signatureInputs: []table{{0: "x"}}, signatureOutputs: []table{{0: "y", tensorMapIndex: int32(2)}},
		}},
	}, second
}

// withoutFirst returns the patch that leaves out the first operator of twoRelus, and so tensor b.
func withoutFirst(t *testing.T, file []byte) *Subgraph {
	g := mustRead(t, file).Graph
	second := KeptOperator(g.Nodes[1])
	second.Inputs[0] = Kept(g.Inputs[0])
	return &Subgraph{Inputs: second.Inputs, Outputs: second.Outputs, Operators: []*Operator{second}}
}

func TestAPatchKeepsWhatItDoesNotTouch(t *testing.T) {
	model, _ := twoRelus()
	file := flattest.File(identifier, model)
	archive := labelArchive(t, 2, len(file))
	out, err := withoutFirst(t, file).ApplyTo(slices.Concat(file, archive))
	if err != nil {
		t.Fatal(err)
	}
	root := newFile(out).Root()
	main := root.Tables(modelSubgraphs)[0]
	tensors, signature := main.Tables(subgraphTensors), root.Tables(modelSignatures)[0]
	got := []string{root.Text(modelDescription), main.Text(subgraphName), signature.Text(signatureKey)}
	for _, entry := range slices.Concat(signature.Tables(signatureInputs), signature.Tables(signatureOutputs)) {
		got = append(got, entry.Text(0)+" is "+tensors[entry.Int(tensorMapIndex)].Text(tensorName))
	}
	for _, m := range root.Tables(modelMetadata) {
		got = append(got, m.Text(metadataName)+" "+string(contents(root.Tables(modelBuffers)[m.Int(metadataBuffer)])))
	}
	if diff := cmp.Diff([]string{"described", "main", "serve", "x is a", "y is c", "version 1.5.0"}, got); diff != "" {
		t.Errorf("the copy (-want +got):\n%s", diff)
	}
	if len(tensors) != 2 {
		t.Errorf("the copy has %d tensors, want 2", len(tensors))
	}
	if !bytes.HasSuffix(out, labelArchive(t, 2, len(out)-len(archive))) {
		t.Error("the archive differs from one that was written at its new place")
	}
}

func TestANewTensorIsQuantizedLikeItsSource(t *testing.T) {
	model, _ := twoRelus()
	file := flattest.File(identifier, model)
	g := mustRead(t, file).Graph
	a, c := Kept(g.Inputs[0]), Kept(g.Outputs[0])
	half := a.Like(1, 2)
	patch := &Subgraph{Inputs: []*Operand{a}, Outputs: []*Operand{c}, Operators: []*Operator{
		{Op: Gather, Axis: 1, Inputs: []*Operand{a, Int32s(3, 0)}, Outputs: []*Operand{half}},
		{Op: Concatenation, Axis: 1, Inputs: []*Operand{half, half}, Outputs: []*Operand{c}},
	}}
	out, err := patch.ApplyTo(file)
	if err != nil {
		t.Fatal(err)
	}
	gather := View(mustRead(t, out).Graph.Nodes[0])
	indices, _ := gather.In(1).Ints()
	got := []any{gather.Operator(), gather.Int("axis"), indices, gather.Out(0).Declared, gather.Out(0).ZeroPoint}
	if diff := cmp.Diff([]any{Gather, int64(1), []int64{3, 0}, graph.Fixed(1, 2), int64(7)}, got); diff != "" {
		t.Errorf("the new operator (-want +got):\n%s", diff)
	}
}

func TestAPatchRefusesToLoseAnything(t *testing.T) {
	for name, change := range map[string]func(model, operator flattest.Table){
		"a newer field of the model":   func(model, _ flattest.Table) { model[modelSlots] = int32(1) },
		"a newer field of an operator": func(_, operator flattest.Table) { operator[len(operatorLayout)] = int32(1) },
		"compressed tensors": func(model, _ flattest.Table) {
			model[modelMetadata] = []flattest.Table{{metadataName: compressionName}}
		},
		"a signature with a tensor that goes": func(model, _ flattest.Table) {
			model[modelSignatures] = []flattest.Table{{signatureOutputs: []flattest.Table{{tensorMapIndex: int32(1)}}}}
		},
	} {
		model, operator := twoRelus()
		patch := withoutFirst(t, flattest.File(identifier, model))
		change(model, operator)
		if _, err := patch.ApplyTo(flattest.File(identifier, model)); !errors.Is(err, ErrUnpatchable) {
			t.Errorf("%s: got the error %v", name, err)
		}
	}
}
