package key

// Ellipsis stands for what a mask hides.
const Ellipsis = "…"

// mostShown is how many characters of a long value a mask leaves.
const mostShown = 8

// Masked is String for where a secret must not go. It shows addresses whole, and of any
// other value the two ends: a third of it at most.
func (n Name) Masked() string {
	return n.format(func(v value) string {
		if v.address.IsValid() || v == absent {
			return n.masks.textOf(v)
		}
		text := []rune(v.text)
		shown := min(len(text)/3, mostShown)
		return string(text[:(shown+1)/2]) + Ellipsis + string(text[len(text)-shown/2:])
	})
}
