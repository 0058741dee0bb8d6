package source

import (
	"bytes"
	"errors"
	"regexp"
)

const exportIt = "; export the model to ONNX, OpenVINO IR, TFLite or ExecuTorch"

const (
	zipMark    = "PK\x03\x04"
	checkpoint = "it is a PyTorch checkpoint; export the model with torch.onnx.export, or to ExecuTorch"
)

// pickled matches the members that come first in a zip archive from torch.save, torch.jit.save or torch.export.save.
var pickled = regexp.MustCompile(`/(\w+\.pkl|data/0|data/weights/|byteorder|\.format_version|archive_format)`)

var magic = []struct {
	at        int
	mark, why string
}{
	{0, "version https://git-lfs", "it is a Git LFS pointer, not the model; run git lfs pull to get the real file"},
	{0, "\x1f\x8b", "it is compressed with gzip; unpack it first"},
	{0, "\x89HDF", "it is an HDF5 file, such as a Keras checkpoint" + exportIt},
	{0, "\x80\x02\x8a", checkpoint},
	{0, "GGUF", "it is a GGUF file, which holds no graph; llama.cpp's llama-fit-params tells how much memory it needs"},
	{4, "\x00\x00\x00\x00{\"", "it is a safetensors file, which holds weights but no graph" + exportIt},
	{4, "FT01", "it is an ExecuTorch .ptd file, which holds only weights; name the .pte file that goes with it"},
	{4, "ORTM", "it is in onnxruntime's own format; use the .onnx file that it was made from"},
}

// prolog matches what may come before a document's first tag.
const prolog = `^\x{feff}?\s*(<\?xml[^>]*>\s*)?(<!--(?s:.*?)-->\s*)*`

var page = regexp.MustCompile(`(?i)` + prolog + `<(!doctype html|html|head|body)\b`)

// Impostor returns an error that says what a file is, if it is of a kind that people mistake for a model.
func Impostor(data []byte) error {
	head := data[:min(len(data), 1024)]
	if len(data) == len(head) && len(bytes.TrimSpace(head)) == 0 {
		return errors.New("the file is empty; download or export it again")
	}
	if page.Match(head) {
		return errors.New("it is an HTML page, not a model; download the raw file, not the page that shows it")
	}
	if bytes.HasPrefix(head, []byte(zipMark)) && pickled.Match(head) {
		return errors.New(checkpoint)
	}
	for _, m := range magic {
		if bytes.HasPrefix(head[min(m.at, len(head)):], []byte(m.mark)) {
			return errors.New(m.why)
		}
	}
	return nil
}
