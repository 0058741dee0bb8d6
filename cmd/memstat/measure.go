package main

import (
	"encoding/json"
	"errors"

	"github.com/spf13/cobra"

	"github.com/memstat/memstat"
)

// measureCommand lists measure in the help. The Python package's command takes the word before this one sees it.
func measureCommand() *cobra.Command {
	const short = "Run the real runtime, and print its peak beside the estimate"
	return &cobra.Command{
		Use:                "measure FILE...",
		Short:              short,
		Long:               short + ". It is part of the Python package: see python -m memstat measure --help.",
		DisableFlagParsing: true,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("measure runs the runtime in Python: install the wheel or the clone with pip, and use python -m memstat measure")
		},
	}
}

// workloadCommand tells the Python package what to measure, so that sizes, traffic and settings are read in one place.
func (a *app) workloadCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "workload FILE...", Short: "List the requests that a measurement serves, as JSON", Hidden: true}
	requests := cmd.Flags().Int("requests", 30, "draw `N` requests from a mix of sizes")
	seed := cmd.Flags().Uint64("seed", 0, "draw them with the seed `N`")
	a.addModelFlags(cmd)
	return a.command(cmd, func(cmd *cobra.Command, files []string) error {
		return a.withModels(files, func(models []*memstat.Model) error {
			workloads, err := memstat.Workloads(cmd.Context(), models, a.options, *requests, *seed)
			if err != nil {
				return err
			}
			return json.NewEncoder(a.stdout).Encode(map[string]any{"models": workloads})
		})
	})
}
