package llm

import (
	"slices"

	"github.com/memstat/memstat/internal/config"
)

// Where the configuration may give each size, the most telling first.
var (
	limitKeys = slices.Concat(
		config.Keys(config.GenAI, "model.context_length"),
		config.Keys(config.Model, "text_config.max_position_embeddings", "max_position_embeddings", "max_target_positions",
			"n_positions", "max_seq_len", "max_sequence_length", "seq_length", "n_ctx"),
	)
	headSizeKeys = slices.Concat(
		config.Keys(config.GenAI, "model.decoder.head_size"),
		config.Keys(config.Model, "text_config.head_dim", "head_dim"),
	)
	// onnxruntime-genai takes the context's length where the search states none.
	maxLengthKeys = config.Keys(config.GenAI, "search.max_length", "model.context_length")
	sharedKey     = config.Key{File: config.GenAI, Path: "search.past_present_share_buffer"}
)

// reservedLength returns the length of the cache that onnxruntime-genai allocates at once, or 0 if it lets the cache grow.
func reservedLength(files config.Files) int64 {
	if files.Value(sharedKey) != true {
		return 0
	}
	length, _ := files.Size(maxLengthKeys)
	return length
}
