package stats

import (
	"fmt"
	"iter"
	"math"

	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/memplan"
)

// Memory is what a compiled model, or any other user of memplan, holds.
// Nothing may use it while it is read.
type Memory struct {
	Streams []StreamMemory
	Caches  []*memplan.WeightsCache // by socket
}

// StreamMemory is the memory of one stream. Its controls must keep statistics.
type StreamMemory struct {
	Graph       string
	Controls    []*memplan.Control
	Scratchpads []memplan.Block // by NUMA node
}

// read returns the records of all streams and caches, and each stream's snapshots: at least one stream's, if empty.
func (m Memory) read() (streams []Stream, caches []Cache, snapshots [][]memplan.Snapshot, err error) {
	streams, caches = make([]Stream, len(m.Streams)), make([]Cache, len(m.Caches))
	snapshots = make([][]memplan.Snapshot, max(1, len(m.Streams)))
	seen := map[*memplan.Control]memplan.Snapshot{} // one control may stand for many streams
	for i, s := range m.Streams {
		streams[i] = Stream{Graph: s.Graph, Controls: []Control{}, Scratchpads: []Scratchpad{}}
		for _, c := range s.Controls {
			snapshot, known := seen[c]
			if !known {
				if snapshot, err = memplan.Inspect(c); err != nil {
					return nil, nil, nil, fmt.Errorf("stream %d: %w", i, err)
				}
				seen[c] = snapshot
			}
			streams[i].Controls = addRecords(streams[i].Controls, snapshot)
			snapshots[i] = append(snapshots[i], snapshot)
		}
		for id, pad := range s.Scratchpads {
			streams[i].Scratchpads = append(streams[i].Scratchpads, Scratchpad{id, uint64(pad.Size())})
		}
	}
	for socket, c := range m.Caches {
		snapshot, err := memplan.InspectCache(c)
		if err != nil {
			return nil, nil, nil, fmt.Errorf("socket %d: %w", socket, err)
		}
		caches[socket] = Cache{socket, uint64(snapshot.TotalSize), uint64(snapshot.Objects)}
	}
	return streams, caches, snapshots, nil
}

// addRecords lists a control's managers. A single arena joins the control before it, if that has its id.
func addRecords(controls []Control, s memplan.Snapshot) []Control {
	if len(controls) == 0 || controls[len(controls)-1].ID != s.ID || len(s.Managers) > 1 {
		controls = append(controls, Control{ID: s.ID})
	}
	c := &controls[len(controls)-1]
	for _, m := range s.Managers {
		c.Managers = append(c.Managers, Manager{m.Name, uint64(m.TotalRegions), uint64(m.UniqueBlocks),
			uint64(m.TotalSize), uint64(m.OptimalSize), uint64(m.MaxRegionSize)})
	}
	return controls
}

// listEmptyControls adds to each stream the controls that the pools name, but that have no record.
func (r *Report) listEmptyControls() {
	for i := range r.Streams {
		stream := &r.Streams[i]
		listed := map[string]bool{"": true}
		for _, c := range stream.Controls {
			listed[c.ID] = true
		}
		for _, pool := range r.Pools {
			if !listed[pool.Control] {
				listed[pool.Control] = true
				stream.Controls = append(stream.Controls, Control{ID: pool.Control, Managers: []Manager{}})
			}
		}
	}
}

// FromRecords returns the report of a dump, whose total is the sum of its records.
func FromRecords(h Header, streams []Stream, caches []Cache) *Report {
	r := &Report{Header: h, Streams: append([]Stream{}, streams...), WeightsCache: append([]Cache{}, caches...)}
	r.ownHeader()
	var held int64
	wrapped := false
	for m := range managers(streams) {
		held = addUnsigned(held, m.held())
		wrapped = wrapped || m.held() != m.TotalBytes
	}
	activations := Figure{PartActivations, held, Exact}
	if wrapped {
		activations.Accuracy = Estimate
		r.Notes = append(r.Notes, "OpenVINO added up the inputs and outputs in 32 bits, and overflowed. The total counts the least that they can be.")
	}
	r.setParts(Figure{PartCache, r.cacheBytes(), Exact}, activations, Figure{PartScratch, r.scratchBytes(), Exact})
	if r.TotalBytes == math.MaxInt64 {
		r.TotalAccuracy = Estimate
		r.Notes = append(r.Notes, "The records add up to 8 EiB or more, where the total stops.")
	}
	return r
}

// held is TotalBytes, unless OpenVINO wrapped it: it sums IO blocks in an int32, so only the low
// 32 bits are right. The least size with those bits that holds the largest region is then taken.
func (m Manager) held() uint64 {
	fitsInt32 := m.TotalBytes == uint64(int32(m.TotalBytes))
	if m.Name != memplan.IOManager || !fitsInt32 || m.MaxRegionBytes <= m.TotalBytes && m.TotalBytes <= math.MaxInt32 {
		return m.TotalBytes
	}
	return m.MaxRegionBytes + uint64(uint32(m.TotalBytes-m.MaxRegionBytes))
}

func managers(streams []Stream) iter.Seq[Manager] {
	return func(yield func(Manager) bool) {
		for _, s := range streams {
			for _, c := range s.Controls {
				for _, m := range c.Managers {
					if !yield(m) {
						return
					}
				}
			}
		}
	}
}

func (r *Report) cacheBytes() (sum int64) {
	for _, c := range r.WeightsCache {
		sum = addUnsigned(sum, c.Bytes)
	}
	return sum
}

func (r *Report) scratchBytes() (sum int64) {
	for _, s := range r.Streams {
		for _, pad := range s.Scratchpads {
			sum = addUnsigned(sum, pad.Bytes)
		}
	}
	return sum
}

func (r *Report) setParts(parts ...Figure) {
	r.Parts = parts
	for i, p := range parts {
		if p.Bytes == 0 {
			parts[i].Accuracy = Exact
		}
		r.TotalBytes = sat.Sum(r.TotalBytes, p.Bytes)
		r.TotalAccuracy = max(r.TotalAccuracy, parts[i].Accuracy)
	}
}

func addUnsigned(a int64, b uint64) int64 { return sat.Sum(a, int64(min(b, math.MaxInt64))) }
