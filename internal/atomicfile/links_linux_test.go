package atomicfile

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantContents(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); string(got) != want {
		t.Errorf("%s holds %q (%v), want %q", path, got, err, want)
	}
}

func TestADescriptorIsAppendedTo(t *testing.T) {
	for _, folder := range []string{"/proc/self/fd", "/dev/fd"} {
		log, err := os.Create(filepath.Join(t.TempDir(), "log"))
		must(t, err)
		link := filepath.Join(t.TempDir(), "out")
		must(t, os.Symlink(fmt.Sprint(folder, "/", log.Fd()), link))

		fmt.Fprint(log, "before ")
		must(t, Write(link, text("first ", nil)))
		must(t, Write(link, text("second ", nil)))
		fmt.Fprint(log, "after")
		must(t, log.Close())
		wantContents(t, log.Name(), "before first second after")
	}
}

func TestADanglingLinkIsFollowed(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.Mkdir("reports", 0o777))
	must(t, os.Symlink("../today.json", "reports/latest"))
	must(t, Write("reports/latest", text("new", nil)))
	wantContents(t, "today.json", "new")
	if _, err := os.Readlink("reports/latest"); err != nil {
		t.Errorf("the link is gone: %v", err)
	}
}

func TestRefusals(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.WriteFile("kept", []byte("old"), 0o444))
	must(t, os.Symlink("circle", "circle"))
	for path, want := range map[string]string{
		"kept":            "read-only",
		"circle":          "circle",
		".":               "it is a folder",
		"absent/plan.csv": "there is no folder absent",
		"/proc/plan.csv":  "no file can be made in the folder /proc",
	} {
		for _, err := range []error{Check(path), Write(path, text("new", nil))} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s gives %v, want %q", path, err, want)
			}
		}
	}
	wantContents(t, "kept", "old")
}
