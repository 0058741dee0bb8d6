package process

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/stats"
)

// example is the bill in the package's comment, with a margin and some allowances.
var example = Bill{
	Charges: []Charge{
		{Name: "library", Bytes: 1000, Per: PerProcess, Droppable: true},
		{Name: "weights", Bytes: 10_000, Margin: 7},
		{Name: "second copy", Bytes: 3000, When: Loading},
		{Name: "arena", Bytes: 1500, Per: PerStream, When: Serving},
		{Name: "arena", Bytes: 500, Per: PerStream, When: Running},
	},
	Allowances:    []Allowance{{Name: "any mix", Bytes: 100, Per: PerStream, Narrow: "--traffic fixed"}},
	MarginPercent: 10, MarginBytes: 50, HostBytes: 40_000,
}

func TestLedger(t *testing.T) {
	type figures struct{ RAM, Limit, Load, Rest, Anonymous int64 }
	for name, tt := range map[string]struct {
		models, streams int
		base            *int64
		want            figures
	}{
		"loading is the peak":   {1, 1, new(int64(0)), figures{14_000, 14_000 + 1457 + 100, 14_000, 12_500, 12_000}},
		"serving is the peak":   {1, 2, new(int64(0)), figures{15_000, 15_000 + 1557 + 200, 14_000, 14_000, 14_000}},
		"one library, one base": {2, 1, nil, figures{25_500, 25_500 + 2614 + 200 + 40_000, 25_500, 24_000, 24_000}},
		"the user's own base":   {1, 1, new(int64(9)), figures{14_000, 14_000 + 1457 + 100 + 9, 14_000, 12_500, 12_000}},
	} {
		t.Run(name, func(t *testing.T) {
			l := Ledger{Base: tt.base}
			for model := range tt.models {
				l.Post(model, example, tt.streams)
			}
			ram := l.RAM()
			if diff := cmp.Diff(tt.want, figures{ram.Bytes, ram.LimitBytes, ram.LoadBytes, ram.RestBytes, ram.AnonymousBytes}); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			checkSums(t, ram)
		})
	}
}

func checkSums(t *testing.T, ram stats.RAM) {
	t.Helper()
	var parts, allowed int64
	for _, part := range ram.Parts {
		parts += part.Bytes
	}
	for _, a := range ram.Allowances {
		allowed += a.Bytes
	}
	if parts != ram.Bytes || allowed != ram.LimitBytes-ram.Bytes {
		t.Errorf("the parts add up to %d and the allowances to %d in %+v", parts, allowed, ram)
	}
}

func TestLedgerRemembersThePeakAndTheHighestLimit(t *testing.T) {
	var l Ledger
	for _, tt := range []struct{ bytes, margin, wantRAM, wantLimit int64 }{
		{100, 10, 100, 110},
		{50, 90, 100, 140}, // a smaller request with a wider margin
		{120, 0, 120, 140},
		{1, 0, 120, 140},
	} {
		l.Post(0, Bill{Charges: []Charge{{Name: "tensors", Bytes: tt.bytes, Margin: tt.margin}}}, 1)
		if ram := l.RAM(); ram.Bytes != tt.wantRAM || ram.LimitBytes != tt.wantLimit {
			t.Errorf("after %d bytes: %+v, want %d and %d", tt.bytes, ram, tt.wantRAM, tt.wantLimit)
		}
		checkSums(t, l.RAM())
	}
}

func TestNothingComesOnTopOfABase(t *testing.T) {
	for want, l := range map[string]Ledger{"More.": {}, "": {Base: new(int64(9))}} {
		if l.Post(0, Bill{Note: "More."}, 1); l.RAM().Note != want {
			t.Errorf("got the note %q, want %q", l.RAM().Note, want)
		}
	}
}

func TestACopyOfALedgerGoesItsOwnWay(t *testing.T) {
	var l Ledger
	l.Post(0, example, 1)
	other, before := l, l.Fitted()
	other.Post(0, Bill{Charges: []Charge{{Name: "large", Bytes: 1 << 30, Fitted: "size"}}}, 1)
	if l.RAM().Bytes != 14_000 || !cmp.Equal(before, l.Fitted()) {
		t.Errorf("the original has changed to %+v", l.RAM())
	}
}

func TestAnArenaBorrowsOnlyInItsLimit(t *testing.T) {
	bill := Bill{Arena: true, LimitName: "arena", Charges: []Charge{
		{Name: "head", Bytes: 100, Per: PerStream, When: Serving},
		{Name: "tail", Bytes: 1000, Per: PerStream},
		{Name: "planner", Bytes: 400, Per: PerStream, When: Loading},
	}}
	if ram := RAMOf(bill, 2); ram.Bytes != 2200 || ram.LimitBytes != 2800 || ram.LimitName != "all the arenas together" {
		t.Errorf("got %+v", ram)
	}
}
