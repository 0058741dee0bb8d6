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
		b.Run(fmt.Sprint("100k/", seed), func(b *testing.B) { benchmarkSmallest(b, 2*time.Second, generate.Training(100_000, seed)) })
		b.Run(fmt.Sprint("1M/", seed), func(b *testing.B) { benchmarkSmallest(b, 10*time.Second, generate.Training(1_000_000, seed)) })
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
