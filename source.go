package memstat

import (
	"context"
	"errors"
	"io"

	"github.com/memstat/memstat/internal/carray"
	"github.com/memstat/memstat/internal/load"
	"github.com/memstat/memstat/internal/target"
)

// SourceOptions say how a model is written as C source.
type SourceOptions struct {
	// Name is that of the file. If it is a header's, the header holds everything.
	Name string
	// Symbol names the array, and starts every other name. For model.cc the default is model_tflite.
	Symbol string
	// Section is the linker's section for the array.
	Section string
	// Settings describe the firmware, as in [Options].
	Settings map[string]string
}

// Source is a model as C source for a microcontroller: its bytes, the size of its arena, and its resolver.
type Source struct {
	file  carray.File
	model *load.Model
}

// An embedded runtime takes its models from the firmware's source.
type embedded interface {
	Firmware() (settings string, _ carray.Firmware)
}

// Source returns a TFLite model as it is, as source. For a planned or shrunk copy, open that with [OpenBytes].
func (m *Model) Source(ctx context.Context, o SourceOptions) (*Source, error) {
	file := carray.File{Name: o.Name, Symbol: o.Symbol, Section: o.Section, Data: m.loaded.Data}
	if err := file.Check(); err != nil {
		return nil, err
	}
	c, err := m.CompileContext(ctx, Options{Settings: o.Settings, Managers: true})
	if err != nil {
		return nil, err
	}
	runtime, ok := c.now.Program.Lowered.(embedded)
	if !ok {
		return nil, errors.New("only a TFLite model can be written as source")
	}
	report, err := c.Totals(ctx)
	if err != nil {
		return nil, err
	}
	if report.Rejection != "" {
		return nil, &target.NoCopyError{Reason: report.Rejection}
	}
	file.ArenaBytes = report.RAM.LimitBytes
	file.Settings, file.Firmware = runtime.Firmware()
	return &Source{file: file, model: m.loaded}, nil
}

// Write writes the file that defines the array. The model must still be open.
func (s *Source) Write(w io.Writer) error {
	return s.model.File.Use(func() error { return carray.Write(w, s.file) })
}

// WriteHeader writes the header for a file that is not one itself.
func (s *Source) WriteHeader(w io.Writer) error { return carray.WriteHeader(w, s.file) }
