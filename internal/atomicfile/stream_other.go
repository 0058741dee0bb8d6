//go:build !unix

package atomicfile

import "os"

// openStream opens a destination that cannot be replaced.
func (d destination) openStream() (*os.File, error) { return os.OpenFile(d.path, os.O_WRONLY, 0) }
