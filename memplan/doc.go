// Package memplan gives the tensors of a neural-network runtime their memory,
// so that tensors which never live at the same time share it.
//
// A [Region] is bytes needed over a span of steps. A [Block] is memory that
// regions share. A [Control] takes the regions of one graph and routes each to
// a manager:
//
//   - Regions of known size are packed into one arena, once.
//   - Regions of [Unknown] size share growable blocks, in sets whose lifetimes
//     do not overlap. With [Options.Repack] they share one growable arena instead.
//   - Inputs and outputs get a block each.
//
// Kernels take temporary space from [NewScratchpads], and streams share
// constants through a [WeightsCache].
//
// All memory comes from an [Allocator]: [Heap] to run a model, [Counting] to
// measure one of any size, or your own. [Inspect] and [InspectCache] show what
// is held, and why.
package memplan
