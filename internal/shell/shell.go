// Package shell writes words for commands that the user may paste.
package shell

import (
	"regexp"
	"strings"
)

var safe = regexp.MustCompile(`^[\w=./:,+-]+$`)

// Quote returns a word as a POSIX shell must be given it.
func Quote(word string) string {
	if safe.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// Join returns a command line, with each word quoted as it must be.
func Join(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = Quote(word)
	}
	return strings.Join(quoted, " ")
}
