package ops

import (
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

// The operators of ai.onnx.ml, which scikit-learn, XGBoost and LightGBM export to.
// Their weights are attributes.
func init() {
	define(Rule{Infer: sameAsInput}, "ml.Binarizer", "ml.Imputer")
	define(Rule{Infer: typed(sameAsInput, always(graph.Float32))}, "ml.Normalizer", "ml.Scaler")
	define(Rule{Infer: extractFeatures}, "ml.ArrayFeatureExtractor")
	define(Rule{Infer: joinFeatures}, "ml.FeatureVectorizer")
	define(Rule{Infer: mapCategories}, "ml.CategoryMapper")
	define(Rule{Infer: encodeLabels}, "ml.LabelEncoder")
	define(Rule{Infer: encodeOneHot}, "ml.OneHotEncoder")

	define(Rule{Infer: linearClassifier}, "ml.LinearClassifier")
	define(Rule{Infer: svmClassifier}, "ml.SVMClassifier")
	define(Rule{Infer: treeClassifier}, "ml.TreeEnsembleClassifier")
	define(Rule{Infer: regressor("targets")}, "ml.LinearRegressor")
	define(Rule{Infer: regressor("n_targets")}, "ml.SVMRegressor", "ml.TreeEnsembleRegressor")
	define(Rule{Infer: typed(regressor("n_targets"), ofInput(0, graph.Float32))}, "ml.TreeEnsemble")

	define(Rule{Infer: castMap}, "ml.CastMap")
	define(Rule{Infer: vectorizeMap}, "ml.DictVectorizer")
	define(Rule{Infer: zipMap}, "ml.ZipMap")
}

// TableLen returns the number of entries in an attribute that is a list or a tensor, or 0 if n lacks it.
// Of several names, it takes the first that has entries.
func TableLen(n *graph.Node, names ...string) int64 {
	for _, name := range names {
		var entries int
		switch table := n.Attrs[name].(type) {
		case []int64:
			entries = len(table)
		case []float64:
			entries = len(table)
		case []string:
			entries = len(table)
		case *graph.Value:
			x := graph.Tensor{}
			for _, axis := range table.Declared {
				x.Shape = append(x.Shape, axis.Size)
			}
			entries = x.Len()
		}
		if entries > 0 {
			return int64(entries)
		}
	}
	return 0
}

// entries is TableLen for a table that must be given.
func (c *Context) entries(names ...string) dim.Expr {
	n := TableLen(c.Node, names...)
	c.Need(n > 0, "it needs one of the attributes %s", graph.Quoted(names))
	return dim.Of(n)
}

// samples returns the number of rows in input 0, which is [rows, features] or the features of one row.
func (c *Context) samples() dim.Expr {
	if s := c.AtLeast(0, 1); len(s) > 1 {
		return s[0]
	}
	return dim.One
}

// extractFeatures picks along the last axis. A single row becomes a matrix.
func extractFeatures(c *Context) {
	s := c.AtLeast(0, 1)
	if len(s) == 1 {
		s = dim.Shape{dim.One, s[0]}
	}
	c.Like(withLast(s, c.Shape(1).Elements())...)
}

func joinFeatures(c *Context) {
	width := dim.Zero
	for _, n := range c.Ints("inputdimensions") {
		width = width.Plus(n)
	}
	c.Set(0, graph.Float32, c.samples(), width)
}

// mapCategories turns strings into numbers, or numbers into strings.
func mapCategories(c *Context) {
	t := graph.String
	if c.Type(0) == graph.String {
		t = graph.Int64
	}
	c.Set(0, t, c.Shape(0)...)
}

// encodeLabels gives the type of its values. The first version has none, and is like CategoryMapper.
func encodeLabels(c *Context) {
	switch values := attr[*graph.Value](c, "values_tensor", nil); {
	case values != nil:
		c.Set(0, values.Type, c.Shape(0)...)
	case TableLen(c.Node, "values_floats") > 0:
		c.Set(0, graph.Float32, c.Shape(0)...)
	case TableLen(c.Node, "values_int64s") > 0:
		c.Set(0, graph.Int64, c.Shape(0)...)
	case TableLen(c.Node, "values_strings") > 0:
		c.Set(0, graph.String, c.Shape(0)...)
	default:
		mapCategories(c)
	}
}

func encodeOneHot(c *Context) {
	c.Set(0, graph.Float32, withAxis(c.Shape(0), c.entries("cats_int64s", "cats_strings"))...)
}

func (c *Context) classes() dim.Expr {
	return c.entries("classlabels_strings", "classlabels_int64s", "classlabels_ints")
}

// classify gives a label for each row, and so many scores.
func classify(c *Context, scores dim.Expr) {
	label := graph.Int64
	if TableLen(c.Node, "classlabels_strings") > 0 {
		label = graph.String
	}
	c.Set(0, label, c.samples())
	c.Set(1, graph.Float32, c.samples(), scores)
}

func treeClassifier(c *Context) { classify(c, c.classes()) }

// linearClassifier has a score for each intercept, but one that decides between two classes gives both.
func linearClassifier(c *Context) {
	scores := dim.Of(TableLen(c.Node, "intercepts"))
	if scores == dim.Zero || scores == dim.One && c.classes() == dim.Of(2) {
		scores = c.classes()
	}
	classify(c, scores)
}

// svmClassifier scores each pair of classes, unless it has probabilities or no support vectors. Two classes get two.
func svmClassifier(c *Context) {
	scores := c.classes()
	byPairs := TableLen(c.Node, "support_vectors") > 0 && TableLen(c.Node, "prob_a") == 0
	if byPairs && dim.Less(dim.Of(2), scores) {
		scores = scores.Mul(scores.Plus(-1)).Div(dim.Of(2))
	}
	classify(c, scores)
}

// regressor returns the rule that gives each row as many values as an attribute says, or one.
func regressor(targets string) func(*Context) {
	return func(c *Context) { c.Set(0, graph.Float32, c.samples(), dim.Of(c.Int(targets, 1))) }
}

// castMap lists a map's values, or with the form SPARSE, places each by its key.
func castMap(c *Context) {
	types := map[string]graph.DType{"TO_FLOAT": graph.Float32, "TO_STRING": graph.String, "TO_INT64": graph.Int64}
	length := c.lastSize(0)
	if c.Text("map_form", "DENSE") == "SPARSE" {
		length = dim.Of(c.Int("max_map", 1))
	}
	c.Set(0, types[c.Text("cast_to", "TO_FLOAT")], dim.One, length)
}

// vectorizeMap gives a row with a place for each known key, in the type of the map's values.
func vectorizeMap(c *Context) {
	c.Set(0, c.TypeAttr("dtype", graph.Float32), dim.One, c.entries("string_vocabulary", "int64_vocabulary"))
}

// zipMap gives a sequence with a map for each row, from each class to its score.
func zipMap(c *Context) { c.Set(0, graph.Map, c.samples(), c.classes()) }
