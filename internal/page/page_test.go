package page

import (
	"errors"
	"io"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
)

func sample(name string) *Page {
	p := &Page{}
	p.Section("Peak")
	t := p.Table("Tensor", "Unused", ">Size")
	t.Row(name, "", "1 B")
	t.Row("b", "", "100 B")
	p.Table("No rows")
	p.Section("")
	p.Section("")
	p.Say("Done.")
	return p
}

func printed(t *testing.T, print func(io.Writer) error) string {
	t.Helper()
	var out strings.Builder
	if err := print(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestText(t *testing.T) {
	want := `Peak
  Tensor           Size
  a\x1b[2J\n\xff    1 B
  b               100 B

Done.
`
	if diff := cmp.Diff(want, printed(t, sample("a\x1b[2J\n\xff").Text)); diff != "" {
		t.Error(diff)
	}
}

func TestMarkdown(t *testing.T) {
	want := `## Peak

| Tensor           |  Size |
|:-----------------|------:|
| \_a_b\|\<i\>\*\@ |   1 B |
| b                | 100 B |

Done.
`
	if diff := cmp.Diff(want, printed(t, sample("_a_b|<i>*@").Markdown)); diff != "" {
		t.Error(diff)
	}
}

func TestTextFitsTheWidth(t *testing.T) {
	p := sample("start" + strings.Repeat("é", 300) + "end")
	p.Say("%s", strings.Repeat("word ", 70))
	out := printed(t, p.Text)
	for line := range strings.Lines(out) {
		if n := utf8.RuneCountInString(line) - 1; n > width {
			t.Errorf("a line has %d characters: %s", n, line)
		}
	}
	if !strings.Contains(out, "…é") || !strings.Contains(out, "éend") || strings.Count(out, "word") != 70 {
		t.Errorf("text was lost:\n%s", out)
	}
}

func TestPrintable(t *testing.T) {
	for in, want := range map[string]string{"层/1 \"x\"": "层/1 \"x\"", "a\u202eb\u009b": `a\u202eb\u009b`, "\t\x7f": `\t\x7f`} {
		if got := Printable(in); got != want {
			t.Errorf("Printable(%q) = %q, want %q", in, got, want)
		}
	}
}

func TestWriteErrorsAreReturned(t *testing.T) {
	r, w := io.Pipe()
	r.Close()
	p := sample("a")
	for _, err := range []error{p.Text(w), p.Markdown(w)} {
		if !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("got %v, want the writer's error", err)
		}
	}
}
