package carray

import (
	"bufio"
	"bytes"
	"cmp"
	_ "embed"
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
	Name    string // the file's name, which says whether it is a header
	Symbol  string // the array's name, which starts all the others; by default it comes from the file's
	Section string // the linker's section for the array, if not the compiler's choice

	Data       []byte
	ArenaBytes int64
	Settings   string // what the arena's size holds for
	Firmware
}

// Firmware is what a program needs to know to run a model, beyond its bytes and its arena's size.
type Firmware struct {
	Resolver  []string // the methods of MicroMutableOpResolver that register its operators
	Variables int      // how many resource variables it has
	// Builds tell kernel libraries apart, if the model is for only one. The first that matches counts.
	Builds []Build
}

// A Build is a kind of firmware that the preprocessor can recognize.
type Build struct {
	Condition string // of an #if
	Refusal   string // why the model is not for it, or "" if it is
}

//go:embed source.tmpl
var templates string

var text = template.Must(template.New("").Parse(templates))

// IsHeader reports whether a file's name is that of a header.
func IsHeader(name string) bool {
	return slices.Contains(headerExtensions, strings.ToLower(filepath.Ext(name)))
}

// HeaderOf returns the name of the header that goes with a source file.
func HeaderOf(name string) string { return strings.TrimSuffix(name, filepath.Ext(name)) + ".h" }

// IsWritten reports whether this package wrote a file, by its first line.
func IsWritten(file io.Reader) bool {
	line, _ := bufio.NewReader(file).ReadSlice('\n') // what cannot be read does not match
	return bytes.HasPrefix(line, []byte("/* A TFLite model")) && bytes.Contains(line, []byte("written by memstat"))
}

var (
	identifier  = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,199}$`)
	sectionName = regexp.MustCompile(`^[A-Za-z0-9_.$]{1,200}$`)
)

// Check returns the error that writing f would give.
func (f File) Check() error {
	switch {
	case f.Symbol != "" && !identifier.MatchString(f.Symbol):
		return fmt.Errorf("the symbol %q is no name in C; use up to 200 letters, digits and underscores, "+
			"and do not start with a digit", f.Symbol)
	case f.Section != "" && !sectionName.MatchString(f.Section):
		return fmt.Errorf("the section %q is no name for a linker; give one such as .rodata.model", f.Section)
	case len(f.Data) > maxModel:
		return fmt.Errorf("a model of over %d MiB is not written as source; write a .tflite file", maxModel>>20)
	}
	return nil
}

// fields are what the templates see.
type fields struct {
	File
	Macro    string
	IsHeader bool
}

func (f File) fields() fields {
	f.Symbol = cmp.Or(f.Symbol, symbol(f.Name))
	return fields{File: f, Macro: strings.ToUpper(f.Symbol), IsHeader: IsHeader(f.Name)}
}

// Write writes source that defines the array, and compiles as C and as C++. If it is a header, it has all
// that [WriteHeader] gives too.
func Write(w io.Writer, f File) error {
	if err := f.Check(); err != nil {
		return err
	}
	out := bufio.NewWriter(w) // it keeps the first error for Flush
	if err := text.ExecuteTemplate(out, "before", f.fields()); err != nil {
		return err
	}
	const perLine, digits = 12, "0123456789abcdef"
	for i, b := range f.Data {
		if i%perLine == 0 {
			out.WriteString("\n ")
		}
		out.Write(append(out.AvailableBuffer(), ' ', '0', 'x', digits[b>>4], digits[b&15], ','))
	}
	if err := text.ExecuteTemplate(out, "after", f.fields()); err != nil {
		return err
	}
	return out.Flush()
}

// WriteHeader writes the header of a source file: the array's declaration, the sizes and the resolver.
func WriteHeader(w io.Writer, f File) error {
	if err := f.Check(); err != nil {
		return err
	}
	return text.ExecuteTemplate(w, "header", f.fields())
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
