package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/memstat/memstat"
	"github.com/memstat/memstat/internal/page"
	"github.com/memstat/memstat/stats"
)

// usageError is a mistake in a command's flags or arguments.
type usageError struct {
	cmd *cobra.Command
	error
}

// A refusal is the error of a command that worked, and whose answer is not yes.
type refusal stats.Decision

func (r refusal) Error() string { return r.Reason }

// refusalOf returns nil for a yes, and where there was no gate.
func refusalOf(d *stats.Decision) error {
	if d == nil || d.Answer == stats.Yes {
		return nil
	}
	return refusal(*d)
}

// The kinds of failure that only the command has.
const (
	kindUsage      memstat.Kind = "usage"
	kindNo         memstat.Kind = "no"
	kindCannotTell memstat.Kind = "cannot_tell"
)

// statuses holds the exit status of each kind of failure that is not bad input.
var statuses = map[memstat.Kind]int{kindNo: exitNo, memstat.KindRejected: exitNo, memstat.KindInterrupted: exitInterrupted}

// describe says what went wrong, and what to type next.
func describe(err error) *memstat.Error {
	if e, ok := errors.AsType[usageError](err); ok {
		return &memstat.Error{Kind: kindUsage, Hint: fmt.Sprintf("see %s --help", e.cmd.CommandPath())}
	}
	if r, ok := errors.AsType[refusal](err); ok && r.Answer == stats.No {
		return &memstat.Error{Kind: kindNo}
	} else if ok {
		return &memstat.Error{Kind: kindCannotTell}
	}
	if errors.Is(err, errInterrupted) {
		return &memstat.Error{Kind: memstat.KindInterrupted}
	}
	return memstat.Describe(err)
}

// fail reports an error, and returns the exit status. A script that asked for JSON gets that too, unless it has a result.
func (a *app) fail(err error, args []string) int {
	e := describe(err)
	a.warn("%v", err)
	if e.Hint != "" {
		a.warn("%s", e.Hint)
	}
	hasResult := a.printed || a.path != "" && (e.Kind == kindNo || e.Kind == kindCannotTell)
	if asksForJSON(args) && !hasResult {
		type detail struct {
			Kind    memstat.Kind `json:"kind"`
			Message string       `json:"message"`
			Hint    string       `json:"hint,omitempty"`
			Flags   []string     `json:"flags"`
		}
		failure := struct {
			Schema stats.Schema `json:"schema"`
			Error  detail       `json:"error"`
		}{Error: detail{e.Kind, page.Printable(err.Error()), page.Printable(e.Hint), append([]string{}, e.Flags...)}}
		_ = json.NewEncoder(a.stdout).Encode(failure) // the message has gone to standard error
	}
	return cmp.Or(statuses[e.Kind], exitBadInput)
}

// asksForJSON looks at the arguments themselves, since parsing them may have stopped before the format.
func asksForJSON(args []string) bool {
	words := strings.ToLower(strings.Join(slices.Concat([]string{""}, args, []string{""}), "\x00"))
	return strings.Contains(words, "\x00--format=json\x00") || strings.Contains(words, "\x00--format\x00json\x00")
}
