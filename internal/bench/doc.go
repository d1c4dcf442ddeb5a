// Package bench measures the built binary from outside, beside the API server's
// own speed and, if PEER names one, another Keel-compatible binary. It is all
// behind the build tag bench; docs/performance.md has the method.
package bench
