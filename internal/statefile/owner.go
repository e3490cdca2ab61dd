package statefile

import (
	"cmp"
	"slices"
)

// An Owner is what tells apart the processes that share a directory, from one start to the next.
type Owner struct {
	Host string
	// Addresses are those that its limited sites listen on.
	Addresses []string
	// Command is a hash of the command line and the working directory, which name the config.
	Command [32]byte
	// Setup is a hash of its sites' names and its zones' options.
	Setup [32]byte
	// Zones are sorted.
	Zones []string
	// Shared is set if its entries are a copy of Redis's.
	Shared bool
}

func (o Owner) listensWith(other Owner) bool {
	return slices.ContainsFunc(o.Addresses, func(address string) bool { return slices.Contains(other.Addresses, address) })
}

// A candidate is a file that a process finds at its start.
type candidate struct {
	path string
	header
	// inUse is set if a running process has it.
	inUse bool
}

// mayBeOf is true of the file of this service, by its addresses. That is still in use if the
// process before is yet to exit. A service that has moved to other addresses is known by its zones,
// and by its command or its setup: other services use the same zone names.
func (c *candidate) mayBeOf(o Owner) bool {
	hasSameZones := slices.Equal(c.Owner.Zones, o.Zones)
	if c.inUse {
		return c.Owner.Host == o.Host && o.listensWith(c.Owner) && hasSameZones
	}
	hasMoved := hasSameZones && (c.Owner.Command == o.Command || c.Owner.Setup == o.Setup)
	return o.listensWith(c.Owner) || hasMoved
}

// likeliest returns the files that may be the owner's, the likeliest first.
func likeliest(files []*candidate, o Owner) []*candidate {
	likeness := func(c *candidate) (score int) {
		// Each sign outweighs all that follow it.
		signs := []bool{o.listensWith(c.Owner), c.Owner.Host == o.Host, c.Owner.Command == o.Command, slices.Equal(c.Owner.Zones, o.Zones)}
		for _, agrees := range signs {
			score *= 2
			if agrees {
				score++
			}
		}
		return score
	}
	files = slices.DeleteFunc(slices.Clone(files), func(c *candidate) bool { return !c.mayBeOf(o) })
	slices.SortFunc(files, func(a, b *candidate) int {
		return cmp.Or(cmp.Compare(likeness(b), likeness(a)), cmp.Compare(b.Started, a.Started))
	})
	return files
}
