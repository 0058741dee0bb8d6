package tune

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/stats"
)

func TestCandidates(t *testing.T) {
	offOrOn := []target.Choice{{Value: "on", How: []string{"on()"}}, {Value: "off", How: []string{"off()"}}}
	r := &target.Runtime{Settings: []target.Setting{
		{Name: "free", Choices: offOrOn},
		{Name: "pinned", Choices: offOrOn},
		{Name: "chip", Choices: offOrOn, Machine: true},
		{Name: "idle", Choices: offOrOn, Matters: func(*graph.Model) bool { return false }},
		{Name: "stated", Choices: offOrOn, FromFile: func(*graph.Model) string { return "off" }},
		{Name: "unreachable", Choices: []target.Choice{{Value: "a"}, {Value: "b"}}},
		{Name: "threads", Most: 4},
	}}
	got := spell(Candidates(r, &graph.Model{}, map[string]string{"pinned": "on"}))
	if want := "free=off stated=on"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func spell(changes []Change) string {
	var words []string
	for _, c := range changes {
		words = append(words, c.Setting+"="+c.Value)
	}
	return strings.Join(words, " ")
}

func TestSearch(t *testing.T) {
	var candidates []Change
	for _, name := range strings.Fields("pattern shrink prepack idle refused unbounded") {
		candidates = append(candidates, Change{name, target.Choice{Value: "x"}})
	}
	// The first two save the same bytes, so together they are no better than either.
	measure := func(changes []Change) (*stats.RAM, error) {
		has := func(name string) bool { return strings.Contains(spell(changes), name) }
		ram := &stats.RAM{Bytes: 1000, LimitBytes: 1000}
		if has("pattern") || has("shrink") {
			ram.LimitBytes -= 400
		}
		if has("prepack") {
			ram.LimitBytes -= 100
		}
		if has("idle") {
			ram.LimitBytes -= 5
		}
		if has("unbounded") { // the lowest limit of all, but it does not hold
			ram.LimitBytes, ram.NotCounted = 1, []string{"holes"}
		}
		if has("refused") {
			return nil, nil
		}
		return ram, nil
	}
	want := []string{"500 pattern=x prepack=x", "600 pattern=x", "600 shrink=x", "900 prepack=x"}
	for _, workers := range []int{1, 4} {
		trials, err := Search(stats.RAM{Bytes: 1000, LimitBytes: 1000}, candidates, measure, workers)
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, trial := range trials {
			got = append(got, fmt.Sprint(trial.RAM.LimitBytes, " ", spell(trial.Changes)))
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("on %d workers (-want +got):\n%s", workers, diff)
		}
	}
}

func TestChangesThatPayOnlyTogether(t *testing.T) {
	candidates := []Change{{Setting: "mapped"}, {Setting: "idle"}, {Setting: "uncopied"}}
	measure := func(changes []Change) (*stats.RAM, error) {
		if words := spell(changes); strings.Contains(words, "mapped") && strings.Contains(words, "uncopied") {
			return &stats.RAM{LimitBytes: 500}, nil
		}
		return &stats.RAM{Bytes: 1000, LimitBytes: 1000}, nil
	}
	trials, err := Search(stats.RAM{Bytes: 1000, LimitBytes: 1000}, candidates, measure, 1)
	if err != nil || len(trials) != 1 || len(trials[0].Changes) != 2 || trials[0].RAM.LimitBytes != 500 {
		t.Errorf("got %+v and %v, want just the pair", trials, err)
	}
}
