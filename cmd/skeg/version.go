package main

import (
	"cmp"
	"runtime"
	"runtime/debug"
)

// Set by the linker for a release. Other builds take them from the module's build information.
var version, revision, buildDate string

// build is the answer of /version. Its name stays "keel", which scripts test for.
type build struct {
	Name          string `json:"name"`
	Product       string `json:"product"`
	BuildDate     string `json:"buildDate"`
	Revision      string `json:"revision"`
	Version       string `json:"version"`
	APIVersion    string `json:"apiVersion"`
	GoVersion     string `json:"goVersion"`
	OS            string `json:"os"`
	Arch          string `json:"arch"`
	KernelVersion string `json:"kernelVersion"`
	Experimental  bool   `json:"experimental"`
}

func currentBuild() build {
	b := build{
		Name: "keel", Product: "skeg", Version: version, Revision: revision, BuildDate: buildDate,
		APIVersion: "1", GoVersion: runtime.Version(), OS: runtime.GOOS, Arch: runtime.GOARCH,
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		b.Version = cmp.Or(b.Version, info.Main.Version)
		for _, setting := range info.Settings {
			switch setting.Key {
			case "vcs.revision":
				b.Revision = cmp.Or(b.Revision, setting.Value)
			case "vcs.time":
				b.BuildDate = cmp.Or(b.BuildDate, setting.Value)
			}
		}
	}
	return b
}
