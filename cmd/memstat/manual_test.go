package main

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/memstat/memstat/internal/corpus"
)

// inCorpus gives the folder of each real model that the manual names.
var inCorpus = map[string]string{
	"bert_base.onnx":              "onnx/",
	"efficientnet_b0_dynamo.onnx": "onnx/",
	"full_mobilenet_v2.pte":       "executorch/",
	"vww_96_int8.tflite":          "tflite/",
	"llama_135m_gqa_int4.onnx":    "onnx/",
}

func readManual(t *testing.T, page string) string {
	text, err := os.ReadFile(filepath.Join("../..", page))
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

// blocks returns the fenced blocks of one language.
func blocks(text, language string) (found []string) {
	for _, m := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(text, -1) {
		found = append(found, strings.ReplaceAll(m[1], "\\\n", ""))
	}
	return found
}

// typed runs a line as a shell would, if it has no quotes.
func typed(t *testing.T, line string) (status int, output string) {
	words := strings.Fields(line)
	if name, value, ok := strings.Cut(words[0], "="); ok {
		t.Setenv(name, value)
		defer os.Unsetenv(name)
		words = words[1:]
	}
	var folders []string // of the corpus, which the manual leaves out
	for i, word := range words {
		if folder, ok := inCorpus[word]; ok {
			words[i] = corpus.Path(t, folder+word)
			folders = append(folders, words[i], word)
		}
	}
	status, stdout, stderr := execute(t.Context(), words[1:]...)
	return status, strings.NewReplacer(folders...).Replace(stdout + stderr)
}

// inEmptyFolder goes on in a folder that holds only the example.
func inEmptyFolder(t *testing.T) {
	folder := t.TempDir()
	if err := os.CopyFS(filepath.Join(folder, "testdata"), os.DirFS(filepath.Dir(example))); err != nil {
		t.Fatal(err)
	}
	t.Chdir(folder)
}

var updateManual = flag.Bool("update", false, "rewrite the figures that the manual shows, and any output that it shows whole")

// figure matches a number, with its unit and the spaces that align it.
var figure = regexp.MustCompile(` *\d[\d,.]*( [KMG]iB| B\b)? *`)

// excerpt returns the lines that a command printed in the place of those that the manual shows, in which "..." stands
// for any lines. Their figures may differ. It returns false if anything else does.
func excerpt(got, shown string) (string, bool) {
	var pattern, template string
	groups := 0
	for line := range strings.Lines(strings.TrimSpace(shown) + "\n") {
		if line == "...\n" {
			pattern += `(?:.*\n)*?`
			template += line
			continue
		}
		words := figure.Split(line, -1)
		for i := range words {
			words[i] = regexp.QuoteMeta(words[i])
		}
		groups++
		pattern += "(" + strings.Join(words, ` *\d[\d,.]*(?: [KMG]iB| B\b)? *`) + ")"
		template += fmt.Sprintf("${%d}", groups)
	}
	whole := regexp.MustCompile("^" + pattern + "$")
	got = strings.TrimSpace(got) + "\n"
	return strings.TrimSpace(whole.ReplaceAllString(got, template)), whole.MatchString(got)
}

func TestManualShowsRealOutput(t *testing.T) {
	for _, page := range []string{"README.md", "docs/recipes.md"} {
		text := readManual(t, page)
		updated := text
		for section := range strings.SplitSeq(text, "\n## ") {
			title, _, _ := strings.Cut(section, "\n")
			t.Run(title, func(t *testing.T) {
				inEmptyFolder(t)
				for _, step := range strings.Split("\n"+strings.Join(blocks(section, "console"), ""), "\n$ ")[1:] {
					line, shown, _ := strings.Cut(step, "\n")
					status, got := typed(t, line)
					shown = strings.TrimSpace(shown)
					part, isAlike := excerpt(got, shown)
					if !strings.Contains(shown, "...") {
						part, isAlike = strings.TrimSpace(got), shown != "" || got == ""
					}
					switch {
					case status != exitBadInput && isAlike && part == shown:
					case status != exitBadInput && isAlike && *updateManual:
						updated = strings.Replace(updated, line+"\n"+shown, line+"\n"+part, 1)
					default:
						t.Errorf("%s gives status %d and\n%s\nThe manual shows\n%s", line, status, got, shown)
					}
				}
			})
		}
		if updated != text {
			if err := os.WriteFile(filepath.Join("../..", page), []byte(updated), 0o644); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestManualsCommandsRun(t *testing.T) {
	var text string
	for _, page := range []string{"README.md", "docs/commands.md", "docs/formats.md", "docs/running.md"} {
		text += strings.ReplaceAll(readManual(t, page), "go run ./cmd/memstat", "memstat")
	}
	inEmptyFolder(t)
	for _, line := range regexp.MustCompile("(?m)^memstat .*example.onnx[^#\n]*").FindAllString(strings.Join(blocks(text, "sh"), ""), -1) {
		if status, output := typed(t, line); status != exitOK {
			t.Errorf("%s gives status %d: %s", line, status, output)
		}
	}
}

func TestManualsProgramRuns(t *testing.T) {
	path := filepath.Join(t.TempDir(), "main.go")
	if err := os.WriteFile(path, []byte(blocks(readManual(t, "docs/recipes.md"), "go")[0]), 0o644); err != nil {
		t.Fatal(err)
	}
	t.Setenv("OV_CPU_MEMORY_STATISTICS_PATH", "cout")
	out, err := exec.Command("go", "run", path).CombinedOutput()
	if err != nil || !strings.HasPrefix(string(out), "conv has 4096 bytes") || !strings.Contains(string(out), "Total size: 5120 bytes") {
		t.Errorf("%v: %s", err, out)
	}
}
