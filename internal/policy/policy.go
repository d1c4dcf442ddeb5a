// Package policy chooses among tags. It does no I/O.
package policy

// Policy admits tags and ranks them. It never changes once made.
type Policy struct{}

// Verdict says in plain words why a tag was chosen or lost.
type Verdict struct {
	Tag string `json:"tag"`
	// Admitted is true for a tag that would be an update, whether or not it won.
	Admitted bool   `json:"admitted"`
	Reason   string `json:"reason"`
}
