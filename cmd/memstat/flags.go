package main

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/stats"
)

// setter is a flag whose text a function reads.
type setter func(text string) error

func (s setter) Set(text string) error { return s(text) }
func (setter) String() string          { return "" }
func (setter) Type() string            { return "NAME" } // unless the usage has a word in back quotes

// choice adds a flag that takes one of a few words, and completes them in a shell.
func choice(cmd *cobra.Command, value *string, name, usage string, words ...string) {
	cmd.Flags().Var(setter(func(text string) error {
		*value = strings.ToLower(text)
		if !slices.Contains(words, *value) {
			return errors.New("choose " + target.Or(words))
		}
		return nil
	}), name, usage+": "+target.Or(words))
	complete(cmd, name, words)
}

// complete offers words for a flag in a shell.
func complete(cmd *cobra.Command, name string, words []string) {
	completeWith(cmd, name, func() []string { return words })
}

// completeWith offers words that depend on the flags before this one.
func completeWith(cmd *cobra.Command, name string, words func() []string) {
	offer := func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		return words(), cobra.ShellCompDirectiveNoFileComp
	}
	_ = cmd.RegisterFlagCompletionFunc(name, offer) // it fails only for a flag that is missing or has been registered
}

// sizeFlag adds a flag for a number of bytes, which stays nil unless it is given.
func sizeFlag(cmd *cobra.Command, value **int64, name, usage string) {
	cmd.Flags().Var(setter(func(text string) error {
		n, err := bytesize.Parse(text)
		*value = &n
		return err
	}), name, usage)
}

// parseDuration reads a time with a unit, or else in seconds.
func parseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	if err != nil {
		d, err = time.ParseDuration(text + "s")
	}
	if err != nil || d < 0 {
		return 0, errors.New("write a time such as 500ms, 10s or 2m")
	}
	return d, nil
}

var percentage = regexp.MustCompile(`^\+?(\d{1,9}(?:\.\d{1,9})?|\.\d{1,9}) ?%$`)

// growthFlag adds a flag for a percentage or a size, which stays nil unless it is given.
func growthFlag(cmd *cobra.Command, limit **stats.Growth, name, usage string) {
	cmd.Flags().Var(setter(func(text string) (err error) {
		growth := &stats.Growth{}
		*limit = growth
		if m := percentage.FindStringSubmatch(text); m != nil {
			growth.Percent, _ = new(big.Rat).SetString(m[1])
		} else if growth.Bytes, err = bytesize.Parse(text); err != nil {
			err = fmt.Errorf("%w; or write a percentage, such as 2%%", err)
		}
		return err
	}), name, usage)
}
