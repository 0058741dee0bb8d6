package carray

import (
	"bytes"
	"fmt"
)

// A kind is a class of C's tokens.
type kind int

const (
	end kind = iota
	word
	number
	quoted    // a string or a character, with its quotes
	directive // a whole line of the preprocessor
	mark      // one character of punctuation
)

type token struct {
	kind kind
	text []byte
	at   int // where it starts in the source
}

func (t token) is(c byte) bool { return t.kind == mark && t.text[0] == c }

// A scanner splits C source into tokens, and drops white space and comments.
type scanner struct {
	source []byte
	at     int
}

func (s *scanner) peek() token {
	ahead := *s
	return ahead.next()
}

func (s *scanner) next() token {
	s.skipBlanks()
	start := s.at
	if start == len(s.source) {
		return token{kind: end, at: start}
	}
	first := s.source[start]
	s.at++
	class := mark
	switch {
	case isDigit(first):
		class = number
		s.skipWord()
	case isLetter(first):
		class = word
		s.skipWord()
	case first == '"' || first == '\'':
		class = quoted
		s.skipPast(first)
	case first == '#':
		class = directive
		s.skipDirective()
	}
	return token{kind: class, text: s.source[start:s.at], at: start}
}

func (s *scanner) skipBlanks() {
	for s.at < len(s.source) {
		switch c := s.source[s.at]; {
		case c <= ' ' || c == '\\':
			s.at++
		case c != '/' || !s.skipComment():
			return
		}
	}
}

// skipComment skips a comment, and reports whether one starts here.
func (s *scanner) skipComment() bool {
	rest := s.source[s.at:]
	switch {
	case bytes.HasPrefix(rest, []byte("//")):
		s.skipPast('\n')
	case bytes.HasPrefix(rest, []byte("/*")):
		_, after, _ := bytes.Cut(rest[2:], []byte("*/"))
		s.at = len(s.source) - len(after)
	default:
		return false
	}
	return true
}

func (s *scanner) skipWord() {
	for s.at < len(s.source) && (isLetter(s.source[s.at]) || isDigit(s.source[s.at])) {
		s.at++
	}
}

// skipPast skips to just after a character or the line's end. A backslash hides either.
func (s *scanner) skipPast(last byte) {
	for s.at < len(s.source) {
		c := s.source[s.at]
		s.at++
		if c == last || c == '\n' {
			return
		}
		if c == '\\' {
			s.skipEscaped()
		}
	}
}

// skipDirective stops at the line's end, which a backslash or a comment may put off.
func (s *scanner) skipDirective() {
	for s.at < len(s.source) && s.source[s.at] != '\n' {
		if bytes.HasPrefix(s.source[s.at:], []byte("//")) {
			return
		}
		if s.skipComment() {
			continue
		}
		s.at++
		if s.source[s.at-1] == '\\' {
			s.skipEscaped()
		}
	}
}

// skipEscaped skips the character after a backslash. A line's end may take two.
func (s *scanner) skipEscaped() {
	if bytes.HasPrefix(s.source[s.at:], []byte("\r\n")) {
		s.at++
	}
	s.at = min(s.at+1, len(s.source))
}

// errorAt returns an error that names the token's line.
func (s *scanner) errorAt(t token, format string, args ...any) error {
	line := 1 + bytes.Count(s.source[:t.at], []byte{'\n'})
	return fmt.Errorf("line %d: %s", line, fmt.Sprintf(format, args...))
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isLetter(c byte) bool { return c == '_' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' }
