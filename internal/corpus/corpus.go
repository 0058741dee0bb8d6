// Package corpus gives tests the real models and traces under MEMSTAT_CORPUS.
package corpus

import (
	"compress/gzip"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Path returns the path of a corpus file, such as "onnx/unet.onnx".
// It skips the test when there is no corpus.
func Path(t testing.TB, name string) string {
	t.Helper()
	root := os.Getenv("MEMSTAT_CORPUS")
	if root == "" {
		t.Skip("set MEMSTAT_CORPUS to the corpus folder to run this test")
	}
	return filepath.Join(root, filepath.FromSlash(name))
}

// Glob returns the names of the corpus files that match a pattern, such as "buffers/*.csv".
func Glob(t testing.TB, pattern string) []string {
	t.Helper()
	names, err := fs.Glob(os.DirFS(Path(t, ".")), pattern)
	if err != nil || len(names) == 0 {
		t.Fatalf("no corpus file matches %s (%v)", pattern, err)
	}
	return names
}

// Read returns the content of a corpus file, unpacked if its name ends in .gz.
func Read(t testing.TB, name string) []byte {
	t.Helper()
	f, err := os.Open(Path(t, name))
	check(t, err)
	defer f.Close()
	var r io.Reader = f
	if strings.HasSuffix(name, ".gz") {
		r, err = gzip.NewReader(f)
		check(t, err)
	}
	data, err := io.ReadAll(r)
	check(t, err)
	return data
}

// File returns the path of a corpus file that is ready to open. A packed file is
// unpacked into a temporary folder, an IR model together with its weights.
func File(t testing.TB, name string) string {
	t.Helper()
	if !strings.HasSuffix(name, ".gz") {
		return Path(t, name)
	}
	dir := t.TempDir()
	unpack := func(name string) string {
		path := filepath.Join(dir, strings.TrimSuffix(filepath.Base(name), ".gz"))
		check(t, os.WriteFile(path, Read(t, name), 0o644))
		return path
	}
	if stem, ok := strings.CutSuffix(name, ".xml.gz"); ok && !strings.HasSuffix(stem, ".exec") {
		unpack(stem + ".bin.gz")
	}
	return unpack(name)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
