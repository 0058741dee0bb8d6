package stats

// Usual is a model whose sizes were not all given, at some sizes that are usual for its kind.
type Usual struct {
	Header
	Rows []UsualRow `json:"rows"` // at least one
}

// A UsualRow is the RAM at one guess.
type UsualRow struct {
	Sizes string   `json:"sizes"` // the flags that the guess adds, ready for a shell
	Flags []string `json:"flags"` // the same, each as --NAME=VALUE
	RAM   RAM      `json:"ram"`
}
