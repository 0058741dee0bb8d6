package reorder

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// random returns a graph in which each node reads up to two of the reach nodes before it.
func random(r *rand.Rand, nodes, reach int) *Problem {
	p := &Problem{Nodes: make([]Node, nodes), Buffers: []Buffer{{Size: r.Int64N(100), FromStart: true}}}
	for n := range p.Nodes {
		p.Nodes[n].Extra = max(r.Int64N(100)-70, 0)
		for range 1 + r.IntN(2) {
			from := max(n-r.IntN(reach), 0) // the buffer of node from-1
			if b := &p.Buffers[from]; !slices.Contains(b.Users, n) {
				if b.Users = append(b.Users, n); from > 0 {
					p.Nodes[n].After = append(p.Nodes[n].After, from-1)
				}
			}
		}
		p.Buffers = append(p.Buffers, Buffer{Size: 1 + r.Int64N(100), Users: []int{n}, ToEnd: r.IntN(2*nodes) < 2})
	}
	return p
}

// peakByHand shares no code with the search.
func peakByHand(p *Problem, order []int) (peak int64) {
	for step, n := range order {
		bytes := p.Nodes[n].Extra
		for _, b := range p.Buffers {
			uses := func(n int) bool { return slices.Contains(b.Users, n) }
			if (b.FromStart || slices.ContainsFunc(order[:step+1], uses)) && (b.ToEnd || slices.ContainsFunc(order[step:], uses)) {
				bytes += b.Size
			}
		}
		peak = max(peak, bytes)
	}
	return peak
}

func mayFollow(p *Problem, order []int, n int) bool {
	return !slices.Contains(order, n) && !slices.ContainsFunc(p.Nodes[n].After, func(before int) bool { return !slices.Contains(order, before) })
}

func bruteForce(p *Problem, order []int) int64 {
	if len(order) == len(p.Nodes) {
		return peakByHand(p, order)
	}
	best := int64(math.MaxInt64)
	for n := range p.Nodes {
		if mayFollow(p, order, n) {
			best = min(best, bruteForce(p, append(order, n)))
		}
	}
	return best
}

func checkOrder(t *testing.T, p *Problem, got Result) {
	t.Helper()
	for step, n := range got.Order {
		if !mayFollow(p, got.Order[:step], n) {
			t.Fatalf("node %d cannot run at step %d of %v", n, step, got.Order)
		}
	}
	if len(got.Order) != len(p.Nodes) || got.Peak != peakByHand(p, got.Order) {
		t.Fatalf("%v is not an order of %d nodes with that peak", got, len(p.Nodes))
	}
}

func TestExactOnSmallGraphs(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		p := random(r, r.IntN(9), 5)
		got := Search(p, 100_000)
		checkOrder(t, p, got)
		if want := bruteForce(p, nil); got.Peak != want || !got.Optimal {
			t.Fatalf("got %+v, want a peak of %d for %+v", got, want, p)
		}
		if given := p.Given(); peakByHand(p, given) == got.Peak && !slices.Equal(given, got.Order) {
			t.Fatalf("the order changed to %v for no gain", got.Order)
		}
	}
}

func TestLargeGraphs(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for _, nodes := range []int{100, windowNodes, windowNodes + 1, 400} {
		p := random(r, nodes, 20)
		got := Search(p, 200_000)
		checkOrder(t, p, got)
		if given := peakByHand(p, p.Given()); got.Peak >= given {
			t.Errorf("%d nodes: the peak went from %d to %d", nodes, given, got.Peak)
		}
		if diff := cmp.Diff(got, Search(p, 200_000)); diff != "" {
			t.Errorf("a second search differs:\n%s", diff)
		}
	}
}

// Many wide branches are started before any is finished, over a span far longer than a window.
func TestFinishesBranches(t *testing.T) {
	const branches = 1000
	p := &Problem{Nodes: make([]Node, 2*branches)}
	for i := range branches {
		p.Nodes[branches+i].After = []int{i}
		p.Buffers = append(p.Buffers, Buffer{Size: 64, Users: []int{i, branches + i}})
	}
	if got := Search(p, 100_000).Peak; got != 64 {
		t.Errorf("peak %d, want 64", got)
	}
}

// Each branch swells and then leaves a result. It is best to start with those that shrink the most.
func TestOrdersManyBranches(t *testing.T) {
	r := rand.New(rand.NewPCG(7, 8))
	for _, branches := range []int{12, 30, 100, 500} {
		p := &Problem{Nodes: make([]Node, 2*branches)}
		for i := range branches {
			p.Nodes[branches+i].After = []int{i}
			p.Buffers = append(p.Buffers, Buffer{Size: r.Int64N(60 * int64(branches)), Users: []int{i, branches + i}},
				Buffer{Size: r.Int64N(100), Users: []int{branches + i}, ToEnd: true})
		}
		firsts := p.Given()[:branches]
		slices.SortFunc(firsts, func(a, b int) int { return int(p.Buffers[2*b].Size - p.Buffers[2*a].Size) })
		var best []int
		for _, i := range firsts {
			best = append(best, i, branches+i)
		}
		if got, want := Search(p, 200_000).Peak, peakOf(p.Profile(best)); got != want {
			t.Errorf("%d branches: peak %d, want %d", branches, got, want)
		}
	}
}

// Here a beam is too narrow for a proof, yet dies out so soon that it uses hardly any work.
func TestEndsWithoutAProof(t *testing.T) {
	const branches = 12
	p := &Problem{Nodes: make([]Node, windowNodes)}
	for i := range branches {
		p.Buffers = append(p.Buffers, Buffer{Size: 1 << i, Users: []int{i, branches}})
		p.Nodes[branches].After = append(p.Nodes[branches].After, i)
	}
	p.Buffers = append(p.Buffers, Buffer{Size: 1 << 20, Users: []int{branches, branches + 2}})
	p.Nodes[branches+1].Extra = 1 << 20
	for n := branches + 1; n < len(p.Nodes); n++ {
		p.Nodes[n].After = []int{n - 1}
	}
	if got := Search(p, 800_000); got.Peak != 2<<20 || got.Optimal {
		t.Errorf("got a peak of %d, optimal %v; want %d, unproved", got.Peak, got.Optimal, 2<<20)
	}
}

func BenchmarkSearch(b *testing.B) {
	for name, nodes := range map[string]int{"30": 30, "60": 60, "250": 250, "10000": 10_000} {
		b.Run(name, func(b *testing.B) {
			p := random(rand.New(rand.NewPCG(5, 6)), nodes, 12)
			var got Result
			for b.Loop() {
				got = Search(p, 4_000_000)
			}
			b.ReportMetric(float64(got.Peak)/float64(peakOf(p.Profile(p.Given()))), "peak/given")
			b.Log("optimal:", got.Optimal)
		})
	}
}
