package openvino

import (
	"bytes"
	"encoding/xml"
	"strconv"
	"strings"
	"unicode/utf8"
)

// OpenVINO writes and reads any bytes in a name, but XML forbids most control characters, and Go's
// decoder also bytes that are not UTF-8. Each passes through the decoder as a character for private use.
const firstStandIn = 0x10FE00

func isIllegal(r rune) bool { return r < ' ' && r != '\t' && r != '\n' && r != '\r' }

// escapeIllegal replaces what the decoder would refuse, and reports whether there was any.
func escapeIllegal(data []byte) ([]byte, bool) {
	var out []byte
	copied := 0 // the length of data that out stands for
	for at := 0; at < len(data); {
		if b := data[at]; b >= ' ' && b < utf8.RuneSelf && b != '&' {
			at++
			continue
		}
		b, width, illegal := firstCharacter(data[at:])
		if illegal {
			out = append(out, data[copied:at]...)
			out = utf8.AppendRune(out, firstStandIn+rune(b))
			copied = at + width
		}
		at += width
	}
	if out == nil {
		return data, false
	}
	return append(out, data[copied:]...), true
}

// firstCharacter returns the width of the character or reference that starts text, and its byte if it is illegal.
func firstCharacter(text []byte) (b byte, width int, illegal bool) {
	const longest = len("&#x001f;")
	reference, _, closed := bytes.Cut(text[:min(len(text), longest)], []byte(";"))
	if digits, numeric := bytes.CutPrefix(reference, []byte("&#")); numeric && closed {
		base := 10
		if rest, hex := bytes.CutPrefix(digits, []byte("x")); hex {
			digits = rest
			base = 16
		}
		if n, err := strconv.ParseUint(string(digits), base, 8); err == nil {
			return byte(n), len(reference) + 1, isIllegal(rune(n))
		}
	}
	r, width := utf8.DecodeRune(text)
	return text[0], width, isIllegal(r) || r == utf8.RuneError && width == 1
}

// restoreIllegal undoes escapeIllegal. A byte that was not UTF-8 is read as Latin-1.
func restoreIllegal(attrs []xml.Attr) {
	restore := func(r rune) rune {
		if r >= firstStandIn && r <= firstStandIn+0xff {
			return r - firstStandIn
		}
		return r
	}
	for i, a := range attrs {
		attrs[i].Value = strings.Map(restore, a.Value)
	}
}
