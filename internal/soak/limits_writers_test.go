//go:build soak && linux

package soak

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/skeg-sh/skeg/internal/sandbox"
	"github.com/skeg-sh/skeg/internal/sandbox/gitserver"
	"github.com/skeg-sh/skeg/internal/target"
)

func TestLimitsOfHelm(t *testing.T) {
	for _, c := range []struct{ name, record, reason string }{
		{"large records", strings.Repeat(" ", 256<<20), "limit of 16 MiB"},
		{"dense records", `{"hooks":[` + strings.Repeat("{},", 5<<20) + "{}]}", "limit of 250000 values"},
	} {
		try(t, c.name, func(e trial) {
			var zipped bytes.Buffer
			zipper := gzip.NewWriter(&zipped)
			_, err := zipper.Write([]byte(c.record))
			e.Check(err)
			e.Check(zipper.Close())
			for i := range crowd {
				name := fmt.Sprint("broken", i)
				e.Create(&corev1.Secret{
					Name:   "sh.helm.release.v1." + name + ".v1",
					Labels: map[string]string{"owner": "helm", "name": name, "status": "deployed", "version": "1"},
					Type:   "helm.sh/release.v1", Data: map[string][]byte{"release": base64.StdEncoding.AppendEncode(nil, zipped.Bytes())},
				})
			}
			e.Start("HELM3_PROVIDER=true")
			for i := range crowd {
				e.wantReason(target.Release, fmt.Sprint("broken", i), c.reason)
			}
		})
	}
	for _, c := range []struct{ name, template, reason string }{
		{"a render's memory", `{{ $s := "x" }}{{ range until 40 }}{{ $s = print $s $s }}{{ end }}`, "96 MiB"},
		{"a render's time", `{{ range until 100000 }}{{ range until 100000 }}{{ end }}{{ end }}`, "30s"},
	} {
		try(t, c.name, func(e trial) {
			e.Registry.Push("web", firstTag, "1.1.0")
			chart := sandbox.Chart(e.Registry.Name("web"), firstTag, "policy: minor, trigger: poll")
			chart["templates/greedy.yaml"] = `{{ if eq .Values.image.tag "1.1.0" }}` + c.template + `{{ end }}`
			e.Install("web", chart)
			e.Start("HELM3_PROVIDER=true")
			e.wantReason(target.Release, "web", c.reason)
		})
	}
}

func TestLimitsOfGit(t *testing.T) {
	aliases := "a0: &a0 [x, x]\n"
	for i := range 40 {
		aliases += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	bulk := gitserver.Files{}
	for i := range 20 {
		bulk[fmt.Sprint("bulk/", i)] = fmt.Sprint(i, filler(7<<20))
	}
	for _, c := range []struct {
		name, appended, reason string
		others                 gitserver.Files
	}{
		{"a file", "# " + filler(8<<20), "8 MiB", gitserver.Files{}},
		{"aliases", aliases, "1000000 values", gitserver.Files{}},
		{"a dense file", "list: [" + strings.Repeat("x,", 4<<20-1000) + "x]", "300000 lines", gitserver.Files{}},
		{"a repository", "", "128 MiB", bulk},
	} {
		try(t, c.name, func(e trial) {
			c.others["web.yaml"] = sandbox.DeploymentYAML("web", e.Registry.Ref("web", firstTag)) + c.appended
			repo, err := e.ServeGit().Create("acme/deploy", c.others)
			e.Check(err)
			e.Registry.Push("web", firstTag, "1.1.0")
			e.Deploy("web", firstTag, minor("trigger=poll", "writeBack=git", "gitRepository="+repo.URL, "gitPath=web.yaml"))
			e.Start()
			e.wantReason(target.Deployment, "web", c.reason)
		})
	}
}
