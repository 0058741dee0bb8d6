package target

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/memstat/memstat/internal/graph"
)

// A Setting is an option of a runtime, or a fact of its machine, that changes its memory.
type Setting struct {
	Name    string
	Summary string // what it is, in a phrase
	// Choices lists its values, the default first. With Most it also takes a whole number from 1 to that, and with no choices 1 is the default.
	Choices []Choice
	Most    int
	// FromFile, if set, returns the default for a model, or "" for the first choice.
	FromFile func(*graph.Model) string
	// Matters, if set, reports whether it can change the memory of a model. Tuning skips it where it cannot.
	Matters func(*graph.Model) bool
	// Machine marks a fact of the machine, which tune leaves alone.
	Machine bool
	// Reserves is set if it is the length of context for which a cache is reserved, unless a request has more.
	// It is the line that asks the runtime for one, with %d for the length.
	Reserves string
}

// A Choice is one value of a setting.
type Choice struct {
	Value string
	How   []string // the lines that ask the runtime for it, ready to paste; tune offers only a choice that has some
	Cost  string   // what it gives up, in a phrase
}

// Values returns the values of a setting that has choices.
func (s *Setting) Values() []string {
	var values []string
	for _, c := range s.Choices {
		values = append(values, c.Value)
	}
	return values
}

// Default returns the value for a model, which may be nil, if none is given.
func (s *Setting) Default(m *graph.Model) string {
	if s.FromFile != nil && m != nil {
		if value := s.FromFile(m); value != "" {
			return value
		}
	}
	if s.Choices == nil {
		return "1"
	}
	return s.Choices[0].Value
}

// parse returns a value in its one spelling.
func (s *Setting) parse(text string) (string, error) {
	value := strings.ToLower(strings.TrimSpace(text))
	if slices.Contains(s.Values(), value) {
		return value, nil
	}
	if n, err := strconv.Atoi(value); err == nil && 1 <= n && n <= s.Most {
		return strconv.Itoa(n), nil
	}
	choices := s.Values()
	if s.Most > 0 {
		choices = append(choices, fmt.Sprint("a whole number from 1 to ", s.Most))
	}
	return "", fmt.Errorf("%s cannot be %q; choose %s", s.Name, text, Or(choices))
}

// Settings holds a value for each setting of one runtime, by name.
type Settings map[string]string

// Int returns the value of a setting that is a number.
func (s Settings) Int(name string) int64 {
	n, _ := strconv.ParseInt(s[name], 10, 64) // Settle has checked it
	return n
}

// Setting returns the setting of this name, in any letter case, or nil.
func (r *Runtime) Setting(name string) *Setting {
	for i, s := range r.Settings {
		if strings.EqualFold(s.Name, name) {
			return &r.Settings[i]
		}
	}
	return nil
}

// Settle checks the settings that are given, and adds the defaults of the others for a model, which may be nil.
func (r *Runtime) Settle(given map[string]string, m *graph.Model) (Settings, error) {
	settings := Settings{}
	var names []string
	for _, s := range r.Settings {
		settings[s.Name] = s.Default(m)
		names = append(names, s.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		s := r.Setting(name)
		switch {
		case names == nil:
			return nil, fmt.Errorf("the %s target has no setting %q, nor any other", r.Name, name)
		case s == nil:
			return nil, fmt.Errorf("the %s target has no setting %q; choose %s", r.Name, name, Or(names))
		}
		value, err := s.parse(given[name])
		if err != nil {
			return nil, err
		}
		settings[s.Name] = value
	}
	return settings, nil
}

// Or lists alternatives, as in "a, b or c".
func Or(words []string) string {
	last := len(words) - 1
	if last < 1 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:last], ", ") + " or " + words[last]
}
