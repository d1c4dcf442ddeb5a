package engine_test

import (
	"testing"
	"time"

	"github.com/skeg-sh/skeg/internal/target"
)

func TestMinAgeIsNotServedAgainAfterAManifest(t *testing.T) {
	running(t, "1.0.0", []string{"policy=minor", polled, "minAge=7h"}, func(w *world) {
		w.push("1.1.0", false)
		w.wait(8 * time.Hour)
		w.want("app", "1.1.0", target.Current, "")
		w.setImage("app", "1.0.0", true)
		w.want("app", "1.1.0", target.Updating, "")
	})
}

func TestAManifestIsUpdatedToWhatARollbackRestored(t *testing.T) {
	running(t, "1.0.0", []string{"policy=minor", polled, "rollback=true"}, func(w *world) {
		w.push("1.1.0", false)
		w.wait(time.Hour)
		w.push("1.2.0", true)
		w.wait(time.Hour)
		w.want("app", "1.1.0", target.Held, "")
		w.setImage("app", "1.0.0", true)
		w.wait(time.Hour)
		w.want("app", "1.1.0", target.Held, "")
	})
}

func TestAManifestIsUpdatedToWhatAPersonWentBackTo(t *testing.T) {
	running(t, "1.0.0", []string{"policy=minor", polled}, func(w *world) {
		w.push("1.1.0", false)
		w.wait(time.Hour)
		w.push("1.2.0", false)
		w.wait(time.Hour)
		w.setImage("app", "1.1.0", false)
		w.wait(time.Hour)
		w.setImage("app", "1.0.0", true)
		w.wait(time.Hour)
		w.want("app", "1.1.0", target.Held, "")
	})
}

func TestTwoManifestsInARowLoseNoPush(t *testing.T) {
	running(t, "1.0.0", []string{"policy=minor", "window=00:00-01:00"}, func(w *world) {
		w.push("1.1.0", false)
		w.push("1.2.0", false)
		w.announce(false, "1.2.0")
		w.wait(2 * time.Hour)
		w.setImage("app", "1.0.0", true)
		w.setImage("app", "1.1.0", true)
		w.wait(23 * time.Hour)
		w.want("app", "1.2.0", target.Current, "")
	})
}

func TestAManifestPinnedToAnOldDigestIsUpdatedAgain(t *testing.T) {
	running(t, "dev", []string{"policy=force"}, func(w *world) {
		first, latest := w.tags["dev"], ""
		for range 2 {
			latest = w.push("dev", false)
			w.announce(false, "dev")
		}
		w.setImage("app", "dev@"+first, true)
		w.want("app", "dev@"+latest, target.Updating, "")
	})
}

func TestAManifestPinnedToAnUnseenDigestIsNotTakenBack(t *testing.T) {
	running(t, "dev", []string{"policy=force", polled, "minAge=1h"}, func(w *world) {
		for _, gap := range []time.Duration{2 * time.Hour, 30 * time.Minute} {
			w.push("dev", false)
			w.wait(gap)
		}
		hotfix := w.push("dev", false)
		w.push("dev", false)
		w.setImage("app", "dev@"+hotfix, true)
		w.wait(45 * time.Minute)
		w.want("app", "dev@"+hotfix, target.Waiting, "minAge")
	})
}
