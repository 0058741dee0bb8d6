package bundle

import (
	"archive/zip"
	"bytes"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func isModel(head []byte) bool { return bytes.HasPrefix(head, []byte("model")) }

// zipped returns an archive of names and contents, given in turn.
func zipped(method uint16, pairs ...string) string {
	var out strings.Builder
	w := zip.NewWriter(&out)
	for i := 0; i < len(pairs); i += 2 {
		member, _ := w.CreateHeader(&zip.FileHeader{Name: pairs[i], Method: method})
		member.Write([]byte(pairs[i+1]))
	}
	w.Close()
	return out.String()
}

// claiming returns an archive whose one member is empty, whatever its header says.
func claiming(header zip.FileHeader) string {
	var out strings.Builder
	w := zip.NewWriter(&out)
	header.Name = "a.tflite"
	w.CreateRaw(&header)
	w.Close()
	return out.String()
}

func contents(archive string) (map[string]string, error) {
	members, err := Read([]byte(archive), isModel)
	if err != nil {
		return nil, err
	}
	all := map[string]string{}
	for _, m := range members {
		data, err := m.Data()
		if err != nil {
			return nil, err
		}
		all[m.Name] = string(data)
	}
	return all, nil
}

var nested = "\x00\x00" + zipped(zip.Store, "a.tflite", "model a", "labels.txt", "cat", "folder/", "",
	"__MACOSX/._a.tflite", "notes", "inner.task", "\x00\x00\x00\x00"+zipped(zip.Deflate, "DECODER", "model b"))

func TestRead(t *testing.T) {
	got, err := contents(nested)
	want := map[string]string{"a.tflite": "model a", "inner.task/DECODER": "model b"}
	if diff := cmp.Diff(want, got); diff != "" || !Sniff([]byte(nested)) {
		t.Errorf("error %v (-want +got):\n%s", err, diff)
	}
}

func TestBadBundles(t *testing.T) {
	deep := "model"
	for range maxNesting + 1 {
		deep = zipped(zip.Store, "x", deep)
	}
	for want, archive := range map[string]string{
		"truncated or damaged":   nested[:len(nested)-30],
		"checksum error":         strings.Replace(nested, "model a", "model z", 1),
		"nested more than 4":     deep,
		"limit of 512 MiB":       claiming(zip.FileHeader{Method: zip.Deflate, UncompressedSize64: maxUnpacked + 1}),
		"more bytes than it has": claiming(zip.FileHeader{CompressedSize64: 1 << 63}),
		"unsupported":            claiming(zip.FileHeader{Method: 99}),
		"limit of 10000 members": zipped(zip.Store, make([]string, 2*maxMembers+2)...),
	} {
		if _, err := contents(archive); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error %v, want %q", err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(nested)
	f.Fuzz(func(t *testing.T, archive string) {
		all, _ := contents(archive)
		for name, data := range all {
			if len(data) > maxUnpacked {
				t.Errorf("%s has %d bytes", name, len(data))
			}
		}
	})
}
