package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/memstat/memstat"
)

func (a *app) fitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fit FILE",
		Short: "Find the largest batch or context that fits in some RAM",
		Example: `  memstat fit llm.onnx --target onnxruntime --ram 2GiB --solve context
  memstat fit llm.xml --ram 8GiB --solve context --chunk 256
  memstat fit model.onnx --target onnxruntime --ram 2GiB --solve batch --dim seq=128
  memstat fit model.xml --ram 1GiB --solve n --shape input=n,3,224,224`,
	}
	var solve memstat.Solve
	f := cmd.Flags()
	a.option(cmd, "ram", "the most that the RAM's limit may be, as a `SIZE` (required)")
	f.StringVar(&solve.Dim, "solve", "", "the dimension `DIM` to make as large as possible, or context (required)")
	f.Int64Var(&solve.Chunk, "chunk", 0, "with --solve context, the prompt goes in `N` tokens at a time, not whole")
	a.addModelFlags(cmd)
	return a.command(cmd, func(cmd *cobra.Command, files []string) error {
		switch chunked := f.Changed("chunk"); {
		case a.options.RAM == nil || solve.Dim == "":
			return usageError{cmd, errors.New("fit needs a RAM and a dimension, as in --ram 8GiB --solve batch")}
		case chunked && solve.Chunk < 1:
			return usageError{cmd, errors.New("--chunk must be at least 1")}
		case chunked && solve.Dim != memstat.Context:
			return usageError{cmd, errors.New("--chunk needs --solve context")}
		}
		return a.withModel(files[0], func(m *memstat.Model) error {
			done := a.searching("the largest size")
			fit, err := m.Fit(cmd.Context(), a.options, solve)
			done()
			if err != nil {
				return err
			}
			a.dumped = true
			return a.answer(fit)
		})
	})
}
