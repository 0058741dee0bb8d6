package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/memstat/memstat/internal/generate"
	"github.com/memstat/memstat/internal/graph"
	ot "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
	tt "github.com/memstat/memstat/internal/graph/tflite/tflitetest"
)

// nested is a model whose second half reads the tensors of its first in reverse, as a U-Net does.
func nested(nodes int) []byte {
	parts := []ot.Part{ot.Input("t0", graph.Float32, "n", 64), ot.Output(fmt.Sprint("t", nodes))}
	for i := range nodes {
		op, inputs := "Softmax", fmt.Sprint("t", i)
		if i > nodes/2 {
			op, inputs = "Add", fmt.Sprint(inputs, " t", nodes-i)
		}
		parts = append(parts, ot.Node(op, inputs, fmt.Sprint("t", i+1)))
	}
	return ot.Model(17, parts...)
}

func chainIR(nodes int) []byte {
	const in, out = `<input><port id="0"/></input>`, `<output><port id="1" precision="FP32"><dim>1</dim><dim>64</dim></port></output>`
	text := []byte(`<net version="11"><layers><layer id="0" type="Parameter" version="opset1">` + out + `</layer>`)
	var edges []byte
	for i := 1; i <= nodes; i++ {
		text = fmt.Appendf(text, `<layer id="%d" name="n%[1]d" type="SoftMax" version="opset8"><data axis="1"/>%s%s</layer>`, i, in, out)
		edges = fmt.Appendf(edges, `<edge from-layer="%d" from-port="1" to-layer="%d" to-port="0"/>`, i-1, i)
	}
	return fmt.Appendf(text, `<layer id="y" type="Result" version="opset1">%s</layer></layers><edges>%s
		<edge from-layer="%d" from-port="1" to-layer="y" to-port="0"/></edges></net>`, in, edges, nodes)
}

func chainTFLite(nodes int) []byte {
	tensors, operators := []tt.Tensor{tt.Floats(1, 64)}, []tt.Operator{}
	for i := range int32(nodes) {
		tensors, operators = append(tensors, tt.Floats(1, 64)), append(operators, tt.Op(tt.Add, i, i, i+1))
	}
	return tt.File(tt.Graph(tensors, operators...))
}

func trainingList(buffers int) []byte {
	text := []byte("id,lower,upper,size\n")
	for i, r := range generate.Training(buffers, 1) {
		text = fmt.Appendf(text, "%d,%d,%d,%d\n", i, r.Start, r.End, r.Size)
	}
	return text
}

// BenchmarkTenfold runs each reader and command at the size of a large real model, and at ten times that.
func BenchmarkTenfold(b *testing.B) {
	for _, size := range []int{10_000, 100_000} {
		folder := b.TempDir()
		for name, build := range map[string]func(int) []byte{"m.onnx": nested, "m.xml": chainIR, "m.tflite": chainTFLite, "m.csv": trainingList} {
			if err := os.WriteFile(filepath.Join(folder, name), build(size), 0o644); err != nil {
				b.Fatal(err)
			}
		}
		b.Chdir(folder)
		for line := range strings.Lines(`m.onnx --dim n=1
			m.xml
			m.tflite
			m.csv
			m.onnx --dim n=1 -o r.json
			m.onnx --dim n=1 -o r.html
			m.onnx --dim n=1 --format openvino --level 3 -o dump.txt
			show r.json
			show dump.txt
			diff r.json m.onnx
			tensors m.onnx --dim n=1 --format csv
			sweep m.onnx --dim n=1..10
			fit m.onnx --solve n --target openvino --ram 8GiB
			passes m.onnx --dim n=1
			run m.onnx --dim n=1
			run m.onnx --dim n=1 --dry
			plan m.csv -o plan.csv
			verify plan.csv
			plan m.tflite -o plan.tflite --reorder`) {
			args := strings.Fields(line)
			b.Run(fmt.Sprint(size, "/", strings.Join(args, " ")), func(b *testing.B) {
				b.ReportAllocs()
				var stderr strings.Builder
				for b.Loop() {
					if run(b.Context(), args, io.Discard, &stderr) != exitOK {
						b.Fatal(&stderr)
					}
				}
			})
		}
	}
}
