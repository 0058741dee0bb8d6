package carray

import (
	"bufio"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"text/template"
)

var (
	headerExtensions = []string{".h", ".hh", ".hpp"}
	// Extensions are those of C and C++ source.
	Extensions = slices.Concat(headerExtensions, []string{".c", ".cc", ".cpp", ".cxx"})
)

// File is a model to write as source.
type File struct {
	Name       string // the file's name, from which come the array's name and whether it is a header
	Data       []byte
	ArenaBytes int64
	Settings   string // what the arena's size holds for
}

// A header gives the sizes as enumerators, which can size an array in C as well as in C++.
// In other files, the declarations give the constants external linkage in C++ too.
var text = template.Must(template.New("").Parse(`{{define "before" -}}
/* A TFLite model with a memory plan inside, written by memstat.
   The arena's size is for {{.Settings}}. */
{{if .IsHeader -}}
#ifndef {{.Macro}}_INCLUDED
#define {{.Macro}}_INCLUDED

enum { {{.Symbol}}_len = {{len .Data}} };
enum { {{.Symbol}}_arena_size = {{.ArenaBytes}} };
{{else}}
extern const unsigned char {{.Symbol}}[];
extern const unsigned int {{.Symbol}}_len;
extern const unsigned int {{.Symbol}}_arena_size;

const unsigned int {{.Symbol}}_len = {{len .Data}};
const unsigned int {{.Symbol}}_arena_size = {{.ArenaBytes}};
{{end}}
#if defined(__GNUC__)
__attribute__((aligned(16), unused))
#elif defined(__cplusplus)
alignas(16)
#else
_Alignas(16)
#endif
{{if .IsHeader}}static {{end}}const unsigned char {{.Symbol}}[] = {
{{- end}}{{define "after"}}
};
{{if .IsHeader}}
#endif
{{end}}{{end}}`))

// Write writes source that compiles as C and as C++.
func Write(w io.Writer, f File) error {
	if len(f.Data) > maxModel {
		return fmt.Errorf("a model of over %d MiB is not written as source; write a .tflite file", maxModel>>20)
	}
	fields := struct {
		File
		Symbol, Macro string
		IsHeader      bool
	}{
		File:     f,
		Symbol:   symbol(f.Name),
		Macro:    strings.ToUpper(symbol(f.Name)),
		IsHeader: slices.Contains(headerExtensions, strings.ToLower(filepath.Ext(f.Name))),
	}
	out := bufio.NewWriter(w) // it keeps the first error for Flush
	if err := text.ExecuteTemplate(out, "before", fields); err != nil {
		return err
	}
	const perLine, digits = 12, "0123456789abcdef"
	for i, b := range f.Data {
		if i%perLine == 0 {
			out.WriteString("\n ")
		}
		out.Write(append(out.AvailableBuffer(), ' ', '0', 'x', digits[b>>4], digits[b&15], ','))
	}
	if err := text.ExecuteTemplate(out, "after", fields); err != nil {
		return err
	}
	return out.Flush()
}

var notInNames = regexp.MustCompile(`[^A-Za-z0-9]+`)

// symbol returns the array's name: for model.h it is model_tflite, as xxd -i names the array of model.tflite.
func symbol(path string) string {
	stem := strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
	name := strings.Trim(notInNames.ReplaceAllString(stem, "_"), "_")
	if name == "" || isDigit(name[0]) {
		name = strings.TrimSuffix("model_"+name, "_")
	}
	return strings.TrimSuffix(name, "_tflite") + "_tflite"
}
