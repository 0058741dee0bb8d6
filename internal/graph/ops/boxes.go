package ops

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

// The operators here are whole stages of object detectors, which ONNX spells out in many nodes.
func init() {
	define(Rule{Infer: priorBox}, "PriorBox")
	define(Rule{Infer: priorGrid}, "PriorGrid")
	define(Rule{Infer: detectionOutput}, "DetectionOutput")
	define(Rule{Infer: regionYolo}, "RegionYolo")
	define(Rule{Infer: proposal}, "Proposal")
	define(Rule{Infer: generateProposals}, "GenerateProposals")
	define(Rule{Infer: topBoxes}, "TopBoxes")
	define(Rule{Infer: topDetections}, "TopDetections")
	define(Rule{Infer: scoredSuppression}, "ScoredSuppression")
	define(Rule{Infer: multiclassSuppression}, "MulticlassSuppression")
	define(Rule{Infer: positionSensitiveRoiPool}, "PositionSensitiveRoiPool")
	define(Rule{Infer: pyramidRoiAlign}, "PyramidRoiAlign")
}

var corners = dim.Of(4) // the numbers that make a box

// priorBox gives the boxes and their variances for a grid whose size is the contents of input 0.
func priorBox(c *Context) {
	c.Set(0, graph.Float32, dim.Of(2), c.sizes("", 0).Elements().Mul(c.Count("count")).Mul(corners))
}

func priorGrid(c *Context) {
	grid := slices.Concat(c.Exactly(1, 4)[2:], c.Exactly(0, 2)[:1])
	if c.Flag("flatten", true) {
		grid = dim.Shape{grid.Elements()}
	}
	c.Like(append(grid, corners)...)
}

// detectionOutput has room for as many detections as its limits allow, whatever it finds.
func detectionOutput(c *Context) {
	scores := c.Exactly(1, 2)
	width := corners
	if !c.Flag("normalized", false) {
		width = width.Plus(1)
	}
	rows := scores[1] // one for each prior and class
	if keep, top := item(c.Ints("keep_top_k"), 0, -1), c.Int("top_k", -1); keep > 0 {
		rows = dim.Of(keep)
	} else if keep == -1 && top > 0 {
		rows = c.Div(rows, c.Exactly(2, 3)[2].Div(width)).Times(top)
	}
	c.Like(dim.One, dim.One, scores[0].Mul(rows), dim.Of(7))
}

func regionYolo(c *Context) {
	s := c.Exactly(0, 4)
	if !c.Flag("do_softmax", true) {
		c.Like(s.With(1, c.Count("classes").Add(c.Count("coords")).Plus(1).Times(int64(len(c.Ints("mask")))))...)
		return
	}
	first, last := c.Axis(c.Int("axis", 1), 4), c.Axis(c.Int("end_axis", 3), 4)
	c.Need(first <= last, "its end_axis comes before its axis")
	c.Like(slices.Concat(s[:first], dim.Shape{s[first : last+1].Elements()}, s[last+1:])...)
}

func proposal(c *Context) {
	n := c.Exactly(0, 4)[0].Mul(c.Count("count"))
	c.Like(n, corners.Plus(1))
	c.Set(1, c.Type(0), n)
}

func generateProposals(c *Context) {
	batch := c.Exactly(0, 2)[0]
	n := c.UpTo(batch.Mul(c.Count("count")))
	c.Like(n, corners)
	c.Set(1, c.Type(0), n)
	c.Set(2, c.TypeAttr("index_type", graph.Int64), batch)
}

func topBoxes(c *Context) {
	c.Like(c.Count("count"), corners)
	c.Set(1, c.Type(0), c.Count("count"))
}

func topDetections(c *Context) {
	c.Like(c.Count("count"), corners)
	c.Set(1, graph.Int32, c.Count("count"))
	c.Set(2, c.Type(0), c.Count("count"))
}

// scoredSuppression is NonMaxSuppression that also gives the scores and their number. With the
// attribute padded it always fills its output, and with one_list that holds no more rows than there are boxes.
func scoredSuppression(c *Context) {
	scores := c.Exactly(1, 3)
	most := dim.Zero
	index := c.TypeAttr("index_type", graph.Int64)
	if c.Has(2) {
		most = dim.Max(c.Size("", 2), dim.Zero)
	}
	n := dim.Min(scores[2], most).Mul(scores[0]).Mul(scores[1])
	if c.Flag("one_list", false) {
		n = dim.Min(scores[2], most.Mul(scores[1]))
	}
	if !c.Flag("padded", false) {
		n = c.UpTo(n)
	}
	c.Set(0, index, n, dim.Of(3))
	c.Set(1, graph.Float32, n, dim.Of(3))
	c.Set(2, index, dim.One)
}

// multiclassSuppression takes scores of [batch, classes, boxes], or of
// [classes, boxes] if input 2 counts each image's boxes.
func multiclassSuppression(c *Context) {
	scores := c.Ranked(1, 2, 3)
	if len(scores) == 2 {
		scores = slices.Concat(c.Exactly(2, 1), scores)
	}
	limit := func(n dim.Expr, name string) dim.Expr {
		if k := c.Int(name, -1); k >= 0 {
			return dim.Min(n, dim.Of(k))
		}
		return n
	}
	classes := scores[1]
	index := c.TypeAttr("index_type", graph.Int64)
	if background := c.Int("background_class", -1); background >= 0 && dim.Less(dim.Of(background), classes) {
		classes = dim.Max(classes.Plus(-1), dim.One)
	}
	n := c.UpTo(limit(limit(scores[2], "nms_top_k").Mul(classes), "keep_top_k").Mul(scores[0]))
	c.Like(n, corners.Plus(2))
	c.Set(1, index, n, dim.One)
	c.Set(2, index, scores[0])
}

func positionSensitiveRoiPool(c *Context) {
	side := dim.Of(c.Int("group_size", 1))
	c.Like(c.Exactly(1, 2)[0], c.Count("output_dim"), side, side)
}

func pyramidRoiAlign(c *Context) {
	rois := c.Exactly(0, 2)
	side := c.Count("output_size")
	c.Like(rois[0], c.Exactly(1, 4)[1], side, side)
	c.Set(1, c.Type(0), rois...)
}
