package carray

import (
	"bytes"
	"math"
	"strconv"
	"strings"
)

// integer returns the value of an integer literal.
func integer(t token) (int64, bool) {
	if t.kind != number {
		return 0, false
	}
	digits := bytes.TrimRight(t.text, "uUlL")
	value, err := strconv.ParseInt(string(digits), 0, 64)
	return value, err == nil
}

// element reads one element of a list of bytes, which starts with t: a number, which
// may be negative, or a character. Either may follow a cast.
func (s *scanner) element(t token) (value byte, last token, ok bool) {
	if t.is('(') {
		t = s.next()
		for t.kind == word {
			t = s.next()
		}
		if !t.is(')') {
			return 0, t, false
		}
		t = s.next()
	}
	if t.kind == quoted {
		character, ok := appendUnquoted(nil, t.text)
		if !ok || len(character) != 1 || t.text[0] != '\'' {
			return 0, t, false
		}
		return character[0], t, true
	}
	sign := int64(1)
	if t.is('-') {
		sign = -1
		t = s.next()
	}
	n, ok := integer(t)
	n *= sign
	return byte(n), t, ok && math.MinInt8 <= n && n <= math.MaxUint8
}

// The escapes of one letter, and what each stands for.
const (
	escapeLetters = `abfnrtv\'"?`
	escapeValues  = "\a\b\f\n\r\t\v\\'\"?"
)

// appendUnquoted appends the bytes of a string or character literal. Package strconv
// cannot, because Go's escapes have a fixed number of digits and C's do not.
func appendUnquoted(data, literal []byte) ([]byte, bool) {
	last := len(literal) - 1
	if last < 1 || literal[last] != literal[0] {
		return data, false
	}
	for rest := literal[1:last]; len(rest) > 0; {
		if rest[0] != '\\' {
			data = append(data, rest[0])
			rest = rest[1:]
			continue
		}
		value, length := escape(rest[1:])
		if length == 0 {
			return data, false
		}
		data = append(data, value)
		rest = rest[1+length:]
	}
	return data, true
}

// escape decodes what follows a backslash. The length is 0 if it is no escape for a byte.
func escape(text []byte) (value byte, length int) {
	if len(text) == 0 {
		return 0, 0
	}
	if i := strings.IndexByte(escapeLetters, text[0]); i >= 0 {
		return escapeValues[i], 1
	}
	const mostOctalDigits = 3
	first, base, digits := 0, 8, "01234567"
	if text[0] == 'x' {
		first, base, digits = 1, 16, "0123456789abcdefABCDEF"
	} else {
		text = text[:min(len(text), mostOctalDigits)]
	}
	length = first
	for length < len(text) && strings.IndexByte(digits, text[length]) >= 0 {
		length++
	}
	n, err := strconv.ParseUint(string(text[first:length]), base, 8)
	if err != nil {
		return 0, 0
	}
	return byte(n), length
}
