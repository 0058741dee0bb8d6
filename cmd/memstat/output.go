package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/memstat/memstat/dump"
	"github.com/memstat/memstat/internal/atomicfile"
	"github.com/memstat/memstat/internal/load"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/stats"
)

// output is where a result goes.
type output struct {
	path       string    // "" for standard output
	planPath   string    // plan's -o, which takes the offsets and not the summary
	also       []further // files that take the same result
	inputs     []string  // that no output may replace
	formatName string    // "" unless --format was given
	format     dump.Format
	printed    bool // a result has gone to standard output
	dumped     bool // some model has been compiled, so there is a dump if one is wanted
}

// further is a file of --also.
type further struct {
	path   string
	format dump.Format
}

// writesPage reports whether the result goes anywhere as HTML.
func (a *app) writesPage() bool {
	return a.format.Name == "html" || slices.ContainsFunc(a.also, func(f further) bool { return f.format.Name == "html" })
}

// addAlso takes a further file for the result.
func (a *app) addAlso(path string) error {
	for _, format := range dump.Formats() {
		if format.Name != "pprof" && strings.EqualFold(format.Extension, filepath.Ext(path)) {
			a.also = append(a.also, further{path, format})
			return nil
		}
	}
	return errors.New("its name must end in .txt, .json, .csv, .md or .html")
}

var (
	errInterrupted = errors.New("interrupted")
	errOverInput   = errors.New("it is an input; choose another name")
)

// chooseFormat takes the format from --format, or else from the extension of -o.
func (a *app) chooseFormat(allowed []string) error {
	if a.path == "-" {
		a.path = ""
	}
	isAsked := func(f dump.Format) bool {
		return f.Name == a.formatName || a.formatName == "" && strings.EqualFold(f.Extension, filepath.Ext(a.path))
	}
	formats := slices.DeleteFunc(dump.Formats(), func(f dump.Format) bool { return !slices.Contains(allowed, f.Name) })
	i := slices.IndexFunc(formats, isAsked)
	var written []string
	for _, format := range formats {
		written = append(written, format.Extension)
	}
	if err := checkExtension(a.path, written...); err != nil {
		return err
	}
	a.format = formats[max(i, 0)]
	if a.format.Name == "pprof" && a.path == "" && a.stdoutIsTerminal {
		return errors.New("the pprof format is binary: add -o FILE.pprof")
	}
	return nil
}

// otherKinds are the extensions of files that no command writes: weights, other models, and documents.
var otherKinds = strings.Fields(".bin .data .onnx_data .ptd .ort .pb .pt .pth .h5 .keras .gguf .safetensors .npy .npz " +
	".pdf .xlsx .xls .ods .docx .png .svg .jpg .htm .py .go")

// checkExtension refuses a file whose name promises a kind of content other than those that may be written.
func checkExtension(path string, written ...string) error {
	extension := strings.ToLower(filepath.Ext(path))
	isModel := slices.Contains(load.Extensions(), extension)
	isResult := slices.ContainsFunc(dump.Formats(), func(f dump.Format) bool { return f.Extension == extension })
	if slices.Contains(written, extension) || !isModel && !isResult && !slices.Contains(otherKinds, extension) {
		return nil
	}
	kinds := target.Or(slices.Compact(slices.Sorted(slices.Values(written))))
	err := fmt.Errorf("cannot write %s, as this output can only be %s", path, kinds)
	if isModel {
		err = fmt.Errorf("%w; memstat shrink and memstat plan write a copy of a model, in its own format", err)
	}
	return err
}

func (a *app) outputs() []string {
	paths := []string{a.path, a.planPath, a.tracePath}
	for _, f := range a.also {
		paths = append(paths, f.path)
	}
	return slices.DeleteFunc(paths, func(path string) bool { return path == "" })
}

// checkOutputs finds now what would make a write fail after all the work, or make one undo another.
// The dump's file, which may be "", has the model's name in its own, so it is known only once the model is open.
func (a *app) checkOutputs(dumpPath string) error {
	paths := append(a.outputs(), dumpPath)
	replaced := map[string]bool{}
	for _, path := range paths {
		if path == "" {
			continue
		}
		if err := atomicfile.Check(path); err != nil {
			return err
		}
		real := atomicfile.Replaced(path)
		if real != "" && (replaced[real] || a.options.Debug.BrgemmPath != "" && sameFile(path, a.options.Debug.BrgemmPath)) {
			return fmt.Errorf("cannot write two outputs to %s; give each a name of its own", path)
		}
		replaced[real] = true
	}
	return a.checkNotInputs(dumpPath)
}

// protect refuses to go on if an output would replace one of these inputs.
func (a *app) protect(inputs ...string) error {
	a.inputs = append(a.inputs, inputs...)
	return a.checkNotInputs(append(a.outputs(), a.options.Debug.BrgemmPath)...)
}

func (a *app) checkNotInputs(outputs ...string) error {
	for _, path := range outputs {
		if path != "" && slices.ContainsFunc(a.inputs, func(input string) bool { return sameFile(path, input) }) {
			return fmt.Errorf("cannot write %s: %w", path, errOverInput)
		}
	}
	return nil
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	if errA == nil && errB == nil {
		return infoA.Mode().IsRegular() && os.SameFile(infoA, infoB)
	}
	a, errA = filepath.Abs(a)
	b, errB = filepath.Abs(b)
	return errA == nil && errB == nil && a == b
}

// print writes results one after another, where and as the flags say.
func (a *app) print(results ...stats.Result) error {
	for _, f := range a.also {
		if err := writeFile(f.path, writer(f.format, results)); err != nil {
			return err
		}
	}
	write := writer(a.format, results)
	if a.dumpReplace && a.dumped {
		if _, isReport := results[0].(*stats.Report); !isReport {
			a.warn("OpenVINO's dump takes the place of this command's table; add --format table to see that instead")
		}
		a.warnNotes(results...)
		return nil
	}
	if !slices.Contains([]string{"table", "markdown", "json", "baseline", "html"}, a.format.Name) {
		a.warnNotes(results...)
	}
	if a.path != "" {
		return writeFile(a.path, write)
	}
	a.printed = true
	return write(a.stdout)
}

// writer returns the function that writes results in a format.
func writer(format dump.Format, results []stats.Result) func(io.Writer) error {
	return func(w io.Writer) error {
		for i, r := range results {
			if i > 0 {
				fmt.Fprintln(w)
			}
			if err := format.Write(w, r); err != nil {
				return err
			}
		}
		return nil
	}
}

// answer prints a result, and returns what its gate says unless that is yes.
func (a *app) answer(result stats.Result) error {
	return cmp.Or(a.print(result), refusalOf(result.Head().Gate))
}

// warnNotes prints the notes of results whose format has no place for them.
func (a *app) warnNotes(results ...stats.Result) {
	for _, r := range results {
		for _, note := range r.Head().Notes {
			a.warn("note: %s", note)
		}
	}
}

// interruptible returns a context that Ctrl-C ends. Outside one, Ctrl-C ends the process at once,
// and so it does when pressed again after the work has had some seconds to stop.
func interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, func() { time.AfterFunc(3*time.Second, stop) })
	return ctx, stop
}

// writeFile writes a file whole or not at all, even if Ctrl-C comes meanwhile.
func writeFile(path string, write func(io.Writer) error) error {
	return writeFiles(atomicfile.File{Path: path, Write: write})
}

// writeFiles is writeFile for files that belong together.
func writeFiles(files ...atomicfile.File) error {
	ctx := context.Background()
	if atomicfile.Replaced(files[0].Path) != "" { // opening a pipe may wait for ever
		var stop context.CancelFunc
		ctx, stop = interruptible(ctx)
		defer stop()
	}
	for i, f := range files {
		files[i].Write = func(w io.Writer) error {
			err := f.Write(w)
			if ctx.Err() != nil {
				return fmt.Errorf("%w: %s was not written", errInterrupted, files[0].Path)
			}
			return err
		}
	}
	return atomicfile.WriteAll(files...)
}

// checkedWriter keeps the first error, as cobra drops those of help and completion.
type checkedWriter struct {
	io.Writer
	err error
}

func (w *checkedWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	if err != nil && w.err == nil {
		w.err = fmt.Errorf("cannot write the result: %w", cmp.Or(errors.Unwrap(err), err))
	}
	return n, err
}
