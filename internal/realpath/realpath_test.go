package realpath

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func TestParentOfALinkedWorkingDirectory(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	parent, link := filepath.Join(root, "parent"), filepath.Join(root, "link")
	if err := os.MkdirAll(filepath.Join(parent, "child"), 0o777); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(filepath.Join(parent, "child"), link); err != nil {
		t.Skip(err)
	}
	t.Chdir(link)
	if got, err := Of(".."); got != parent || err != nil {
		t.Errorf(`Of("..") = %q, %v; want %q`, got, err, parent)
	}
	if _, err := Of("missing"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("for a missing file, the error is %v", err)
	}
}
