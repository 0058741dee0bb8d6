package memstat_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat"
	"github.com/memstat/memstat/internal/graph"
	. "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
)

func workloadOf(t *testing.T, m *memstat.Model, flags string) *memstat.Workload {
	t.Helper()
	all, err := memstat.Workloads(t.Context(), []*memstat.Model{m}, with(t, flags), 20, 0)
	if err != nil {
		t.Fatalf("%s: %v", flags, err)
	}
	return all[0]
}

// lookup reads a table of 50 rows at its tokens, and multiplies the result by a mask.
func lookup(t *testing.T, batch, seq string) *memstat.Model {
	return open(t, saved(t, "lookup.onnx", Model(17,
		Input("tokens", graph.Int64, batch, seq), Input("mask", graph.Float32, batch, seq), Zeros("table", graph.Float32, 50),
		Node("Identity", "tokens", "same"), Node("Gather", "table same", "found"), Node("Mul", "found mask", "y"), Output("y"))))
}

func TestWorkloadDescribesInputsAndSettings(t *testing.T) {
	w := workloadOf(t, lookup(t, "batch", "seq"), "dim=batch=4 dim=seq=64 traffic=fixed set=pattern=off set=arena=on")
	if diff := cmp.Diff([][][]int64{{{4, 64}, {4, 64}}}, w.Shapes); diff != "" || w.Order != nil {
		t.Errorf("fixed traffic has the order %v, and shapes (-want +got):\n%s", w.Order, diff)
	}
	if tokens := w.Inputs[0]; tokens.Rows != 50 || tokens.Type != "int64" || !slices.Equal(tokens.Free, []int{0, 1}) {
		t.Errorf("the tokens are %+v", tokens)
	}
	if len(w.Changed) != 1 || len(w.Changed["pattern"]) != 1 || w.Settings["arena"] != "on" {
		t.Errorf("the settings are %v, and the changed ones %v", w.Settings, w.Changed)
	}
}

func TestWorkloadDrawsSizesThatTheReportCovers(t *testing.T) {
	for flags, m := range map[string]*memstat.Model{
		"dim=batch=4 dim=seq=16..64:16":     lookup(t, "batch", "seq"),
		"shape=tokens=4x64 shape=mask=4x64": lookup(t, "", ""),
	} {
		w := workloadOf(t, m, flags)
		if !w.Drawn || len(w.Order) != 20 || !slices.Contains(w.Order, 0) || len(w.Shapes) < 5 {
			t.Errorf("%s: the requests are %v of %v", flags, w.Order, w.Shapes)
		}
		for _, shapes := range w.Shapes {
			tokens, mask := shapes[0], shapes[1]
			offTheList := slices.Contains(m.Dims(), "seq") && tokens[1]%16 != 0
			if !slices.Equal(tokens, mask) || tokens[0] > 4 || tokens[1] > 64 || offTheList {
				t.Errorf("%s: a request has the shapes %v", flags, shapes)
			}
		}
	}
}

func TestWorkloadFollowsAFileOfTraffic(t *testing.T) {
	log := filepath.Join(t.TempDir(), "log.csv")
	if err := os.WriteFile(log, []byte("batch,seq\n1,8\n3,20\n1,8\n2,5\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	all, err := memstat.Workloads(t.Context(), []*memstat.Model{lookup(t, "batch", "seq")}, memstat.Options{Traffic: log}, 20, 0)
	if err != nil {
		t.Fatal(err)
	}
	var served [][]int64
	for _, at := range all[0].Order {
		served = append(served, all[0].Shapes[at][0])
	}
	if diff := cmp.Diff([][]int64{{1, 8}, {3, 20}, {1, 8}, {2, 5}}, served); diff != "" || all[0].Drawn {
		t.Errorf("the requests (-want +got):\n%s", diff)
	}
}
