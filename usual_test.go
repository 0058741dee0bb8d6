package memstat_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat"
	"github.com/memstat/memstat/internal/graph"
	. "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
)

// negated is a model that negates an input of these sizes.
func negated(dtype graph.DType, dims ...any) []byte {
	return Model(17, Input("x", dtype, dims...), Node("Neg", "x", "y"), Output("y"))
}

func TestUsualSizes(t *testing.T) {
	for name, tt := range map[string]struct {
		model []byte
		files map[string]string
		want  []string
	}{
		"an image with no names": {
			model: negated(graph.Float32, 1, 3, "", ""),
			want:  []string{"--shape x=1x3x224x224", "--shape x=1x3x640x640"},
		},
		"channels last": {
			model: negated(graph.Float32, 1, "a", "b", 3),
			want:  []string{"--dim a=224 --dim b=224", "--dim a=640 --dim b=640"},
		},
		"the preprocessor's crop": {
			model: negated(graph.Float32, "n", 3, "height", "width"),
			files: map[string]string{"preprocessor_config.json": `{"size": 999, "crop_size": {"height": 384, "width": 512}}`},
			want:  []string{"--dim n=1 --dim height=384 --dim width=512", "--dim n=8 --dim height=384 --dim width=512"},
		},
		"Whisper's encoder": {
			model: negated(graph.Float32, 1, "feature_size", "encoder_sequence_length"),
			files: map[string]string{"config.json": `{"num_mel_bins": 128, "max_source_positions": 1500}`},
			want:  []string{"--dim feature_size=128 --dim encoder_sequence_length=3000"},
		},
		"a recording": {
			model: negated(graph.Float32, 1, "sequence_length"),
			want:  []string{"--dim sequence_length=16000", "--dim sequence_length=480000"},
		},
		"a length that data decides": {
			model: Model(17, Input("n", graph.Int64), Int("zero", 0), Int("one", 1), Node("Range", "zero n one", "frames"), Output("frames")),
			want:  []string{"--shape frames=512", "--shape frames=2048"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			path := saved(t, "model.onnx", tt.model)
			for file, text := range tt.files {
				if err := os.WriteFile(filepath.Join(filepath.Dir(path), file), []byte(text), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			usual, err := memstat.Usual(t.Context(), []*memstat.Model{open(t, path)}, memstat.Options{})
			if err != nil {
				t.Fatal(err)
			}
			var got []string
			for _, row := range usual.Rows {
				got = append(got, row.Sizes)
			}
			if diff := cmp.Diff(tt.want, got); diff != "" {
				t.Errorf("the sizes (-want +got):\n%s", diff)
			}
		})
	}
}

func TestUsualSizesOfAProcess(t *testing.T) {
	named := func(name string, dims ...any) *memstat.Model {
		return open(t, saved(t, name+".onnx", negated(graph.Float32, dims...)))
	}
	image, unnamed := named("image", "n", 3, "size", "width"), named("unnamed", 1, 3, "", "")
	for name, tt := range map[string]struct {
		models      []*memstat.Model
		given, want string
	}{
		"two sessions": {[]*memstat.Model{image, image}, "", "--dim n=1 --dim size=224 --dim width=224"},
		"a name with two meanings": {
			[]*memstat.Model{image, named("sound", "n", "size")}, "",
			"--dim n=1 --dim image:size=224 --dim width=224 --dim sound:size=16000",
		},
		"a size that one was given": {[]*memstat.Model{image, named("fixed", "n", 4)}, "dim=fixed:n=3", "--dim image:n=1 --dim size=224 --dim width=224"},
		"an input that both have":   {[]*memstat.Model{unnamed, named("fixed", 1, 4)}, "", "--shape unnamed:x=1x3x224x224"},
		"and that both want so":     {[]*memstat.Model{unnamed, unnamed}, "", "--shape x=1x3x224x224"},
	} {
		t.Run(name, func(t *testing.T) {
			usual, err := memstat.Usual(t.Context(), tt.models, with(t, tt.given))
			if err != nil {
				t.Fatal(err)
			}
			if got := usual.Rows[0].Sizes; got != tt.want {
				t.Errorf("got %s, want %s", got, tt.want)
			}
			for _, row := range usual.Rows {
				flags := tt.given + strings.ReplaceAll(" "+strings.Join(row.Flags, " "), " --", " ")
				r, err := memstat.Report(t.Context(), tt.models, with(t, flags))
				if err != nil {
					t.Fatal(err)
				}
				if diff := cmp.Diff(*r.RAM, row.RAM); diff != "" {
					t.Errorf("%s: the RAM (-a report's +the row's):\n%s", row.Sizes, diff)
				}
			}
		})
	}
}

func TestAHintErrsHighForALengthThatDataDecides(t *testing.T) {
	m := openParts(t, Input("n", graph.Int64), Int("zero", 0), Int("one", 1), Node("Range", "zero n one", "frames"), Output("frames"))
	_, err := m.Report(t.Context(), memstat.Options{})
	if e := memstat.Describe(err); e.Kind != memstat.KindMissingSizes || !cmp.Equal(e.Flags, []string{"--shape=frames=2048"}) {
		t.Errorf("got %+v", e)
	}
}
