// Package nosample turns allocation sampling off before other packages are
// initialised, which main comes too late for. Sampling their start-up keeps a
// MiB resident, for a profile that is served only with DEBUG.
package nosample

import "runtime"

// Rate is the runtime's own, for main to restore.
var Rate = runtime.MemProfileRate

func init() { runtime.MemProfileRate = 0 }
