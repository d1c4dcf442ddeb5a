package e2e

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	reviewv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skeg-sh/skeg/internal/sandbox"
)

// helmPersonUpgrades begins a person's upgrade of web. The channel has its outcome.
func helmPersonUpgrades(e *sandbox.Env, dir string, flags ...string) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := e.Try(sandbox.Helm, append([]string{"upgrade", "web", dir, helmQuick, "--namespace", e.NS}, flags...)...)
		done <- err
	}()
	return done
}

func helmPersonSets(e *sandbox.Env, dir, key string) <-chan error {
	return helmPersonUpgrades(e, dir, "--reuse-values", "--set", key+"=kept")
}

// helmOvertake lets first run until it creates a revision's record, and holds that request until second is done.
func helmOvertake(e *sandbox.Env, first, second func()) {
	var held atomic.Bool
	proceed := make(chan struct{})
	defer close(proceed)
	helmAdmit(e, func(r *reviewv1.AdmissionRequest) *metav1.Status {
		if r.Resource.Resource == "secrets" && !*r.DryRun && held.CompareAndSwap(false, true) {
			<-proceed
		}
		return nil
	})
	first()
	if !sandbox.Within(sandbox.Patience, held.Load) {
		e.T.Fatal("no record was created")
	}
	second()
}

func TestHelmRevisionIsWhoeverCreatesItFirst(t *testing.T) {
	t.Parallel()
	for winner, race := range map[string]func(e *sandbox.Env, dir string){
		"person": func(e *sandbox.Env, dir string) {
			helmOvertake(e, func() { e.Announce("web", "1.1.0") }, func() { e.Check(<-helmPersonSets(e, dir, "mine")) })
		},
		"skeg": func(e *sandbox.Env, dir string) {
			var late <-chan error
			helmOvertake(e, func() { late = helmPersonSets(e, dir, "refused") }, func() {
				e.Announce("web", "1.1.0")
				helmRevisions(e, "web", "1=superseded 2=deployed")
			})
			if err := <-late; err == nil || !strings.Contains(err.Error(), "already exists") {
				e.T.Fatalf("the late upgrade ended with: %v", err)
			}
			e.Check(<-helmPersonSets(e, dir, "mine"))
		},
	} {
		t.Run(winner, func(t *testing.T) {
			t.Parallel()
			e := cluster.NewEnv(t)
			dir := e.Install("web", helmChart(e, "web", "policy: minor"))
			e.Registry.Push("web", "1.1.0")
			e.Start(helmOn)
			race(e, dir)
			helmRevisions(e, "web", "1=superseded 2=superseded 3=deployed")
			helmValues(e, `{"image":{"tag":"1.1.0"},"mine":"kept"}`)
			e.WantTag("web", "1.1.0")
		})
	}
}

// Each round's push comes later in the person's upgrade, by that upgrade's own time, so they meet on any machine.
// A round has one push: a stream of them leaves a slow Helm no turn.
func TestHelmRacesWithAPerson(t *testing.T) {
	t.Parallel()
	e := cluster.NewEnv(t)
	dir := e.Install("web", helmChart(e, "web", "policy: minor"))
	e.Start(helmOn)
	const rounds = 5
	var took time.Duration
	var kept string
	for round := range rounds {
		key, tag := fmt.Sprint("key", round), fmt.Sprintf("1.%d.0", round+1)
		e.Registry.Push("web", tag)
		began, person := time.Now(), helmPersonSets(e, dir, key)
		time.Sleep(took * time.Duration(round) / rounds)
		e.Announce("web", tag)
		err := <-person
		took = time.Since(began)
		e.WantTag("web", tag)
		// Helm refuses while Skeg's revision is pending, or has taken the number.
		if err != nil {
			t.Log(err)
			e.Eventually(func() error { return <-helmPersonSets(e, dir, key) })
		}
		kept += fmt.Sprintf(`,%q:"kept"`, key)
		helmValues(e, fmt.Sprintf(`{"image":{"tag":%q}%s}`, tag, kept))
		e.Check(helmEqual("the running tag", e.Tag("web"), tag))
	}
}
