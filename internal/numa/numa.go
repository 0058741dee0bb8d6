// Package numa finds the machine's sockets and NUMA nodes, and makes blocks
// whose memory lies on a given node.
package numa

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
)

// A Topology lists the sockets in ascending order, each with the NUMA nodes of
// its CPUs in ascending order. It has at least one socket and one node.
type Topology [][]int

// System returns this machine's topology. Only Linux tells it.
func System() Topology { return Read(os.DirFS("/sys/devices/system")) }

// Read returns the topology that Linux's /sys/devices/system describes. Where
// that is absent, as on other systems, it is one socket with node 0.
func Read(system fs.FS) Topology {
	nodes := map[int][]int{}
	folders, _ := fs.Glob(system, "node/node[0-9]*") // the pattern is well formed
	for _, folder := range folders {
		node, err := strconv.Atoi(strings.TrimPrefix(path.Base(folder), "node"))
		cpu, hasCPU := firstNumber(system, folder+"/cpulist")
		if err != nil || !hasCPU {
			continue // memory only: no stream runs there
		}
		socket, _ := firstNumber(system, fmt.Sprintf("cpu/cpu%d/topology/physical_package_id", cpu))
		nodes[socket] = append(nodes[socket], node)
	}
	if len(nodes) == 0 {
		return Topology{{0}}
	}
	var t Topology
	for _, socket := range slices.Sorted(maps.Keys(nodes)) {
		t = append(t, slices.Sorted(slices.Values(nodes[socket])))
	}
	return t
}

// firstNumber reads the number that a file such as "8-15,24-31" begins with.
func firstNumber(system fs.FS, name string) (n int, ok bool) {
	data, err := fs.ReadFile(system, name)
	if err == nil {
		_, err = fmt.Sscanf(string(data), "%d", &n)
	}
	return n, err == nil
}

// Nodes returns one more than the highest node: the number of scratchpads that
// a stream needs to have one for each.
func (t Topology) Nodes() int { return slices.Max(slices.Concat(t...)) + 1 }
