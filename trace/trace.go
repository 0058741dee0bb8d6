// Package trace records named, nested spans of time, and writes them as Trace
// Event JSON for Perfetto and chrome://tracing.
//
// A task belongs to a [Domain] and takes one line:
//
//	var reader = trace.NewDomain("Reader_LT")
//	var parse = trace.Intern("Parse")
//
//	defer reader.Begin(parse).End()
//
// Tasks are recorded between [Start] and [Stop], from any goroutine. At other
// times nothing is allocated and no name is built.
package trace

import (
	"runtime"
	"strconv"
	"strings"
	"time"
	"unique"
)

// A Handle is an interned task name. Equal names have equal handles.
type Handle struct{ name unique.Handle[string] }

// Intern returns the handle of a name.
func Intern(name string) Handle { return Handle{unique.Make(name)} }

// String returns the name, which is empty for the zero Handle.
func (h Handle) String() string {
	if h == (Handle{}) {
		return ""
	}
	return h.name.Value()
}

// A Lane is a row of the timeline, which viewers call a thread. Give one to each
// goroutine that runs beside others. The zero Lane is the main one.
type Lane struct{ name *string }

// NewLane returns a lane of its own, named by joining the parts.
// While tracing is off it returns the main lane.
func NewLane(parts ...string) Lane {
	if !Enabled() {
		return Lane{}
	}
	return Lane{new(strings.Join(parts, ""))}
}

// A Domain is a category of tasks that can be viewed apart from the others.
// By convention, the names of load-time domains end in "_LT".
type Domain struct {
	name Handle
	lane Lane
}

// NewDomain returns a domain whose tasks go on the main lane.
func NewDomain(name string) Domain { return Domain{name: Intern(name)} }

// On returns the same domain with its tasks on another lane.
func (d Domain) On(lane Lane) Domain { return Domain{d.name, lane} }

// A Task is a span that has begun. Ending the zero Task does nothing.
type Task struct {
	session *session
	domain  Domain
	name    Handle
	start   time.Duration
}

// Begin starts a task.
func (d Domain) Begin(name Handle) Task {
	s := current.Load()
	if s == nil {
		return Task{}
	}
	return Task{s, d, name, time.Since(s.start)}
}

// BeginNamed starts a task whose name is the parts joined, such as "Conv", "::"
// and "infer". Without parts, it is named after the calling function.
func (d Domain) BeginNamed(parts ...string) Task {
	switch {
	case !Enabled():
		return Task{}
	case len(parts) == 0:
		return d.Begin(Intern(callerName()))
	}
	return d.Begin(Intern(strings.Join(parts, "")))
}

// End ends the task. Call it once.
func (t Task) End() {
	if t.session != nil {
		t.session.record(t)
	}
}

// A Chain is a run of consecutive tasks, its stages, on one goroutine:
//
//	chain := reader.Chain("ONNX")
//	defer chain.Skip()
//	chain.Next("Parse") // the task ONNX_Parse
type Chain struct {
	domain  Domain
	prefix  string
	unnamed int
	open    Task
}

// Chain returns a chain with no stage open. An empty prefix stands for the name
// of the calling function.
func (d Domain) Chain(prefix string) Chain {
	if prefix == "" && Enabled() {
		prefix = callerName()
	}
	return Chain{domain: d, prefix: prefix}
}

// Next ends the open stage, if any, and starts one called prefix_name.
// Stages with an empty name are numbered from 1.
func (c *Chain) Next(name string) {
	c.Skip()
	if !Enabled() {
		return
	}
	if name == "" {
		c.unnamed++
		name = strconv.Itoa(c.unnamed)
	}
	c.open = c.domain.BeginNamed(c.prefix, "_", name)
}

// NextHandle is like Next, but the stage has the handle's name and no prefix.
func (c *Chain) NextHandle(name Handle) {
	c.Skip()
	c.open = c.domain.Begin(name)
}

// Skip ends the open stage, if any, and starts none.
func (c *Chain) Skip() {
	c.open.End()
	c.open = Task{}
}

// callerName names the function that called into this package, as "pkg.Func".
func callerName() string {
	var pc [1]uintptr
	runtime.Callers(3, pc[:])
	frame, _ := runtime.CallersFrames(pc[:]).Next()
	return frame.Function[strings.LastIndexByte(frame.Function, '/')+1:]
}
