package sizes

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var logDims = []string{"batch", "seq"}

func TestReadLog(t *testing.T) {
	want := [][]int64{{2, 1024}, {1, 7}}
	for name, text := range map[string]string{
		"plain":         "batch,seq\n2,1024\n1,7\n",
		"exported":      "Requests by batch\n\ntime;BATCH;user;Seq\r\n10:01;2;a;1024\r\n;;;\r\n10:02;1;b;7\r\n",
		"tabs":          "\ufeffbatch\tseq\n2\t1024\n1\t7",
		"a bare title":  "batch\nbatch,seq\n2,1024\n1,7\n",
		"spreadsheet's": "batch,seq\n2.0,\"1,024\"\n1,7\n",
		"a row of sums": "id,batch,seq\na,2,1024\nb,1,7\nTotal,3,1031\n",
		"prefixes":      "det:batch,rec:batch,det:seq\n2,9,1024\n1,9,7\n",
	} {
		log, err := ReadLog(strings.NewReader(text), logDims, "det:")
		if err != nil || !cmp.Equal(want, log.Rows) || !slices.Equal(log.Columns, logDims) {
			t.Errorf("%s: got %+v, %v", name, log, err)
		}
	}
	for text, want := range map[string]string{
		"a,b\n1,2\n":              `name one or more of them "batch", "seq"`,
		"batch,seq\n":             "no requests",
		"batch,Batch\n1,2\n":      `line 1: two columns give "batch"`,
		"batch,seq\n1,2\n3\n":     `line 3, column "seq": the cell is empty`,
		"batch,seq\n1,-2\n":       `line 2, column "seq": -2 is negative`,
		"title\nbatch,seq\n1,x\n": `line 3, column "seq": "x" is not a whole number`,
	} {
		if _, err := ReadLog(strings.NewReader(text), logDims, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestLargestKeepsEachColumnsMaximum(t *testing.T) {
	log := &Log{Columns: logDims, Rows: [][]int64{{1, 900}, {64, 1}}}
	for i := range int64(500) {
		log.Rows = append(log.Rows, []int64{8, i})
	}
	got := log.Largest()
	if diff := cmp.Diff([][]int64{{64, 1}, {1, 900}, {8, 499}, {8, 498}}, got[:4]); diff != "" || len(got) != 2+maxLargest {
		t.Errorf("%d candidates (-want +got):\n%s", len(got), diff)
	}
}

func FuzzReadLog(f *testing.F) {
	f.Add("title\nbatch;seq\n1;2\n")
	f.Fuzz(func(t *testing.T, text string) {
		log, err := ReadLog(strings.NewReader(text), logDims, "m:")
		if err != nil {
			return
		}
		for _, row := range log.Largest() {
			if len(row) != len(log.Columns) || slices.Min(row) < 0 {
				t.Fatalf("%q gives the row %v", text, row)
			}
		}
	})
}

func BenchmarkReadAMillionRequests(b *testing.B) {
	var text strings.Builder
	text.WriteString("time,batch,seq\n")
	for i := range 1_000_000 {
		fmt.Fprintf(&text, "%d,%d,%d\n", i, 1+i%8, 1+i*7919%512)
	}
	for b.Loop() {
		log, err := ReadLog(strings.NewReader(text.String()), logDims, "")
		if err != nil {
			b.Fatal(err)
		}
		log.Largest()
	}
}
