package tflm

import (
	"slices"

	"github.com/memstat/memstat/internal/graph/tflite"
	"github.com/memstat/memstat/internal/target"
)

// The names of the settings.
const (
	kernelsSetting = "kernels"
	pointerSetting = "pointer"
)

func kernelChoices() []target.Choice {
	var choices []target.Choice
	for _, l := range libraries {
		choices = append(choices, target.Choice{Value: l.name})
	}
	return choices
}

// A build is how the firmware's copy of the interpreter was compiled.
type build struct {
	pointer pointerWidth
	library *library
}

// buildOf returns the build that settled settings describe.
func buildOf(s target.Settings) build {
	at := slices.IndexFunc(libraries, func(l *library) bool { return l.name == s[kernelsSetting] })
	return build{pointer: pointerWidth(s.Int(pointerSetting)), library: libraries[at]}
}

// A pointerWidth is 32 or 64, in bits.
type pointerWidth int64

func (w pointerWidth) bytes() int64 { return int64(w) / 8 }

// A structure is the size of a C++ structure in a 64-bit build, and in a 32-bit one. The second is for
// enumerations of four bytes, as on Xtensa and RISC-V; with Arm's short ones, some structures are smaller.
type structure struct{ wide, narrow int64 }

// always is a structure that holds no pointer.
func always(bytes int64) structure { return structure{bytes, bytes} }

func (w pointerWidth) sizeOf(s structure) int64 {
	if w == 32 {
		return s.narrow
	}
	return s.wide
}

// A library is a set of optimised kernels, which replace some of the reference ones.
type library struct {
	name    string
	kernels map[tflite.Op]kernel
	checks  map[tflite.Op][]check // what it refuses, beyond what the reference kernels do
	title   string                // as a report describes it
	// aborts, if set, reports whether a kernel fails an assertion when the scratch that it asks for gets this index.
	aborts func(o operands, scratch int) bool
	// isEstimate says that the library could not be run, to check its scratch.
	isEstimate bool
}

var referenceLibrary = &library{name: "reference", title: "the reference kernels"}

// libraries are the values of the setting, the default first.
var libraries = []*library{referenceLibrary, cmsisDSP.library(), cmsisMVE.library(), espLibrary}

// kernel returns the kernel for an operator, by the name that a TFLite file gives it.
func (b build) kernel(operator tflite.Op) (kernel, bool) {
	reference, known := referenceKernels[operator]
	if k, replaced := b.library.kernels[operator]; replaced {
		k.options = reference.options // the interpreter parses them, not the kernel
		return k, true
	}
	return reference, known
}
