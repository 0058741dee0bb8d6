package pack

import "testing"

// FuzzLocalSearch runs the sweeps and the local search on problems that Solve would leave to the exact search.
func FuzzLocalSearch(f *testing.F) {
	f.Add([]byte{0, 2, 3, 0, 0, 1, 2, 5, 2, 0, 2, 2, 4, 0, 0, 3, 1, 9, 0, 0, 0, 1, 200, 4, 7})
	f.Fuzz(func(t *testing.T, data []byte) {
		regions := RegionsFrom(data)
		first, err := LargestFirst(regions)
		if err != nil || first.Bound == 0 {
			return
		}
		p := newProblem(regions)
		offsets := make([]int64, len(p.items))
		for i, region := range p.origin {
			offsets[i] = first.Offsets[region]
		}
		m := &meter{ctx: t.Context(), limit: 200_000}
		if len(p.fixed) == 0 {
			events := p.events(func(i int32) Region { return regions[p.origin[i]] })
			offsets = p.byBarycentres(events, offsets, 0, &meter{ctx: t.Context(), limit: 20_000})
		}
		local := newLocalSearch(p, offsets, 0, 1)
		for stepped := true; stepped; {
			plan := p.plan(regions, local.complete)
			if err := Verify(regions, plan.Offsets, plan.Size); err != nil {
				t.Fatal(err)
			}
			before := p.top(local.complete)
			stepped = local.lower(p.bound(), m, unbounded)
			if after := p.top(local.complete); stepped && after >= before {
				t.Fatalf("a step went from %d bytes to %d", before, after)
			}
		}
	})
}
