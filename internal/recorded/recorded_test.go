package recorded

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestRows(t *testing.T) {
	rows := Rows(t, []byte("model,shape,peak\na,1x3,010\nb,,7\n"))
	got := [][]int64{Numbers(t, rows[0]["shape"], "x"), Numbers(t, rows[1]["shape"], "x"), {rows[0].Int(t, "peak")}}
	if diff := cmp.Diff([][]int64{{1, 3}, nil, {10}}, got); diff != "" {
		t.Errorf("the numbers (-want +got):\n%s", diff)
	}
}

func TestWithinIsAShareOfTheRealFigure(t *testing.T) {
	if !Within(90, 100, 0.1) || Within(100, 90, 0.1) || !Within(0, 0, 0) || Within(1, 0, 0.5) {
		t.Error("a share is taken of the wrong figure")
	}
}
