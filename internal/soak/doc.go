// Package soak runs the built binary through crashes, outages and a full disk,
// and through input past its limits. It is all behind the build tag soak.
package soak
