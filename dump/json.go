package dump

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"github.com/memstat/memstat/stats"
)

// JSON prints all of a result, in exact bytes. [Read] takes a report back.
func JSON(w io.Writer, result stats.Result) error {
	j := &jsonWriter{out: bufio.NewWriterSize(w, 64<<10)}
	j.write([]byte("{"))
	if r, ok := result.(*stats.Report); ok { // its long lists would double its memory if encoded at once
		head := *r
		head.Regions, head.Steps, head.Tensors = nil, nil, nil
		j.members(&head)
		writeList(j, "regions", r.Regions)
		writeList(j, "steps", r.Steps)
		writeList(j, "tensors", r.Tensors)
	} else {
		j.members(result)
	}
	j.write([]byte("}\n"))
	if j.err != nil {
		return j.err
	}
	return j.out.Flush()
}

// A jsonWriter gives a line to each member of the top object and of its lists
// and objects, so that a tensor is one line to grep and diff.
type jsonWriter struct {
	out     *bufio.Writer
	err     error
	compact bytes.Buffer
	depth   int
	opened  bool // the last byte began a list or an object
}

func writeList[T any](j *jsonWriter, key string, list []T) {
	lead := `,"` + key + `":[`
	for some := range slices.Chunk(list, 256) {
		j.write([]byte(lead))
		j.members(some)
		lead = ","
	}
	if len(list) > 0 {
		j.write([]byte("]"))
	}
}

// members writes what lies between the brackets of a list or an object.
func (j *jsonWriter) members(v any) {
	j.compact.Reset()
	if err := json.NewEncoder(&j.compact).Encode(v); err != nil {
		j.err = err
		return
	}
	j.write(j.compact.Bytes()[1 : j.compact.Len()-len("}\n")])
}

// linedDepth is the deepest level whose members get a line each.
const linedDepth = 2

// write lays out compact JSON that is not cut within a string.
func (j *jsonWriter) write(compact []byte) {
	text := j.out.AvailableBuffer()
	for i := 0; i < len(compact); i++ {
		c := compact[i]
		first := j.opened // c follows an opening bracket
		j.opened = false

		if c == '}' || c == ']' {
			j.depth--
			if !first && j.depth < linedDepth { // an empty list stays on its line
				text = j.newLine(text)
			}
			text = append(text, c)
			continue
		}
		if first && j.depth <= linedDepth {
			text = j.newLine(text)
		}
		text = append(text, c)
		switch {
		case c == '"':
			text, i = appendString(text, compact, i+1)
		case c == '{' || c == '[':
			j.opened = true
			j.depth++
		case c == ',' && j.depth <= linedDepth:
			text = j.newLine(text)
		case c == ',' || c == ':':
			text = append(text, ' ')
		}
	}
	j.out.Write(text) // Flush reports any error
}

// newLine starts a line, indented to the present depth.
func (j *jsonWriter) newLine(text []byte) []byte {
	text = append(text, '\n')
	for range j.depth {
		text = append(text, "  "...)
	}
	return text
}

// appendString copies a string from i to its closing quote, whose index it returns. It escapes
// the characters that encoding/json lets through although a terminal would obey them.
func appendString(text, compact []byte, i int) ([]byte, int) {
	for from := i; ; i++ {
		switch c := compact[i]; {
		case c == '"':
			return append(text, compact[from:i+1]...), i
		case c == '\\':
			i++
		case c == 0x7f || c == 0xc2 && compact[i+1] <= 0x9f: // in UTF-8, U+007F to U+009F end in their own number
			text = append(text, compact[from:i]...)
			if c == 0xc2 {
				i++
			}
			text = fmt.Appendf(text, `\u%04x`, compact[i])
			from = i + 1
		}
	}
}
