package tflm

import (
	"cmp"
	"fmt"
	"math"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/tflite"
)

// A check returns what a kernel refuses in a node, as the rest of a sentence about the node, or else nothing.
// Kernels refuse in Prepare, in an assertion, or only in the first Invoke. A check also names what they
// would compute wrongly with no error, since such a model is of no more use than one that does not start.
type check func(operands) string

// firstFault returns what the first of some checks finds. Each may rely on those before it.
func firstFault(o operands, checks []check) string {
	for _, c := range checks {
		if fault := c(o); fault != "" {
			return fault
		}
	}
	return ""
}

// rejection says why the build would not run the model, and is empty if it would.
func (p *interpreter) rejection() string {
	switch {
	case p.Model.Format != graph.TFLite:
		return "TFLite Micro reads only TFLite models, so these figures are a guide; convert the model to get its own."
	case p.Fault != "":
		return cannotRun(p.Fault)
	}
	if why := p.refusal(p.build.library); why != "" {
		return fmt.Sprintf("TFLite Micro cannot run this model with the %s kernels: %s.", p.build.library.name, why)
	}
	return ""
}

// refusal says why a library cannot run a model that the reference kernels can, and is empty if it can too.
func (p *interpreter) refusal(l *library) string {
	if len(l.checks) == 0 {
		return ""
	}
	for n := range operators(p.Model, p.Graph) {
		if fault := firstFault(p.build.operands(n), l.checks[tflite.Op(n.Type)]); fault != "" {
			return describeFault(n, fault)
		}
	}
	return ""
}

func describeFault(n *graph.Node, fault string) string {
	subgraph, index, _ := n.Position()
	return fmt.Sprintf("%v, operator %d of subgraph %d, %s", n, index, subgraph, fault)
}

func cannotRun(why string) string {
	if why == "" {
		return ""
	}
	return "TFLite Micro cannot run this model: " + why + ". For a phone or a computer, use --target litert."
}

// prepare follows AllocateTensors through every subgraph, since that prepares even one that is never called.
// It goes by the shapes in the file, as the interpreter does. It returns the first fault that the reference
// kernels find, if there is one, and else the shapes that they have rewritten.
func prepare(m *graph.Model) (fault string, shapes rewrittenShapes) {
	if m.EntrySubgraph != 0 {
		return fmt.Sprintf("it runs only subgraph 0, and this entry is subgraph %d", m.EntrySubgraph), nil
	}
	shapes = rewrittenShapes{}
	variables := variableSizes{}
	others := 0
	for n := range operators(m, m.Graph) {
		stale := staleBytesFault(tflite.View(n))
		n = shapes.prepare(n)
		switch found := cmp.Or(referenceFault(n), variables.use(n), stale); {
		case found == "":
		case fault == "":
			fault = describeFault(n, found)
		default:
			others++
		}
	}
	if others > 0 {
		fault = fmt.Sprintf("%s (and %d more would fail)", fault, others)
	}
	if fault = cmp.Or(fault, unusedTensorFault(m.Graph)); fault != "" {
		return fault, nil
	}
	return "", shapes
}

// staleBytesFault is for the kernels that compare their operands' bytes. The interpreter counts those
// from the shapes in the file, even where an earlier kernel has rewritten one.
func staleBytesFault(n tflite.Node) string {
	if !n.Is(tflite.Ceil, tflite.Exp, tflite.Round) || n.In(0).Elements() == n.Out(0).Elements() {
		return ""
	}
	return fmt.Sprintf("compares its output with the stored shape %v of its input; %s", n.In(0).Dims(), exportFixed)
}

// variableSizes holds the bytes of each resource variable, which has one size for ever.
type variableSizes map[string]dim.Expr

// use notes the size at which a node reads or assigns a variable, and says so if another node had another.
func (sizes variableSizes) use(n *graph.Node) string {
	o := tflite.View(n)
	if !o.Is(tflite.ReadVariable, tflite.AssignVariable) {
		return ""
	}
	value := o.Out(0)
	if o.Is(tflite.AssignVariable) {
		value = o.In(1)
	}
	name, size := tflite.Variable(n), microBytes(value.Value)
	if first, seen := sizes[name]; seen && name != "" && first != size {
		return fmt.Sprintf("takes %v bytes for a variable that has %v; %s", size, first, exportFixed)
	}
	sizes[name] = size
	return ""
}

// unusedTensorFault finds a tensor that the interpreter cannot size, which it tries even if no node has it.
func unusedTensorFault(g *graph.Graph) string {
	for _, v := range g.Others {
		if !hasElementSize(v.Type) {
			return fmt.Sprintf("tensor %q is of type %v, which it does not have", v.Name, v.Type)
		}
	}
	return ""
}

// hasElementSize follows TfLiteTypeSizeOf.
func hasElementSize(t graph.DType) bool {
	isFloat8 := t == graph.Float8E4M3FN || t == graph.Float8E5M2
	return t == graph.Resource || t == graph.Int4 || t.Bits() >= 8 && !isFloat8
}

// referenceFault returns what is wrong with one node.
func referenceFault(n *graph.Node) string {
	o := operands{Node: tflite.View(n)}
	_, known := referenceKernels[o.Operator()]
	switch {
	case o.IsCustom() && (!known || o.Operator().Code() >= 0):
		return "is a custom operator, for which the firmware would have to bring a kernel"
	case !known:
		return "has no kernel"
	}
	if fault := wellFormed(o); fault != "" {
		return fault
	}
	return firstFault(o, referenceChecks[o.Operator()])
}

// wellFormed holds what the interpreter asks of every node.
func wellFormed(o operands) string {
	switch {
	case o.Flag(tflite.StrayOptionsAttr):
		return "is a builtin operator with custom options"
	case o.Flag(tflite.IntermediatesAttr):
		return "has an intermediate tensor that is not empty"
	}
	for t := range o.Tensors() {
		switch {
		case t.Stored() && t.Weight.External:
			return fmt.Sprintf("reads %q, whose data lies outside the flatbuffer; the interpreter "+
				"does not look there, and computes garbage with no error", t.Name)
		case hasUnknownSize(t):
			return fmt.Sprintf("uses %q, which has a size of -1; %s", t.Name, exportFixed)
		case dim.Less(dim.Of(math.MaxInt32), microBytes(t.Value)):
			return fmt.Sprintf("uses %q, whose size does not fit the interpreter's 32-bit integers", t.Name)
		case isShort(t) && !o.Is(tflite.Decode):
			return fmt.Sprintf("reads %q, which is stored sparse or compressed; the kernels "+
				"take it for dense, and compute garbage with no error", t.Name)
		}
	}
	return ""
}

func hasUnknownSize(t tflite.Tensor) bool {
	for _, axis := range t.Declared {
		if axis.Size < 0 {
			return true
		}
	}
	return false
}

// isShort reports whether the file stores fewer elements of a constant than its shape has.
func isShort(t tflite.Tensor) bool {
	return t.Stored() && t.Type.Bits() > 0 && dim.Less(dim.Of(t.Weight.Bytes), t.Type.Bytes(t.Elements()))
}
