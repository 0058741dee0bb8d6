package graph

import "github.com/memstat/memstat/internal/sat"

// ExternalBytes returns the size of the values' weights that lie in other files than the model's, each counted once.
func ExternalBytes(values []*Value) (total int64) {
	counted := map[*Weight]bool{}
	for _, v := range values {
		if v.Weight != nil && v.Weight.External && !counted[v.Weight] {
			counted[v.Weight] = true
			total = sat.Sum(total, v.Weight.Bytes)
		}
	}
	return total
}
