package settings

// Window is the times of the week at which a target may change.
type Window []span

type span struct{}
