package query

import (
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/stats"
)

func TestParseAxis(t *testing.T) {
	for text, want := range map[string][]int64{
		"7": {7}, "512, 128,512": {512, 128, 512}, "1..4": {1, 2, 3, 4}, "0..9:4": {0, 4, 8}, "2:6:2": {2, 4, 6},
		"1..9:x2,100": {1, 2, 4, 8, 100}, "9223372036854775806..9223372036854775807:5": {math.MaxInt64 - 1},
	} {
		if got, err := ParseAxis("n", text); err != nil || !cmp.Equal(want, got.Values) {
			t.Errorf("%s: got %v, %v; want %v", text, got.Values, err, want)
		}
	}
	for text, want := range map[string]string{
		"": "not a number", "1,,2": "not a number", "-1": "not a number", "4..1": "ends before",
		"1..4:0": "never moves", "0..4:x2": "never moves",
		"1,024": "thousands", "1..9999999999": "at most 100000", "99999999999999999999": "too large",
	} {
		if _, err := ParseAxis("n", text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", text, err, want)
		}
	}
}

func FuzzParseAxis(f *testing.F) {
	f.Add("1,2..9:3,4..64:x2")
	f.Fuzz(func(t *testing.T, text string) {
		axis, err := ParseAxis("n", text)
		for _, v := range axis.Values {
			if v < 0 {
				t.Fatalf("%q gave %d", text, v)
			}
		}
		if (err == nil) == (len(axis.Values) == 0) || len(axis.Values) > MaxPoints {
			t.Fatalf("%q gave %d values and the error %v", text, len(axis.Values), err)
		}
	})
}

var errRefused = errors.New("shapes disagree")

// curve is a model whose total depends on n. It refuses a value whose total is negative.
func curve(total func(n int64) int64, calls *int) Reporter {
	return func(dims map[string]int64) (*stats.Report, error) {
		*calls++
		n := dims["n"]
		bytes := total(n)
		if bytes < 0 {
			return nil, errRefused
		}
		return &stats.Report{
			Header:      stats.Header{Dims: map[string]int64{"n": n, "m": dims["m"], "fixed": 3}},
			TotalBytes:  bytes,
			RAM:         &stats.RAM{Bytes: bytes, LimitBytes: bytes},
			Activations: &stats.Activations{LowerBoundBytes: n, RuntimeBytes: bytes},
		}, nil
	}
}

func only(takes func(n int64) bool) func(int64) int64 {
	return func(n int64) int64 { return map[bool]int64{true: 10 * n, false: -1}[takes(n)] }
}

func TestSweep(t *testing.T) {
	axes := []Axis{{"m", []int64{1, 2}}, {"n", []int64{30, 10}}}
	done := 0
	s, err := Sweep(t.Context(), curve(func(n int64) int64 { return n }, new(int)), axes, func(d, _ int) { done = d })
	if err != nil {
		t.Fatal(err)
	}
	var got [][2]int64
	for _, p := range s.Points {
		got = append(got, [2]int64{p.Dims["m"], p.TotalBytes})
	}
	diff := cmp.Diff([][2]int64{{1, 30}, {1, 10}, {2, 30}, {2, 10}}, got)
	diff += cmp.Diff(map[string]int64{"fixed": 3}, s.Dims)
	if diff != "" ||
		done != 4 {
		t.Errorf("%d done (-want +got):\n%s", done, diff)
	}
	_, err = Sweep(t.Context(), curve(only(func(n int64) bool { return n > 10 }), new(int)), axes, nil)
	if err == nil ||
		err.Error() != "at m=1 n=10: shapes disagree" {
		t.Errorf("a refused point: %v", err)
	}
	big := Axis{"m", make([]int64, MaxPoints)}
	if _, err := Sweep(t.Context(), nil, []Axis{big, axes[1]}, nil); err != errTooManyPoints {
		t.Errorf("too many points: %v", err)
	}
}

func TestReplayFindsThePlateau(t *testing.T) {
	var held int64
	growing := curve(func(n int64) int64 { held = max(held, 2*n); return held }, new(int))
	s, err := SweepRows(t.Context(), growing, []string{"n"}, [][]int64{{5}, {9}, {3}, {9}}, nil)
	if err == nil {
		FindPlateau(s)
	}
	if err != nil || *s.Plateau != (stats.Plateau{Point: 1, NeedBytes: 9}) {
		t.Errorf("got %+v, %v", s.Plateau, err)
	}
}
