package executorch

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/graph"
	pte "github.com/memstat/memstat/internal/graph/executorch"
	"github.com/memstat/memstat/internal/process"
	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/stats"
)

// These are fitted to the programs that tools/oracle/executorch_programs.py lists as fitted, on x86-64 Linux.
const (
	libraryBytes         = 400_000 // of code that the runtime touches
	kernelLibraryBytes   = 180_000 // and each operator that it calls
	delegateLibraryBytes = 750_000 // and XNNPACK
	delegateObjectBytes  = 5_000   // XNNPACK's records of one graph
	nodeObjectBytes      = 2_000   // and of one node
)

// On a system with a heap, the limit's margin covers what the heap keeps of freed blocks, and the error of the fit.
const (
	marginPercent = 10
	marginBytes   = 1 << 20
)

// The limit also allows for the runtime's structures to grow between releases, and for buffers that start unaligned.
const (
	allocatorMarginShare = 8 // an eighth
	marginPerBuffer      = 64
)

// Serve implements [target.Lowered].
func (p *program) Serve(_ context.Context, r target.Request) (target.Usage, error) {
	usage := target.Usage{Bill: p.bill(p.file, r.Held.Activations.Bytes)}
	// No gate passes a plan that verify refuses, even if it is right for some applications.
	if fault := fault(p.file, p.chosen, pte.DefaultAlign); fault != "" && p.Rejected == "" {
		usage.Warnings = []string{invalidPlan(fault)}
	}
	return usage, nil
}

// roomWithin returns the most planned memory with which the limit is within so many bytes.
func (p *program) roomWithin(limit int64) int64 {
	var growth int64 // of the copy's program, which takes room just as the plan does
	if !inFlash(p.Settings) {
		growth = p.file.MostGrowth()
	}
	rest := p.bill(p.file, growth)
	room := limit - process.RAMOf(rest, 1).LimitBytes
	if rest.MarginPercent > 0 { // the margin grows with the plan
		room = room / (100 + rest.MarginPercent) * 100
	}
	return room
}

// bill returns the charges for the file or a copy of it, with so many bytes of planned memory.
// Each stream loads its own instance of each method.
func (p *program) bill(file *pte.File, planned int64) process.Bill {
	bill := process.Bill{NotCounted: slices.Clone(p.delegates.notCounted)}
	bill.Charges = []process.Charge{{Name: "planned memory", Bytes: planned, Per: process.PerStream}}
	p.chargeWeights(&bill, file)
	p.chargeDelegates(&bill)
	p.chargeMethods(&bill)
	if !inFlash(p.Settings) {
		p.chargeLibrary(&bill)
	}
	if !inFlash(p.Settings) || p.delegates.count > 0 {
		bill.MarginPercent, bill.MarginBytes = marginPercent, marginBytes
	}
	return bill
}

// chargeLibrary charges for the pages of code that are touched.
func (p *program) chargeLibrary(bill *process.Bill) {
	kernels := map[string]bool{}
	for _, m := range p.chosen {
		for _, in := range m.Instructions {
			// Views and arithmetic on sizes are part of the runtime itself.
			if in.Kind == pte.KernelCall && !strings.HasPrefix(in.Name, "executorch_prim::") {
				kernels[in.Name] = true
			}
		}
	}
	for _, c := range []process.Charge{
		{Bytes: libraryBytes, Fitted: "libraryBytes"},
		{Bytes: int64(len(kernels)) * kernelLibraryBytes, Fitted: "kernelLibraryBytes", When: process.Serving},
		{Bytes: min(p.delegates.count, 1) * delegateLibraryBytes, Fitted: "delegateLibraryBytes"},
	} {
		c.Name, c.Per, c.Droppable, c.Accuracy = stats.LibraryCode, process.PerProcess, true, stats.Estimate
		bill.Charges = append(bill.Charges, c)
	}
}

// chargeWeights charges for what the loader brings into memory.
func (p *program) chargeWeights(bill *process.Bill, file *pte.File) {
	if inFlash(p.Settings) {
		return
	}
	// The program holds its constants as one block. Each method loads those of a .ptd file for itself.
	var external int64
	for _, m := range p.chosen {
		loaded := map[string]bool{}
		for _, v := range m.Values {
			if t := v.Tensor; t != nil && t.Constant() && t.External && !loaded[t.Name] {
				loaded[t.Name] = true
				external += t.Bytes
			}
		}
	}
	d := &p.delegates
	mapped := p.Settings[loaderSetting] == mmapLoader
	const name = "program and weights"
	bill.Charges = append(bill.Charges,
		process.Charge{Name: name, Bytes: file.ProgramBytes() + file.ConstantBytes, Droppable: mapped},
		process.Charge{Name: name, Bytes: sat.Sum(external, d.kept), Per: process.PerStream, Droppable: mapped},
		process.Charge{
			Name:      "weights that XNNPACK is packing",
			Bytes:     max(d.loading-sat.Sum(d.packed, d.kept), 0),
			When:      process.Loading,
			Droppable: mapped,
			Accuracy:  stats.Estimate,
		},
	)
	if !mapped {
		bill.Charges = append(bill.Charges, process.Charge{
			Name:     "freed weights that the heap keeps",
			Bytes:    d.holes,
			When:     process.Serving,
			Accuracy: stats.Estimate,
			Margin:   d.holes,
		})
	}
}

// chargeDelegates charges for what XNNPACK takes from the heap.
func (p *program) chargeDelegates(bill *process.Bill) {
	d := &p.delegates
	packedPer := process.PerStream
	if d.cached != nil {
		packedPer = process.PerModel
	}
	const workspace, objects = "XNNPACK's workspace", "XNNPACK's objects"
	for _, c := range []process.Charge{
		{Name: "XNNPACK's copy of the weights", Bytes: d.packed, Per: packedPer},
		{Name: workspace, Bytes: d.workspace, Per: process.PerProcess, When: process.Serving},
		{Name: workspace, Bytes: d.outgrown, Per: process.PerProcess, When: process.Running},
		{Name: "XNNPACK's tables of pointers", Bytes: d.tables, Per: process.PerStream, When: process.Serving},
		{Name: objects, Bytes: d.count * delegateObjectBytes, Per: process.PerStream, Fitted: "delegateObjectBytes"},
		{Name: objects, Bytes: d.nodes * nodeObjectBytes, Per: process.PerStream, Fitted: "nodeObjectBytes"},
	} {
		c.Accuracy = stats.Estimate
		bill.Charges = append(bill.Charges, c)
	}
	bill.Allowances = append(bill.Allowances,
		process.Allowance{Name: "any mix of sizes", Bytes: max(d.varying-d.outgrown, 0), Per: process.PerProcess},
		process.Allowance{Name: "a processor without 16-bit floats", Bytes: sat.Mul(d.halved, 2), Per: process.PerProcess},
	)
}

// chargeMethods charges for what the runtime's allocators hand out, and for the tensors that the application holds.
func (p *program) chargeMethods(bill *process.Bill) {
	sizes := structures[p.Settings.Int(pointerSetting)]
	allocator := process.Charge{Name: "method allocator", Per: process.PerStream, Accuracy: stats.Estimate}
	borrowed := process.Charge{Name: "kernels' temporaries", Per: process.PerStream, When: process.Running}
	held := process.Charge{Name: "inputs and outputs", Per: process.PerStream, When: process.Serving}
	borrowed.Accuracy = stats.Estimate

	var unknown []string
	for _, m := range p.chosen {
		bytes := sizes.methodAllocatorBytes(m.Method)
		allocator.Bytes += bytes
		allocator.Margin += bytes/allocatorMarginShare + marginPerBuffer*int64(len(m.Arenas)+1)

		most, kernels := temporaries(m.Method, !inFlash(p.Settings))
		borrowed.Bytes = max(borrowed.Bytes, most)
		unknown = append(unknown, kernels...)

		held.Bytes = sat.Sum(held.Bytes, m.applicationBytes(inFlash(p.Settings)))
		if slices.ContainsFunc(m.Values, func(v pte.Value) bool { return v.Tensor != nil && v.Tensor.Unbounded }) {
			bill.NotCounted = append(bill.NotCounted, "tensors whose shapes have no bound")
		}
	}
	if borrowed.Bytes > 0 {
		borrowed.Margin = marginPerBuffer
	}
	if unknown != nil {
		slices.Sort(unknown)
		bill.NotCounted = append(bill.NotCounted,
			fmt.Sprintf("what the kernels %s take while they run", graph.Quoted(slices.Compact(unknown))))
	}
	bill.Charges = append(bill.Charges, held, borrowed, allocator)
}

// applicationBytes returns the size of the tensors that a method's caller holds: those inputs and outputs that are not
// planned, and those that set_input copies into the plan. Firmware can do without the latter, by filling the plan itself.
func (m *method) applicationBytes(firmware bool) (total int64) {
	counted := map[*pte.Tensor]bool{nil: true}
	inputs := m.Arguments()
	for place, i := range slices.Concat(inputs, m.Results()) {
		t := m.Values[i].Tensor
		if counted[t] || t.Constant() {
			continue
		}
		counted[t] = true
		if isCopied := place < len(inputs) && !firmware; t.Memory == 0 || isCopied {
			total += t.Bytes
		}
	}
	return total
}
