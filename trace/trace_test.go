package trace

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var (
	load  = NewDomain("Test_LT")
	parse = Intern("Parse")
)

// record traces work, and returns the tasks and the names of their threads.
func record(t *testing.T, work func()) ([]event, map[int]string) {
	t.Helper()
	var out bytes.Buffer
	if err := Start(&out); err != nil {
		t.Fatal(err)
	}
	work()
	if err := Stop(); err != nil {
		t.Fatal(err)
	}
	return decode(t, out.Bytes())
}

func decode(t *testing.T, data []byte) (tasks []event, threads map[int]string) {
	t.Helper()
	var file struct{ TraceEvents []event }
	if err := json.Unmarshal(data, &file); err != nil {
		t.Fatalf("%v in\n%s", err, data)
	}
	threads = map[int]string{}
	for _, e := range file.TraceEvents {
		if e.Phase == "M" {
			threads[e.Thread] = e.Args["name"]
		} else {
			tasks = append(tasks, e)
		}
	}
	return tasks, threads
}

func everyKindOfTask() {
	defer load.BeginNamed().End()
	load.On(Lane{}).Begin(parse).End()
	load.BeginNamed("Conv", "::", "\"infer\"\n").End()
	chain := load.Chain("")
	defer chain.Skip()
	chain.Next("Read")
	chain.Next("")
	chain.Skip()
	chain.Skip()
	chain.NextHandle(parse)
	chain.Next("")
}

func TestNames(t *testing.T) {
	tasks, threads := record(t, everyKindOfTask)
	var got []string
	for _, e := range tasks {
		got = append(got, e.Name)
		if e.Phase != "X" || e.Category != "Test_LT" || threads[e.Thread] != "main" || len(threads) != 1 {
			t.Errorf("got %+v on threads %v", e, threads)
		}
	}
	const f = "trace.everyKindOfTask"
	want := []string{f, "Parse", "Conv::\"infer\"\n", f + "_Read", f + "_1", "Parse", f + "_2"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("tasks (-want +got):\n%s", diff)
	}
}

func TestLanes(t *testing.T) {
	tasks, threads := record(t, func() {
		var streams sync.WaitGroup
		for i := range 3 {
			streams.Go(func() {
				domain := load.On(NewLane("stream", strconv.Itoa(i)))
				for range 100 {
					domain.Begin(Intern("Run")).End()
				}
			})
		}
		streams.Wait()
	})
	got := map[string]int{}
	for _, e := range tasks {
		got[threads[e.Thread]]++
	}
	if diff := cmp.Diff(map[string]int{"stream0": 100, "stream1": 100, "stream2": 100}, got); diff != "" {
		t.Errorf("tasks per lane (-want +got):\n%s", diff)
	}
}

func TestTasksThatDoNotNestGetAnotherThread(t *testing.T) {
	var out bytes.Buffer
	if err := write(&out, []span{{start: 0, end: 10}, {start: 2, end: 4}, {start: 5, end: 15}, {start: 10, end: 12}}); err != nil {
		t.Fatal(err)
	}
	tasks, _ := decode(t, out.Bytes())
	var got []int
	for _, e := range tasks {
		got = append(got, e.Thread)
	}
	if diff := cmp.Diff([]int{1, 1, 2, 1}, got); diff != "" {
		t.Errorf("threads (-want +got):\n%s", diff)
	}
}

func TestStartAndStop(t *testing.T) {
	var late Task
	record(t, func() {
		late = load.Begin(parse)
		if Start(io.Discard) == nil {
			t.Error("a second Start succeeded")
		}
	})
	if tasks, _ := record(t, late.End); len(tasks) > 0 {
		t.Errorf("a task of the trace before got in: %v", tasks)
	}

	r, w := io.Pipe()
	r.Close()
	if err := errors.Join(Start(w), Stop(), Stop()); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v, want the write error", err)
	}
}

func TestOffAllocatesNothing(t *testing.T) {
	if n := testing.AllocsPerRun(100, func() { everyKindOfTask(); NewLane("a", "b") }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkOff(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		load.BeginNamed("Conv", "::", "infer").End()
	}
}
