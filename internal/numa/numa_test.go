package numa

import (
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
)

func TestRead(t *testing.T) {
	system := fstest.MapFS{}
	if diff := cmp.Diff(Topology{{0}}, Read(system)); diff != "" {
		t.Errorf("without sysfs (-want +got):\n%s", diff)
	}
	for name, text := range map[string]string{
		"node/node0/cpulist":                    "0-3,16-19\n",
		"node/node2/cpulist":                    "4,6\n",
		"node/node10/cpulist":                   "8\n",
		"node/node11/cpulist":                   "\n", // memory only
		"cpu/cpu0/topology/physical_package_id": "0\n",
		"cpu/cpu4/topology/physical_package_id": "3\n",
		"cpu/cpu8/topology/physical_package_id": "3\n",
	} {
		system[name] = &fstest.MapFile{Data: []byte(text)}
	}
	got := Read(system)
	if diff := cmp.Diff(Topology{{0}, {2, 10}}, got); diff != "" || got.Nodes() != 11 {
		t.Errorf("%d nodes (-want +got):\n%s", got.Nodes(), diff)
	}
}

func TestBlockWorksOnAnyNode(t *testing.T) {
	for _, node := range []int{-1, 0, 700} {
		for _, size := range []int64{1, 1 << 20} {
			b := Allocator(node)
			if changed, err := b.Resize(size); !changed || err != nil || int64(len(b.Bytes())) != size {
				t.Errorf("node %d: got %v, %v and %d of %d bytes", node, changed, err, len(b.Bytes()), size)
			}
		}
	}
}
