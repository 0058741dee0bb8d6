package dump

import (
	"errors"
	"io"
	"math"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/memstat/memstat/internal/corpus"
	"github.com/memstat/memstat/memplan"
	"github.com/memstat/memstat/stats"
)

func records(streams int) *stats.Report {
	manager := func(name string, f ...uint64) stats.Manager {
		return stats.Manager{Name: name, Regions: f[0], UniqueBlocks: f[1], TotalBytes: f[2], OptimalBytes: f[3], MaxRegionBytes: f[4]}
	}
	var all []stats.Stream
	for range streams {
		all = append(all, stats.Stream{Graph: "demo", Scratchpads: []stats.Scratchpad{{Bytes: 4096}, {ID: 1}},
			Controls: []stats.Control{{ID: "main", Managers: []stats.Manager{
				manager(memplan.StaticManager, 4, 1, 224, 134, 100),
				manager(memplan.SetsManager, 6, 3, 1800, 1500, 700),
				manager(memplan.IOManager, 2, 2, 140, 140, 100)}}}})
	}
	return stats.FromRecords(stats.Header{Model: "Model0", Format: "openvino-dump"}, all, []stats.Cache{{Bytes: 65536, Objects: 3}, {Socket: 1}})
}

func TestOpenVINOLayoutsByteForByte(t *testing.T) {
	spec, err := os.ReadFile(corpus.Path(t, "../spec/openvino-compat.md"))
	noError(t, err)
	for format, fence := range map[string]string{"openvino": "```text\n", "openvino-csv": "```csv\n"} {
		_, want, _ := strings.Cut(string(spec), fence)
		want, _, _ = strings.Cut(want, "```")
		if diff := cmp.Diff(want, printed(t, format, records(1))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", format, diff)
		}
	}
}

func eachLine(prefix, suffix string) func(string) string {
	return func(s string) string {
		return prefix + strings.ReplaceAll(strings.TrimSuffix(s, "\n"), "\n", suffix+"\n"+prefix) + suffix + "\n"
	}
}

var resavings = map[string]func(string) string{
	"clean":            strings.Clone,
	"CR LF":            eachLine("", "\r"),
	"CR":               strings.NewReplacer("\n", "\r").Replace,
	"no last newline":  func(s string) string { return strings.TrimSuffix(s, "\n") },
	"commas":           strings.NewReplacer(";", ",").Replace,
	"tabs":             strings.NewReplacer(";", "\t").Replace,
	"spaces":           strings.NewReplacer(";", " ; ").Replace,
	"one cell a line":  eachLine(`"`, `",,`),
	"an empty column":  eachLine(";", ""),
	"empty rows":       eachLine("", "\n;;;\n"),
	"logger's prefix":  eachLine("12:00:01 [INFO] ", ""),
	"colours":          eachLine("\x1b[1;32m", "\x1b[0m"),
	"no-break spaces":  strings.NewReplacer(" ", "\u00a0").Replace,
	"other letters":    strings.NewReplacer("Total", "TOTAL", "Memory", "memory", "Socket", "socket").Replace,
	"leading zeros":    strings.NewReplacer("224", "000224").Replace,
	"thousands":        strings.NewReplacer("65536", `"65,536"`, ";", ",").Replace,
	"quoted cells":     func(s string) string { return regexp.MustCompile(`[^;\n]+`).ReplaceAllString(s, `"$0"`) },
	"interleaved log":  eachLine("", "\nwarning: \"slow, 3 ms"),
	"earlier revision": strings.NewReplacer("Model0", "Model0 ", "bytes\n\nScratchpad 1", "bytes\nScratchpad 1", "[bytes]\n", "[bytes];\n", "[-];;;\n", "[-];;;;\n").Replace,
	"within a log": func(s string) string {
		return "{started}\nTotal size: 5 bytes\n" + strings.Repeat("x", 100_000) + "\n" + s + "Total size: 7 bytes\n1,2,3\ndone"
	},
	"UTF-16": func(s string) string {
		s, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s)
		return s
	},
}

func TestReadDumps(t *testing.T) {
	for _, format := range []string{"openvino", "openvino-csv"} {
		want := records(2)
		want.Streams[1].Controls[0].Managers[0].OptimalBytes = math.MaxUint64
		clean := printed(t, format, want)
		if format == "openvino-csv" {
			want.Model = ""
		}
		for name, resave := range resavings {
			got, err := Read(strings.NewReader(resave(clean + clean)))
			if diff := cmp.Diff([]*stats.Report{want, want}, got); err != nil || diff != "" {
				t.Errorf("%s, %s: %v (-want +got):\n%.600s", format, name, err, diff)
			}
		}
	}
}

func TestReadOtherManagers(t *testing.T) {
	want := records(1)
	want.Streams[0].Controls[0].Managers[0].Name = "Arena"
	got, err := Read(strings.NewReader(printed(t, "openvino-csv", want)))
	noError(t, err)
	if diff := cmp.Diff(want.Streams, got[0].Streams); diff != "" {
		t.Error(diff)
	}
}

func TestReadPassesOverHigherLevels(t *testing.T) {
	r := fourTensors(t, "Memory control ID: Socket ID: 7", 3000)
	r.Level = 3
	for _, format := range []string{"openvino", "openvino-csv"} {
		got, err := Read(strings.NewReader(printed(t, format, r)))
		noError(t, err)
		if diff := cmp.Diff(r.Streams, got[0].Streams) + cmp.Diff(r.WeightsCache, got[0].WeightsCache); diff != "" {
			t.Errorf("%s (-want +got):\n%s", format, diff)
		}
	}
}

func TestReadSavedReport(t *testing.T) {
	want := fourTensors(t, "odd \"\\\u009b{,", 3000)
	got, err := Read(strings.NewReader(resavings["UTF-16"](printed(t, "json", want))))
	if diff := cmp.Diff([]*stats.Report{want}, got); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

// Reports that users have saved must open for ever. Never regenerate this file.
func TestReadSchema1(t *testing.T) {
	saved, err := os.ReadFile("testdata/schema1.json")
	noError(t, err)
	got, err := Read(strings.NewReader(string(saved)))
	noError(t, err)
	again := printed(t, "json", got[0])
	for _, member := range regexp.MustCompile(`"\w+": [^\[{,}\n]*`).FindAllString(string(saved), -1) {
		if !strings.Contains(again, member) {
			t.Errorf("%s was lost", member)
		}
	}
}

func TestReadRefuses(t *testing.T) {
	text, sheet := printed(t, "openvino", records(1)), printed(t, "openvino-csv", records(1))
	saved := printed(t, "json", fourTensors(t, "a", 3000))
	before := func(s, mark string) string { return s[:strings.Index(s, mark)] }
	for want, in := range map[string]string{
		"neither a saved JSON report":           "hello\n",
		`line 8: "2x4" is not a whole number`:   strings.Replace(text, "224", "2x4", 1),
		`"-224" is not a whole number`:          strings.Replace(sheet, "224", "-224", 1),
		"line 4: total size: \"1.8E+19\" is in": strings.Replace(sheet, "224", "1.8E+19", 1),
		"the cell is empty":                     strings.Replace(sheet, "65536", "", 1),
		`column "Optimal total size" is miss`:   strings.Replace(sheet, "Optimal total", "Other", 1),
		`"Total size:" is missing`:              strings.Replace(text, "Total size: 224 bytes\n", "", 1),
		`"Total memory objects:" is missing`:    before(text, "Total memory objects"),
		`"Weights cache statistics" is missing`: before(text, "Scratchpad 1"),
		"2 of its 3 records":                    before(sheet, "MemoryManagerIO"),
		`has no "Scratchpad stats"`:             before(sheet, "Scratchpad"),
		"no socket follows":                     before(sheet, "0;65536"),
		"start of this dump is missing":         text[strings.Index(text, "Memory control"):],
		"cut short: unexpected end":             saved[:len(saved)/2],
		`schema "2" is unknown`:                 strings.Replace(saved, `"schema": 1`, `"schema": 2`, 1),
		"not a saved report":                    printed(t, "json", everyResult(t, "a")["fit"]),
		"cannot be a JSON string":               strings.Replace(saved, `"start": 0`, `"start": "0"`, 1),
		"is not listed":                         strings.Replace(saved, `"region": 2`, `"region": 99`, 1),
	} {
		if _, err := Read(strings.NewReader(in)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

// readAndPrint checks that whatever can be read can be printed in a format, compared and listed.
func readAndPrint(t *testing.T, in string, format Format, other *stats.Report) {
	reports, err := Read(strings.NewReader(in))
	if (err == nil) == (len(reports) == 0) {
		t.Fatalf("%d reports with the error %v", len(reports), err)
	}
	for _, r := range reports {
		r.Level = 3
		for _, result := range []stats.Result{r, r.ListTensors(true), stats.Compare(other, r)} {
			if err := format.Write(io.Discard, result); err != nil && !errors.Is(err, errors.ErrUnsupported) && r.Activations != nil {
				t.Errorf("%s: %v", format.Name, err)
			}
		}
	}
}

func TestReadEditedReports(t *testing.T) {
	r := fourTensors(t, "a", 3000)
	saved, formats := printed(t, "json", r), Formats()
	for i, at := range regexp.MustCompile(`[ \[]\d+`).FindAllStringIndex(saved, -1) {
		for j, number := range []string{"-2", "0", "9223372036854775807"} {
			readAndPrint(t, saved[:at[0]+1]+number+saved[at[1]:], formats[(i+j)%len(formats)], r)
		}
	}
}

func FuzzRead(f *testing.F) {
	r, formats := fourTensors(f, "a", 3000), Formats()
	r.Level = 2
	for i := range uint8(len(formats)) {
		f.Add(printed(f, "json", r), i)
		f.Add(printed(f, []string{"openvino", "openvino-csv"}[i%2], r), i)
	}
	f.Add(resavings["thousands"](printed(f, "openvino-csv", records(2))), uint8(0))
	f.Fuzz(func(t *testing.T, in string, format uint8) { readAndPrint(t, in, formats[int(format)%len(formats)], r) })
}
