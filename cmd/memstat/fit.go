package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/memstat/memstat/internal/llm"
	"github.com/memstat/memstat/query"
	"github.com/memstat/memstat/stats"
)

// contextDim is what --solve takes for the context of a language model.
const contextDim = "context"

func (a *app) fitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fit FILE",
		Short: "Find the largest batch or context that fits a budget",
		Example: `  memstat fit llm.onnx --target onnxruntime --ram 2GiB --solve context
  memstat fit llm.xml --ram 8GiB --solve context --chunk 256
  memstat fit model.onnx --budget 2GiB --solve batch --dim seq=128
  memstat fit model.xml --budget 1GiB --solve n --shape input=n,3,224,224`,
	}
	var total, ram *int64
	sizeFlag(cmd, &ram, "ram", "the most that the RAM's limit may be, as a `SIZE`")
	sizeFlag(cmd, &total, "budget", "the most that the total may be, as a `SIZE`")
	dim := cmd.Flags().String("solve", "", "the dimension `DIM` to make as large as possible, or context (required)")
	chunk := cmd.Flags().Int64("chunk", 0, "with --solve context, the prompt goes in `N` tokens at a time, not whole")
	a.addModelFlags(cmd)
	return a.command(cmd, func(cmd *cobra.Command, files []string) error {
		var budgets []query.Budget
		if ram != nil {
			budgets = append(budgets, query.Budget{Bytes: *ram, RAM: true})
		}
		if total != nil {
			budgets = append(budgets, query.Budget{Bytes: *total})
		}
		switch chunked := cmd.Flags().Changed("chunk"); {
		case budgets == nil || *dim == "":
			return usageError{cmd, errors.New("fit needs a budget and a dimension, as in --ram 8GiB --solve batch")}
		case chunked && *chunk < 1:
			return usageError{cmd, errors.New("--chunk must be at least 1")}
		case chunked && *dim != contextDim:
			return usageError{cmd, errors.New("--chunk needs --solve context")}
		}
		return a.withModel(files[0], func(s *session) error {
			fit, err := s.fitAll(cmd.Context(), *dim, *chunk, budgets)
			if err != nil {
				return err
			}
			if ram != nil {
				err = s.requireTarget(cmd.Context())
			} else if fit.Fits {
				a.warnIfRAMDisagrees("--budget", true, *total, fit.RAM)
			}
			if err != nil {
				return err
			}
			return cmp.Or(a.print(fit), verdictOf(fit))
		})
	})
}

// verdictOf returns the answer of a fit unless it is yes.
func verdictOf(fit *stats.Fit) error {
	budget := stats.NewBudget(fit.BudgetBytes, fit.NeededBytes())
	if !fit.Fits {
		return overBy(fmt.Sprintf("over the budget even at %s=%d", fit.Dim, fit.Smallest()), fit.NeededBytes(), budget)
	}
	if fit.BudgetOn == stats.OnRAM {
		return cmp.Or(rejection(&fit.Header, fit.Loads), ramAnswer(fit.RAM, budget))
	}
	return nil
}

// fitAll returns the fit to the tightest of the budgets. It leaves the model at the
// size that it finds, for the dump at closing.
func (s *session) fitAll(ctx context.Context, dim string, chunk int64, budgets []query.Budget) (*stats.Fit, error) {
	// No other value will supply a size that is missing, so that ends the search.
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	report := func(dims map[string]int64) (*stats.Report, error) {
		err := s.resize(dims, false)
		if lacksSizes(err) {
			giveUp(err)
		}
		if err != nil {
			return nil, err
		}
		return s.withSizes(s.Totals())
	}
	solve := func(budget query.Budget) (*stats.Fit, error) { return query.FitWithin(ctx, report, dim, budget) }
	solved := []string{dim}
	var notes []string
	if dim == contextDim && !s.hasDim(dim) {
		requests, err := requestsOf(s.model.Language(), chunk)
		if err != nil {
			return nil, err
		}
		lengths, unused, err := s.relateLengths()
		if err != nil {
			return nil, err
		}
		if unused.dims != nil {
			notes = append(notes, fmt.Sprintf("Solving for the context sets every length, so %v is not used.", unused))
		}
		solved = lengths.names()
		phase := func(past, tokens int64) (*stats.Report, error) { return report(lengths.dims(past, tokens)) }
		solve = func(budget query.Budget) (*stats.Fit, error) { return query.FitContext(ctx, phase, requests, budget) }
	} else if chunk > 0 {
		return nil, errors.New(`the model has a dimension of its own named "context", so --chunk does not apply`)
	} else {
		s.solving = dim
	}

	var tightest *stats.Fit
	for _, budget := range budgets {
		fit, err := solve(budget)
		if err != nil {
			for _, name := range solved { // so that a hint is tried at small sizes
				s.formulas[name] = "1"
			}
			return nil, cmp.Or(context.Cause(ctx), err)
		}
		if tightest == nil || fit.Value < tightest.Value {
			tightest = fit
		}
	}
	tightest.Notes = append(slices.Clip(tightest.Notes), notes...)
	found := map[string]int64{}
	for _, name := range solved {
		found[name] = tightest.Dims[name]
	}
	return tightest, s.resize(found, false)
}

// hasDim reports whether a dimension is the model's, or one that the user's formulas mention.
func (s *session) hasDim(name string) bool {
	return slices.Contains(s.model.Dims(), name) || s.helpers()[name]
}

// lengthDims names the dimensions that stand for a language model's past and its new tokens. One is "" if it is fixed.
type lengthDims struct{ past, tokens string }

func (l lengthDims) dims(past, tokens int64) map[string]int64 {
	dims := map[string]int64{l.past: past, l.tokens: tokens}
	delete(dims, "")
	return dims
}

func (l lengthDims) names() []string { return slices.Sorted(maps.Keys(l.dims(0, 0))) }

// relateLengths makes every length of a language model a formula of its past and its new tokens.
// It returns the user's own flags for them as unused.
func (s *session) relateLengths() (lengths lengthDims, unused sizeFlags, err error) {
	model := s.model.Language()
	given := s.given()
	isLength := map[string]bool{}
	for _, in := range model.Inputs {
		_, hasShape := given.shapeOf(in)
		for _, a := range in.Axes {
			if a.Role == "" || a.Role == llm.Batch {
				continue
			}
			if hasShape {
				const clash = "--solve context gives %q its shape, so leave out that --shape; --dim batch=N is allowed"
				return lengths, unused, fmt.Errorf(clash, in.Name)
			}
			isLength[a.Dim] = true
		}
	}
	kept := sizeFlags{shapes: given.shapes}
	for _, d := range given.dims {
		if isLength[d.name] {
			unused.dims = append(unused.dims, d)
		} else {
			kept.dims = append(kept.dims, d)
		}
	}
	related, names := relate(model, kept)
	all := kept.then(related)
	s.setFlags(all)

	if _, varies := all.formula(names[llm.Past]); varies {
		lengths.past = names[llm.Past]
	}
	if _, varies := all.formula(names[llm.Tokens]); varies {
		lengths.tokens = names[llm.Tokens]
	}
	return lengths, unused, nil
}
