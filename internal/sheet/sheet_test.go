package sheet

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

func isHeader(row []string) bool { return row[0] == "a" }

func TestReader(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("a\tb\r\n\té\r\n")
	for text, want := range map[string][]string{
		"\ufeff\"a\",b\n1, \"2,3\"":                  {"1 a|b", "2 1|2,3"},
		"a 5\" title\n\n a ; b ;;\n;;\n1,5;\"x\ny\"": {"3 a|b", "5 1,5|x\ny"},
		"a,b\r1,2\r": {"1 a|b", "2 1|2"},
		utf16:        {"1 a|b", "2 |é"},
	} {
		r, err := NewReader(strings.NewReader(text), isHeader)
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		var got []string
		for row, err := r.Read(); err != io.EOF; row, err = r.Read() {
			if err != nil {
				t.Fatalf("%q: %v", text, err)
			}
			got = append(got, fmt.Sprint(r.Line(), " ", strings.Join(row, "|")))
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%q (-want +got):\n%s", text, diff)
		}
	}
	if _, err := NewReader(strings.NewReader("b,c\n"), isHeader); !errors.Is(err, ErrNoHeader) {
		t.Errorf("got %v, want ErrNoHeader", err)
	}
}

func TestInt(t *testing.T) {
	semicolons, commas := split(nil, ';'), split(nil, ',')
	for cell, want := range map[string]int64{
		"010": 10, "+7": 7, "-7": -7, "64.0": 64, "64,00": 64, "1024.000": 1024, "0.000": 0,
		"1,048,576": 1 << 20, "1.048.576": 1 << 20, "1\u00a0024": 1024, "1'024": 1024, "1.024000e+03": 1024, "0E+00": 0,
	} {
		if got, err := semicolons.Int(cell); got != want || err != nil {
			t.Errorf("%q: got %d, %v; want %d", cell, got, err, want)
		}
	}
	if got, err := commas.Int("1,024"); got != 1024 || err != nil {
		t.Errorf("1,024 among commas: got %d, %v", got, err)
	}
	for cell, want := range map[string]string{
		"": "empty", "1.000": "thousands", "1,024": "thousands", "1.5E+06": "scientific",
		"1.5": "not a whole", "1.25e1": "not a whole", "0x10": "not a whole", "4 KiB": "not a whole", "9223372036854775808": "63 bits",
	} {
		if _, err := semicolons.Int(cell); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", cell, err, want)
		}
	}
}

func TestEscape(t *testing.T) {
	for text, want := range map[string]string{"=1+1": "'=1+1", "\t@x": "'\t@x", "-1+1": "'-1+1", "-1": "-1", "'a": "'a", "a=b": "a=b"} {
		if got := Escape(text); got != want {
			t.Errorf("Escape(%q) = %q, want %q", text, got, want)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`['=+\-@ 1a]{0,5}`).Draw(t, "text")
		if got := Unescape(Escape(text)); got != text {
			t.Errorf("%q came back as %q", text, got)
		}
	})
}
