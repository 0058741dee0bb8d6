package bytesize

import (
	"math"
	"strconv"
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]int64{
		"0": 0, "010": 10, "4096": 4096, "12 B": 12, "256KiB": 256 << 10, "256kib": 256 << 10, "8GB": 8e9,
		" 1.5 GiB ": 3 << 29, ".5MB": 5e5, "0.1KiB": 102, "512Mi": 512 << 20, "9223372036854775807": math.MaxInt64,
	} {
		if got, err := Parse(text); got != want || err != nil {
			t.Errorf("Parse(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"": "not a size", "-1": "not a size", "1,5MiB": "not a size", "1e6": "not a size", "0x10": "not a size",
		"256k": "256KiB (powers of 1024) or 256KB", "3 furlongs": "unknown unit", "1.5": "whole number", "1.000": "whole number",
		"9223372036854775808": "too large", "8192PiB": "too large",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%q): error %v, want one with %q", text, err, want)
		}
	}
}

func TestFormat(t *testing.T) {
	for _, tt := range [][2]string{
		{Format(0), "0 B"}, {Format(1023), "1023 B"}, {Format(10894705), "10.39 MiB"}, {Format(-1536), "-1.50 KiB"},
		{Format(uint64(math.MaxUint64)), "16.00 EiB"},
		{Commas(999), "999"}, {Commas(-100000), "-100,000"}, {Commas(1048576), "1,048,576"},
		{Full(1), "1 byte"}, {Full(2048), "2.00 KiB (2,048 bytes)"}, {Percent(1, 8), "12.5%"}, {Percent(1, 0), ""},
	} {
		if tt[0] != tt[1] {
			t.Errorf("got %q, want %q", tt[0], tt[1])
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"1", "256KiB", "1.5 GB", "9223372036854775807", ".5k"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		n, err := Parse(text)
		if err != nil {
			return
		}
		if again, err := Parse(strconv.FormatInt(n, 10)); n < 0 || again != n || err != nil {
			t.Errorf("Parse(%q) = %d, which reads back as %d, %v", text, n, again, err)
		}
	})
}
