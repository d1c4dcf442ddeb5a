package settings

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

func at(t testing.TB, text string) time.Time {
	moment, err := time.Parse("Mon 2006-01-02 15:04", text)
	if err != nil || moment.Format("Mon") != text[:3] {
		t.Fatal(text, err)
	}
	return moment
}

// Times are UTC. Berlin's clocks skip 02:00-03:00 on 29 March 2026 and repeat it on 25 October.
func TestWindowNext(t *testing.T) {
	for _, c := range []struct{ window, now, want string }{
		{"09:00-17:00", "Mon 2026-01-05 09:00", "Mon 2026-01-05 09:00"},
		{"09:00-17:00", "Mon 2026-01-05 17:00", "Tue 2026-01-06 09:00"},
		{"[monday – FRI] 9:00 - 17:00 [europe/berlin]", "Fri 2026-01-09 16:00", "Mon 2026-01-12 08:00"},
		{"Fri 22:00-02:00", "Sat 2026-01-10 01:59", "Sat 2026-01-10 01:59"},
		{"Fri 22:00-02:00", "Fri 2026-01-09 01:00", "Fri 2026-01-09 22:00"},
		{"Fri-Mon 00:00-24:00", "Tue 2026-01-06 00:00", "Fri 2026-01-09 00:00"},
		{"Sat, Sun; Wed 12:00-13:00;", "Mon 2026-01-05 00:00", "Wed 2026-01-07 12:00"},
		{"Mon 09:00-10:00 Pacific/Auckland", "Sun 2026-01-04 00:00", "Sun 2026-01-04 20:00"},
		{"Mon-Fri 09:00-17:00 Europe/Berlin", "Sat 2026-03-28 12:00", "Mon 2026-03-30 07:00"},
		{"02:30-04:00 Europe/Berlin", "Sun 2026-03-29 00:00", "Sun 2026-03-29 01:00"},
		{"02:00-03:00 Europe/Berlin", "Sun 2026-03-29 00:00", "Mon 2026-03-30 00:00"},
		{"02:00-02:30 Europe/Berlin", "Sun 2026-10-25 00:45", "Sun 2026-10-25 01:00"},
		{"22:00-03:00 Europe/Berlin", "Sun 2026-10-25 01:59", "Sun 2026-10-25 01:59"},
		{"09:00-10:00 america/new_york", "Mon 2040-12-31 20:00", "Tue 2041-01-01 14:00"},
	} {
		window, err := ParseWindow(c.window)
		if got := window.Next(at(t, c.now)); err != nil || !got.Equal(at(t, c.want)) {
			t.Errorf("%+v: got %s, %v", c, got, err)
		}
	}
}

func TestWindowAgreesWithWatchingTheClock(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	const step = 15 * time.Minute
	for range 500 {
		zone, _ := loadZone([]string{"Europe/Berlin", "America/Santiago", "Australia/Lord_Howe"}[random.IntN(3)])
		weekday, opens, length := time.Weekday(random.IntN(3)+6)%7, time.Duration(random.IntN(96))*step, time.Duration(1+random.IntN(95))*step
		clock := func(d time.Duration) string { return time.Time{}.Add(d).Format("15:04") }
		text := weekday.String() + " " + clock(opens) + "-" + clock(opens+length) + " " + zone.String()
		_, change := time.Date(2026, time.Month(1+random.IntN(12)), 1, 0, 0, 0, 0, zone).ZoneBounds()
		now := change.Add(time.Duration(random.IntN(300)-200) * step)

		want := now
		for ; ; want = want.Add(step) {
			shown := want.In(zone).Format("15:04")
			today, yesterday := want.In(zone).Weekday() == weekday, want.In(zone).Weekday() == (weekday+1)%7
			if crosses := opens+length >= day; today && shown >= clock(opens) && (crosses || shown < clock(opens+length)) || crosses && yesterday && shown < clock(opens+length) {
				break
			}
		}
		window, err := ParseWindow(text)
		if got := window.Next(now); err != nil || !got.Equal(want) {
			t.Fatalf("%s at %s: got %s, %v, want %s", text, now, got, err, want)
		}
	}
}

func TestUnreadableWindows(t *testing.T) {
	for _, text := range []string{";", "always", "09:00", "09:00-09:00", "25:00-26:00", "9am-5pm", "Mon-Fry 09:00-17:00", "09:00-17:00 Berlin", "09:00-17:00 Local", "09:00-17:00 Mon UTC"} {
		if window, err := ParseWindow(text); err == nil || !strings.Contains(err.Error(), "Mon-Fri 09:00-17:00") {
			t.Errorf("%q: got %v, %v", text, window, err)
		}
	}
}

func FuzzWindow(f *testing.F) {
	f.Add("Mon-Fri 22:00-02:00 Europe/Berlin; Sat,Sun", uint32(1774746000))
	f.Fuzz(func(t *testing.T, text string, second uint32) {
		window, err := ParseWindow(text)
		if err != nil {
			return
		}
		now := time.Unix(int64(second), 0)
		next := window.Next(now)
		again, err := ParseWindow(window.String())
		if err != nil || next.Before(now) || next.Sub(now) > 22*day || !window.Next(next).Equal(next) || !again.Next(now).Equal(next) {
			t.Fatalf("%s at %s: %s, %v", window, now, next, err)
		}
	})
}

func TestSchedules(t *testing.T) {
	now := at(t, "Mon 2026-01-05 10:00")
	for text, want := range map[string]time.Duration{
		"@every 90s":                         90 * time.Second,
		"@EVERY  1d":                         day,
		"5m":                                 5 * time.Minute,
		"@every 1500ms":                      time.Second,
		"@every 1ms":                         time.Second,
		"*/5 * * * *":                        5 * time.Minute,
		"*/5 * * * * *":                      5 * time.Second,
		"TZ=UTC @Daily":                      14 * time.Hour,
		"CRON_TZ=UTC 0 10 * * 7":             6 * day,
		"CRON_TZ=UTC 0 10 ? JAN 6-7":         5 * day,
		"cron_tz=Europe/Berlin 0 12 * * mon": time.Hour,
	} {
		s, err := ParseSchedule(text)
		if err != nil {
			t.Fatal(text, err)
		}
		if s, err = ParseSchedule(s.Text); err != nil {
			t.Fatal(text, err)
		}
		got := s.Every
		if got == 0 {
			got = s.Calendar.Next(now).Sub(now)
		}
		if got != want {
			t.Errorf("%s: next in %s", text, got)
		}
	}
	for _, text := range []string{"", "5", "@every", "@every 0s", "@every -1m", "* * * *", "61 * * * *", "0 0 30 2 *", ", * * * * *", "CRON_TZ=UTC", "CRON_TZ=Mars/Base @daily", "TZ=UTC TZ=UTC"} {
		if _, err := ParseSchedule(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
	if _, err := NewParser("often"); err == nil {
		t.Error("an unreadable default schedule was accepted")
	}
}

func TestDurations(t *testing.T) {
	for text, want := range map[string]time.Duration{"0": 0, "90s": 90 * time.Second, " 36H ": 36 * time.Hour, "1d12h": 36 * time.Hour, "1.5 days": 36 * time.Hour, "2w": 14 * day} {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("%q: got %s, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "7", "-1h", "1h30", "1 5m", "1,5h", "1 month", "99999999d", "d"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("%q: got %s", text, got)
		}
	}
}

func TestTimes(t *testing.T) {
	want := at(t, "Mon 2026-01-05 00:00")
	for _, text := range []string{"2026-01-05", "2026-01-05t00:00:00z", "2026-01-05 01:00 Europe/Berlin", "2026-01-05T02:00+02:00", "2026-01-05 02:00:00 +0200", "2026-01-05 UTC"} {
		if got, err := ParseTime(text); !got.Equal(want) || err != nil {
			t.Errorf("%q: got %s, %v", text, got, err)
		}
	}
}
