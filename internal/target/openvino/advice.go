package openvino

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/process"
	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/stats"
)

// adviceShare says when a saving gets advice: from one part in this many of the RAM or the limit.
const adviceShare = 20

// Advise implements [target.Adviser].
func (c *compiled) Advise(ctx context.Context, r target.Request, ram stats.RAM, _ int64) (advice []target.Advice) {
	advice = c.advisePadding(ctx, r)
	for i := range c.Regions {
		region := &c.Regions[i]
		if size := r.Binding.Range(region.Size).Hi; region.Name == scoresName && size > ram.Bytes/adviceShare {
			const format = "With a past, attention holds the scores of all the new tokens at once, %s. " +
				"Feeding them in smaller chunks would save most of that."
			advice = append(advice, target.Advice{Text: fmt.Sprintf(format, bytesize.Format(size))})
		}
	}
	return advice
}

// advisePadding returns the advice to pad requests to a few sizes, if that pays, with the flags that show it.
func (c *compiled) advisePadding(ctx context.Context, r target.Request) []target.Advice {
	padded, text, flags := c.inBuckets(r)
	if flags == nil {
		return nil
	}
	pays := func(from, to int64) bool { return from-to > from/adviceShare }
	now, limit := c.limit(ctx, r), c.limit(ctx, padded)

	// Buckets may still come in rising order, and leave holes.
	warm := *c
	warm.settings = maps.Clone(c.settings)
	warm.settings[warmupSetting] = "largest"
	if warmed := warm.limit(ctx, padded); pays(limit, warmed) {
		limit = warmed
		text += ", and serving the largest request first"
		flags = append(flags, "--set", warmupSetting+"=largest")
	}
	if !pays(now, limit) {
		return nil
	}
	text += ", would take " + bytesize.Format(now-limit) + " off the limit"
	return []target.Advice{{Text: text, SavedBytes: now - limit, Flags: flags}}
}

// limit returns the limit for a request, or the largest size if ctx ends first.
func (c *compiled) limit(ctx context.Context, r target.Request) int64 {
	usage, err := c.Serve(ctx, r)
	if err != nil {
		return sat.Max
	}
	return process.RAMOf(usage.Bill, r.Streams).LimitBytes
}

// mostBuckets is how many sizes padding leaves to a dimension. One with fewer than twice as many is left alone.
const mostBuckets = 8

// inBuckets returns the request with its long dimensions padded, and a phrase and the flags that say so.
// There are no flags if there is nothing to pad. A decoder has nothing, as its past grows a token at a time.
func (c *compiled) inBuckets(r target.Request) (_ target.Request, text string, flags []string) {
	r.Traffic.Dims = slices.Clone(r.Traffic.Dims)
	if r.Traffic.Log != nil {
		r.Traffic.Log = nil
		flags = []string{"--traffic", "mixed"}
	}
	var phrases []string
	for i := range r.Traffic.Dims {
		d := &r.Traffic.Dims[i]
		if d.Count() > 2*mostBuckets && len(c.KV) == 0 {
			multiple := int64(2)
			for multiple < d.Largest/mostBuckets {
				multiple *= 2
			}
			d.Values = buckets(valueAt(*d, 0), d.Largest, multiple)
			phrases = append(phrases, fmt.Sprintf("%s to a multiple of %d", d.Name, multiple))
		}
		flags = append(flags, "--dim", d.Name+"="+spell(*d))
	}
	if phrases == nil {
		return r, "", nil
	}
	return r, "Padding " + strings.Join(phrases, " and ") + ", with any mask", flags
}

// buckets returns the sizes that padding to a multiple leaves. None is above the largest, which may be the model's limit.
func buckets(smallest, largest, multiple int64) (sizes []int64) {
	for size := sat.RoundUp(max(smallest, 1), multiple); size < largest; size = sat.Sum(size, multiple) {
		sizes = append(sizes, size)
	}
	return append(sizes, largest)
}

// spell returns a dimension's values as --dim takes them.
func spell(d target.Varying) string {
	if len(d.Values) < 2 {
		return strconv.FormatInt(d.Largest, 10)
	}
	step := d.Values[1] - d.Values[0]
	var words []string
	even := true
	for i, value := range d.Values {
		words = append(words, strconv.FormatInt(value, 10))
		even = even && value == d.Values[0]+int64(i)*step
	}
	if even && len(words) > 2 {
		return strings.TrimSuffix(fmt.Sprintf("%d..%d:%d", d.Values[0], d.Largest, step), ":1")
	}
	return strings.Join(words, ",")
}
