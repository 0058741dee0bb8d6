package sizes

import (
	"cmp"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/config"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/load"
)

// A Scale says which of the usual sizes are wanted. The zero value is one request of an everyday size.
type Scale struct {
	Batch int64 // 0 means 1
	Long  bool  // a long text, a large image, a long recording
	// Cautious takes a length that data decides to be long, whatever the others are.
	Cautious bool
}

// A role is what an axis counts.
type role struct {
	words       []string     // one of which a dimension's name may hold
	keys        []config.Key // where the configuration beside the model gives its size
	usual, long int64
}

var (
	pictureKeys = func(side string) []config.Key {
		return slices.Concat(
			config.Keys(config.Preprocessor, "crop_size."+side, "crop_size", "size."+side, "size.shortest_edge", "size"),
			config.Keys(config.Model, "vision_config.image_size", "image_size"))
	}

	batchRole    = &role{words: []string{"batch"}, usual: 1, long: 1}
	pastRole     = &role{words: []string{"past"}} // an empty past suits any input
	tokensRole   = &role{words: []string{"total", "seq", "len", "token", "phoneme"}, usual: 128, long: 512}
	heightRole   = &role{words: []string{"height"}, keys: pictureKeys("height"), usual: 224, long: 640}
	widthRole    = &role{words: []string{"width"}, keys: pictureKeys("width"), usual: 224, long: 640}
	channelsRole = &role{words: []string{"channel"}, keys: config.Keys(config.Model, "num_channels"), usual: 3, long: 3}
	// One second of speech, and thirty.
	samplesRole = &role{words: []string{"sample"}, keys: config.Keys(config.Preprocessor, "n_samples"), usual: 16_000, long: 480_000}
	// Whisper's spectrogram is always thirty seconds long, and its encoder halves that.
	framesRole = &role{words: []string{"frame"}, keys: config.Keys(config.Preprocessor, "nb_max_frames"), usual: 3000, long: 3000}
	melsRole   = &role{
		words: []string{"feature_size", "mel"}, usual: 80, long: 80,
		keys: append(config.Keys(config.Model, "num_mel_bins"), config.Keys(config.Preprocessor, "feature_size")...),
	}
	encodedRole = &role{words: []string{"encoder"}, keys: config.Keys(config.Model, "max_source_positions"), usual: 128, long: 1500}
	// decidedRole is a length that data decides. As frames of speech, these are about 6 and 24 seconds.
	decidedRole = &role{usual: 512, long: 2048}
	unknownRole = &role{usual: 1, long: 1}

	// namedRoles are in the order in which a name is searched for their words.
	namedRoles = []*role{batchRole, pastRole, melsRole, framesRole, encodedRole, heightRole, widthRole, channelsRole, samplesRole, tokensRole}
)

// roleByName returns the role that a name shows, or nil.
func roleByName(name string) *role {
	name = strings.ToLower(name)
	for _, r := range namedRoles {
		if slices.ContainsFunc(r.words, func(word string) bool { return strings.Contains(name, word) }) {
			return r
		}
	}
	return nil
}

// rolesByPlace returns the roles that an input's type and shape show, with nil where they show none.
func rolesByPlace(v *graph.Value) []*role {
	roles := make([]*role, len(v.Declared))
	size := func(axis int) int64 {
		if v.Declared[axis].Free { // what is stored is only a placeholder
			return -1
		}
		return v.Declared[axis].Size
	}
	isFewChannels := func(axis int) bool { return 1 <= size(axis) && size(axis) <= 4 }
	isIndex := v.Type == graph.Int32 || v.Type == graph.Int64
	switch rank := len(roles); {
	case rank < 2:
	case roleByName(v.Name) == pastRole:
		roles = slices.Repeat([]*role{pastRole}, rank)
	case rank == 2 && isIndex:
		roles[1] = tokensRole
	case rank == 4 && isFewChannels(3) && !isFewChannels(1):
		roles[1], roles[2] = heightRole, widthRole
	case rank == 4 || rank == 5:
		roles[1], roles[rank-2], roles[rank-1] = channelsRole, heightRole, widthRole
	case rank == 3 && size(0) == 3 && size(1) < 0: // one image, with no batch
		return []*role{channelsRole, heightRole, widthRole}
	case rank == 3 && size(2) == 3 && size(0) < 0 && size(1) < 0 && roleByName(v.Declared[0].Name) != batchRole:
		return []*role{heightRole, widthRole, channelsRole}
	case rank == 2 || rank == 3 && size(1) == 1:
		roles[rank-1] = samplesRole
	case rank == 3 && (size(1) == 80 || size(1) == 128 || roleByName(v.Declared[1].Name) == melsRole):
		roles[1], roles[2] = melsRole, framesRole
	case rank == 3:
		roles[1] = tokensRole
	}
	if len(roles) > 1 {
		roles[0] = batchRole
	}
	return roles
}

// A guesser gives usual sizes to one model.
type guesser struct {
	Scale
	model  *load.Model
	files  config.Files
	inputs map[string]*graph.Value
	byDim  map[string]*role
}

func newGuesser(m *load.Model, scale Scale) *guesser {
	g := &guesser{Scale: scale, model: m, inputs: map[string]*graph.Value{}, byDim: map[string]*role{}}
	g.files, _ = config.Read(m.Path) // one that cannot be read gives no sizes
	for _, v := range slices.Concat(m.Graph.Graph.Inputs, m.Graph.Graph.Others) {
		if v.Weight != nil {
			continue
		}
		g.inputs[v.Name] = v
		for i, byPlace := range rolesByPlace(v) {
			// A name tells more than a place, except that exporters call any length a sequence, even a recording's.
			name := v.Declared[i].Name
			byName := roleByName(name)
			if (byName == tokensRole || byName == encodedRole) && (byPlace == samplesRole || byPlace == framesRole) {
				byName = nil
			}
			g.byDim[name] = cmp.Or(g.byDim[name], byName, byPlace)
		}
	}
	return g
}

// size returns the usual size in a role, which may be nil: the model's own, or else the configuration's, or else the role's.
func (g *guesser) size(r *role) int64 {
	r = cmp.Or(r, unknownRole)
	if r == batchRole {
		return max(g.Batch, 1)
	}
	if configured, _ := g.files.Size(r.keys); configured > 0 {
		return configured
	}
	size := r.usual
	if g.Long || g.Cautious && r == decidedRole {
		size = r.long
	}
	if language := g.model.Language; r == tokensRole && language != nil && language.Limit > 0 {
		const longestUsual = 2048 // a prompt of a whole modern context is no usual request
		if g.Long {
			size = longestUsual
		}
		size = min(size, language.Limit)
	}
	return size
}

// dimension returns the usual size of a named dimension. The configuration may have a key of that very name.
func (g *guesser) dimension(name string) int64 {
	if size, _ := g.files.Size(append(config.Keys(config.Model, name), config.Keys(config.Preprocessor, name)...)); size > 0 {
		return size
	}
	return g.size(cmp.Or(g.byDim[name], roleByName(name)))
}

// complete gives a usual size to all that has none. The lengths of a language model get formulas that relate them.
func (g *guesser) complete(unbound *ops.UnboundError, given Spec) Spec {
	var related, rest Spec
	if language := g.model.Language; language != nil {
		related, _ = relate(language, given, g.size(batchRole), g.size(tokensRole))
	}
	for _, name := range unbound.Dims {
		if !related.Has(name) && !isSumOf(name, related) {
			rest.Set(name, Of(g.dimension(name)))
		}
	}
	relateByName(&rest, given.With(rest))
	shaped := map[string]bool{}
	for _, shape := range related.Shapes {
		shaped[shape.Tensor] = true
	}
	for _, shape := range unbound.Shapes {
		if tensor, template, _ := Cut(shape, ""); !shaped[tensor] {
			rest.Shapes = append(rest.Shapes, g.inputShape(tensor, template))
		}
	}
	return related.With(rest)
}

// inputShape fills in an input's template, such as 1x3x?x?.
func (g *guesser) inputShape(tensor, template string) Shape {
	var roles []*role
	if v := g.inputs[tensor]; v != nil {
		roles = rolesByPlace(v)
	}
	return fill(tensor, template, func(axis int) int64 {
		if axis >= len(roles) {
			return g.size(nil)
		}
		return g.size(roles[axis])
	})
}

// innerShape fills in the template of a tensor whose size data decides. Several such lengths share the one.
func (g *guesser) innerShape(tensor, template string) Shape {
	lengths := strings.Count(template, string(unknown))
	return fill(tensor, template, func(axis int) int64 {
		switch {
		case axis == 0 && lengths > 1:
			return g.size(batchRole)
		case lengths > 3:
			return g.size(heightRole)
		}
		return g.size(decidedRole)
	})
}

func fill(tensor, template string, size func(axis int) int64) Shape {
	shape := Shape{Tensor: tensor}
	for axis, part := range strings.Split(template, "x") {
		if Size(part) == unknown {
			part = string(Of(size(axis)))
		}
		shape.Sizes = append(shape.Sizes, Size(part))
	}
	return shape
}

// isSumOf reports whether a dimension's name is a formula of dimensions that have sizes.
func isSumOf(name string, s Spec) bool {
	words := Size(name).words()
	return len(words) > 1 && !slices.ContainsFunc(words, func(word string) bool { return !s.Has(word) })
}

// relateByName makes a total length the sum of a past and a sequence, where only the dimensions' names show them.
func relateByName(guessed *Spec, all Spec) {
	words := []string{"total", "past", "seq"} // a name stands for the first that it holds
	named := func(s Spec, word int) string {
		for _, name := range s.names {
			holds := func(word string) bool { return strings.Contains(strings.ToLower(name), word) }
			if Size(name).isName() && slices.IndexFunc(words, holds) == word {
				return name
			}
		}
		return ""
	}
	total, past, tokens := named(*guessed, 0), named(all, 1), named(all, 2)
	if total != "" && past != "" && tokens != "" {
		guessed.Set(total, Size(past).plus(Size(tokens)))
	}
}

// Batch returns the dimension that was given a number for a model's batch, or "" if none was.
func (s Spec) Batch(m *load.Model) string {
	g := newGuesser(m, Scale{})
	candidates := slices.DeleteFunc(slices.Clone(s.names), func(name string) bool {
		return cmp.Or(g.byDim[name], roleByName(name)) != batchRole
	})
	for _, shape := range s.Shapes {
		if len(shape.Sizes) > 1 {
			candidates = append(candidates, string(shape.Sizes[0]))
		}
	}
	for _, name := range candidates {
		if _, isNumber := s.dims[name].Number(); isNumber {
			return name
		}
	}
	return ""
}
