package debugcaps

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestFromEnv(t *testing.T) {
	const unsupported = `Unsupported memory stats output. Should be '*.csv' or 'cout'. Got `
	for name, tt := range map[string]struct {
		path, level, brgemm string
		want                Config
		err                 string
	}{
		"nothing":           {},
		"path alone":        {path: "mem.csv", want: Config{StatisticsLevel: 1, StatisticsPath: "mem.csv"}},
		"level alone":       {level: " 2", want: Config{StatisticsLevel: 2, StatisticsPath: Stdout}},
		"level 0 wins":      {path: "a.txt", level: "0", want: Config{StatisticsPath: "a.txt"}},
		"level too high":    {level: "4", err: `0, 1, 2 or 3, not "4"`},
		"level negative":    {level: "-1", err: `not "-1"`},
		"level in words":    {level: "on", err: `not "on"`},
		"other extension":   {path: "out/a.txt", err: unsupported + `"a.txt"`},
		"capital extension": {path: "a.CSV", err: unsupported + `"a.CSV"`},
		"capital cout":      {path: "COUT", err: unsupported + `"COUT"`},
		"extension only":    {path: "out/.csv", err: unsupported + `".csv"`},
		"a folder":          {path: "a.csv/", err: unsupported + `""`},
		"missing folder":    {path: "absent/a.csv", err: `Cannot open file for writing: "absent/a.csv"`},
		"brgemm":            {brgemm: " PATH=b.csv ", want: Config{BrgemmPath: "b.csv"}},
		"brgemm unknown":    {brgemm: "path=b.csv dir=x", err: `"dir=x"; the valid options are: path=`},
		"brgemm two signs":  {brgemm: "path=a=b", err: "valid options"},
		"brgemm bare path":  {brgemm: "b.csv", err: "valid options"},
		"brgemm no folder":  {brgemm: "path=absent/b.csv", err: "there is no folder"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(PathVariable, tt.path)
			t.Setenv(LevelVariable, tt.level)
			t.Setenv(BrgemmVariable, tt.brgemm)
			got, err := FromEnv()
			if err != nil || tt.err != "" {
				if err == nil || tt.err == "" || !strings.Contains(err.Error(), tt.err) {
					t.Fatalf("got error %v, want %q", err, tt.err)
				}
				return
			}
			if diff := cmp.Diff(tt.want, *got); diff != "" {
				t.Errorf("FromEnv (-want +got):\n%s", diff)
			}
		})
	}
}

func TestCheckNil(t *testing.T) {
	if err := (*Config)(nil).Check(); !errors.Is(err, ErrNotSet) {
		t.Errorf("got %v, want ErrNotSet", err)
	}
}

func TestStatisticsFile(t *testing.T) {
	for _, tt := range []struct{ path, model, want string }{
		{"", "m", ""},
		{Stdout, "m", ""},
		{"out/mem.csv", "Model0", "out/mem_Model0.csv"},
		{"mem.csv", "../a\\b:c\n模型", "mem_.._a_b_c_模型.csv"},
		{"mem.csv", strings.Repeat("x", 999), "mem_" + strings.Repeat("x", 128) + ".csv"},
	} {
		if got := (&Config{StatisticsPath: tt.path}).StatisticsFile(tt.model); got != tt.want {
			t.Errorf("path %q, model %q: got %q, want %q", tt.path, tt.model, got, tt.want)
		}
	}
}
