package query

import (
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
		if len(axis.Values) > 0 && len(text) == 3 && text[0] == '0' && item.MatchString(text) {
			return Axis{}, fmt.Errorf("%s=%s: commas separate values, so write numbers without thousands separators", dim, values)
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
	numbers := [3]int64{0, -1, 1}
	for i, digits := range []string{m[1], m[2], m[4]} {
		var err error
		if digits == "" {
			continue
		} else if numbers[i], err = strconv.ParseInt(digits, 10, 64); err != nil {
			return fmt.Errorf("%s is too large", digits)
		}
	}
	value, last, step, multiply := numbers[0], numbers[1], numbers[2], m[3] != ""
	switch {
	case last < 0:
		last = value
	case last < value:
		return fmt.Errorf("the range %s ends before it starts", text)
	case step == 0 || multiply && (step == 1 || value == 0):
		return fmt.Errorf("the range %s never moves", text)
	}
	for len(a.Values) < MaxPoints {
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

var errTooManyPoints = fmt.Errorf("a sweep may have at most %d points: give the ranges a step, such as 128..4096:128", MaxPoints)
