package engine

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/kernel"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/sheet"
)

// A counter times one matrix multiplication.
type counter struct {
	name     string // of its end timer, by which OpenVINO sorts the rows
	subgraph string
	node     *graph.Node
	tiled    bool

	mu     sync.Mutex
	shapes [3][]int64 // the two factors and the product, with -1 for a size that has varied
	times  []timing   // by stream
}

type timing struct {
	total time.Duration
	calls int64
}

var timers atomic.Int64

func insertCounters(x *executable, _ dim.Binding) error {
	for _, s := range x.allSteps {
		for i, c := range s.calls {
			if c.node.Op == op.MatMul || c.node.Op == op.Gemm {
				_, tiled := x.backends[c.backend].(library)
				name := "PerfCountVerbose_End_" + strconv.FormatInt(timers.Add(1)-1, 10)
				k := &counter{name: name, subgraph: s.node.Label(), node: c.node, tiled: tiled}
				k.times = make([]timing, x.streams)
				s.calls[i].counter = k
				x.counters = append(x.counters, k)
			}
		}
	}
	return nil
}

func (k *counter) record(stream int, c *ops.Context, begin time.Time) {
	elapsed := time.Since(begin)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.times[stream].total += elapsed
	k.times[stream].calls++
	for port, x := range []graph.Tensor{c.In[0], c.In[1], c.Out[0]} {
		if k.shapes[port] == nil {
			k.shapes[port] = append([]int64{}, x.Shape...)
		}
		for axis, size := range x.Shape {
			if k.shapes[port][axis] != size {
				k.shapes[port][axis] = -1
			}
		}
	}
}

// port returns a port's shape as the multiplication sees it, and the order of axes that gives it.
func (k *counter) port(i int) (shape, layout []int64) {
	shape = slices.Clone(k.shapes[i])
	for axis := range shape {
		layout = append(layout, int64(axis))
	}
	if n := len(shape); n >= 2 && i < 2 && graph.Attr(k.node, []string{"transA", "transB"}[i], int64(0)) != 0 {
		slices.Reverse(shape[n-2:])
		slices.Reverse(layout[n-2:])
	}
	return shape, layout
}

const counterHeader = "name,subgraph_name,in_type,out_type,in_shapes,out_shapes,in_layouts,out_layouts," +
	"M,N,K,m_block,n_block,k_block,acc_max_time,avg_max_time\n"

var typeNames = strings.NewReplacer("bfloat", "bf", "float", "f", "uint", "u", "int", "i")

// row puts the subgraph first, against the header, as OpenVINO does.
func (k *counter) row() string {
	a, layoutA := k.port(0)
	b, layoutB := k.port(1)
	out, layoutOut := k.port(2)
	m, n, depth := int64(1), int64(1), a[len(a)-1]
	if len(a) > 1 {
		m = a[len(a)-2]
	}
	if len(b) > 1 {
		n = b[len(b)-1]
	}
	block := func(size int64) string {
		switch tile := kernel.LibraryTile(m, n); {
		case k.tiled && min(m, n, size) < 0:
			return "?"
		case k.tiled && tile > 0 && tile < size:
			return strconv.FormatInt(tile, 10)
		}
		return "FULL_DIM"
	}
	var total, mean time.Duration
	for _, t := range k.times {
		total = max(total, t.total)
		mean = max(mean, t.total/time.Duration(max(t.calls, 1)))
	}
	typeOf := func(v *graph.Value) string { return typeNames.Replace(v.Type.String()) }
	return fmt.Sprintf("%s,%s,%s;%s,%s,%s;%s,%s,%s;%s;,%s;,%d,%d,%d,%s,%s,%s,%d,%d\n",
		field(k.subgraph), field(k.node.Label()),
		typeOf(k.node.Inputs[0]), typeOf(k.node.Inputs[1]), typeOf(k.node.Outputs[0]),
		spaced(a), spaced(b), spaced(out), spaced(layoutA), spaced(layoutB), spaced(layoutOut),
		m, n, depth, block(m), block(n), block(depth), total, mean)
}

func spaced(sizes []int64) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(sizes), "[]"), "-1", "?")
}

// field makes a name safe in a file that quotes nothing.
func field(name string) string {
	return sheet.Escape(strings.Map(func(r rune) rune {
		if r == ',' || r == ';' || r == '"' || unicode.IsControl(r) {
			return '_'
		}
		return r
	}, name))
}

// writeCounters appends a row for each multiplication that ran, all or none.
func writeCounters(path string, counters []*counter) error {
	slices.SortFunc(counters, func(a, b *counter) int { return cmp.Compare(a.name, b.name) })
	var rows []byte
	for _, k := range counters {
		if len(k.shapes[0]) > 0 && len(k.shapes[1]) > 0 {
			rows = append(rows, k.row()...)
		}
	}
	if path == "" || rows == nil {
		return nil
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	before, err := f.Stat()
	if err == nil {
		if before.Size() == 0 {
			rows = append([]byte(counterHeader), rows...)
		}
		if _, err = f.Write(rows); err != nil && before.Mode().IsRegular() {
			err = errors.Join(err, f.Truncate(before.Size()))
		}
	}
	return errors.Join(err, f.Close())
}
