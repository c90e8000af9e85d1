package model

import (
	"cmp"
	"slices"
)

// ofAll is the result of a Top, a Distinct or a Median over those values.
func (n Node) ofAll(values []int64) (result int64) {
	if n.Fold == Distinct {
		items := map[string]bool{}
		for _, v := range values {
			item, _ := Scored(v)
			items[item] = true
		}
		return int64(len(items))
	}
	sorted := slices.SortedFunc(slices.Values(values), func(a, b int64) int {
		itemA, scoreA := Scored(a)
		itemB, scoreB := Scored(b)
		return cmp.Or(cmp.Compare(scoreB, scoreA), cmp.Compare(itemA, itemB))
	})
	if n.Fold == Median {
		_, lower := Scored(sorted[len(sorted)/2])
		return Digest(int64(len(sorted)), "", lower)
	}
	for _, v := range sorted[:min(n.N, len(sorted))] {
		item, score := Scored(v)
		result = Digest(result, item, score)
	}
	return result
}
