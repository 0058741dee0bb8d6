// Package executorch reports the memory of a process that runs an ExecuTorch program, and writes copies that plan less.
//
// The runtime has no planner: the file fixes each tensor's offset and each memory's size.
package executorch

import (
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/graph"
	pte "github.com/memstat/memstat/internal/graph/executorch"
	"github.com/memstat/memstat/internal/target"
)

const (
	alignSetting   = "align"
	loaderSetting  = "loader"
	pointerSetting = "pointer"
	cacheSetting   = "weights-cache"
)

// The loaders.
const (
	fileLoader  = "file"
	mmapLoader  = "mmap"
	flashLoader = "flash"
)

// Runtime is the executorch target.
var Runtime = &target.Runtime{
	Name:    "executorch",
	Title:   "ExecuTorch 1.6",
	Reads:   []graph.Format{graph.PTE},
	Default: []graph.Format{graph.PTE},
	Settings: []target.Setting{
		{
			Name:     loaderSetting,
			Summary:  "where the weights lie: read into the heap, mapped, or in flash, as in a microcontroller's file",
			Choices:  []target.Choice{{Value: fileLoader}, {Value: mmapLoader}, {Value: flashLoader}},
			FromFile: onMicrocontroller(flashLoader),
			Machine:  true,
		},
		{
			Name:     pointerSetting,
			Summary:  "the bits in a pointer: 64 on a phone or a computer, and 32 in a microcontroller's file",
			Choices:  []target.Choice{{Value: "64"}, {Value: "32"}},
			FromFile: onMicrocontroller("32"),
			Machine:  true,
		},
		{
			Name:    cacheSetting,
			Summary: "whether XNNPACK packs a weight just once for all methods, as in the builds for Android and iOS",
			Choices: []target.Choice{
				{Value: "off"},
				{
					Value: "on",
					How: []string{
						`executorch::runtime::BackendOptions<1> options;`,
						`options.set_option("weight_cache_enabled", true);`,
						`executorch::runtime::set_option("XnnpackBackend", options.view());`,
					},
					Cost: "delegates load one at a time",
				},
			},
			Matters: func(m *graph.Model) bool {
				return calls(m, func(name string) bool { return name == pte.XNNPACKBackend })
			},
		},
		{
			Name:    alignSetting,
			Summary: "what a tensor's offset must be a multiple of, in a new plan; by default, what the stored ones are",
			Choices: []target.Choice{
				{Value: "stored"}, {Value: "16"}, {Value: "32"}, {Value: "64"}, {Value: "128"}, {Value: "256"},
				{Value: "512"}, {Value: "1024"}, {Value: "2048"}, {Value: "4096"},
			},
			Machine: true,
		},
	},
	FollowsPlans: true,
	InFlash:      inFlash,
	Infer:        target.TrustStoredShapes,
	Lower:        lower,
}

func inFlash(s target.Settings) bool { return s[loaderSetting] == flashLoader }

// microcontrollerPrefixes begin the names of the kernels and delegates that only such processors have.
var microcontrollerPrefixes = []string{"cortex_m::", "cadence::", "EthosUBackend", "NeutronBackend"}

// onMicrocontroller returns a default that holds for the files of microcontrollers alone.
func onMicrocontroller(value string) func(*graph.Model) string {
	isTheirs := func(name string) bool {
		return slices.ContainsFunc(microcontrollerPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	}
	return func(m *graph.Model) string {
		if calls(m, isTheirs) {
			return value
		}
		return ""
	}
}

// calls reports whether any method of a file calls a kernel or a delegate whose name matches.
func calls(m *graph.Model, matches func(name string) bool) bool {
	file, ok := m.Native.(*pte.File)
	return ok && slices.ContainsFunc(file.Methods, func(m *pte.Method) bool {
		return slices.ContainsFunc(m.Instructions, func(in pte.Instruction) bool { return matches(in.Name) })
	})
}

// A program is a .pte file with the chosen methods loaded.
type program struct {
	*target.Program
	file    *pte.File
	methods []*method // all that the file has
	chosen  []*method
	layouts []*layout // of the chosen methods, as the report shows them

	delegates delegates
}

// align returns the alignment that the user named, or 0.
func (p *program) align() int64 { return p.Settings.Int(alignSetting) }
