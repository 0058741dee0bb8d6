package nearest

import (
	"errors"
	"math"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestAboveAndBelow(t *testing.T) {
	for name, tt := range map[string]struct {
		takes   func(n int64) bool
		refusal string
		size    int64
		want    [2]int64 // below and above; 0 for none
	}{
		"multiples of 32":  {func(n int64) bool { return n%32 == 0 }, "", 250, [2]int64{224, 256}},
		"multiples of 512": {func(n int64) bool { return n%512 == 0 }, "", 1300, [2]int64{1024, 1536}},
		"a quoted prime": {
			func(n int64) bool { return n%331 == 0 }, "cannot make rows of 331", 800, [2]int64{662, 993},
		},
		"a minimum":        {func(n int64) bool { return n >= 3211 }, "", 1, [2]int64{0, 3211}},
		"a maximum":        {func(n int64) bool { return n <= 1500 }, "", 1_000_000, [2]int64{1500, 0}},
		"one size":         {func(n int64) bool { return n == 197 }, "[1,50] and [1,197] differ", 50, [2]int64{0, 197}},
		"the largest size": {func(n int64) bool { return n <= 8 }, "", math.MaxInt64, [2]int64{8, 0}},
	} {
		t.Run(name, func(t *testing.T) {
			refusal := errors.New(tt.refusal)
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
