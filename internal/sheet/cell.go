package sheet

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var (
	signed     = regexp.MustCompile(`^[+-]\d+(\.\d+)?$`)
	zeros      = regexp.MustCompile(`^([+-]?\d+)[.,]0+$`)
	oneGroup   = regexp.MustCompile(`^[+-]?[1-9]\d{0,2}[.,]\d{3}$`)
	grouped    = regexp.MustCompile(`^[+-]?[1-9]\d{0,2}((,\d{3})+|(\.\d{3})+|([\pZ'’]\d{3})+)$`)
	groupMarks = regexp.MustCompile(`[,.\pZ'’]`)
	scientific = regexp.MustCompile(`^([+-]?\d+)[.,]?(\d*)[eE]\+?(\d+)$`)
)

// Digits returns a whole number in plain decimal digits, without the thousands
// separators or the ".0" that a spreadsheet may have added. It refuses what
// could be read in two ways. The separator is that of the cell's file.
func Digits(cell string, separator rune) (string, error) {
	switch {
	case cell == "":
		return "", errors.New("the cell is empty")
	case oneGroup.MatchString(cell) && !strings.ContainsRune(cell, separator): // a decimal comma is never the separator
		return "", fmt.Errorf("%q may have a decimal mark or a thousands separator: write plain digits", cell)
	case grouped.MatchString(cell):
		return groupMarks.ReplaceAllString(cell, ""), nil
	case zeros.MatchString(cell):
		return zeros.ReplaceAllString(cell, "$1"), nil
	case scientific.MatchString(cell):
		return expand(cell)
	}
	return cell, nil
}

// expand takes scientific notation only if it spells out every digit.
func expand(cell string) (string, error) {
	parts := scientific.FindStringSubmatch(cell)
	whole, fraction := parts[1], parts[2]
	shift, err := strconv.Atoi(parts[3])
	switch {
	case err != nil || shift > len(fraction):
		return "", fmt.Errorf("%.40q is in scientific notation and may have been rounded: save the column with all its digits", cell)
	case strings.Trim(fraction[shift:], "0") != "":
		return cell, nil // not a whole number
	}
	return whole + fraction[:shift], nil
}

// Int reads a cell as a whole number. Leading zeros do not make it octal.
func (r *Reader) Int(cell string) (int64, error) {
	if n, err := strconv.ParseInt(cell, 10, 64); err == nil {
		return n, nil
	}
	digits, err := Digits(cell, r.Separator())
	if err != nil {
		return 0, err
	}
	n, err := strconv.ParseInt(digits, 10, 64)
	switch {
	case errors.Is(err, strconv.ErrRange):
		return 0, fmt.Errorf("%.40q does not fit in 63 bits", cell)
	case err != nil:
		return 0, fmt.Errorf("%.40q is not a whole number in decimal digits", cell)
	}
	return n, nil
}

// Escape puts an apostrophe before text that a spreadsheet would run as a formula.
func Escape(text string) string {
	if isFormula(text) {
		return "'" + text
	}
	return text
}

// Unescape undoes [Escape].
func Unescape(cell string) string {
	if text, ok := strings.CutPrefix(cell, "'"); ok && isFormula(text) {
		return text
	}
	return cell
}

// isFormula looks past apostrophes too, so that escaping can always be undone.
func isFormula(text string) bool {
	text = strings.TrimLeft(text, "' \t\r\n")
	return text != "" && strings.IndexByte("=+-@", text[0]) >= 0 && !signed.MatchString(text)
}
