package sizes

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// specOf reads dimensions as NAME=SIZE, and shapes as @TENSOR=SIZES.
func specOf(t testing.TB, text string) (s Spec) {
	t.Helper()
	for word := range strings.FieldsSeq(text) {
		var err error
		if rest, isShape := strings.CutPrefix(word, "@"); isShape {
			s.Shapes = append(s.Shapes, Shape{})
			s.Shapes[len(s.Shapes)-1], err = ParseShape(rest)
		} else {
			var name string
			var size Size
			name, size, err = ParseDim(word)
			s.Set(name, size)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return s
}

func TestResolve(t *testing.T) {
	got, err := specOf(t, "total=past+seq past=4*seq-1 seq=08 n=1..9:x2 @x=n,seq,3").Resolve()
	if diff := cmp.Diff(map[string]int64{"total": 39, "past": 31, "seq": 8, "n": 8}, got.Dims); diff != "" || err != nil {
		t.Fatalf("%v (-want +got):\n%s", err, diff)
	}
	if diff := cmp.Diff([]int64{8, 8, 3}, got.Shapes[0].Shape); diff != "" {
		t.Errorf("the shape (-want +got):\n%s", diff)
	}
	for text, want := range map[string]string{
		"n=n+1": "itself", "n=m": "no value", "n=1-2": "negative", "n=4294967296*4294967296": "overflows",
		"n=4..1": "ends before", "n=1 @x=n-2,": `"x[0]" is -1`,
	} {
		if _, err := specOf(t, text).Resolve(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", text, err, want)
		}
	}
}

func TestResolverAgreesWithResolve(t *testing.T) {
	const formulas = " total=past+seq half=total/2 @x=half,"
	got := specOf(t, "past=100 seq=8"+formulas+"7").Resolver()(map[string]int64{"past": 3, "x[1]": 5})
	want, _ := specOf(t, "past=3 seq=8"+formulas+"5").Resolve()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-resolved +rebound):\n%s", diff)
	}
}

func TestWildcards(t *testing.T) {
	const want = "--shape 'kv.*=8' --shape ids=8 --shape in1=8 --shape in2=8 --shape in3=n,"
	if got := specOf(t, "@ids=8 @kv.0.k=8 @kv.0.v=8 @kv.1.k=8 @in1=8 @in2=8 @in3=n,").withWildcards().String(); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
