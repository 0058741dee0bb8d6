package stats

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestRegionIsNamedAfterWhatItHoldsAtTheStep(t *testing.T) {
	const step = 10
	tensor := func(name string, kind Kind, bytes int64, producer, lastReader int) Tensor {
		return Tensor{Name: name, Kind: kind, Bytes: bytes, Producer: producer, LastReader: lastReader}
	}
	activation := func(name string, bytes int64, producer, lastReader int) Tensor {
		return tensor(name, KindActivation, bytes, producer, lastReader)
	}
	deadView := activation("view", 64, 3, 4)
	for name, tensors := range map[string][]Tensor{
		"a chain in place":          {deadView, activation("held", 64, 4, 12), activation("next", 64, 12, 13)},
		"overwritten at the step":   {activation("old", 64, 2, step), activation("held", 64, step, 11)},
		"an output and a dead view": {tensor("held", KindOutput, 64, 2, 3), deadView},
		"an input and a dead view":  {tensor("held", KindInput, 64, -1, 3), deadView},
		"an overwritten input":      {tensor("input", KindInput, 64, -1, 3), activation("held", 16, 3, 12)},
		"a larger one comes later":  {activation("held", 16, 3, 12), activation("next", 64, 14, 15)},
		"a whole and its slice":     {activation("held", 64, 3, 12), activation("slice", 16, 4, 12)},
		"idle between two":          {deadView, activation("held", 16, 5, 6), activation("next", 64, 14, 15)},
		"nothing written yet":       {activation("later", 64, 14, 15), activation("held", 64, 12, 14)},
	} {
		r := &Report{Tensors: tensors, Regions: []Region{{End: 20}}, Peak: &Peak{Step: step, Live: []Live{{}}}}
		for i := range tensors {
			r.Regions[0].Tensors = append(r.Regions[0].Tensors, i)
		}
		if got := r.live(0, step).Name; got != "held" {
			t.Errorf("%s: the peak names %q", name, got)
		}
		if got := r.ListTensors(true).Tensors[0].Name; got != "held" {
			t.Errorf("%s: the list of tensors names %q", name, got)
		}
	}
}

func TestPeakListsTheLargestTensorFirst(t *testing.T) {
	// Padding makes the first three regions equal, and the last is sized for a tensor that it holds at other steps.
	r := &Report{}
	for i, sizes := range [][2]int64{{32, 256}, {160, 256}, {224, 256}, {8, 512}} {
		r.Tensors = append(r.Tensors, Tensor{Bytes: sizes[0]})
		r.Regions = append(r.Regions, Region{End: 1, Bytes: sizes[1], Tensors: []int{i}})
	}
	r.Peak = r.peakAt(0, nil, nil)
	var live, listed []int64
	for i, tensor := range r.ListTensors(true).Tensors {
		live = append(live, r.SizeOf(r.Peak.Live[i]))
		listed = append(listed, tensor.Bytes)
	}
	if diff := cmp.Diff([][]int64{{8, 224, 160, 32}, {224, 160, 32, 8}}, [][]int64{live, listed}); diff != "" {
		t.Errorf("the sizes at the peak and in the list (-want +got):\n%s", diff)
	}
}
