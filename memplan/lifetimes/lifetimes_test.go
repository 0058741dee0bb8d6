package lifetimes

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding/unicode"

	"github.com/memstat/memstat/internal/corpus"
	"github.com/memstat/memstat/memplan/pack"
)

const header = usualHeader + "\n"

func read(t testing.TB, text string) *List {
	t.Helper()
	l, err := Read(strings.NewReader(text))
	if err != nil {
		t.Fatalf("%.200q: %v", text, err)
	}
	return l
}

func write(t testing.TB, l *List, offsets []int64) string {
	t.Helper()
	var out strings.Builder
	if err := Write(&out, l, offsets); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestReadAsSaved(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(header + "a,0,3,1024\n007,2,10,8\n")
	want := &List{IDs: []string{"a", "007"}, Regions: []pack.Region{{End: 3, Size: 1024}, {Start: 2, End: 10, Size: 8}}}
	for name, text := range map[string]string{
		"UTF-16":        utf16,
		"semicolons":    "\ufeff\"ID\";Lower;UPPER;Size;\r\na;0;3;1024,0;\r\n;;;;\r\n007;02;010;8;\r\n",
		"tabs, reorder": "size\tnote\tupper\tid\tlower\n1024\t\t3\ta\t0\n8\tx,y\t10\t007\t2",
		"title, spaces": "Buffers, by size\n\n id , lower , upper , size \n a , 0 , 3 , \"1,024\"\n\n007, 2, 10, 8\n",
		"older names":   "buffer_id,start,end,size\na,0,2,1024\n007,2,9,8\n",
		"both names":    "id,end,lower,upper,size,offset\na,x,0,3,1024\n007,y,2,10,8,\n",
	} {
		if diff := cmp.Diff(want, read(t, text), cmpopts.IgnoreUnexported(List{}), cmpopts.IgnoreFields(List{}, "Extra")); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
		if !Sniff([]byte(text)) {
			t.Errorf("%s: not recognised", name)
		}
	}
	for _, text := range []string{"", "\x08\x07\x12\x04size\n", `<net id="1" size="2">`, "{\n\"id\": 1,\n\"size\": 2}"} {
		if Sniff([]byte(text)) {
			t.Errorf("%q was taken for a list", text)
		}
	}
}

func TestReadErrors(t *testing.T) {
	for text, want := range map[string]string{
		"a,0,1,8\n":                               "must begin with id,lower,upper,size",
		"\nid,lower,size\n":                       `line 2: the header has no column "upper"`,
		"id,lower,upper,size,Size\n":              `two columns "size"`,
		header + "\na,0,1,x\n":                    `buffer "a" on line 3: size: "x" is not a whole number`,
		header + "a,0,1\n":                        `buffer "a" on line 2: size: the cell is empty`,
		header + "a,0,1,1,024\n":                  "5 cells under a header of 4",
		header + "a,0,1,1.024\n":                  "thousands separator",
		header + "a,0,1,1.2E+09\n":                "scientific notation",
		header + "a,0,1,-8\n":                     "size: -8 is negative",
		header + "a,0,1,8\nb,1,2,8\nTotal,1,3,16": "sum of the rows above",
		header + "a,3,3,8\n":                      "upper is exclusive",
		header + ",0,1,8\n":                       "line 2: the id is empty",
		header + "a,0,1,8\na,1,2,8\n":             `buffer "a" on line 3: line 2 has the same id`,
		header + "\"a,0,1,8\nb,0,1,8\n":           "line 2: extraneous or missing",
		"size,lower,upper,id\nx,0,1,\x1b[H\n":     `buffer "\x1b[H" on line 2`,

		usualHeader + strings.Repeat(",x", maxColumns): "the limit is 256",
	} {
		if _, err := Read(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %q", text, err, want)
		}
	}
}

func TestPlanKeepsColumnsAndText(t *testing.T) {
	l := read(t, "Note;ID;start;end;size;alignment\n@me;=1+1;0;2;8;\n-1;b,1;1;1;8;16\n")
	plan := write(t, l, []int64{0, 16})
	want := "Note,id,start,end,size,alignment,offset\n'@me,'=1+1,0,2,8,1,0\n-1,\"b,1\",1,1,8,16,16\n"
	if diff := cmp.Diff(want, plan); diff != "" {
		t.Errorf("plan (-want +got):\n%s", diff)
	}
	again := read(t, plan)
	if size, err := again.Verify(24); size != 24 || err != nil || again.IDs[0] != "=1+1" {
		t.Errorf("got %d, %v with ids %q", size, err, again.IDs)
	}
}

const withGaps = usualHeader + ",gaps\n"

func TestGapsAreReadAndWrittenBack(t *testing.T) {
	want := pack.Gaps{{Region: 1, Start: 2, End: 4}, {Region: 1, Start: 5, End: 8, Offset: 10, Size: 20}}
	for _, text := range []string{
		withGaps + "a,0,1,8,\nb,0,10,100,2-4 5-8@10:30\n",
		"gaps,id,start,end,size\n,a,0,0,8\n2-3 5-7@10:30,b,0,9,100\n",
	} {
		l := read(t, text)
		if diff := cmp.Diff(want, l.Gaps); diff != "" {
			t.Errorf("%q (-want +got):\n%s", text, diff)
		}
		if diff := cmp.Diff(text, write(t, l, nil)); diff != "" {
			t.Errorf("written (-want +got):\n%s", diff)
		}
	}
	own := &List{IDs: []string{"a"}, Regions: []pack.Region{{End: 3, Size: 8}}, Gaps: pack.Gaps{{Start: 1, End: 2}}}
	if got, want := write(t, own, nil), withGaps+"a,0,3,8,1-2\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestBadGaps(t *testing.T) {
	for cell, want := range map[string]string{
		"1-2-3":                  `"1-2-3" is not a gap`,
		"1-2@3":                  `"1-2@3" is not a gap`,
		"1-99999999999999999999": "is too large",
		"4-2":                    "the gap [4, 2) is empty",
		"8-11":                   "not within the lifetime [0, 10)",
		"1-5 4-6":                "shares steps with the gap [1, 5)",
		"1-2@50:101":             "not within the 100 bytes",
		"1-2@50:40":              "not within the 100 bytes",
	} {
		_, err := Read(strings.NewReader(withGaps + "a,0,10,100," + cell))
		got := fmt.Sprint(err)
		if !strings.HasPrefix(got, `buffer "a" on line 2: `) || !strings.Contains(got, want) {
			t.Errorf("%s: got %v, want %q", cell, err, want)
		}
	}
}

func TestWriteOwnList(t *testing.T) {
	l := &List{IDs: []string{"a"}, Regions: []pack.Region{{End: 1, Size: 8, Align: 4}}, Extra: []Column{{"name", []string{"conv"}}}}
	if got, want := write(t, l, nil), "id,lower,upper,size,alignment,name\na,0,1,8,4,conv\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if Write(io.Discard, l, []int64{1, 2}) == nil {
		t.Error("two offsets were written for one region")
	}
}

func TestVerify(t *testing.T) {
	for _, tt := range []struct {
		row, want string
		invalid   bool
	}{
		{"b,1,3,8,4", `buffer "a" on line 2 and buffer "b" on line 3 collide: they share bytes at step 1`, true},
		{"b,1,3,8,-8", `buffer "b" on line 3 has a negative offset`, true},
		{"b,1,3,8,9,8", "not at a multiple of its alignment", true},
		{"b,1,3,8,99", "beyond the capacity", true},
		{"b,1,3,8", `buffer "b" on line 3 has no offset`, false},
		{"b,1,3,9223372036854775807,8", `buffer "b" on line 3: the sizes`, false},
	} {
		_, err := read(t, "id,lower,upper,size,offset,alignment\na,0,2,8,0\n"+tt.row).Verify(100)
		if _, invalid := errors.AsType[*pack.Violation](err); err == nil || invalid != tt.invalid || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%s: got %v, want %q", tt.row, err, tt.want)
		}
	}
}

func TestCorpusComesBackUnchanged(t *testing.T) {
	for _, name := range corpus.Glob(t, "buffers/*_*.csv*") {
		if text := string(corpus.Read(t, name)); write(t, read(t, text), nil) != text {
			t.Errorf("%s changed", name)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add([]byte(header + "a,0,3,100\n\"b,\n1\",3,9,200\n"))
	f.Add([]byte("title\n\nBuffer;start;end;size;alignment;offset;x\n'=1;0;0;1.048.576;4;8;-a\n"))
	f.Add([]byte(withGaps + "a,0,10,100,2-4 4-8@10:30\nb,3,7,100,\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		l, err := Read(bytes.NewReader(data))
		if err != nil {
			return
		}
		plan, err := l.Gaps.Best(l.Regions)
		if l.Explain(err) != nil {
			return
		}
		again := read(t, write(t, l, plan.Offsets))
		if _, err := again.Verify(plan.Size); err != nil || len(again.IDs) != len(l.IDs) {
			t.Errorf("%d of %d buffers came back: %v", len(again.IDs), len(l.IDs), err)
		}
	})
}

func BenchmarkMillionRows(b *testing.B) {
	l, offsets := new(List), make([]int64, 1e6)
	for i := range offsets {
		l.IDs = append(l.IDs, strconv.Itoa(i))
		l.Regions = append(l.Regions, pack.Region{Start: i, End: i + 9, Size: int64(i) * 64})
	}
	text := write(b, l, nil)
	b.Run("read", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			read(b, text)
		}
	})
	b.Run("write", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			write(b, l, offsets)
		}
	})
}
