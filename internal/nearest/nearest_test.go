package nearest

import (
	"math"
	"testing"

	"github.com/google/go-cmp/cmp"
)

type clash []int64

func (c clash) Error() string  { return "the sizes clash" }
func (c clash) Sizes() []int64 { return c }

func TestAboveAndBelow(t *testing.T) {
	for name, tt := range map[string]struct {
		takes func(n int64) bool
		clash []int64
		size  int64
		want  [2]int64 // below and above; 0 for none
	}{
		"multiples of 32":  {func(n int64) bool { return n%32 == 0 }, nil, 250, [2]int64{224, 256}},
		"multiples of 512": {func(n int64) bool { return n%512 == 0 }, nil, 1300, [2]int64{1024, 1536}},
		"a prime that clashes": {
			func(n int64) bool { return n%331 == 0 }, []int64{331}, 800, [2]int64{662, 993},
		},
		"a minimum":        {func(n int64) bool { return n >= 3211 }, nil, 1, [2]int64{0, 3211}},
		"a maximum":        {func(n int64) bool { return n <= 1500 }, nil, 1_000_000, [2]int64{1500, 0}},
		"one size":         {func(n int64) bool { return n == 197 }, []int64{1, 50, 1, 197}, 50, [2]int64{0, 197}},
		"the largest size": {func(n int64) bool { return n <= 8 }, nil, math.MaxInt64, [2]int64{8, 0}},
	} {
		t.Run(name, func(t *testing.T) {
			refusal := error(clash(tt.clash))
			try := func(n int64) error {
				if tt.takes(n) {
					return nil
				}
				return refusal
			}
			var got [2]int64
			got[0], _ = Below(tt.size, refusal, try)
			got[1], _ = Above(tt.size, refusal, try)
			if diff := cmp.Diff(tt.want, got); diff != "" {
				t.Errorf("below and above (-want +got):\n%s", diff)
			}
		})
	}
}
