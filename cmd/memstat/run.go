package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/memstat/memstat"
	"github.com/memstat/memstat/internal/page"
	"github.com/memstat/memstat/stats"
)

// runFlags say what requests to make.
type runFlags struct {
	inputs    map[string]string // the file of each
	outputDir string
	requests  int
	seed      uint64
	dry       bool
}

func (a *app) runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run FILE",
		Short: "Run the model on the planned memory, and compare what was held with the prediction",
		Example: `  memstat run model.onnx --input image=cat.npy --output-dir out
  memstat run model.onnx --dim batch=1 --dim seq=128 --streams 2 --requests 8
  memstat run model.tflite --dry --planner best`,
	}
	r, f := &runFlags{inputs: map[string]string{}}, cmd.Flags()
	f.Var(setter(r.setInput), "input", "read an input, as `NAME=FILE.npy` (repeatable); the others are random")
	f.StringVar(&r.outputDir, "output-dir", "", "write each output of the last request to `DIR`/NAME.npy")
	f.IntVar(&r.requests, "requests", 0, "make `N` requests (default: one for each stream)")
	f.Uint64Var(&r.seed, "seed", 0, "draw the random inputs from seed `N`")
	f.BoolVar(&r.dry, "dry", false, "compute nothing, but check with tags that no tensor is overwritten early")
	a.addModelFlags(cmd)
	return a.command(cmd, func(cmd *cobra.Command, files []string) error {
		switch {
		case r.requests < 1 && f.Changed("requests"):
			return usageError{cmd, errors.New("--requests must be at least 1")}
		case r.dry && r.outputDir != "":
			return usageError{cmd, errors.New("a dry run computes no outputs: leave out --dry or --output-dir")}
		}
		r.requests = cmp.Or(r.requests, a.options.Streams, 1)
		inputs, err := r.readInputs()
		if err = cmp.Or(err, a.protect(slices.Collect(maps.Values(r.inputs))...)); err != nil {
			return err
		}
		return a.withModel(files[0], func(m *memstat.Model) error {
			c, err := m.CompileFor(cmd.Context(), a.options, inputs)
			if err != nil {
				return memstat.Explain(cmd.Context(), err)
			}
			a.dumped = true
			return closing(c, a.runRequests(cmd, c, r, inputs))
		})
	})
}

func (r *runFlags) setInput(text string) error {
	name, path, ok := strings.Cut(text, "=")
	if _, twice := r.inputs[name]; twice {
		return fmt.Errorf("input %q is given twice", name)
	} else if !ok || name == "" || path == "" {
		return errors.New("write a name and a file, such as image=cat.npy")
	}
	r.inputs[name] = path
	return nil
}

func (r *runFlags) readInputs() (map[string]memstat.Tensor, error) {
	inputs := map[string]memstat.Tensor{}
	for _, name := range slices.Sorted(maps.Keys(r.inputs)) {
		file, err := os.ReadFile(r.inputs[name])
		if err == nil {
			inputs[name], err = memstat.DecodeNPY(file)
		}
		if err != nil {
			return nil, fileError(r.inputs[name], err)
		}
	}
	return inputs, nil
}

func (a *app) runRequests(cmd *cobra.Command, c *memstat.Compiled, r *runFlags, inputs map[string]memstat.Tensor) error {
	if r.outputDir != "" {
		if err := os.MkdirAll(r.outputDir, 0o777); err != nil {
			return err
		}
	}
	ctx, stop := interruptible(cmd.Context())
	defer stop()
	line := a.progress(time.Second)
	requests := func(yield func(memstat.Request) bool) {
		for i := 0; i < r.requests && yield(memstat.Request{Inputs: inputs, Seed: r.seed, Dry: r.dry}); i++ {
		}
	}
	result, err := c.Run(ctx, requests, func(response memstat.Response) error {
		done := response.Index + 1
		line.show("%d of %d requests", done, r.requests)
		if r.outputDir == "" || done < r.requests {
			return nil
		}
		return a.writeOutputs(r.outputDir, response.Outputs)
	})
	line.clear()
	switch _, unsound := errors.AsType[*memstat.UnsoundError](err); {
	case unsound:
		return refusal{stats.No, err.Error()}
	case ctx.Err() != nil:
		return errInterrupted
	case err != nil:
		return err
	}
	return a.print(result)
}

// unsafeInName matches what a file's name cannot hold on some system.
var unsafeInName = regexp.MustCompile(`[\x00-\x1f\x7f/\\:*?"<>|]`)

// writeOutputs numbers the names that would be one file, even where letter case is ignored.
func (a *app) writeOutputs(folder string, outputs map[string]memstat.Tensor) error {
	const maxName = 200 // bytes; most file systems allow 255
	names, taken := slices.Sorted(maps.Keys(outputs)), map[string]bool{}
	paths := make([]string, len(names))
	for i, name := range names {
		spelt := page.Printable(name)
		safe := strings.ToValidUTF8(unsafeInName.ReplaceAllString(spelt[:min(len(spelt), maxName)], "_"), "_")
		stem := safe
		for n := 2; taken[strings.ToLower(stem)]; n++ {
			stem = safe + "_" + strconv.Itoa(n)
		}
		taken[strings.ToLower(stem)], paths[i] = true, filepath.Join(folder, stem+".npy")
	}
	if err := a.checkNotInputs(paths...); err != nil {
		return err
	}
	for i, name := range names {
		if err := writeFile(paths[i], outputs[name].WriteNPY); err != nil {
			return fmt.Errorf("output %q: %w", name, err)
		}
	}
	return nil
}
