package main

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/target"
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

// word is choice for an option of the library, which checks it.
func word(cmd *cobra.Command, value *string, name, usage string, words ...string) {
	cmd.Flags().Var(setter(func(text string) error {
		*value = text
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

// countFlag adds a flag for a number of things.
// It stays 0, which the library takes for its default, unless it is given.
func countFlag(cmd *cobra.Command, value *int, name, usage string) {
	cmd.Flags().Var(setter(func(text string) error {
		n, err := strconv.ParseInt(text, 0, 32)
		if err != nil || n < 1 {
			return errors.New("it must be a whole number, at least 1")
		}
		*value = int(n)
		return nil
	}), name, usage)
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

// parseGrowth reads a percentage or a size, and returns how many bytes that lets a total grow by.
func parseGrowth(text string) (growthLimit, error) {
	m := percentage.FindStringSubmatch(text)
	if m == nil {
		n, err := bytesize.Parse(text)
		if err != nil {
			return nil, fmt.Errorf("%w; or write a percentage, such as 2%%", err)
		}
		return func(int64) int64 { return n }, nil
	}
	percent, _ := new(big.Rat).SetString(m[1])
	return func(total int64) int64 {
		share := new(big.Rat).Mul(percent, big.NewRat(total, 100))
		if n := new(big.Int).Quo(share.Num(), share.Denom()); n.IsInt64() {
			return n.Int64()
		}
		return math.MaxInt64
	}, nil
}

// cutSetting splits NAME=VALUE at the last equals sign, as names may have one.
func cutSetting(text, example string) (name, value string, err error) {
	i := strings.LastIndexByte(text, '=')
	if i <= 0 {
		return "", "", errors.New("write a name and a value, such as " + example)
	}
	return text[:i], strings.TrimSpace(text[i+1:]), nil
}

// A shapeFlag is a tensor's shape, in which each size is a number or a formula.
type shapeFlag struct {
	tensor string
	sizes  []string
}

// fixedShape returns the flag that gives a tensor these sizes.
func fixedShape(tensor string, sizes []int64) shapeFlag {
	flag := shapeFlag{tensor: tensor}
	for _, size := range sizes {
		flag.sizes = append(flag.sizes, strconv.FormatInt(size, 10))
	}
	return flag
}

// parseShape reads TENSOR=1x3x8x8. With commas between the sizes, they may be formulas.
func parseShape(text string) (shapeFlag, error) {
	tensor, value, err := cutSetting(text, "input=1x3x224x224")
	if value = strings.Trim(value, "[] "); err != nil || value == "scalar" {
		return shapeFlag{tensor: tensor}, err
	}
	sizes := strings.Split(strings.ToLower(value), "x")
	formulas := strings.Contains(value, ",")
	if formulas {
		sizes = strings.Split(strings.TrimSuffix(value, ","), ",")
	}
	for i := range sizes {
		sizes[i] = strings.TrimSpace(sizes[i])
		_, err := strconv.ParseUint(sizes[i], 10, 63)
		if sizes[i] == "?" {
			return shapeFlag{}, errors.New("put a size in place of each ?")
		} else if err != nil && (!formulas || sizes[i] == "") {
			return shapeFlag{}, errors.New("write sizes as 1x3x224x224, or with commas to use dimensions: batch,3,224,224")
		}
	}
	return shapeFlag{tensor, sizes}, nil
}
