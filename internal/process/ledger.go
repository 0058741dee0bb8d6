package process

import (
	"cmp"
	"slices"

	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/stats"
)

// The allowances that the ledger itself makes.
const (
	marginName   = "error of the estimate"
	startingName = "borrowed while starting"
	baseName     = "your own program"
	hostName     = "an idle Python process"
	earlierName  = "other requests"
)

// A Ledger holds the present bill of each model in a process, and remembers the process's peak.
// The zero value is an empty process.
type Ledger struct {
	// Base is what the user's own program takes, or nil for an idle host of the runtimes. Set it before the first bill.
	Base *int64

	accounts []account
	peak     stats.RAM
}

type account struct {
	Bill
	streams int64
}

// RAMOf returns the figures of a process that holds one model, and nothing of the user's own.
func RAMOf(bill Bill, streams int) stats.RAM {
	l := Ledger{Base: new(int64)}
	l.Post(0, bill, streams)
	return l.RAM()
}

// Post gives a model its bill, in place of any that it had. Models are numbered from 0, in the order of their first bills.
func (l *Ledger) Post(model int, bill Bill, streams int) {
	l.accounts = slices.Clone(l.accounts) // so that a copy of a ledger goes its own way
	if model == len(l.accounts) {
		l.accounts = append(l.accounts, account{})
	}
	l.accounts[model] = account{bill, int64(max(streams, 1))}
	l.peak = highWater(l.peak, l.present())
}

// RAM returns the most that the process has held, and a limit that covers all of its bills so far.
func (l *Ledger) RAM() stats.RAM { return l.peak }

// Fitted returns how many bytes of the present peak are proportional to each fitted constant.
func (l *Ledger) Fitted() map[string]int64 {
	peak, _ := l.peaks()
	fitted := map[string]int64{}
	for _, c := range peak {
		if c.Fitted != "" && c.Bytes > 0 {
			fitted[c.Fitted] = sat.Sum(fitted[c.Fitted], c.Bytes)
		}
	}
	return fitted
}

// present returns the figures that the present bills come to.
func (l *Ledger) present() stats.RAM {
	peak, loading := l.peaks()
	ram := stats.RAM{Parts: []stats.Figure{}, Allowances: []stats.Allowance{}}
	for _, c := range peak {
		addPart(&ram, c)
	}
	ram.LoadBytes = total(loading)
	ram.RestBytes = total(l.held(func(int) Phase { return Serving }))
	running := l.held(func(int) Phase { return Running })
	ram.AnonymousBytes = total(slices.DeleteFunc(running, func(c Charge) bool { return c.Droppable }))

	// The limit is the RAM and the allowances, so that a report can say what each byte of it is for.
	ram.LimitBytes = ram.Bytes
	for _, a := range l.allowances(ram.Bytes) {
		allow(&ram, a)
	}

	for _, a := range l.accounts {
		ram.LimitName = cmp.Or(ram.LimitName, a.LimitName)
		if l.Base == nil {
			ram.Note = cmp.Or(ram.Note, a.Note)
		}
		ram.NotCounted = append(ram.NotCounted, a.NotCounted...)
	}
	slices.Sort(ram.NotCounted)
	ram.NotCounted = slices.Compact(ram.NotCounted)
	if first := l.accounts[0]; first.Arena && (first.streams > 1 || len(l.accounts) > 1) {
		ram.LimitName = "all the arenas together"
	}
	return ram
}

// peaks returns the charges that are held at the process's peak, and those at its peak while a model loads.
func (l *Ledger) peaks() (peak, loading []Charge) {
	// Models load one at a time. Any may be the last, and come when the others have served requests.
	for loader := range l.accounts {
		held := l.held(func(model int) Phase {
			if model == loader {
				return Loading
			}
			return Serving
		})
		if total(held) > total(loading) {
			loading = held
		}
	}
	running := l.held(func(int) Phase { return Running })
	if total(loading) > total(running) && !l.accounts[0].Arena {
		return loading, loading
	}
	return running, loading
}

// isHeld reports whether a charge is held by a model that is loading, resting between requests (Serving), or running one.
func (c Charge) isHeld(phase Phase) bool {
	return c.When == Always || c.When == phase || c.When == Serving && phase == Running
}

// held returns the charges of the whole process when each model is in some phase.
func (l *Ledger) held(phaseOf func(model int) Phase) []Charge {
	var t tally[Charge]
	for model, a := range l.accounts {
		for _, c := range a.Charges {
			if c.isHeld(phaseOf(model)) {
				kind := Charge{Name: c.Name, Droppable: c.Droppable, Accuracy: max(c.Accuracy, a.Accuracy), Fitted: c.Fitted}
				t.add(kind, c.Bytes, c.Per, a.streams)
			}
		}
		t.endModel()
	}
	held := slices.Clone(t.kinds)
	for i, kind := range held {
		held[i].Bytes = t.sum(kind)
	}
	return held
}

// allowances returns what the limit adds to the RAM.
func (l *Ledger) allowances(ram int64) []stats.Allowance {
	var t tally[stats.Allowance]
	margin := stats.Allowance{Name: marginName}
	var host int64
	for _, a := range l.accounts {
		t.add(margin, sat.Sum(sat.Percent(ram, a.MarginPercent), a.MarginBytes), PerProcess, 1)
		for _, c := range a.Charges {
			t.add(margin, c.Margin, c.Per, a.streams)
		}
		if a.Arena {
			used, starting := (&Ledger{accounts: []account{{a.Bill, 1}}}).peaks()
			t.add(stats.Allowance{Name: startingName}, max(total(starting)-total(used), 0), PerStream, a.streams)
		}
		for _, open := range a.Allowances {
			t.add(stats.Allowance{Name: open.Name, Narrow: open.Narrow}, open.Bytes, open.Per, a.streams)
		}
		t.endModel()
		host = max(host, a.HostBytes)
	}
	allowances := slices.Clone(t.kinds)
	for i, kind := range allowances {
		allowances[i].Bytes = t.sum(kind)
	}
	if l.Base != nil {
		return append(allowances, stats.Allowance{Name: baseName, Bytes: *l.Base})
	}
	return append(allowances, stats.Allowance{Name: hostName, Bytes: host, Narrow: "--base SIZE"})
}

func total(charges []Charge) (sum int64) {
	for _, c := range charges {
		sum = sat.Sum(sum, c.Bytes)
	}
	return sum
}

// addPart adds a charge to the RAM, in the part of its name.
func addPart(ram *stats.RAM, c Charge) {
	if c.Bytes == 0 {
		return
	}
	at := slices.IndexFunc(ram.Parts, func(part stats.Figure) bool { return part.Name == c.Name })
	if at < 0 {
		at = len(ram.Parts)
		ram.Parts = append(ram.Parts, stats.Figure{Name: c.Name})
	}
	part := &ram.Parts[at]
	part.Bytes = sat.Sum(part.Bytes, c.Bytes)
	part.Accuracy = max(part.Accuracy, c.Accuracy)
	ram.Bytes = sat.Sum(ram.Bytes, c.Bytes)
	ram.Accuracy = max(ram.Accuracy, c.Accuracy)
}

// allow adds an allowance to the limit, beside any of its name.
func allow(ram *stats.RAM, a stats.Allowance) {
	if a.Bytes <= 0 {
		return
	}
	ram.LimitBytes = sat.Sum(ram.LimitBytes, a.Bytes)
	at := slices.IndexFunc(ram.Allowances, func(made stats.Allowance) bool { return made.Name == a.Name })
	if at < 0 {
		ram.Allowances = append(ram.Allowances, a)
		return
	}
	ram.Allowances[at].Bytes = sat.Sum(ram.Allowances[at].Bytes, a.Bytes)
}

// highWater returns the figures of a process that has been in both states. It has the parts of the higher.
func highWater(before, now stats.RAM) stats.RAM {
	high, low := now, before
	if before.Bytes > now.Bytes {
		high, low = before, now
	}
	high.LoadBytes = max(high.LoadBytes, low.LoadBytes)
	high.AnonymousBytes = max(high.AnonymousBytes, low.AnonymousBytes)
	high.RestBytes = now.RestBytes
	high.NotCounted = slices.Compact(slices.Sorted(slices.Values(slices.Concat(high.NotCounted, low.NotCounted))))
	high.Allowances = slices.Clone(high.Allowances)
	allow(&high, stats.Allowance{Name: earlierName, Bytes: low.LimitBytes - high.LimitBytes})
	return high
}
