package algorithms

import "math/bits"

// huge is where quotients saturate. As a span it is 71 years, and an instant
// plus huge is still exact in a double.
const huge = 1 << 51

// mulDiv divides a×b by d without overflow.
func mulDiv(a, b, d int64) (quotient, remainder int64) {
	high, low := bits.Mul64(uint64(a), uint64(b))
	if high >= uint64(d) {
		return huge, 0
	}
	q, r := bits.Div64(high, low, uint64(d))
	if q >= huge {
		return huge, 0
	}
	return int64(q), int64(r)
}

func mulDivUp(a, b, d int64) int64 {
	quotient, remainder := mulDiv(a, b, d)
	return quotient + ceilDiv(remainder, d)
}

func ceilDiv(a, d int64) int64 { return (a + d - 1) / d }
