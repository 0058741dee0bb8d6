package executorch

import (
	"cmp"
	"slices"

	pte "github.com/memstat/memstat/internal/graph/executorch"
)

// XNNPACK's kernels may read past the end of a tensor, so the exporter pads each memory of a method that uses it.
const xnnpackPadding = 64

// maxComparisons bounds the work of holding each method's regions against each other method. Real files need thousands.
const maxComparisons = 1 << 20

// A method is one entry point, with what its stored plan implies.
type method struct {
	*pte.Method
	padding int64 // after the last region of each memory

	// By arena:
	pinned  []string        // why nothing in it may move, or ""
	aligns  []int64         // what its stored offsets are multiples of, as far as a copy keeps to that
	filled  []byteSet       // what every call fills with new results
	lasting [][]*pte.Region // those whose contents outlive a call

	alone    map[*pte.Region]bool // no other ever has its bytes
	duties   map[*pte.Region]*duty
	inPlace  overwrites // in the stored plan
	promises []promise
	exposed  string // says that another method overwrites some of its state, if they share buffers

	work     int       // what a search for its order may take
	searched *schedule // the result of that search with nothing in place, once it has run
}

// study works out what may move in each method of a file, and returns all of them and those that were asked for.
// If the user has named an alignment, a larger one that the offsets show is not kept.
func study(file *pte.File, alignNamed bool) (all, chosen []*method) {
	for _, stored := range file.Methods {
		all = append(all, newMethod(stored, alignNamed))
	}
	pinSharedState(all)
	keepMethodsApart(all)

	chosen = all
	if len(file.Entries) < len(all) {
		chosen = all[slices.Index(file.Methods, file.Entries[0]):][:1]
	}
	instructions := 1
	for _, m := range chosen {
		instructions += len(m.Instructions)
	}
	for _, m := range chosen {
		m.work = min(methodReorderWork, fileReorderWork/instructions*len(m.Instructions))
	}
	return all, chosen
}

func newMethod(stored *pte.Method, alignNamed bool) *method {
	m := &method{Method: stored, alone: map[*pte.Region]bool{}, duties: map[*pte.Region]*duty{}}
	if slices.ContainsFunc(m.Delegates, func(d pte.Delegate) bool { return d.XNNPACK != nil }) {
		m.padding = xnnpackPadding
	}
	m.pinned = make([]string, len(m.Arenas))
	for i := range m.Arenas {
		a := &m.Arenas[i]
		if !a.OnCPU {
			m.pinned[i] = "it is on another device"
		}
		m.aligns = append(m.aligns, a.Align)
		if !alignNamed {
			m.aligns[i] = shownAlign(a, m.padding)
		}
		markAlone(a.Regions, m.alone)
		for _, r := range a.Regions {
			m.duties[r] = &duty{lasts: r.State}
		}
	}
	m.inPlace = m.storedInPlace()
	m.filled = m.certainResults()
	m.keepInputs()
	m.keepFeedback()
	for _, a := range m.Arenas {
		brief := func(r *pte.Region) bool { return !m.duties[r].lasts || r.Size == 0 }
		m.lasting = append(m.lasting, slices.DeleteFunc(slices.Clone(a.Regions), brief))
	}
	return m
}

// pinSharedState pins the memories of share_mutable_buffers. The exporter then puts
// all state in a memory after the first, with one size and layout in every method.
func pinSharedState(methods []*method) {
	type shape struct {
		id   int
		size int64
	}
	stateOnly := map[shape]bool{}
	for _, m := range methods {
		for _, a := range m.Arenas {
			if len(a.Regions) > 0 && onlyState(a.Regions) {
				stateOnly[shape{a.ID, a.Size}] = true
			}
		}
	}
	for _, m := range methods {
		for i, a := range m.Arenas {
			shared := a.ID > 1 && stateOnly[shape{a.ID, a.Size}] // a method that only writes the state gives no sign of it
			if shared || onlyState(a.Regions) {
				m.pinned[i] = cmp.Or(m.pinned[i], "it holds only state, which methods may share")
			}
		}
	}
}

func onlyState(regions []*pte.Region) bool {
	return !slices.ContainsFunc(regions, func(r *pte.Region) bool { return !r.State })
}

// keepMethodsApart holds the methods that use a memory against each other, for each memory.
func keepMethodsApart(methods []*method) {
	var users [][]*method // by arena
	comparisons := 0
	for _, m := range methods {
		for i, a := range m.Arenas {
			if i == len(users) {
				users = append(users, nil)
			}
			if len(a.Regions) > 0 {
				users[i] = append(users[i], m)
			}
		}
	}
	for arena, sharers := range users {
		for _, m := range sharers {
			comparisons += (1 + len(m.lasting[arena])) * (len(sharers) - 1)
		}
		for _, m := range sharers {
			if comparisons > maxComparisons {
				m.pinned[arena] = "too many methods may share it"
			} else if len(sharers) > 1 {
				keepOutOfWay(sharers, m, arena)
			}
		}
	}
}

// lasts reports whether a region needs its bytes through the whole method.
func (m *method) lasts(r *pte.Region) bool { return m.duties[r].lasts || m.duties[r].anchored }
