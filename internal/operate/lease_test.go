package operate

import (
	"slices"
	"testing"

	"github.com/skeg-sh/skeg/internal/kube"
)

func TestSharesThatMeetHaveALeaseInCommon(t *testing.T) {
	in := func(namespaces ...string) kube.Scope { return kube.Scope{Namespaces: namespaces} }
	with := func(selector string) kube.Scope { return kube.Scope{Selector: selector} }
	for _, c := range []struct {
		a, b kube.Scope
		meet bool
	}{
		{in(), in(), true},
		{in("shop", "blog"), in("blog", "shop"), true},
		{in("shop", "blog"), in("blog", "wiki"), true},
		{in("shop"), in("blog"), false},
		{with("tier=web, team in (b,a)"), with("team in (a, b),tier=web"), true},
		{with("team=a"), with("team=b"), false},
	} {
		a, err := leaseNames(c.a)
		must(t, err)
		b, err := leaseNames(c.b)
		must(t, err)
		if meet := slices.ContainsFunc(a, func(name string) bool { return slices.Contains(b, name) }); meet != c.meet || !slices.IsSorted(a) {
			t.Errorf("%+v has %v and %+v has %v", c.a, a, c.b, b)
		}
	}
}
