package dump

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"

	"github.com/google/pprof/profile"

	"github.com/memstat/memstat/internal/page"
	"github.com/memstat/memstat/stats"
)

// Pprof prints the stored weights, the state and the tensors at the peak as a profile
// for "go tool pprof". A tensor's stack is the layers in its producer's name.
func Pprof(w io.Writer, r *stats.Report) error {
	if r.Activations == nil {
		return errors.New("the pprof format needs tensors, and an OpenVINO dump has none: give the model instead")
	}
	f := flames{locations: map[string]*profile.Location{}, Profile: &profile.Profile{
		SampleType: []*profile.ValueType{{Type: "memory", Unit: "bytes"}},
		Comments:   []string{page.Printable(subject(&r.Header))},
	}}
	for _, t := range r.Tensors {
		switch t.Kind {
		case stats.KindConstant:
			// A weight's own name is often a number; its reader's says where it belongs.
			f.add("weights", cmp.Or(r.Node(t.LastReader), t.Name), t.Name, t.Bytes, tensorAccuracy(t))
		case stats.KindState:
			f.add("state", t.Name, t.Name, t.Bytes, tensorAccuracy(t))
		}
	}
	if r.Peak != nil {
		for _, l := range r.Peak.Live {
			if l.Tensor < 0 || r.Tensors[l.Tensor].Kind != stats.KindState {
				layer := cmp.Or(l.Producer, l.Name)
				f.add("activations at the peak", layer, l.Name, l.Bytes, r.Regions[l.Region].Accuracy)
			}
		}
	}
	var packed bytes.Buffer // Write drops the error of closing its compressor
	if err := cmp.Or(f.CheckValid(), f.Write(&packed)); err != nil {
		return err
	}
	_, err := packed.WriteTo(w)
	return err
}

type flames struct {
	*profile.Profile
	locations map[string]*profile.Location
}

func (f flames) add(root, layer, name string, bytes int64, accuracy stats.Accuracy) {
	if bytes == 0 {
		return
	}
	if accuracy != stats.Exact {
		name += " (" + accuracy.String() + ")"
	}
	path := stats.LayerPath(layer)
	var stack []*profile.Location
	for _, frame := range slices.Concat([]string{root}, path[:max(0, len(path)-1)], []string{name}) {
		stack = append(stack, f.location(frame))
	}
	slices.Reverse(stack)
	f.Sample = append(f.Sample, &profile.Sample{Location: stack, Value: []int64{bytes}})
}

func (f flames) location(name string) *profile.Location {
	if f.locations[name] == nil {
		id := uint64(len(f.Location) + 1)
		function := &profile.Function{ID: id, Name: page.Printable(name)}
		f.locations[name] = &profile.Location{ID: id, Line: []profile.Line{{Function: function}}}
		f.Function, f.Location = append(f.Function, function), append(f.Location, f.locations[name])
	}
	return f.locations[name]
}
