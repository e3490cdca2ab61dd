package config

// AppOptions are those of the rate_limit app.
type AppOptions struct {
	// Where counts are kept. Default: in this process.
	Store *Store `json:"store,omitempty"`

	// The most keys that this process keeps for each zone. A full zone drops the keys
	// that have spent the least. Default: 250000.
	MaxKeys int `json:"max_keys,omitempty"`

	// The most requests that wait in this process at once. Default: 10000.
	MaxWaiting int `json:"max_waiting,omitempty"`
}

// Validate finds the mistakes that show without the environment.
func (a *AppOptions) Validate() error {
	switch {
	case a.MaxKeys < 0:
		return Mistake("max_keys", "must be at least 1")
	case a.MaxWaiting < 0:
		return Mistake("max_waiting", "must be at least 1")
	case a.Store != nil:
		return Within("store", a.Store.validate())
	}
	return nil
}
