package query

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// MaxPoints is the most points that one sweep may have.
const MaxPoints = 100_000

// An Axis is the values that a sweep gives one dimension, in order.
type Axis struct {
	Dim    string
	Values []int64
}

var item = regexp.MustCompile(`^(\d+)(?:(?:\.\.|:)(\d+)(?::([x*]?)(\d+))?)?$`)

// ParseAxis reads values and ranges, separated by commas. A range includes both ends, and
// may have a step or a factor: "1..4" is 1,2,3,4, "0..8:4" is 0,4,8 and "1..8:x2" is 1,2,4,8.
func ParseAxis(dim, values string) (Axis, error) {
	axis := Axis{Dim: dim}
	for text := range strings.SplitSeq(values, ",") {
		text = strings.TrimSpace(text)
		// Three digits that start with 0, as in 1,024, are surely the rest of a number.
		if len(axis.Values) > 0 && len(text) == 3 && text[0] == '0' && item.MatchString(text) {
			const advice = "commas separate values, so write numbers without thousands separators"
			return Axis{}, fmt.Errorf("%s=%s: %s", dim, values, advice)
		}
		if err := axis.add(text); err != nil {
			return Axis{}, fmt.Errorf("%s=%s: %w", dim, values, err)
		}
	}
	return axis, nil
}

func (a *Axis) add(text string) error {
	m := item.FindStringSubmatch(text)
	if m == nil {
		return fmt.Errorf("%q is not a number or a range such as 1..8, 128..512:64 or 1..1024:x2", text)
	}
	first, errFirst := parseNumber(m[1], 0)
	last, errLast := parseNumber(m[2], first)
	step, errStep := parseNumber(m[4], 1)
	if err := cmp.Or(errFirst, errLast, errStep); err != nil {
		return err
	}
	multiply := m[3] != ""
	switch {
	case last < first:
		return fmt.Errorf("the range %s ends before it starts", text)
	case step == 0 || multiply && (step == 1 || first == 0):
		return fmt.Errorf("the range %s never moves", text)
	}
	for value := first; len(a.Values) < MaxPoints; {
		a.Values = append(a.Values, value)
		switch {
		case multiply && value <= last/step:
			value *= step
		case !multiply && value <= last-step:
			value += step
		default:
			return nil
		}
	}
	return errTooManyPoints
}

// parseNumber reads digits, or returns the default if there are none.
func parseNumber(digits string, otherwise int64) (int64, error) {
	if digits == "" {
		return otherwise, nil
	}
	n, err := strconv.ParseInt(digits, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%s is too large", digits)
	}
	return n, nil
}

var errTooManyPoints = fmt.Errorf("a sweep may have at most %d points: "+
	"give the ranges a step, such as 128..4096:128", MaxPoints)
