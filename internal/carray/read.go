// Package carray reads and writes a model as an array of bytes in C source, which is how firmware holds it.
package carray

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxSource = 512 << 20 // bytes of text
	maxModel  = 80 << 20  // bytes in a model that is written, so that its text can be read back
	maxModels = 1024      // in one file
	maxName   = 256       // a longer name is cut short
)

// Array is an array that holds a model.
type Array struct {
	Name       string
	Data       []byte
	IsWritable bool // it is not const, so a board keeps it in RAM
	// ArenaBytes is the size of arena that the source declares for the model, as [Write] does, or 0.
	ArenaBytes int64
}

// signs finds the start of a list of bytes, or the declaration of an array of them.
var signs = regexp.MustCompile(`(0[xX][[:xdigit:]]{1,2}\s*,\s*){8}|\b(char|u?int8_t)\s+(const\s+)?\w+\s*\[`)

// Sniff reports whether data is text in which an array of bytes starts early.
func Sniff(data []byte) bool {
	const enough = 16 << 10 // to pass a licence and some macros
	head := decode(data[:min(len(data), enough)])
	return bytes.IndexByte(head, 0) < 0 && signs.Match(head)
}

// decode returns text without its byte order mark, as UTF-8. A redirection in PowerShell writes UTF-16.
func decode(text []byte) []byte {
	if len(text) == 0 || text[0] < 0x80 { // there is no mark, so save the copy
		return text
	}
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), text) // it replaces what is invalid
	return decoded
}

// Read returns the arrays whose first bytes pass isModel, of which there is at least one.
// It does not run the preprocessor, and so reads both sides of an #if.
func Read(source []byte, isModel func(data []byte) bool) ([]Array, error) {
	if len(source) > maxSource {
		return nil, fmt.Errorf("the source is over %d MiB, which is the limit; give the model as a .tflite file", maxSource>>20)
	}
	r := &reader{scanner: scanner{source: decode(source)}, isModel: isModel, constants: map[string]int64{}}
	if err := r.read(); err != nil {
		return nil, err
	}
	if len(r.models) == 0 {
		return nil, r.whyNone()
	}
	for i, model := range r.models {
		if err := r.checkLength(model); err != nil {
			return nil, err
		}
		r.models[i].ArenaBytes = max(r.constants[model.Name+"_arena_size"], 0)
	}
	return r.models, nil
}

type reader struct {
	scanner
	isModel   func([]byte) bool
	models    []Array
	constants map[string]int64 // the integers that may give an array's length; ambiguous if defined twice

	// For the message if there is no model:
	declared string // the first array that is only declared
	rejected rejection
}

// A rejection says why an array is no model.
type rejection struct {
	length int
	at     token
	why    string
}

const ambiguous = -1

// A declaration is what has been read of a statement, up to its initialiser.
type declaration struct {
	name    string
	isConst bool
	isArray bool  // brackets follow the name
	size    int64 // the number in them, or 0
	depth   int   // of parentheses, which hold attributes
}

func (r *reader) read() error {
	// From standard input, xxd -i writes only the list.
	if r.peek().kind == number {
		return r.list(declaration{name: "model", isConst: true}, false)
	}
	var d declaration
	for t := r.next(); t.kind != end; t = r.next() {
		var err error
		switch {
		case t.is('('):
			d.depth++
		case t.is(')'):
			d.depth--
		case t.kind == word && (string(t.text) == "const" || string(t.text) == "constexpr"):
			d.isConst = true
		case t.kind == word && d.depth == 0 && !d.isArray && !r.peek().is('('):
			d.name = string(t.text[:min(len(t.text), maxName)])
		case t.is('[') && d.depth == 0 && d.name != "":
			d.isArray = true
			d.size = r.bound()
		case t.is('='):
			err = r.initialiser(d)
		case t.is('{'):
			err = r.braces(d)
			d = declaration{isConst: d.isConst}
		case t.is(',') && d.depth == 0:
			d = declaration{isConst: d.isConst}
		case t.is(';') || t.is('}'):
			if d.isArray && r.declared == "" {
				r.declared = d.name
			}
			d = declaration{}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// bound returns the number between brackets, or 0 if they hold anything else.
func (r *reader) bound() int64 {
	ahead := r.scanner
	size, ok := integer(ahead.next())
	if !ok || !ahead.next().is(']') {
		return 0
	}
	return size
}

// initialiser reads what follows an equals sign, unless that is in braces.
func (r *reader) initialiser(d declaration) error {
	first := r.peek()
	if first.kind == quoted {
		return r.strings(d)
	}
	value, ok := integer(first)
	if !ok {
		return nil
	}
	r.next()
	_, again := r.constants[d.name]
	after := r.peek()
	isExpression := !after.is(';') && !after.is(',') && !after.is('}')
	if again || isExpression {
		value = ambiguous
	}
	if isLengthName(d.name) && len(r.constants) < maxModels {
		r.constants[d.name] = value
	}
	return nil
}

// braces reads a list of bytes, if one starts here. Other braces are those of a namespace, a function or the like.
func (r *reader) braces(d declaration) error {
	if r.peek().is('{') { // std::array takes two
		r.next()
	}
	first := r.peek()
	if first.kind == directive && d.isArray && bytes.Contains(first.text, []byte("include")) {
		r.reject(0, first, "array %s takes its bytes from another file; name that file", d.name)
	}
	if first.kind == number || first.kind == quoted || first.is('-') || first.is('(') {
		return r.list(d, true)
	}
	return nil
}

// list reads bytes between commas, up to a closing brace or, if there was no opening one, the end.
func (r *reader) list(d declaration, inBraces bool) error {
	var data []byte
	first := r.peek()
	isLast := func(t token) bool { return t.is('}') || t.kind == end && !inBraces }
	for t := r.next(); !isLast(t); t = r.next() {
		value, last, ok := r.element(t)
		if !ok {
			return r.broken(d, data, last, "a byte")
		}
		data = append(data, value)
		if isLast(r.peek()) {
			continue
		}
		if t = r.next(); !t.is(',') {
			return r.broken(d, data, t, "a comma")
		}
	}
	return r.add(d, data, first)
}

// strings reads string literals that follow one another.
func (r *reader) strings(d declaration) error {
	var data []byte
	first := r.peek()
	for r.peek().kind == quoted {
		t := r.next()
		var ok bool
		if data, ok = appendUnquoted(data, t.text); !ok {
			return r.broken(d, data, t, "a string of bytes")
		}
	}
	if d.size == int64(len(data))+1 { // it counts the closing zero
		d.size--
	}
	return r.add(d, data, first)
}

// broken handles an array that has t where something else should be. That is an error only if it began as a model.
func (r *reader) broken(d declaration, data []byte, t token, wanted string) error {
	why := fmt.Sprintf("array %s has %.20q where %s should be", d.name, t.text, wanted)
	if t.kind == end {
		why = "the file ends inside array " + d.name
	}
	why += "; convert the model again with xxd -i"
	if r.isModel(data) {
		return r.errorAt(t, "%s", why)
	}
	r.reject(len(data), t, "%s", why)
	return nil
}

func (r *reader) add(d declaration, data []byte, first token) error {
	switch {
	case !r.isModel(data):
		const format = "array %s holds %d bytes, but they are not a TFLite model; convert a .tflite file with xxd -i"
		r.reject(len(data), first, format, d.name, len(data))
	case d.size != 0 && d.size != int64(len(data)):
		const format = "array %s is declared with %d bytes but holds %d; convert the model again"
		return r.errorAt(first, format, d.name, d.size, len(data))
	case slices.ContainsFunc(r.models, func(a Array) bool { return a.Name == d.name }):
		const format = "a second model is named %s, and there is no telling which one a build takes; remove or rename one"
		return r.errorAt(first, format, d.name)
	case len(r.models) == maxModels:
		return fmt.Errorf("the file holds more than %d models; put one in a file of its own", maxModels)
	default:
		r.models = append(r.models, Array{Name: d.name, Data: data, IsWritable: !d.isConst})
	}
	return nil
}

// reject notes an array that is no model. The longest is the likeliest to have been meant as one.
func (r *reader) reject(length int, at token, format string, args ...any) {
	if r.rejected.why == "" || length > r.rejected.length {
		r.rejected = rejection{length: length, at: at, why: fmt.Sprintf(format, args...)}
	}
}

// isEON reports whether Edge Impulse's EON compiler wrote the source, or its header. That has a table of
// operators in place of the model, and no interpreter.
func isEON(source []byte) bool {
	has := func(text string) bool { return bytes.Contains(source, []byte(text)) }
	return has("edge-impulse-sdk/") && (has("used_operators_e") || has("_GEN_H"))
}

func (r *reader) whyNone() error {
	switch {
	case isEON(r.source):
		return errors.New("it is code from Edge Impulse's EON compiler, which holds no model; " +
			"export the .tflite file from the project's dashboard, and give that")
	case r.rejected.why != "":
		return r.errorAt(r.rejected.at, "%s", r.rejected.why)
	case r.declared != "":
		return fmt.Errorf("it only declares the array %s; name the .c or .cc file that defines it", r.declared)
	}
	return errors.New("the C source has no array of bytes; convert a .tflite file with xxd -i")
}

// lengthSuffixes are what converters add to an array's name, to name its length.
var lengthSuffixes = []string{"_len", "_size", "_length"}

func isLengthName(name string) bool {
	for _, suffix := range lengthSuffixes {
		if strings.HasSuffix(name, suffix) {
			return true
		}
	}
	return false
}

// checkLength notices lines that were lost or doubled, which would move everything after them.
func (r *reader) checkLength(a Array) error {
	for _, suffix := range lengthSuffixes {
		stated, ok := r.constants[a.Name+suffix]
		if ok && stated != ambiguous && stated != int64(len(a.Data)) {
			const format = "array %s holds %d bytes, but %s says %d; convert the model again, or correct the length"
			return fmt.Errorf(format, a.Name, len(a.Data), a.Name+suffix, stated)
		}
	}
	return nil
}
