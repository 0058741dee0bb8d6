package sheet

import (
	"strings"
	"testing"
)

func TestHasMoreRows(t *testing.T) {
	const most = 1000
	for name, tt := range map[string]struct {
		text string
		want bool
	}{
		"at the limit, under a title": {"Run 7\nid,size\n" + strings.Repeat("a,1\n", most), false},
		"empty rows between":          {"id,size\n" + strings.Repeat("a,1\n,\n\n", most), false},
		"well over":                   {"id,size\n" + strings.Repeat("a,1\n", most+100), true},
	} {
		if got := HasMoreRows([]byte(tt.text), most); got != tt.want {
			t.Errorf("%s: got %v, want %v", name, got, tt.want)
		}
	}
}
