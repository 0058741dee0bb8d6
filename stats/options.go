package stats

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// Options are those that a model was compiled with, beyond its header: enough to compile another the same way.
type Options struct {
	Settings map[string]string `json:"settings"` // every setting of the target, as used
	// SettingsFromFile names those that were left to the model's file.
	SettingsFromFile []string `json:"settings_from_file,omitempty"`

	StreamsCount   int      `json:"streams_count"`
	SocketsCount   int      `json:"sockets_count"`
	Static         bool     `json:"static"`
	Precision      string   `json:"precision"` // "" for the runtime's own
	KV             string   `json:"kv"`        // "shared", or "" for separate buffers
	Reorder        bool     `json:"reorder"`
	DisabledPasses []string `json:"disabled_passes"`
	Shapes         Shapes   `json:"shapes"`
	Entry          string   `json:"entry"`

	// Traffic is TrafficMixed, TrafficFixed, or the file that lists the requests. It is empty if an earlier release saved it.
	Traffic string `json:"traffic,omitempty"`
	// DimSets has the values that occur of each dimension that was given several, as they were written.
	DimSets   map[string]string `json:"dim_sets,omitempty"`
	BaseBytes *int64            `json:"base_bytes,omitempty"` // the user's own program, if it was given
}

// The kinds of traffic that are no file.
const (
	TrafficMixed = "mixed" // any sizes up to those given, in any order
	TrafficFixed = "fixed" // exactly those
)

// Shapes are the whole shapes that were given. A later one wins, so their JSON is an object that keeps their order.
type Shapes []Shape

// A Shape is the sizes that were given to the tensors whose names match a pattern.
type Shape struct {
	Tensor string
	Sizes  []int64
}

// MarshalJSON implements [json.Marshaler].
func (shapes Shapes) MarshalJSON() ([]byte, error) {
	last := map[string]int{}
	for i, s := range shapes {
		last[s.Tensor] = i
	}
	var members [][]byte
	for i, s := range shapes {
		if last[s.Tensor] != i {
			continue
		}
		member, err := json.Marshal(map[string][]int64{s.Tensor: append([]int64{}, s.Sizes...)})
		if err != nil {
			return nil, err
		}
		members = append(members, member[1:len(member)-1])
	}
	return slices.Concat([]byte("{"), bytes.Join(members, []byte(",")), []byte("}")), nil
}

// UnmarshalJSON implements [json.Unmarshaler].
func (shapes *Shapes) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if open, _ := decoder.Token(); open != json.Delim('{') {
		return errors.New(`"shapes" is not an object of tensors and their sizes`)
	}
	*shapes = nil
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return err
		}
		shape := Shape{Tensor: fmt.Sprint(key)}
		if err := decoder.Decode(&shape.Sizes); err != nil {
			return fmt.Errorf(`"shapes": %w`, err)
		}
		*shapes = append(*shapes, shape)
	}
	return nil
}
