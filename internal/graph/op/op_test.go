package op_test

import (
	"os"
	"regexp"
	"testing"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/ops"
)

func TestEveryNameHasARule(t *testing.T) {
	source, err := os.ReadFile("op.go")
	if err != nil {
		t.Fatal(err)
	}
	names := regexp.MustCompile(`graph\.Op = "(.*)"`).FindAllStringSubmatch(string(source), -1)
	if len(names) == 0 {
		t.Fatal("no names were found")
	}
	for _, name := range names {
		if ops.Lookup(graph.Op(name[1])).Infer == nil {
			t.Errorf("%s is not in the vocabulary", name[1])
		}
	}
}
