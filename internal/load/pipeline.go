package load

import (
	"path"
	"slices"
	"strings"
)

// A PipelineError says that a folder holds several models, of which Files serve a request together.
type PipelineError struct {
	Files []string
	err   error
}

func (e *PipelineError) Error() string { return e.err.Error() }

// pipelines lists the stages that exporters write for one task, the likeliest first.
// A merged decoder does the work of both the others.
var pipelines = [][]string{
	{"encoder_model", "decoder_model_merged"},
	{"encoder_model", "decoder_model", "decoder_with_past_model"},
	{"encoder_model", "decoder_model"},
	{"vision_encoder", "embed_tokens", "decoder_model_merged"},
	{"vision_encoder", "prompt_encoder_mask_decoder"},
	{"text_encoder", "text_encoder_2", "unet", "vae_decoder"},
	{"text_encoder", "unet", "vae_decoder"},
	{"encoder", "decoder", "joiner"},
	{"encoder", "decoder"},
	{"det", "cls", "rec"},
	{"det", "rec"},
}

// pipeline returns the names of the models that make up the first pipeline that is whole, or nil if none is.
func pipeline(models []contained) []string {
	for _, stages := range pipelines {
		var names []string
		for _, stage := range stages {
			if at := slices.IndexFunc(models, func(m contained) bool { return stageOf(m.name) == stage }); at >= 0 {
				names = append(names, models[at].name)
			}
		}
		if len(names) == len(stages) {
			return names
		}
	}
	return nil
}

// stageOf returns what a model is called in its pipeline: its file's name, or for unet/model.onnx its folder's.
// A variant such as encoder_model_int8.onnx keeps its suffix, and so is no stage.
func stageOf(name string) string {
	stem := strings.TrimPrefix(strings.TrimSuffix(path.Base(name), path.Ext(name)), "openvino_")
	if stem == "model" || stem == "inference" {
		return path.Base(path.Dir(name))
	}
	return stem
}
