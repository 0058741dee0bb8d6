package atomicfile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func text(s string, fail error) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, s)
		return errors.Join(err, fail)
	}
}

func TestFailureKeepsTheOldFile(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "plan.csv")
	if err := Write(path, text("old", nil)); err != nil {
		t.Fatal(err)
	}
	if err := Write(path, text("half of the new", io.ErrShortWrite)); !errors.Is(err, io.ErrShortWrite) {
		t.Errorf("Write = %v, want the writer's error", err)
	}
	got, _ := os.ReadFile(path)
	files, _ := os.ReadDir(dir)
	if string(got) != "old" || len(files) != 1 {
		t.Errorf("left %q among %d files, want the old file alone", got, len(files))
	}
}

func TestErrorsNameTheUsersPath(t *testing.T) {
	paths := []string{filepath.Join(t.TempDir(), "absent", "plan.csv")}
	if _, err := os.Stat("/dev/full"); err == nil {
		paths = append(paths, "/dev/full")
	}
	for _, path := range paths {
		if err := Write(path, text("x", nil)); err == nil || !strings.Contains(err.Error(), "cannot write "+path) {
			t.Errorf("Write(%s) = %v, want an error that names it", path, err)
		}
	}
}

func TestWriteAllReplacesAllOrNone(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := WriteAll(File{"a", text("old", nil)}, File{"b", text("old", nil)}); err != nil {
		t.Fatal(err)
	}
	err := WriteAll(File{"a", text("new", nil)}, File{"b", text("new", io.ErrShortWrite)})
	a, _ := os.ReadFile("a")
	b, _ := os.ReadFile("b")
	if files, _ := os.ReadDir("."); err == nil || string(a)+string(b) != "oldold" || len(files) != 2 {
		t.Errorf("after the error %v, the files %v hold %q and %q", err, files, a, b)
	}
}
