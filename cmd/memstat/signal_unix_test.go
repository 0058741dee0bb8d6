//go:build unix

package main

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

func TestAHangUpLeavesNoFile(t *testing.T) {
	folder := t.TempDir()
	err := writeFile(filepath.Join(folder, "report.json"), func(w io.Writer) error {
		seen, stop := interruptible(t.Context())
		defer stop()
		if err := syscall.Kill(os.Getpid(), syscall.SIGHUP); err != nil {
			return err
		}
		<-seen.Done()
		time.Sleep(50 * time.Millisecond) // each context that waits for the signal gets it by itself
		_, err := io.WriteString(w, "half")
		return err
	})
	if left, _ := os.ReadDir(folder); !errors.Is(err, errInterrupted) || len(left) > 0 {
		t.Errorf("got %v, and the folder holds %v", err, left)
	}
}

func TestAPipeInAFolderIsNoModel(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "folder/model.onnx", models["chain.onnx"])
	if err := syscall.Mkfifo("folder/m.onnx", 0o644); err != nil {
		t.Skip(err)
	}
	wantStatus(t, exitOK, "", "folder --dim batch=1")
}
