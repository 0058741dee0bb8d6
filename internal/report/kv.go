package report

import (
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/memplan"
	"github.com/memstat/memstat/memplan/pack"
	"github.com/memstat/memstat/stats"
)

// kvCache returns the most that the cache takes at once. In an arena that is less than its
// tensors add up to, because a layer's past makes way for the next layer's present.
func kvCache(p *target.Program, b dim.Binding) *stats.KVCache {
	if len(p.KV) == 0 {
		return nil
	}
	var held, perToken dim.Expr
	cache := map[*graph.Value]int64{}
	for _, pair := range p.KV {
		cache[pair.Present] = bytes(pair.Present, b)
		if held = held.Plus(cache[pair.Present]); !p.SharedKV {
			cache[pair.Past] = bytes(pair.Past, b)
			held = held.Plus(cache[pair.Past])
		}
		if pair.Axis >= 0 {
			token := graph.Value{Type: pair.Present.Type, Shape: pair.Present.Shape.With(pair.Axis, dim.One)}
			perToken = perToken.Plus(bytes(&token, b))
		}
	}
	var arena []pack.Region
	for _, r := range p.Regions {
		for _, m := range r.Members {
			if size := cache[m.Value]; size > 0 && r.Kind == memplan.Variable && !r.Unmanaged {
				arena, held = append(arena, pack.Region{Start: r.Start, End: r.End, Size: size}), held.Plus(-size)
			}
		}
	}
	held = held.Plus(pack.LowerBound(arena).Bytes)
	return &stats.KVCache{Bytes: b.Range(held).Hi, BytesPerToken: b.Range(perToken).Hi, Shared: p.SharedKV}
}
