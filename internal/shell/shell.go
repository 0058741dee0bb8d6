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
