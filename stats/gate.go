package stats

import (
	"cmp"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/sat"
)

// An Answer is what a gate says.
type Answer string

// The answers. A yes is a promise that the model loads, runs correctly and fits.
const (
	Yes        Answer = "yes"
	No         Answer = "no"
	CannotTell Answer = "cannot tell"
)

// A Decision is a gate's answer, and unless that is yes, its reason.
type Decision struct {
	Answer Answer `json:"answer"`
	Reason string `json:"reason,omitempty"`
}

var yes = Decision{Answer: Yes}

func no(format string, args ...any) Decision { return Decision{No, fmt.Sprintf(format, args...)} }
func doubt(format string, args ...any) Decision {
	return Decision{CannotTell, fmt.Sprintf(format, args...)}
}

// decide returns the first no, or else the first doubt, or else yes.
func decide(decisions ...Decision) Decision {
	for _, answer := range []Answer{No, CannotTell} {
		if at := slices.IndexFunc(decisions, func(d Decision) bool { return d.Answer == answer }); at >= 0 {
			return decisions[at]
		}
	}
	return yes
}

// Limits are what results are held to. Each is nil unless it is set.
type Limits struct {
	RAM   *int64 // on the RAM's limit, or the arena to declare
	Flash *int64 // on the model's files

	Growth, RAMGrowth *Growth // of a diff's total, and of its RAM
	// Asked names the options in which the two sides of a diff are meant to differ, as [Flag.Label] spells them.
	Asked []string
}

// Growth is how much a figure may grow: by a share of itself, or if that is nil by some bytes.
type Growth struct {
	Percent *big.Rat
	Bytes   int64
}

// budget returns how a change stands against the growth, which may be nil.
func (g *Growth) budget(c *Change) *Budget {
	if g == nil || c == nil {
		return nil
	}
	more := g.Bytes
	if g.Percent != nil {
		share := new(big.Rat).Mul(g.Percent, big.NewRat(c.OldBytes, 100))
		more = sat.Max
		if n := new(big.Int).Quo(share.Num(), share.Denom()); n.IsInt64() {
			more = n.Int64()
		}
	}
	return NewBudget(sat.Sum(c.OldBytes, more), c.NewBytes)
}

// Check holds a result to those of the limits that apply to its kind. It records their budgets in the result, and the
// decision as its Gate. It returns nil, and leaves the result alone, if there is nothing to decide.
func (l Limits) Check(result Result) *Decision {
	var decisions []Decision
	switch r := result.(type) {
	case *Report:
		decisions = l.checkReport(r)
	case *Diff:
		decisions = l.checkDiff(r)
	case *Tuning:
		decisions = l.checkTuning(r)
	case *Plan:
		decisions = l.checkPlan(r)
	case *Shrink:
		decisions = l.checkShrink(r)
	case *Fit:
		decisions = []Decision{r.Decide()}
	}
	if decisions == nil {
		return nil
	}
	head := result.Head()
	head.Gate = new(decide(decisions...))
	return head.Gate
}

const saveAgain = "an earlier release saved this report, or it is a dump; save the report again"

func (l Limits) checkReport(r *Report) (decisions []Decision) {
	switch {
	case l.Flash == nil:
	case r.Format == formatLifetimes:
		decisions = append(decisions, doubt("a lifetime list has no model file to hold to the flash"))
	case r.FileBytes == nil:
		decisions = append(decisions, doubt("there is no file size to hold to the flash: %s", saveAgain))
	default:
		r.FlashBudget = NewBudget(*l.Flash, *r.FileBytes)
		decisions = append(decisions, r.DecideFlash())
	}
	switch {
	case l.RAM == nil:
	case r.RAM == nil:
		decisions = append(decisions, doubt("there is no RAM to gate on: %s", saveAgain))
	default:
		r.RAMBudget = NewBudget(*l.RAM, r.RAM.LimitBytes)
		decisions = append(decisions, r.DecideRAM())
	}
	return decisions
}

// DecideFlash returns the decision on a report that has a FlashBudget.
func (r *Report) DecideFlash() Decision {
	return decide(within("over the flash", *r.FileBytes, r.FlashBudget), r.runs(r.Loads))
}

// DecideRAM returns the decision on a report that has a RAMBudget.
func (r *Report) DecideRAM() Decision {
	if r.Format == formatLifetimes && r.Activations != nil && len(r.Regions) == 0 && len(r.Tensors) == 0 {
		return doubt("the list has no buffers; add a row for each")
	}
	return r.DecideOn(r.RAM, r.Loads, r.RAMBudget.AllowedBytes)
}

// DecideOn is the rule of every gate on RAM. It decides whether the model that h is about,
// which loads unless that is false, runs in so many bytes.
func (h *Header) DecideOn(ram *RAM, loads *bool, allowed int64) Decision {
	if h.NeedsTarget() {
		return needsTarget
	}
	fits := within("over the RAM", ram.LimitBytes, NewBudget(allowed, ram.LimitBytes))
	return decide(h.runs(loads), fits, counted(ram.NotCounted))
}

// The formats that the gate must tell from the others.
const (
	formatONNX      = "onnx"
	formatLifetimes = "lifetimes"
)

var needsTarget = doubt("an ONNX file runs on several runtimes, so a gate on its RAM needs one; " +
	"this report was saved with none, so save it again with --target")

// NeedsTarget reports whether the figures are those of a default runtime that the user may well not have.
func (h *Header) NeedsTarget() bool {
	return h.TargetNamed != nil && !*h.TargetNamed && slices.Contains(strings.Split(h.Format, "+"), formatONNX)
}

// runs decides whether the model loads and computes correctly. No yes stands beside a warning.
func (h *Header) runs(loads *bool) Decision {
	switch {
	case loads != nil && !*loads && h.Rejection == "":
		return no("the model would not load or run")
	case loads != nil && !*loads:
		return no("the model would not load or run: %s", h.Rejection)
	case len(h.Warnings) > 0:
		return doubt("cannot tell if it runs correctly: %s", h.Warnings[0])
	}
	return yes
}

// within decides on a budget, which may be nil.
func within(otherwise string, needed int64, b *Budget) Decision {
	if !b.Exceeded() {
		return yes
	}
	return no("%s: needed %d bytes, allowed %d, excess %d (%s)",
		otherwise, needed, b.AllowedBytes, b.ExcessBytes, bytesize.Format(b.ExcessBytes))
}

// counted doubts a figure that leaves something out.
func counted(left []string) Decision {
	if len(left) == 0 {
		return yes
	}
	return doubt("cannot tell if it fits: the RAM leaves out %s; only measuring can tell", strings.Join(left, " and "))
}

// Decide returns the decision on a fit.
func (f *Fit) Decide() Decision {
	if !f.Fits && f.RAM != nil {
		smallest := fmt.Sprintf("over the RAM even at %s=%d", f.Dim, f.Smallest())
		return within(smallest, f.RAM.LimitBytes, NewBudget(f.BudgetBytes, f.RAM.LimitBytes))
	}
	return f.DecideOn(cmp.Or(f.RAM, &RAM{}), f.Loads, f.BudgetBytes)
}

// checkTuning passes if any option does. It is refused even without a limit if there is no option.
func (l Limits) checkTuning(t *Tuning) []Decision {
	if len(t.Options) == 0 {
		return []Decision{no("no runtime would load the model")}
	}
	if l.RAM == nil {
		return nil
	}
	closest := t.Options[0]
	for _, answer := range []Answer{CannotTell, Yes} {
		gives := func(o Option) bool { return t.DecideOn(&o.RAM, nil, *l.RAM).Answer == answer }
		if at := slices.IndexFunc(t.Options, gives); at >= 0 {
			closest = t.Options[at]
		}
	}
	t.Budget = NewBudget(*l.RAM, closest.RAM.LimitBytes)
	return []Decision{t.DecideOn(&closest.RAM, nil, *l.RAM)}
}

// checkPlan holds a plan to the capacity that it was sought for, and a copy of a model to the RAM.
func (l Limits) checkPlan(p *Plan) (decisions []Decision) {
	if p.Budget != nil {
		otherwise := "no plan was found within the capacity"
		if p.Infeasible {
			otherwise = "no plan can fit the capacity"
		}
		decisions = append(decisions, p.runs(p.Loads), within(otherwise, p.BestBytes, p.Budget))
	}
	if l.RAM != nil && p.RAM != nil {
		p.RAMBudget = NewBudget(*l.RAM, p.RAM.LimitBytes)
		decisions = append(decisions, p.DecideOn(p.RAM, p.Loads, *l.RAM))
	}
	return decisions
}

func (l Limits) checkDiff(d *Diff) []Decision {
	if l.Growth == nil && l.RAMGrowth == nil {
		return nil
	}

	// Figures that are not of the same thing give no answer at all, not even a no.
	switch {
	case l.RAMGrowth != nil && d.RAM == nil:
		return []Decision{doubt("there is no RAM to compare: %s", saveAgain)}
	case l.RAMGrowth != nil && (d.Old.NeedsTarget() || d.New.NeedsTarget()) && !slices.Contains(l.Asked, "target"):
		return []Decision{needsTarget}
	}
	if unasked := unaskedChanges(d.Options, l.Asked); unasked != nil {
		const reason = "cannot compare sides that differ in %s; save both the same way, or give the flag to allow it"
		return []Decision{doubt(reason, strings.Join(unasked, " and "))}
	}

	d.Budget = l.Growth.budget(&d.Total)
	d.RAMBudget = l.RAMGrowth.budget(d.RAM)
	if b := d.RAMBudget; b != nil {
		d.RAMBudget = NewBudget(b.AllowedBytes-d.CodeSavedBytes, d.RAM.NewBytes)
	}
	decisions := []Decision{d.runs(d.Loads), within("grew too much", d.Total.NewBytes, d.Budget), counted(d.NotCounted)}
	if d.RAM != nil {
		decisions = append(decisions, within("the RAM grew too much", d.RAM.NewBytes, d.RAMBudget))
	}
	return decisions
}
