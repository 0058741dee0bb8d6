package pack_test

import (
	"context"
	"fmt"
	"path"
	"testing"
	"time"

	"github.com/memstat/memstat/internal/corpus"
	"github.com/memstat/memstat/internal/generate"
	"github.com/memstat/memstat/memplan/pack"
)

// BenchmarkChallenges fits all of MiniMalloc's A to K into a mebibyte, on one thread.
func BenchmarkChallenges(b *testing.B) {
	var problems [][]pack.Region
	for _, name := range corpus.Glob(b, "buffers/minimalloc_*.csv") {
		problems = append(problems, load(b, name))
	}
	capacity := int64(1 << 20)
	for _, form := range []string{"as_given", "disguised"} {
		b.Run(form, func(b *testing.B) {
			for seed := 0; b.Loop(); seed++ {
				for _, regions := range problems {
					if form == "disguised" {
						regions = generate.Disguise(regions, seed, 1)
					}
					if solved(b, b.Context(), regions, pack.Options{Capacity: &capacity, Threads: 1}).Size > capacity {
						b.Fatal("no fit")
					}
				}
			}
		})
	}
}

func within(b *testing.B, limit time.Duration, regions []pack.Region) pack.Plan {
	ctx, cancel := context.WithTimeout(b.Context(), limit)
	defer cancel()
	return solved(b, ctx, regions, pack.Options{})
}

func benchmarkSmallest(b *testing.B, limit time.Duration, regions []pack.Region) {
	var plan pack.Plan
	for b.Loop() {
		plan = within(b, limit, regions)
	}
	b.ReportMetric(float64(plan.Size), "bytes")
	b.ReportMetric(float64(plan.Size-plan.Bound), "over-bound")
}

func BenchmarkMinimise(b *testing.B) {
	for _, name := range corpus.Glob(b, "buffers/minimalloc_[DJ].csv") {
		b.Run(path.Base(name), func(b *testing.B) { benchmarkSmallest(b, 10*time.Second, load(b, name)) })
	}
}

func BenchmarkTraces(b *testing.B) {
	for _, name := range corpus.Glob(b, "buffers/[is]*.csv*") {
		b.Run(path.Base(name), func(b *testing.B) { benchmarkSmallest(b, 4*time.Second, load(b, name)) })
	}
}

func BenchmarkTraining(b *testing.B) {
	for seed := range 5 {
		b.Run(fmt.Sprint("100k/", seed), func(b *testing.B) {
			benchmarkSmallest(b, 2*time.Second, generate.Training(100_000, seed))
		})
		b.Run(fmt.Sprint("1M/", seed), func(b *testing.B) {
			benchmarkSmallest(b, 10*time.Second, generate.Training(1_000_000, seed))
		})
	}
}

// BenchmarkCut minimises problems whose optimum is known. Seeds from 1,000,000 up were not used for tuning.
func BenchmarkCut(b *testing.B) {
	const firstSeed, problems = 1_000_000, 40
	for b.Loop() {
		var optimal, ratios float64
		for k := range problems {
			plan := within(b, 3*time.Second, generate.Cut(firstSeed+k))
			if ratios += float64(plan.Size) / float64(plan.Bound); plan.Size == plan.Bound {
				optimal++
			}
		}
		b.ReportMetric(100*optimal/problems, "%optimal")
		b.ReportMetric(100*(ratios/problems-1), "%over")
	}
}

// BenchmarkFixed places 80,000 regions of which half are fixed, with small gaps between them.
func BenchmarkFixed(b *testing.B) {
	regions := halfFixed(80_000)
	b.Run("largest_first", func(b *testing.B) {
		for b.Loop() {
			if _, err := pack.LargestFirst(regions); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("limit_100ms", func(b *testing.B) { benchmarkSmallest(b, 100*time.Millisecond, regions) })
}

// excess returns by how many percent a plan is above its bound.
func excess(plan pack.Plan) float64 { return 100 * float64(plan.Size-plan.Bound) / float64(plan.Bound) }

// BenchmarkCrowded minimises lists whose arena is nearly full at every step. The optimum of
// a cut or churn list is its bound. Seeds from 1,000,000 up were not used for tuning.
func BenchmarkCrowded(b *testing.B) {
	const firstSeed = 1_000_000
	sizes := []int{3000, 1500, 6000, 12_000, 20_000} // each has its own seed
	for _, run := range []struct {
		name    string
		limit   time.Duration
		threads int
		sizes   []int
	}{
		{"1s", time.Second, 0, sizes},
		{"3s", 3 * time.Second, 0, sizes},
		{"3s_one_thread", 3 * time.Second, 1, sizes},
		{"30s", 30 * time.Second, 0, sizes[:1]},
	} {
		for _, kind := range []string{"cut", "churn", "serve"} {
			b.Run(run.name+"/"+kind, func(b *testing.B) {
				for b.Loop() {
					var sum float64
					for k, size := range run.sizes {
						regions := generate.Crowded[kind](size, firstSeed+k)
						ctx, cancel := context.WithTimeout(b.Context(), run.limit)
						plan := solved(b, ctx, regions, pack.Options{Threads: run.threads})
						cancel()
						b.ReportMetric(excess(plan), fmt.Sprintf("%%over@%d", size))
						sum += excess(plan)
					}
					b.ReportMetric(sum/float64(len(run.sizes)), "%over")
				}
			})
		}
	}
}

// BenchmarkAblation leaves out each technique in turn. It counts work in place of time, so its plans are repeatable.
func BenchmarkAblation(b *testing.B) {
	const work = 300_000_000 // about a second on one thread
	loadAll := func(pattern string) (problems [][]pack.Region) {
		for _, name := range corpus.Glob(b, pattern) {
			problems = append(problems, load(b, name))
		}
		return problems
	}
	var challenges, cuts [][]pack.Region
	for _, regions := range loadAll("buffers/minimalloc_*.csv") {
		challenges = append(challenges, regions, generate.Disguise(regions, 1, 1), generate.Disguise(regions, 2, 1))
	}
	for seed := range 10 {
		cuts = append(cuts, generate.Cut(1_000_000+seed))
	}
	sets := []struct {
		name     string
		problems [][]pack.Region
	}{
		{"traces", loadAll("buffers/[is]*.csv*")},
		{"challenges", challenges},
		{"crowded", loadAll("crowded/*.csv.gz")},
		{"small_cuts", cuts},
	}
	for _, without := range pack.Techniques {
		for _, set := range sets {
			b.Run("without_"+without.Name+"/"+set.name, func(b *testing.B) {
				for b.Loop() {
					var atBound, sum float64
					for _, regions := range set.problems {
						plan, err := pack.SolveWithin(work, regions, pack.Options{}, without.Set)
						mustBeValid(b, regions, plan, err)
						sum += excess(plan)
						if plan.Size == plan.Bound {
							atBound++
						}
					}
					b.ReportMetric(atBound, "at-bound")
					b.ReportMetric(sum/float64(len(set.problems)), "%over")
				}
			})
		}
	}
}
