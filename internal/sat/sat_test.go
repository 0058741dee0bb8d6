package sat

import "testing"

func TestResultsStopAtMax(t *testing.T) {
	for name, tt := range map[string]struct{ got, want int64 }{
		"sum":             {Sum(1, 2, 3), 6},
		"large sum":       {Sum(Max-1, 2, 3), Max},
		"product":         {Mul(1<<31, 1<<31), 1 << 62},
		"product of 2^63": {Mul(1<<32, 1<<31), Max},
		"product of 2^64": {Mul(1<<32, 1<<32), Max},
		"share":           {Percent(1000, 125), 1250},
		"large share":     {Percent(Max, 125), Max},
		"multiple":        {RoundUp(64, 16), 64},
		"rounded":         {RoundUp(65, 16), 80},
		"large rounded":   {RoundUp(Max-3, 16), Max},
	} {
		if tt.got != tt.want {
			t.Errorf("%s = %d, want %d", name, tt.got, tt.want)
		}
	}
}
