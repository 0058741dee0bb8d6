package optimize

import (
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/internal/graph"
)

func TestKernelList(t *testing.T) {
	row := regexp.MustCompile(`^(#.*|[a-z.]+ \w+ \d+ \d+ -?\d+( \d+)*)\n$`)
	for line := range strings.Lines(kernelList) {
		if !row.MatchString(line) {
			t.Errorf("malformed line %q", line)
		}
	}
	want := kernel{domain: "ai.onnx", first: 6, last: 12, types: []graph.DType{graph.Float32, graph.Float64}}
	if diff := cmp.Diff(want, kernels()["Relu"][0], cmp.AllowUnexported(kernel{})); diff != "" {
		t.Errorf("the first kernel of Relu (-want +got):\n%s", diff)
	}
}
