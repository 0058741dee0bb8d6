package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/memstat/memstat"
	"github.com/memstat/memstat/internal/atomicfile"
	"github.com/memstat/memstat/internal/carray"
)

func (a *app) shrinkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "shrink FILE",
		Short: "Write a copy of the model that takes less RAM on the same runtime",
		Long: `Write a copy of the model that takes less RAM on the same runtime.

The copy computes its largest tensors piece by piece, with standard operators only. It has the
same inputs and outputs, and gives the same results. It is the one with the lowest limit within
the cap on extra work or, with --ram, the cheapest that fits. If none fits or none saves
anything, nothing is written, and the exit status is 1.`,
		Example: `  memstat shrink model.onnx -o small.onnx --target onnxruntime --dim batch=32 --dim seq=256
  memstat shrink unet.onnx -o small.onnx --target openvino --shape input=1x3x512x512 --max-extra-work 45%
  memstat shrink model.tflite -o model.h --also before-and-after.html`,
	}
	var how memstat.ShrinkOptions
	var source sourceFlags
	f := cmd.Flags()
	f.StringVarP(&a.planPath, "output", "o", "", "write the copy to `FILE` (a TFLite model as a C array if .h or .cc)")
	a.option(cmd, "ram", "take the cheapest copy whose limit is within `SIZE`, and exit with 1 if there is none")
	f.Var(setter(func(text string) error {
		match := percentage.FindStringSubmatch(text)
		if match == nil {
			return errors.New("write a percentage, such as 25%")
		}
		percent, err := strconv.ParseFloat(match[1], 64)
		how.MaxExtraWork = &percent
		return err
	}), "max-extra-work", fmt.Sprintf("add at most `PERCENT` to the arithmetic (default %d%%)", memstat.DefaultMaxExtraWork))
	f.BoolVar(&how.LastLogits, "last-logits", false, "in a language model, compute the logits of the last token alone")
	f.BoolVar(&how.Inexact, "inexact", false, "let dynamic quantization take its scales from each item of a batch")
	source.add(cmd)
	a.addModelFlags(cmd)
	return a.command(cmd, func(cmd *cobra.Command, files []string) error {
		if how.Output = a.planPath; how.Output == "" || how.Output == "-" {
			return usageError{cmd, errors.New("the copy needs a file: add -o COPY")}
		}
		if strings.EqualFold(filepath.Ext(how.Output), ".html") {
			return usageError{cmd, errors.New("-o names the copy; for a page with before and after, add --also PAGE.html")}
		}
		return a.withModel(files[0], func(m *memstat.Model) error {
			if extensions, known := copyExtensions[m.Format()]; known {
				if err := checkExtension(how.Output, extensions...); err != nil {
					return usageError{cmd, err}
				}
			}
			if err := a.checkSource(how.Output, source); err != nil {
				return err
			}
			how.Reports = a.writesPage()
			done := a.searching("a smaller copy")
			shrunk, err := m.Shrink(cmd.Context(), a.options, how)
			done()
			if err == nil && shrunk.Files != nil {
				err = a.writeCopy(cmd.Context(), shrunk, source)
			}
			if err != nil {
				return err
			}
			return a.answer(shrunk.Summary)
		})
	}, "html")
}

// copyExtensions are those that a copy of a model of each format may have.
var copyExtensions = map[string][]string{
	"onnx":       {".onnx"},
	"tflite":     append([]string{".tflite", ".lite"}, carray.Extensions...),
	"executorch": {".pte"},
}

// writeCopy writes a copy with all the files that it needs, or none of them.
func (a *app) writeCopy(ctx context.Context, shrunk *memstat.Shrunk, source sourceFlags) error {
	model, beside := shrunk.Files[0], shrunk.Files[1:]
	shrunk.Summary.Output = model.Path
	if len(beside) == 0 {
		notes, err := a.writeOutput(ctx, model.Path, source, model.Write)
		shrunk.Summary.Notes = append(shrunk.Summary.Notes, notes...)
		return err
	}
	if atomicfile.Replaced(model.Path) == "" {
		return fmt.Errorf("cannot write %s, since the copy needs its weights in a file beside it; name a regular file", model.Path)
	}
	files := []atomicfile.File{atomicfile.File(model)}
	for _, f := range beside {
		if err := a.checkNotInputs(f.Path); err != nil {
			return err
		}
		if err := os.MkdirAll(filepath.Dir(f.Path), 0o777); err != nil { // a model may keep its weights in a folder
			return err
		}
		files = append(files, atomicfile.File(f))
	}
	return writeFiles(files...)
}
