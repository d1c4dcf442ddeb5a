package locate_test

import (
	"slices"
	"testing"

	"github.com/skeg-sh/skeg/internal/settings"
	"github.com/skeg-sh/skeg/provider/git/locate"
)

const defaults = "prod/values.yaml"

func chart(values string, more ...string) files {
	f := files{"prod/Chart.yaml": "name: cart", "prod/templates/a.yaml": "{{ a }}: {{", defaults: values}
	for pair := range slices.Chunk(more, 2) {
		f[pair[0]] = pair[1]
	}
	return f
}

func chosen(source locate.Source, file, key string) locate.Source {
	source.Chosen, source.Key = file, key
	return source
}

func TestHelmValues(t *testing.T) {
	const image = "image:\n  repository: " + repo + "\n  tag: 1.9\n"
	quoted, bump := []string{"1.9", `"1.10"`}, []string{"1.9", "1.10"}
	twice := "web: {image: '" + repo + ":1.9'}\nworker: {image: \"" + repo + ":1.9\"}\n"
	env := argo("helm: {valueFiles: [../envs/prod.yaml, missing.yaml]}")
	elsewhere := argo("helm: {valueFiles: [$values/envs/prod.yaml]}")
	elsewhere.Refs, elsewhere.ChartElsewhere = []string{"$values"}, true
	application := "apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {name: shop}\nspec:\n  source:\n    helm:\n      values: |\n        image: {tag: '1.9'}\n"
	for _, e := range []example{
		{name: "the chart's values", files: chart(image), file: defaults, edit: quoted},
		{name: "the app version", files: chart("image: {repository: '" + repo + "', tag: ''}"), file: defaults, edit: []string{"''", "'1.10'"}},
		{name: "a registry apart", files: chart("a:\n  image: {registry: 'reg.example:5000', repository: shop/cart, tag: '1.9'}\nb:\n  image: {registry: quay.io, repository: shop/cart, tag: \"1.9\"}\n"),
			file: defaults, edit: []string{"'1.9'", "'1.10'"}},
		{name: "image and imageTag", files: chart("image: " + repo + "\nimageTag: 1.9\n"), file: defaults, edit: quoted},
		{name: "in a list", files: chart("sidecars:\n- name: x\n  image: " + repo + ":1.9\n"), file: defaults, edit: bump},
		{name: "a digest key", files: chart(image + "  digest: ''\n"), to: ":1.10@" + digestB, file: defaults, edit: append([]string{"''", "'" + digestB + "'"}, quoted...)},
		{name: "no digest key", files: chart(image), to: ":1.10@" + digestB, file: defaults, edit: []string{"1.9", "1.10@" + digestB}},
		{name: "the environment's file", files: chart("image: {repository: '"+repo+"', tag: '1.0'}", "envs/prod.yaml", "image: {tag: '1.9'}"), source: env, file: "envs/prod.yaml", edit: bump},
		{name: "defaults are shared", files: chart(image, "envs/prod.yaml", "replicas: 2\n"), source: env, file: "envs/prod.yaml", edit: []string{"2\n", "2\nimage:\n  tag: \"1.10\"\n"}},
		{name: "an encrypted file is passed over", files: chart(image, "envs/prod.yaml", "sops: {mac: x}\n"), source: env, file: defaults, edit: quoted},
		{name: "a chart from elsewhere", files: files{"envs/prod.yaml": "image: {tag: '1.9'}\nredis: {image: {tag: '7'}}"}, source: elsewhere, file: "envs/prod.yaml", edit: bump},
		{name: "an override file's parameter", files: chart(image, "prod/.argocd-source-shop.yaml", "helm:\n  parameters:\n  - name: image.tag\n    value: '9'\n"), source: argo("{}"), from: ":9", to: ":10",
			file: "prod/.argocd-source-shop.yaml", edit: []string{"'9'\n", "'10'\n    forceString: true\n"}},
		{name: "gitPath picks a key", files: chart(twice), source: chosen(argo("{}"), "", "worker"), file: defaults, edit: []string{`1.9"`, `1.10"`}},
		{name: "a marker picks a key", files: chart("a: " + repo + ":1.9\nb: " + repo + ":1.9" + mark("") + "\n"), file: defaults, edit: []string{"1.9 ", "1.10 "}},
		{name: "an anchor is one place", files: chart("a: &i {repository: '" + repo + "', tag: '1.9'}\nb: *i\n"), file: defaults, edit: bump},
		{name: "an Application in Git", files: chart(image, "apps/shop.yaml", application), source: chosen(argo("helm: {values: 'image: {tag: \"1.9\"}'}"), "apps/shop.yaml", ""), file: "apps/shop.yaml", edit: bump},
		{name: "a release's paths", files: files{"prod/values.yaml": "x: {v: '1.9'}\ny: {v: \"1.9\"}\n"}, values: &settings.Image{Repository: "x.r", Tag: "x.v"}, file: defaults, edit: []string{"1.9'", "1.10'"}},

		{name: "two keys", files: chart(twice), refusal: []string{"prod/values.yaml:1 web.image", "prod/values.yaml:2 worker.image"}},
		{name: "the Application's parameter", files: chart(image), source: argo("helm: {parameters: [{name: image.tag, value: '1.9'}]}"), refusal: []string{"overrides Git"}},
		{name: "the Application's values", files: chart(image), source: chosen(argo("helm: {valuesObject: {image: {tag: '1.9'}}}"), defaults, ""), refusal: []string{"overrides Git"}},
		{name: "someone else's version", files: chart(image), from: ":1.8", refusal: []string{"prod/values.yaml:3 holds 1.9"}},
		{name: "a chart that Flux would not read again", files: chart(image), source: locate.Source{HelmRelease: "shop", ChartByVersion: true, Chosen: defaults}, refusal: []string{"reconcileStrategy"}},
		{name: "a linked values file", files: chart(image, "envs/prod.yaml", "->"), source: env, refusal: []string{"symbolic link"}},
	} {
		e.run(t, false)
	}
}

func TestHelmReleases(t *testing.T) {
	release := func(spec string) string {
		return "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: shop}\nspec:\n  interval: 1m\n" + spec
	}
	flux := locate.Source{Owner: "Kustomization a/b", HelmRelease: "shop", HelmReleaseNamespace: "shop"}
	const tagged = "  values:\n    image:\n      tag: '1.9'\n"
	bump := []string{"1.9", "1.10"}
	paths := &settings.Image{Repository: "image.repository", Tag: "image.tag"}
	for _, e := range []example{
		{name: "its values", files: files{"prod/r.yaml": release(tagged)}, file: "prod/r.yaml", edit: bump},
		{name: "a release with no values yet", files: files{"prod/r.yaml": release("")}, values: paths, file: "prod/r.yaml", edit: []string{"1m\n", "1m\n  values:\n    image:\n      tag: \"1.10\"\n"}},
		{name: "an overlay's patch", files: onBase("", "patches: [{path: p.yaml}]", "base/app.yaml", release(tagged), "prod/p.yaml", release("  values:\n    replicas: 2\n")),
			file: "prod/p.yaml", edit: []string{": 2\n", ": 2\n    image:\n      tag: \"1.10\"\n"}},
		{name: "an overlay's JSON patch", files: onBase("", "patches:\n- target: {kind: HelmRelease}\n  patch: |\n    - {op: add, path: /spec/values/image/tag, value: '1.9'}\n", "base/app.yaml", release("")),
			file: overlay, edit: bump},
		{name: "a generated ConfigMap", files: files{overlay: "resources: [r.yaml]\nconfigMapGenerator: [{name: v, files: [values.yaml=my.yaml]}]",
			"prod/r.yaml": release("  valuesFrom: [{kind: ConfigMap, name: v}]\n"), "prod/my.yaml": "image: {tag: '1.9'}"}, file: "prod/my.yaml", edit: bump},
		{name: "a post-renderer", files: files{"prod/r.yaml": release("  postRenderers: [{kustomize: {images: [{name: '" + repo + "', newTag: '1.9'}]}}]\n")}, file: "prod/r.yaml", edit: bump},

		{name: "a shared base", files: onBase("", "", "base/app.yaml", release(tagged)), refusal: []string{"base/app.yaml:8 may be shared"}},
		{name: "a Secret sets the tag", files: files{"prod/r.yaml": release(tagged + "  valuesFrom: [{kind: Secret, name: s, targetPath: image.tag}]\n")}, values: paths, refusal: []string{"Secret s", "overrides Git"}},
		{name: "a variable", files: files{"prod/r.yaml": release("  values: {image: {tag: '${TAG}'}}\n")}, values: paths, refusal: []string{"prod/r.yaml:6 takes it from a variable"}},
		{name: "someone else's repository", files: files{"prod/r.yaml": release(tagged + "      repository: nginx\n")}, values: paths, refusal: []string{"prod/r.yaml:9 names another image"}},
		{name: "only the chart knows", files: files{"prod/r.yaml": release("")}, refusal: []string{"FILE#KEY"}},
	} {
		e.source = flux
		e.run(t, false)
	}
}
