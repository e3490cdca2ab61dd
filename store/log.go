package store

// A Log is a list of records that all nodes share.
type Log interface {
	// Read returns up to count records, from an index on.
	Read(from, count int) ([]string, error)
	// Edit makes all of a change or none of it.
	Edit(LogEdit) error
}

// A LogEdit appends records, or drops the first ones.
type LogEdit struct {
	Append []string
	Drop   int
	// A Conditional edit does nothing, and is no error, unless the log has Length records and ends in Last.
	Conditional bool
	Length      int
	Last        string
}
