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

// Lookup returns the named runtime.
func Lookup(name string) (*target.Runtime, error) {
	for _, r := range Runtimes {
		if strings.EqualFold(r.Name, name) {
			return r, nil
		}
	}
	return nil, fmt.Errorf("unknown target %q; choose %s", name, target.Or(Names(nil)))
}

// For returns the format's default runtime, and then the others that read it.
func For(format graph.Format) (runtimes []*target.Runtime) {
	for _, r := range Runtimes {
		if slices.Contains(r.Default, format) {
			runtimes = slices.Insert(runtimes, 0, r)
		} else if slices.Contains(r.Reads, format) {
			runtimes = append(runtimes, r)
		}
	}
	return runtimes
}
