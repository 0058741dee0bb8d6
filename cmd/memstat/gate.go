package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/stats"
)

// gates are the limits that a report is held to. Each is nil unless its flag was given.
type gates struct{ budget, ram, flash *int64 }

func addGateFlags(cmd *cobra.Command) *gates {
	g := &gates{}
	sizeFlag(cmd, &g.ram, "ram", "exit with 1 if the RAM limit, or the arena to declare, is more than `SIZE`")
	sizeFlag(cmd, &g.flash, "flash", "exit with 1 if the model's files are more than `SIZE`")
	sizeFlag(cmd, &g.budget, "budget", "exit with 1 if the total of tensors and weights is more than `SIZE`")
	return g
}

var errSaveAgain = errors.New("an earlier release saved this report, or it is a dump; save the report again")

// check makes sure that a report has the figures to be gated.
func (g *gates) check(r *stats.Report) error {
	if g.ram != nil && r.RAM == nil {
		return fmt.Errorf("there is no RAM for --ram to gate on: %w", errSaveAgain)
	}
	if g.flash != nil && r.Format == string(graph.Lifetimes) {
		return errors.New("a lifetime list has no model file for --flash to gate on")
	}
	if g.flash != nil && r.FileBytes == nil {
		return fmt.Errorf("there is no file size for --flash to gate on: %w", errSaveAgain)
	}
	return nil
}

// applyGates records the limits in a report, and returns the answer unless it is yes. A no comes before a doubt.
func (a *app) applyGates(g *gates, r *stats.Report) error {
	var answers []error
	if g.budget != nil {
		within := r.SetBudget(*g.budget)
		a.warnIfRAMDisagrees("--budget", within, *g.budget, r.RAM)
		if !within {
			answers = append(answers, overBy("over the budget", r.TotalBytes, r.Budget))
		}
	}
	if g.flash != nil {
		r.FlashBudget = stats.NewBudget(*g.flash, *r.FileBytes)
		if r.FlashBudget.Exceeded() {
			answers = append(answers, overBy("over the flash", *r.FileBytes, r.FlashBudget))
		}
	}
	if g.ram != nil {
		r.RAMBudget = stats.NewBudget(*g.ram, r.RAM.LimitBytes)
		answers = append(answers, cmp.Or(rejection(&r.Header, r.Loads), ramAnswer(r.RAM, r.RAMBudget)))
	}
	return cmp.Or(answers...)
}

// rejection is the answer for a model that its runtime would not load, and otherwise nil.
func rejection(r *stats.Header, loads *bool) error {
	if loads == nil || *loads {
		return nil
	}
	why := "the runtime would not load the model"
	if len(r.Warnings) > 0 {
		why += ": " + r.Warnings[0]
	}
	return answerNo(why)
}

// ramAnswer returns nil if RAM is known to be within its budget.
func ramAnswer(ram *stats.RAM, b *stats.Budget) error {
	if b.Exceeded() {
		return overBy("over the RAM", ram.LimitBytes, b)
	}
	if len(ram.NotCounted) > 0 {
		return fmt.Errorf("cannot tell if it fits: the RAM leaves out %s; measure that on the device",
			strings.Join(ram.NotCounted, " and "))
	}
	return nil
}

// warnIfRAMDisagrees warns where a gate on tensors alone gives another verdict than --ram would, at the same size.
func (a *app) warnIfRAMDisagrees(flag string, passed bool, allowed int64, ram *stats.RAM) {
	if ram == nil || passed == (ram.LimitBytes <= allowed) {
		return
	}
	verdict := "passes, but the runtime needs"
	if !passed {
		verdict = "fails, but the runtime needs only"
	}
	a.warn("warning: %s %s %s of RAM; gate on that with --ram", flag, verdict, bytesize.Full(ram.LimitBytes))
}

// requireTarget refuses a gate on the RAM of a file that no one runtime owns, unless the runtime is named.
func (s *session) requireTarget(ctx context.Context) error {
	if s.options.Target != "" || s.model.Format() != string(graph.ONNX) {
		return nil
	}
	var choices []string
	for _, name := range s.readers() {
		choice := "--target " + name
		if other, err := s.onTarget(ctx, name); err == nil {
			choice += " (" + bytesize.Format(other.RAM.Bytes) + ")"
		}
		choices = append(choices, choice)
	}
	const why = "an ONNX file runs on several runtimes, so a gate on its RAM needs one"
	return fmt.Errorf("%s: add %s", why, target.Or(choices))
}

func overBy(what string, needed int64, b *stats.Budget) answerNo {
	return answerNo(fmt.Sprintf("%s: needed %d bytes, allowed %d, excess %d (%s)",
		what, needed, b.AllowedBytes, b.ExcessBytes, bytesize.Format(b.ExcessBytes)))
}
