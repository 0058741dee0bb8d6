// Package stats turns what memory managers hold into a [Report]: the total, the
// lower bound, the best plan, and the tensors that make the peak. It knows nothing
// of graphs. [Build] takes plain lists, and [Inspect] needs only the managers.
//
// Every [Result] is plain data whose JSON form is stable. Package dump prints them.
package stats

import (
	"cmp"
	"fmt"
	"slices"
)

// A Result is the answer to one question: a [Report], [Usual], [TensorList], [Sweep], [Fit], [Diff],
// [Tuning], [Shrink], [TargetList], [Passes], [Plan], [Verdict] or [Run], by pointer.
type Result interface{ Head() *Header }

// Header says what a result is about.
type Header struct {
	Schema Schema `json:"schema"`
	Model  string `json:"model"`            // the model's own name
	File   string `json:"file,omitempty"`   // as the user named it
	Format string `json:"format,omitempty"` // of that file, such as "onnx"
	Target string `json:"target,omitempty"` // such as "openvino"
	// TargetNamed is false if Target is only the default, and otherwise nil.
	TargetNamed *bool            `json:"target_named,omitempty"`
	Planner     string           `json:"planner,omitempty"` // "runtime" or "best"
	Dims        map[string]int64 `json:"dims"`
	Notes       []string         `json:"notes,omitempty"` // assumptions and warnings, as sentences
	// Warnings are those of the notes that come before any figure, such as that the runtime would reject the model.
	Warnings []string `json:"warnings,omitempty"`
	// Rejection is the warning that says why the model would not load or run, if there is one.
	Rejection string `json:"rejection,omitempty"`
	// Gate is the decision on the limits that the result was held to, or nil if there were none.
	Gate *Decision `json:"gate,omitempty"`
}

// Reject warns that the model would not load or run. The first such reason is the Rejection.
func (h *Header) Reject(sentence string) {
	h.Warn(sentence)
	h.Rejection = cmp.Or(h.Rejection, sentence)
}

// Warn adds a note that comes before any figure, unless it is there already.
func (h *Header) Warn(sentence string) {
	if !slices.Contains(h.Warnings, sentence) {
		h.Notes = slices.Insert(slices.Clip(h.Notes), min(len(h.Warnings), len(h.Notes)), sentence)
		h.Warnings = append(slices.Clip(h.Warnings), sentence)
	}
}

// Head makes every struct that embeds a Header a [Result].
func (h *Header) Head() *Header { return h }

// Schema is the version of the JSON form. It is written as 1, and refuses to read any other.
type Schema struct{}

// MarshalJSON implements [encoding/json.Marshaler].
func (Schema) MarshalJSON() ([]byte, error) { return []byte("1"), nil }

// UnmarshalJSON implements [encoding/json.Unmarshaler].
func (*Schema) UnmarshalJSON(data []byte) error {
	if string(data) != "1" {
		return fmt.Errorf("schema %.20q is unknown: this version of memstat reads schema 1", data)
	}
	return nil
}

// Accuracy says how far a figure can be trusted. A sum is as accurate as the greatest of its terms.
type Accuracy uint8

// The accuracies, from the most trusted to the least.
const (
	Exact      Accuracy = iota
	UpperBound          // some size depends on the data; the true figure is no larger
	Estimate            // modelled; the true figure may lie on either side
)

var accuracyNames = []string{"exact", "upper bound", "estimate"}

func (a Accuracy) String() string { return accuracyNames[min(a, Estimate)] }

// MarshalText implements [encoding.TextMarshaler].
func (a Accuracy) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (a *Accuracy) UnmarshalText(text []byte) error {
	i := slices.Index(accuracyNames, string(text))
	if i < 0 {
		return fmt.Errorf("accuracy %.20q is not one of %q", text, accuracyNames)
	}
	*a = Accuracy(i)
	return nil
}

// A Figure is a named number of bytes.
type Figure struct {
	Name     string   `json:"name"`
	Bytes    int64    `json:"bytes"`
	Accuracy Accuracy `json:"accuracy"`
}
