package engine

import (
	"fmt"
	"os"
	"strings"

	"github.com/memstat/memstat/internal/bytesize"
)

// PeakResidentBytes returns the most memory that this process has had, or 0 where there is no /proc.
// Getrusage would not do: it counts the memory of the process that started this one.
func PeakResidentBytes() int64 { return kibibytes("/proc/self/status", "VmHWM") }

// MachineBytes returns the machine's memory with its swap, or 0 where there is no /proc.
func MachineBytes() int64 {
	return kibibytes("/proc/meminfo", "MemTotal") + kibibytes("/proc/meminfo", "SwapTotal")
}

// checkScratch refuses scratch space that the machine cannot give. The plan does not foresee it all:
// a fused node runs as its parts here, with every tensor between them in full.
func checkScratch(bytes int64) error {
	if memory := MachineBytes(); memory > 0 && bytes > memory {
		const refusal = "computing it takes %s of scratch space, but this machine has %s; use smaller sizes or a dry run"
		return fmt.Errorf(refusal, bytesize.Format(bytes), bytesize.Format(memory))
	}
	return nil
}

// kibibytes returns the bytes in a line such as "VmHWM: 1024 kB", or 0.
func kibibytes(path, field string) (n int64) {
	text, err := os.ReadFile(path)
	if _, rest, found := strings.Cut(string(text), field+":"); err == nil && found {
		_, _ = fmt.Sscan(rest, &n)
	}
	return n << 10
}
