package stats

import (
	"math/big"
	"strings"
	"testing"
)

// sound is a report that passes a RAM of 110 and a flash of 50, once it has had some changes.
func sound(change func(*Report)) *Report {
	r := &Report{
		Header:  Header{Format: "onnx", Target: "onnxruntime", Dims: map[string]int64{"batch": 1}},
		RAM:     &RAM{Bytes: 100, LimitBytes: 110},
		Loads:   new(true),
		Options: &Options{Settings: map[string]string{"arena": "on", "weights": "external"}, SettingsFromFile: []string{"weights"}},

		FileBytes: new(int64(50)), TotalBytes: 80, Activations: &Activations{}, Regions: []Region{{}},
	}
	if change != nil {
		change(r)
	}
	return r
}

func reject(r *Report) {
	r.Reject("It lacks a kernel.")
	r.Loads = new(false)
}

func leaveOut(r *Report) { r.RAM.NotCounted = []string{"a delegate"} }
func unname(r *Report)   { r.TargetNamed = new(false) }

func check(t *testing.T, got *Decision, want Answer, reason string) {
	t.Helper()
	if got == nil || got.Answer != want || !strings.Contains(got.Reason, reason) {
		t.Errorf("got %+v, want %s for %q", got, want, reason)
	}
}

func TestGateOnAReport(t *testing.T) {
	ram := func(n int64) Limits { return Limits{RAM: &n} }
	flash := func(n int64) Limits { return Limits{Flash: &n} }
	for name, tt := range map[string]struct {
		limits Limits
		change func(*Report)
		want   Answer
		reason string
	}{
		"at the limit":             {ram(110), nil, Yes, ""},
		"within only the estimate": {ram(109), nil, No, "needed 110 bytes, allowed 109"},
		"does not load":            {ram(110), reject, No, "It lacks a kernel."},
		"not counted":              {ram(110), leaveOut, CannotTell, "a delegate"},
		"over, and not counted":    {ram(1), leaveOut, No, "over the RAM"},
		"a warning":                {ram(110), func(r *Report) { r.Warn("The sizes clash.") }, CannotTell, "The sizes clash."},
		"no target":                {ram(1), unname, CannotTell, "--target"},
		"a format of one runtime":  {ram(110), func(r *Report) { unname(r); r.Format = "tflite" }, Yes, ""},
		"ONNX among others":        {ram(110), func(r *Report) { unname(r); r.Format = "tflite+onnx" }, CannotTell, "--target"},
		"no RAM":                   {ram(110), func(r *Report) { r.RAM = nil }, CannotTell, "save the report again"},
		"an empty list":            {ram(110), func(r *Report) { r.Format, r.Regions = "lifetimes", nil }, CannotTell, "no buffers"},
		"within the flash":         {flash(50), leaveOut, Yes, ""},
		"over the flash":           {flash(49), nil, No, "over the flash"},
		"in flash, but no good":    {flash(50), reject, No, "would not load"},
	} {
		t.Run(name, func(t *testing.T) { check(t, tt.limits.Check(sound(tt.change)), tt.want, tt.reason) })
	}
	if got := (Limits{}).Check(sound(reject)); got != nil {
		t.Errorf("with no limits there is the decision %+v", got)
	}
}

func TestGateOnADiff(t *testing.T) {
	grow := func(r *Report) { r.RAM.Bytes = 103 }
	resize := func(r *Report) { r.Dims["batch"] = 2 }
	retarget := func(r *Report) { r.Target, r.Settings["arena"] = "openvino", "off" }
	for name, tt := range map[string]struct {
		old, now func(*Report)
		asked    []string
		want     Answer
		reason   string
	}{
		"within 2%":              {nil, func(r *Report) { r.RAM.Bytes = 102 }, nil, Yes, ""},
		"beyond it":              {nil, grow, nil, No, "needed 103 bytes, allowed 102"},
		"no longer loads":        {nil, reject, nil, No, "It lacks a kernel."},
		"mended":                 {reject, nil, nil, Yes, ""},
		"gained a delegate":      {nil, leaveOut, nil, CannotTell, "a delegate"},
		"lost one":               {leaveOut, nil, nil, CannotTell, "a delegate"},
		"saved with no target":   {unname, nil, nil, CannotTell, "--target"},
		"which a flag names":     {unname, nil, []string{"target"}, Yes, ""},
		"other sizes":            {nil, resize, nil, CannotTell, "dim batch (1 and 2)"},
		"other sizes, as asked":  {nil, resize, []string{"dim batch"}, Yes, ""},
		"another size was asked": {nil, resize, []string{"dim seq"}, CannotTell, "dim batch"},
		"another target":         {nil, retarget, nil, CannotTell, "target"},
		"its settings follow":    {nil, retarget, []string{"target"}, Yes, ""},
		"the file's own setting": {nil, func(r *Report) { r.Settings["weights"] = "embedded" }, nil, Yes, ""},
	} {
		t.Run(name, func(t *testing.T) {
			limits := Limits{RAMGrowth: &Growth{Percent: big.NewRat(2, 1)}, Asked: tt.asked}
			check(t, limits.Check(Compare(sound(tt.old), sound(tt.now))), tt.want, tt.reason)
		})
	}
	check(t, Limits{Growth: &Growth{}}.Check(Compare(sound(nil), sound(reject))), No, "would not load")
}

func TestGateOnATuning(t *testing.T) {
	unbounded := Option{RAM: RAM{LimitBytes: 10, NotCounted: []string{"holes"}}}
	for name, tt := range map[string]struct {
		options []Option
		want    Answer
	}{
		"none loads":             {nil, No},
		"one fits":               {[]Option{unbounded, {RAM: RAM{LimitBytes: 100}}}, Yes},
		"only one with no bound": {[]Option{{RAM: RAM{LimitBytes: 101}}, unbounded}, CannotTell},
		"none fits":              {[]Option{{RAM: RAM{LimitBytes: 101}}}, No},
	} {
		t.Run(name, func(t *testing.T) {
			check(t, Limits{RAM: new(int64(100))}.Check(&Tuning{Options: tt.options}), tt.want, "")
		})
	}
}
