package main

import (
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/term"
)

func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// progress keeps one line of a terminal up to date, and prints nothing anywhere else.
type progress struct {
	terminal io.Writer // nil if there is none
	next     time.Time
	width    int
}

// progress starts a line that stays away for quiet, so that quick work prints none.
func (a *app) progress(quiet time.Duration) *progress {
	if !isTerminal(a.stderr) {
		return &progress{}
	}
	return &progress{terminal: a.stderr, next: time.Now().Add(quiet)}
}

func (p *progress) show(format string, args ...any) {
	if p.terminal == nil || time.Now().Before(p.next) {
		return
	}
	line := fmt.Sprintf(format, args...)
	fmt.Fprintf(p.terminal, "\r%-*s", p.width, line)
	p.width, p.next = len(line), time.Now().Add(50*time.Millisecond)
}

func (p *progress) clear() {
	if p.width > 0 {
		fmt.Fprintf(p.terminal, "\r%*s\r", p.width, "")
	}
}

// searching shows how long a search has taken, once that is a second. Calling the result ends that, and clears the line.
func (a *app) searching(what string) (done func()) {
	line, start := a.progress(time.Second), time.Now()
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		defer line.clear()
		for {
			select {
			case <-stop:
				return
			case <-time.After(250 * time.Millisecond):
				line.show("searching for %s: %d s", what, time.Since(start)/time.Second)
			}
		}
	}()
	return func() {
		close(stop)
		<-stopped
	}
}
