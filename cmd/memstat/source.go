package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/memstat/memstat"
	"github.com/memstat/memstat/internal/atomicfile"
	"github.com/memstat/memstat/internal/carray"
)

// sourceFlags say how a command writes a model as C source, if its output's name asks for that.
type sourceFlags struct{ symbol, section string }

func (s *sourceFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.symbol, "symbol", "", "in C source, the array's `NAME` (default from the file's: model_tflite)")
	cmd.Flags().StringVar(&s.section, "section", "", "in C source, put the array in the linker's section `NAME`")
}

func isSource(path string) bool {
	return slices.Contains(carray.Extensions, strings.ToLower(filepath.Ext(path)))
}

// checkSource finds now what would keep writeOutput from writing source. The model must be open.
func (a *app) checkSource(path string, flags sourceFlags) error {
	if !isSource(path) {
		if flags != (sourceFlags{}) {
			return errors.New("--symbol and --section are for C source: add -o FILE.cc or -o FILE.h")
		}
		return nil
	}
	if err := (carray.File{Symbol: flags.symbol, Section: flags.section}).Check(); err != nil || carray.IsHeader(path) {
		return err
	}
	header := carray.HeaderOf(path)
	if err := a.checkNotInputs(header); err != nil {
		return fmt.Errorf("%s goes with a header: %w", path, err)
	}
	if real := atomicfile.Replaced(header); real != "" && real == atomicfile.Replaced(path) {
		return fmt.Errorf("%s and its header %s are one file; choose another name", path, header)
	}
	return nil
}

// writeOutput writes a file whole or not at all. If its name is that of C source, write must give a TFLite model,
// which goes in as an array, with a header beside it. It returns what the user should know of that header.
func (a *app) writeOutput(ctx context.Context, path string, flags sourceFlags, write func(io.Writer) error) (notes []string, _ error) {
	if !isSource(path) {
		return nil, writeFile(path, write)
	}
	var data bytes.Buffer
	if err := write(&data); err != nil {
		return nil, err
	}
	model, err := memstat.OpenBytes(path, data.Bytes())
	if err != nil {
		return nil, err
	}
	defer model.Close()
	options := memstat.SourceOptions{Name: path, Symbol: flags.symbol, Section: flags.section, Settings: a.options.Settings}
	source, err := model.Source(context.WithoutCancel(ctx), options) // the search may have used up its time
	if err != nil {
		return nil, err
	}

	files := []atomicfile.File{{Path: path, Write: source.Write}}
	switch header := carray.HeaderOf(path); {
	case carray.IsHeader(path):
	case isUsersOwn(header):
		const format = "%s is not memstat's, so it stays as it is. Move it away to get a header with the sizes and the resolver."
		notes = append(notes, fmt.Sprintf(format, header))
	default:
		files = append(files, atomicfile.File{Path: header, Write: source.WriteHeader})
		notes = append(notes, fmt.Sprintf("Its header, with the arena's size and the resolver, is %s.", header))
	}
	return notes, writeFiles(files...)
}

// isUsersOwn reports whether something lies at a header's path that memstat did not write.
func isUsersOwn(header string) bool {
	info, err := os.Stat(header)
	if errors.Is(err, fs.ErrNotExist) {
		return false
	}
	if err != nil || !info.Mode().IsRegular() {
		return true
	}
	f, err := os.Open(header)
	if err != nil {
		return true
	}
	defer f.Close()
	return info.Size() > 0 && !carray.IsWritten(f)
}
