// Package all is the one list of runtimes.
package all

import (
	"fmt"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/internal/target/executorch"
	"github.com/memstat/memstat/internal/target/litert"
	"github.com/memstat/memstat/internal/target/onnxruntime"
	"github.com/memstat/memstat/internal/target/openvino"
	"github.com/memstat/memstat/internal/target/plain"
	"github.com/memstat/memstat/internal/target/tflm"
)

// Runtimes are in the order in which lists show them.
var Runtimes = []*target.Runtime{
	onnxruntime.Runtime,
	openvino.Runtime,
	tflm.Runtime,
	litert.Runtime,
	executorch.Runtime,
	plain.Runtime,
}

// Names returns the names of the runtimes that pass a test, which may be nil.
func Names(test func(*target.Runtime) bool) []string {
	var names []string
	for _, r := range Runtimes {
		if test == nil || test(r) {
			names = append(names, r.Name)
		}
	}
	return names
}

// Lookup returns the named runtime or, for "", the format's default.
func Lookup(name string, format graph.Format) (*target.Runtime, error) {
	for _, r := range Runtimes {
		if strings.EqualFold(r.Name, name) || name == "" && slices.Contains(r.Default, format) {
			return r, nil
		}
	}
	return nil, fmt.Errorf("unknown target %q; choose %s", name, target.Or(Names(nil)))
}
