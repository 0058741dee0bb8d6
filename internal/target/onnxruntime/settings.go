package onnxruntime

import (
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/internal/target/onnxruntime/optimize"
)

// The names of the settings, and the values that several share.
const (
	optimizationSetting = "optimization"
	arenaSetting        = "arena"
	patternSetting      = "pattern"
	shrinkSetting       = "shrink"
	prepackSetting      = "prepack"
	weightsSetting      = "weights"
	loadSetting         = "load"
	reloadSetting       = "reload"
	mallocSetting       = "malloc"
	maxLengthSetting    = "max-length"
	threadsSetting      = "threads"
	vectorSetting       = "vector"

	on        = "on"
	off       = "off"
	external  = "external"
	embedded  = "embedded"
	fromBytes = "bytes"
	mmap      = "mmap"
)

const (
	maxThreads = 4096    // far above the cores of any machine
	maxTokens  = 1 << 30 // and above any model's context
)

// settings are the options of a session that change its memory. Each line of How is Python, in which options is
// the SessionOptions and run_options the RunOptions. Its comment names the C API's call.
var settings = []target.Setting{
	{
		Name:    optimizationSetting,
		Summary: "the level of graph optimisation",
		Choices: []target.Choice{
			level("all", "ENABLE_ALL", ""),
			level("extended", "ENABLE_EXTENDED", "slower convolutions and float16 products"),
			level("basic", "ENABLE_BASIC", "slower runs, with no fused or blocked kernels"),
			level("none", "DISABLE_ALL", "the slowest runs, with nothing folded or fused"),
		},
	},
	{
		Name:    arenaSetting,
		Summary: "whether runs allocate from an arena that keeps its memory",
		Choices: []target.Choice{
			{Value: on, How: []string{"options.enable_cpu_mem_arena = True  # C: EnableCpuMemArena"}},
			{
				Value: off,
				How:   []string{"options.enable_cpu_mem_arena = False  # C: DisableCpuMemArena"},
				Cost:  "page faults in every run, and a peak that varies widely with the state of malloc's heap",
			},
		},
	},
	{
		Name:    patternSetting,
		Summary: "whether later runs take one block for their buffers",
		Choices: []target.Choice{
			{Value: on, How: []string{"options.enable_mem_pattern = True  # C: EnableMemPattern"}},
			{
				Value: off,
				How:   []string{"options.enable_mem_pattern = False  # C: DisableMemPattern"},
				Cost:  "one call to the allocator for each buffer",
			},
		},
	},
	{
		Name:    shrinkSetting,
		Summary: "whether each run ends by giving the arena's free regions back",
		Choices: []target.Choice{
			{Value: off},
			{
				Value: on,
				How: []string{
					`run_options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")` +
						"  # pass it to every run; C: AddRunConfigEntry",
				},
				Cost: "page faults in every run",
			},
		},
	},
	{
		Name:    prepackSetting,
		Summary: "whether matrices are copied at load into the layout that the kernels read",
		Matters: hasWeights,
		Choices: []target.Choice{
			{Value: on},
			{
				Value: off,
				How: []string{
					`options.add_session_config_entry("session.disable_prepacking", "1")  # C: AddSessionConfigEntry`,
				},
				Cost: "slower matrix products, most of all for few tokens or quantised weights",
			},
		},
	},
	{
		Name:     weightsSetting,
		Summary:  "whether the weights are in a file beside the model, or inside it",
		FromFile: whereWeightsAre,
		Matters:  func(m *graph.Model) bool { return hasWeights(m) && whereWeightsAre(m) == embedded },
		Choices: []target.Choice{
			{
				Value: external,
				How: []string{
					`onnx.save(onnx.load("model.onnx"), "external.onnx", save_as_external_data=True, ` +
						`location="external.data", convert_attribute=True)  # once; then load external.onnx`,
				},
				Cost: "a second file to ship beside the model",
			},
			{
				Value: embedded,
				How:   []string{`onnx.save(onnx.load("model.onnx"), "embedded.onnx")  # once; then load embedded.onnx`},
				Cost:  "weights that the system cannot drop, and a limit of 2 GiB on the file",
			},
		},
	},
	{
		Name:    loadSetting,
		Summary: "whether the session is given the model's path, or the file's bytes",
		Choices: []target.Choice{
			{Value: "path", How: []string{`session = onnxruntime.InferenceSession("model.onnx", options)  # C: CreateSession`}},
			{Value: fromBytes},
		},
	},
	{
		Name:    reloadSetting,
		Summary: "whether the server loads a new session beside the old one",
		Choices: []target.Choice{
			{
				Value: off,
				How:   []string{"os.execv(sys.executable, sys.orig_argv)  # to take a new model, start afresh"},
				Cost:  "no answers while a new model loads",
			},
			{Value: on},
		},
	},
	{
		Name:    mallocSetting,
		Summary: "whether glibc raises the size from which it maps a block by itself, or keeps it at 128 KiB",
		Choices: []target.Choice{
			{Value: "default"},
			{
				Value: mmap,
				How: []string{
					`ctypes.CDLL("libc.so.6").mallopt(-3, 131072)  # before loading; or set MALLOC_MMAP_THRESHOLD_=131072`,
				},
				Cost: "page faults for every large block in the process, which can double the time without an arena",
			},
		},
	},
	{
		Name:     maxLengthSetting,
		Summary:  "the tokens of KV cache that onnxruntime-genai allocates ahead, with past_present_share_buffer",
		Choices:  []target.Choice{{Value: "none"}},
		Most:     maxTokens,
		Machine:  true,
		Reserves: "params.set_search_options(max_length=%d)",
		FromFile: func(m *graph.Model) string { return m.RuntimeOptions["max_length"] },
	},
	{Name: threadsSetting, Summary: "the threads of one run: intra_op_num_threads", Most: maxThreads, Machine: true},
	{
		Name:    vectorSetting,
		Summary: "the bits of the processor's vectors: 512 with AVX-512, and 256 on other x86-64",
		Choices: []target.Choice{{Value: "512"}, {Value: "256"}},
		Machine: true,
	},
}

func level(value, constant, cost string) target.Choice {
	how := "options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_" + constant +
		"  # C: SetSessionGraphOptimizationLevel"
	return target.Choice{Value: value, How: []string{how}, Cost: cost}
}

var levels = map[string]optimize.Level{
	"all": optimize.All, "extended": optimize.Extended, "basic": optimize.Basic, "none": optimize.None,
}

// hasWeights reports whether a model has enough in its tensors for their treatment to show in the RAM.
func hasWeights(m *graph.Model) bool { return m.StoredBytes-m.AttributeBytes+m.ConstantBytes >= mib }

// whereWeightsAre says where a file keeps its weights. Those that it has outside are always the large ones.
func whereWeightsAre(m *graph.Model) string {
	if len(m.Files) > 0 {
		return external
	}
	return embedded
}

// options are the settings of one session.
type options struct {
	level                           optimize.Level
	arena, pattern, shrink, prepack bool
	// moveWeightsTo is where the weights would be saved, or "" if they stay as the file has them.
	moveWeightsTo      string
	fromBytes, reloads bool
	mapFrom            int64 // the highest that glibc's threshold for mapping a request comes to be
	maxLength          int64 // 0 if no KV cache is allocated ahead
	threads            int64
	vectorBits         int64
}

// contradictory reports whether the options ask to shrink an arena that is off.
func (o options) contradictory() bool { return o.shrink && !o.arena }

func optionsOf(p *target.Program) options {
	o := options{
		level:      levels[p.Settings[optimizationSetting]],
		arena:      p.Settings[arenaSetting] == on,
		pattern:    p.Settings[patternSetting] == on,
		shrink:     p.Settings[shrinkSetting] == on,
		prepack:    p.Settings[prepackSetting] == on,
		fromBytes:  p.Settings[loadSetting] == fromBytes,
		reloads:    p.Settings[reloadSetting] == on,
		maxLength:  p.Settings.Int(maxLengthSetting),
		mapFrom:    highestThreshold,
		threads:    p.Settings.Int(threadsSetting),
		vectorBits: p.Settings.Int(vectorSetting),
	}
	if p.Settings[mallocSetting] == mmap {
		o.mapFrom = firstThreshold
	}
	if place := p.Settings[weightsSetting]; place != whereWeightsAre(p.Model) {
		o.moveWeightsTo = place
	}
	return o
}
