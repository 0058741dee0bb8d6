package query

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/stats"
)

// cheapestAtMultiples takes the three sizes below each multiple of 32 too, as a U-Net may, but pads them at a cost.
func cheapestAtMultiples(n int64) int64 {
	switch (n + 3) % 32 {
	case 3:
		return 10 * n
	case 0, 1, 2:
		return 15 * n
	}
	return -1
}

func TestFit(t *testing.T) {
	for name, tt := range map[string]struct {
		total               func(int64) int64
		budget, value, next int64 // next is 0 if the model limits
		calls               int
	}{
		"linear":               {func(n int64) int64 { return 1000 + 7*n }, 1000 + 7*123456, 123456, 123457, 9},
		"quadratic":            {func(n int64) int64 { return n * n }, 5000 * 5000, 5000, 5001, 26},
		"in steps":             {func(n int64) int64 { return (n + 999) / 1000 }, 5, 5000, 5001, 50},
		"only the first":       {func(n int64) int64 { return n }, 1, 1, 2, 3},
		"nothing fits":         {func(n int64) int64 { return 100 + n }, 100, 0, 0, 1},
		"a limit of its own":   {only(func(n int64) bool { return n <= 512 }), 1e9, 512, 0, 36},
		"one size":             {only(func(n int64) bool { return n == 1 }), 1e9, 1, 0, 150},
		"multiples of 32":      {only(func(n int64) bool { return n%32 == 0 }), 7000, 672, 704, 150},
		"multiples of 512":     {only(func(n int64) bool { return n%512 == 0 }), 60000, 5632, 6144, 400},
		"tiny, or multiples":   {only(func(n int64) bool { return n <= 4 || n%32 == 0 }), 8500, 832, 864, 200},
		"multiples to a limit": {only(func(n int64) bool { return n%64 == 0 && n <= 4096 }), 1e9, 4096, 0, 400},
		"one past a multiple":  {only(func(n int64) bool { return n%16 == 1 }), 5200, 513, 529, 100},
		"cheap at multiples":   {cheapestAtMultiples, 8500, 832, 861, 250},
		"a large minimum":      {only(func(n int64) bool { return n >= 75 }), 2995, 299, 300, 80},
		"just the minimum":     {only(func(n int64) bool { return n >= 3001 }), 30015, 3001, 3002, 120},
	} {
		t.Run(name, func(t *testing.T) {
			calls := 0
			f, err := FitWithin(t.Context(), curve(tt.total, &calls), "n", tt.budget)
			if err != nil {
				t.Fatal(err)
			}
			if f.Value != tt.value || f.NextValue != tt.next || f.Fits != (tt.value > 0) || calls > tt.calls {
				t.Errorf("got %+v after %d reports", f, calls)
			}
			if want := tt.total(tt.value + 1); f.Fits && f.NextTotalBytes != max(want, 0) {
				t.Errorf("the next total is %d, want %d", f.NextTotalBytes, want)
			}
			byModel := f.Fits && tt.next == 0
			if byModel != (f.LimitedBy == stats.LimitedByModel) ||
				byModel && !strings.Contains(f.Notes[0], errRefused.Error()) {
				t.Errorf("it is limited by the %s, with the notes %q", f.LimitedBy, f.Notes)
			}
		})
	}
}

func TestFitAgreesWithTryingEveryValue(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		step := 1 + r.Int64N(64)
		run, shift := 1+r.Int64N(step), r.Int64N(step)
		most, budget := 100+r.Int64N(5000), 1000+r.Int64N(40000)
		total := only(func(n int64) bool { return (n+shift)%step < run && n <= most })
		var want int64
		for n := int64(1); 10*n <= budget; n++ {
			if total(n) > 0 {
				want = n
			}
		}
		if f, err := FitWithin(t.Context(), curve(total, new(int)), "n", budget); err != nil || f.Value != want {
			t.Errorf(
				"runs of %d in %d, shifted by %d, up to %d, in %d: got %+v, %v; want %d",
				run,
				step,
				shift,
				most,
				budget,
				f,
				err,
				want,
			)
		}
	}
}

func TestFitErrors(t *testing.T) {
	flat := curve(func(int64) int64 { return 5 }, new(int))
	if _, err := FitWithin(t.Context(), flat, "n", 9); err == nil || !strings.Contains(err.Error(), "hardly depends") {
		t.Errorf("a flat curve: %v", err)
	}
	if _, err := FitWithin(t.Context(), func(map[string]int64) (*stats.Report, error) { return &stats.Report{}, nil }, "n", 9); !errors.Is(err, errNoRAM) {
		t.Errorf("reports without RAM: %v", err)
	}
	if _, err := FitWithin(t.Context(), curve(func(int64) int64 { return -1 }, new(int)), "n", 9); !errors.Is(
		err,
		errRefused,
	) {
		t.Errorf("a model that takes nothing: %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	if _, err := FitWithin(ctx, curve(func(n int64) int64 { cancel(); return n }, new(int)), "n", 99); !errors.Is(
		err,
		context.Canceled,
	) {
		t.Errorf("cancelled: %v", err)
	}
}

// attention needs a byte for each pair of a new token and any token, and 1,000 bytes for each token of its past.
// Its RAM limit is twice its total.
func attention(limit int64) PhaseReporter {
	return func(phases ...stats.Phase) (*stats.Report, error) {
		var past, tokens, total int64
		for _, phase := range phases { // a process gives nothing back
			past, tokens = phase.PastTokens, phase.NewTokens
			total += tokens*(past+tokens) + 1000*past
		}
		return &stats.Report{
			TotalBytes: total,
			RAM:        &stats.RAM{Bytes: total, LimitBytes: 2 * total},
			Context:    &stats.Context{Tokens: past + tokens, LimitTokens: limit},
		}, nil
	}
}

func TestFitContext(t *testing.T) {
	type answer struct {
		Value            int64
		LimitedBy, Phase string
		Gain             *stats.ChunkGain
	}
	for name, tt := range map[string]struct {
		limit    int64
		requests Requests
		budget   int64
		want     answer
	}{
		// With chunks of 512, 512*n + 1000*(n-512) is within 9,000,000 up to n = 6291.
		"a whole prompt": {
			1e6, Requests{}, 18e6,
			answer{3000, "budget", "prompt", &stats.ChunkGain{Chunk: 512, Value: 6291}},
		},
		"no cache": {
			1e6, Requests{NoCache: true}, 18e6,
			answer{3000, "budget", "prompt", nil},
		},
		"in chunks": {
			1e6, Requests{Chunk: 512}, 18e6,
			answer{6291, "budget", "prompt", &stats.ChunkGain{Chunk: 128, Value: 8092}},
		},
		// n*n + n + 1000*(n-1) is within 100,000 up to n = 92.
		"one process":   {1e6, Requests{OneProcess: true}, 200_000, answer{92, "budget", "generation", nil}},
		"static":        {1e6, Requests{Static: true}, 18e6, answer{3000, "budget", "prompt", nil}},
		"static, dear":  {1e6, Requests{Static: true}, 200_000, answer{100, "budget", "generation", nil}},
		"static, short": {2048, Requests{Static: true}, 9e9, answer{2048, "model", "prompt", nil}},
		"a dear cache":  {1e6, Requests{}, 200_000, answer{100, "budget", "generation", nil}},
		"a short table": {2048, Requests{}, 9e9, answer{2048, "model", "prompt", nil}},
	} {
		t.Run(name, func(t *testing.T) {
			f, err := FitContext(t.Context(), attention(tt.limit), tt.requests, tt.budget)
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(tt.want, answer{f.Value, f.LimitedBy, f.LimitingPhase, f.SmallerChunk}); diff != "" {
				t.Errorf("FitContext (-want +got):\n%s", diff)
			}
			for _, phase := range f.Phases {
				if phase.PastTokens+phase.NewTokens != f.Value || phase.TotalBytes > f.TotalBytes {
					t.Errorf("the phase %+v is not within the answer, whose total is %d", phase, f.TotalBytes)
				}
			}
		})
	}
}
